// Finding the tensor scales of a dynamic quantize.
//
// With no memory of its own, it keeps each matrix's amax where its tensor scale belongs. The kernel that writes the
// blocks reads it from there, and a last one turns it into the scale.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/gpu/teams.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class T, int N>
__device__ FP4_INLINE u32 finite_amax_bits(const vec<T, N>& x) noexcept {
  u32 largest = bits_of(amax(x));
  if (is_finite<e8m23>(largest)) return largest;
  largest = 0;
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    const u32 size = magnitude_of<e8m23>(bits_of(cast<float>(x[lane])));
    largest = is_finite<e8m23>(size) ? larger(largest, size) : largest;
  }
  return largest;
}

template <class T>
__global__ void __launch_bounds__(cta_threads)
    find_amax(place<const T> source, const chunked_rows<chunk_lanes<T>, 2> rows, i64 matrix_stride,
              tensor_scale* results) {
  constexpr int n = chunk_lanes<T>;
  const i64 stride = rows.path.axes[0].step.source;
  u32 largest = 0;
  rows.for_each_segment([&](const offsets& at, i64 column) {
    const place<const T> row = source + (blockIdx.y * matrix_stride + at.source);
    const auto x = rows.fetch(row, column - lead_of<n>(row), stride).chunks();
    largest = larger(largest, finite_amax_bits(reinterpret<vec<T, n * chunks_per_thread>>(x)));
  });

  __shared__ u32 by_warp[cta_warps];
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
    largest = larger(largest, __shfl_xor_sync(whole_warp, largest, distance));
  if (lane_in_warp() == 0) by_warp[warp_in_cta()] = largest;
  __syncthreads();
  if (thread_in_cta() != 0) return;
  for (const u32 other : by_warp) largest = larger(largest, other);
  atomicMax(reinterpret_cast<u32*>(results + blockIdx.y), largest);
}

template <class Scheme, class Recipe>
__device__ FP4_INLINE block_quantizer<Scheme, Recipe> quantizer_for(const tensor_scale* stored, i64 matrix,
                                                                    bool holds_amax) noexcept {
  using quantizer = block_quantizer<Scheme, Recipe>;
  if constexpr (Scheme::has_tensor_scale) {
    return holds_amax ? quantizer::from_amax(stored[matrix].multiplier()) : quantizer(stored[matrix]);
  } else {
    return {};
  }
}

template <class Recipe>
__global__ void __launch_bounds__(cta_threads) amax_to_tensor_scale(tensor_scale* stored, i64 count) {
  if (thread_in_grid() < count)
    stored[thread_in_grid()] = quantizer_for<nvfp4, Recipe>(stored, thread_in_grid(), true).scale();
}

template <class Recipe>
status launch_tensor_scales(tensor_scale* stored, i64 count, cudaStream_t stream) noexcept {
  return launch(amax_to_tensor_scale<Recipe>, grid_for(divide_up(count, cta_threads)), cta_threads, stream, stored,
                count);
}

template <class T>
status launch_amax(const view<const T, 3>& source, tensor_scale* results, cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const status cleared =
      status_of(cudaMemsetAsync(results, 0, static_cast<u64>(source.extent(0)) * sizeof *results, stream));
  if (!cleared.ok() || source.empty()) return cleared;
  constexpr unsigned max_ctas = 2048;  // each ends with an atomic on one word
  constexpr int n = chunk_lanes<lane>;
  const place<const lane> start = start_of<const lane>(source);
  const walk<2> path = make_walk(source[0], source[0], false);
  const int lead =
      largest_lead<32>(start + path.start.source, outer_strides(path, &offsets::source) | source.stride(0));
  const chunked_rows<n, 2> rows(path, lead / nibbles_of<lane>);
  return launch(find_amax<lane>, grid_of(smaller(rows.ctas(), max_ctas), source.extent(0)), cta_threads, stream, start,
                rows, source.stride(0), results);
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
