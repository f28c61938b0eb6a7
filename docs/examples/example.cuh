// What the CUDA examples share: managed memory, and how they end.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fp4/kernel.hpp>
#include <vector>

/// Exits with the code that tells CTest of a skip.
inline void require_gpu() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) return;
  std::puts("skipped: no CUDA device");
  std::exit(77);
}

inline void check(cudaError_t code) {
  if (code == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(code));
  std::exit(1);
}

inline void check(fp4::status outcome) {
  if (outcome.ok()) return;
  std::fprintf(stderr, "fp4: %s\n", outcome.message());
  std::exit(1);
}

/// Memory that both sides can use, until the program ends.
template <class T>
T* managed(long long count) {
  T* data = nullptr;
  check(cudaMallocManaged(&data, static_cast<std::size_t>(count) * sizeof(T)));
  return data;
}

/// Waits for the kernels launched so far.
inline void finish() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}
