// The largest finite magnitude of each matrix in device memory.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/gpu/traversal.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

template <class T, int N>
FP4_DEVICE u32 finite_amax_bits(const vec<T, N>& x) noexcept {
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
FP4_KERNEL(cta_threads)
find_amax(place<const T> source, const row_tiles<chunk_lanes<T>, 2> rows, i64 matrix_stride, u32* results) {
  constexpr int n = chunk_lanes<T>;
  const i64 stride = rows.path.axes[0].step.source;
  u32 largest = 0;
  rows.for_each_tile([&](const offsets& at, i64 column) {
    const place<const T> row = source + (grid_row() * matrix_stride + at.source);
    const auto x = rows.fetch(row, column - lead_of<n>(row), stride).pieces();
    largest = larger(largest, finite_amax_bits(reinterpret<vec<T, n * pieces_per_thread>>(x)));
  });

  FP4_SHARED u32 by_warp[cta_warps];
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
    largest = larger(largest, warp::shuffle_xor(largest, distance));
  if (lane_in_warp() == 0) by_warp[warp_in_cta()] = largest;
  sync_cta();
  if (thread_in_cta() != 0) return;
  for (const u32 other : by_warp) largest = larger(largest, other);
  atomic_max(results + grid_row(), largest);
}

/// `results` gets the bits of a float for each matrix, of which there are no more than a grid has rows.
template <class T>
status launch_amax(const view<const T, 3>& source, u32* results, stream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const status cleared = status_of(enqueue_fill(results, 0, bytes_of<u32>(source.extent(0)), stream));
  if (!cleared.ok() || source.empty()) return cleared;
  constexpr i64 max_ctas = 2048;  // each ends with an atomic on one word
  const place<const lane> start = start_of<const lane>(source);
  const walk<2> path = make_walk(source[0], source[0], false);
  const int lead =
      largest_lead<widest_chunk>(start + path.start.source, outer_strides(path, &offsets::source) | source.stride(0));
  const row_tiles<chunk_lanes<lane>, 2> rows(path, lead / element_bits<lane>);
  return launch(find_amax<lane>, {smaller(rows.ctas(), max_ctas), source.extent(0)}, stream, start, rows,
                source.stride(0), results);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
