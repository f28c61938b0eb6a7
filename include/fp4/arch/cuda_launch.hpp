// Putting work on a CUDA stream. Each function returns the cause of a failure, or null.
#pragma once

#include "fp4/arch/cuda_threads.hpp"

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#define FP4_HAS_LAUNCHERS
#include <cuda_runtime.h>

namespace FP4_NAMESPACE::detail {

using stream_t = cudaStream_t;

/// The most CTAs in a row of a grid, and the most rows.
inline constexpr i64 max_grid_ctas = 0x7FFFFFFF;
inline constexpr i64 max_grid_rows = 0xFFFF;

FP4_INLINE const char* cause_of(cudaError_t code) noexcept {
  return code == cudaSuccess ? nullptr : cudaGetErrorString(code);
}

/// Unlike `<<<>>>` with `cudaGetLastError`, it neither reports nor swallows an earlier error of the caller's.
template <class... Parameters>
FP4_INLINE const char* enqueue_kernel(void (*kernel)(Parameters...), i64 ctas, i64 rows, int threads, stream_t stream,
                                      Parameters&... arguments) noexcept {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  return cause_of(cudaLaunchKernel(reinterpret_cast<const void*>(kernel),
                                   dim3(static_cast<u32>(ctas), static_cast<u32>(rows)),
                                   dim3(static_cast<u32>(threads)), pointers, 0, stream));
}

/// Of the current device.
FP4_INLINE const char* count_multiprocessors(int& count) noexcept {
  int device = 0;
  const cudaError_t found = cudaGetDevice(&device);
  return cause_of(found != cudaSuccess ? found
                                       : cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
}

FP4_INLINE const char* enqueue_fill(void* target, u8 byte, i64 byte_count, stream_t stream) noexcept {
  return cause_of(cudaMemsetAsync(target, byte, static_cast<u64>(byte_count), stream));
}

}  // namespace FP4_NAMESPACE::detail
#endif
