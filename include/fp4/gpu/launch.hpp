// Launching a kernel and reporting the outcome.
#pragma once

#include "fp4/core/noise.hpp"
#include "fp4/view/status.hpp"
#include "fp4/warp/shuffle.hpp"

#if defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#define FP4_HAS_LAUNCHERS
#include <cuda_runtime.h>

FP4_BEGIN_NAMESPACE
namespace detail {
// Everything under gpu/ has internal linkage, or a file could launch a kernel that was built for another -arch.
namespace {

inline constexpr int cta_threads = 256;
inline constexpr int cta_warps = cta_threads / warp_lanes;
inline constexpr i64 max_grid_x = 0x7FFFFFFF;
inline constexpr i64 max_grid_y = 0xFFFF;

/// `count` CTAs, or as many as a grid can have; the kernel loops over the rest.
inline unsigned grid_for(i64 count) noexcept {
  return static_cast<unsigned>(smaller(larger<i64>(count, 1), max_grid_x));
}

inline dim3 grid_of(unsigned ctas, i64 matrices) noexcept { return {ctas, static_cast<unsigned>(matrices)}; }

inline status status_of(cudaError_t code) noexcept { return require(code == cudaSuccess, cudaGetErrorString(code)); }

/// Unlike `<<<>>>` with `cudaGetLastError`, it neither reports nor swallows an earlier error of the caller's.
template <class... Parameters>
status launch(void (*kernel)(Parameters...), dim3 grid, int threads, cudaStream_t stream,
              typename identity<Parameters>::type... arguments) noexcept {
  void* pointers[] = {static_cast<void*>(&arguments)...};
  return status_of(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, dim3(static_cast<unsigned>(threads)),
                                    pointers, 0, stream));
}

/// Calls `launch_some(begin, end)` for as many matrices at a time as a grid has rows.
template <class Launch>
status for_matrices(i64 count, Launch launch_some) noexcept {
  status launched;
  for (i64 begin = 0; begin < count && launched.ok(); begin += max_grid_y)
    launched = launch_some(begin, smaller(begin + max_grid_y, count));
  return launched;
}

/// Tells an option, such as a rounding mode or a recipe, from a stream given as `0` or `nullptr`.
template <class T>
concept launch_option = __is_class(T) && (__is_empty(T) || is_seeded<T> || is_stochastic<T>);

__device__ FP4_INLINE int thread_in_cta() noexcept { return static_cast<int>(threadIdx.x); }
__device__ FP4_INLINE int lane_in_warp() noexcept { return static_cast<int>(threadIdx.x % warp_lanes); }
__device__ FP4_INLINE int warp_in_cta() noexcept { return static_cast<int>(threadIdx.x / warp_lanes); }
__device__ FP4_INLINE i64 thread_in_grid() noexcept { return i64{blockIdx.x} * cta_threads + threadIdx.x; }
__device__ FP4_INLINE i64 threads_in_grid() noexcept { return i64{gridDim.x} * cta_threads; }

/// For choosing a short way over one that always works. Lanes that chose differently would split their accesses.
__device__ FP4_INLINE bool holds_for_warp(bool condition) noexcept {
  return __all_sync(__activemask(), condition ? 1 : 0) != 0;
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
