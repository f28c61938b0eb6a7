// The largest finite magnitude of an array in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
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

/// Every lane must call it. Each `team` neighbouring lanes get their own.
FP4_DEVICE u32 largest_in_warp(u32 largest, int team = warp_lanes) noexcept {
  for (int distance = team / 2; distance > 0; distance /= 2)
    largest = larger(largest, warp::shuffle_xor(largest, distance));
  return largest;
}

/// Raises `result` to the largest that any thread of the CTA has. They must all call it.
FP4_DEVICE void join_maxima(u32 largest, u32* result) noexcept {
  FP4_SHARED u32 by_warp[cta_warps];
  largest = largest_in_warp(largest);
  if (lane_in_warp() == 0) by_warp[warp_in_cta()] = largest;
  sync_cta();
  if (thread_in_cta() != 0) return;
  for (const u32 other : by_warp) largest = larger(largest, other);
  atomic_max(result, largest);
}

template <class T, int Capacity>
FP4_KERNEL(cta_threads)
find_amax(place<const T> source, const row_tiles<chunk_lanes<T>, Capacity> rows, i64 array_stride, u32* results) {
  constexpr int n = chunk_lanes<T>;
  const i64 stride = rows.path.axes[0].step.source;
  u32 largest = 0;
  rows.for_each_tile([&](const offsets& at, i64 column) {
    const place<const T> row = source + (grid_row() * array_stride + at.source);
    const auto x = rows.fetch(row, column - lead_of<n>(row), stride).pieces();
    largest = larger(largest, finite_amax_bits(reinterpret<vec<T, n * pieces_per_thread>>(x)));
  });

  join_maxima(largest, results + grid_row());
}

/// `results` gets the bits of a float for each of `count` arrays like `first`, which lie `array_stride` apart. There
/// are no more of them than a grid has rows.
template <class T, int Rank>
status launch_amax(const view<const T, Rank>& first, i64 count, i64 array_stride, u32* results,
                   stream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  constexpr int capacity = larger(Rank, 2);
  const status cleared = status_of(enqueue_fill(results, 0, bytes_of<u32>(count), stream));
  if (!cleared.ok() || first.empty()) return cleared;
  constexpr i64 max_ctas = 2048;  // each ends with an atomic on one word
  const place<const lane> start = start_of<const lane>(first);
  const walk<capacity> path = make_walk(first, first, false);
  const int lead =
      largest_lead<widest_chunk>(start + path.start.source, outer_strides(path, &offsets::source) | array_stride);
  const row_tiles<chunk_lanes<lane>, capacity> rows(path, lead / element_bits<lane>);
  return launch(find_amax<lane, capacity>, {smaller(rows.ctas(), max_ctas), count}, stream, start, rows, array_stride,
                results);
}

/// Gives each row a result of its own.
struct each_row {
  static constexpr bool needs_warps = false;
  [[nodiscard]] FP4_DEVICE static i64 result_of(i64 row) noexcept { return row; }
};

template <class T, class Grouping>
FP4_KERNEL(cta_threads)
find_row_amax(const matrix_ref<const T> source, const team_plan teams, const Grouping grouping, u32* results) {
  constexpr int n = chunk_lanes<T>;
  const i64 row = teams.own_team() / teams.per_row;
  const i64 col = ((teams.own_team() - row * teams.per_row) * (pieces_per_thread << teams.bits) + teams.member()) * n;
  const auto first =
      row_position<const T>::in_row(source.at(row, 0), col, row < source.rows ? source.cols : 0, source.col_stride);
  fetched<T, n, pieces_per_thread> x;
  if (first.after > 0) x = {first, n << teams.bits, source.col_stride};
  const i64 result = grouping.result_of(row);
  const u32 largest =
      largest_in_warp(finite_amax_bits(reinterpret<vec<T, n * pieces_per_thread>>(x.pieces())), teams.size());
  if (teams.member() == 0 && row < source.rows && result >= 0) atomic_max(results + result, largest);
}

/// Each of `count` results is for some rows: `grouping.result_of(row)` says which, or is negative. If it `needs_warps`,
/// all lanes of a warp ask about one row.
template <class T, class Grouping>
status launch_row_amax(const view<const T, 2>& source, const Grouping& grouping, u32* results, i64 count,
                       stream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const i64 pieces = divide_up(source.extent(1), chunk_lanes<lane>);
  const team_plan teams = Grouping::needs_warps ? team_plan::of_warps(pieces, pieces_per_thread)
                                                : team_plan::for_rows(pieces, pieces_per_thread);
  const i64 ctas = teams.ctas_for(source.extent(0));
  if (ctas > max_grid_ctas) return status::failure("too many rows for one launch; slice the tensor");
  const status cleared = status_of(enqueue_fill(results, 0, bytes_of<u32>(count), stream));
  if (!cleared.ok() || source.empty()) return cleared;
  return launch(find_row_amax<lane, Grouping>, {ctas}, stream, matrix_of<const lane>(source), teams, grouping, results);
}

/// The quantizer under a tensor scale that is `stored`, or whose place `holds_amax` for now.
template <class Scheme, class Recipe>
FP4_DEVICE block_quantizer<Scheme, Recipe> quantizer_for(const tensor_scale* stored, i64 matrix,
                                                         bool holds_amax) noexcept {
  using quantizer = block_quantizer<Scheme, Recipe>;
  if constexpr (Scheme::has_tensor_scale) {
    return holds_amax ? quantizer::from_amax(stored[matrix].multiplier()) : quantizer(stored[matrix]);
  } else {
    return {};
  }
}

}  // namespace
}  // namespace detail

namespace gpu {

/// `result` points to device memory.
template <class T, int Rank>
static status amax(const view<T, Rank>& source, float* result, detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  if (const status checked = check_amax(source, result); !checked.ok()) return checked;
  return launch_amax(view<const T, Rank>(source), 1, 0, reinterpret_cast<u32*>(result), stream);
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
