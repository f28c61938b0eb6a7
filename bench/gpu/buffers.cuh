// The device memory that all cases share, and views of parts of it.
#pragma once

#include <cublas_v2.h>

#include <fp4/fp4.hpp>

#include "gpu/harness.cuh"

namespace {

using f4 = fp4::float4_e2m1fn;
using bf16 = fp4::bfloat16;
using fp4::index_t;
using fp4::scale_layout;

constexpr index_t max_rows = 1 << 15;

struct {
  bool small;
  index_t buffer_bytes;
  std::uint8_t* wide;
  std::uint8_t* codes;
  std::uint8_t* scales;
  std::uint8_t* output;
  fp4::tensor_scale* global;  ///< `max_rows` for `codes`, and then as many for `output`.
  int* indices;
  cudaStream_t stream;
  cublasHandle_t cublas;
} gpu;

/// Roughly normal numbers, or with `T` a byte, random bytes from `low` to `low + spread`.
template <class T>
__global__ void randomize(T* data, index_t count, unsigned low, unsigned spread) {
  for (index_t i = blockIdx.x * index_t{blockDim.x} + threadIdx.x; i < count; i += index_t{gridDim.x} * blockDim.x) {
    const auto r = fp4::stochastic_seed(1).bits<4>(4 * i).bits;
    data[i] = std::is_integral_v<T> ? T(low + r[0] % spread)
                                    : fp4::cast<T>(static_cast<float>(r[0] + r[1] - r[2] - r[3]) / 20000);
  }
}

template <class T>
void fill_randomly(void* buffer, unsigned low = 0, unsigned spread = 1) {
  randomize<<<gpu.small ? 8 : 4096, 256, 0, gpu.stream>>>(static_cast<T*>(buffer),
                                                          gpu.buffer_bytes / index_t{sizeof(T)}, low, spread);
}

/// `bytes_per_element` counts reads and writes. Successive calls take different parts of each buffer, so that none
/// finds its data in the L2 cache.
template <class T>
void add(const std::string& name, shape size, double bytes_per_element, contenders entries) {
  const auto bytes = static_cast<std::size_t>(static_cast<double>(size.size()) * bytes_per_element / 2);
  entries.emplace_back("limit", [=](index_t at) {
    const index_t offset = at * index_t{sizeof(T)};
    must(cudaMemcpyAsync(gpu.output + offset, gpu.wide + offset, bytes, cudaMemcpyDeviceToDevice, gpu.stream));
  });
  fill_randomly<T>(gpu.wide);
  const index_t spacing = (size.size() + 0xFFFFF) / 0x80000 * 0x80000;
  const index_t slots = std::max<index_t>(gpu.buffer_bytes / index_t{sizeof(T)} / spacing, 1);
  print_case(name, size, entries,
             {gpu.stream, gpu.small ? 1 : std::clamp<index_t>(slots, 4, 64), slots, spacing, gpu.small ? 1U : 9U});
}

template <class T>
fp4::view<T, 2> wide(std::uint8_t* buffer, index_t at, shape size) {
  return {reinterpret_cast<T*>(buffer) + at, {size.rows, size.cols}};
}

fp4::view<f4, 2> packed(std::uint8_t* buffer, index_t at, shape size) {
  return {buffer + at / 2, {size.rows, size.cols}};
}

template <class Scheme>
fp4::scaled_view<Scheme, f4, 2> scaled(std::uint8_t* codes, std::uint8_t* scales, index_t at, shape size,
                                       scale_layout layout) {
  const fp4::view<typename Scheme::scale_type, 1> own(scales + at / 8,
                                                      {fp4::scale_count<Scheme>(size.rows, size.cols, layout)});
  if constexpr (Scheme::has_tensor_scale) {
    return {packed(codes, at, size), own, gpu.global + (codes == gpu.output ? max_rows : 0), layout};
  } else {
    return {packed(codes, at, size), own, layout};
  }
}

}  // namespace
