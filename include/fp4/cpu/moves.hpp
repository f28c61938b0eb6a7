// Copying two dimensions with any strides.
#pragma once

#include "fp4/cpu/rows.hpp"
#include "fp4/view/walk.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// A line of fewer elements is better crossed than followed, or than padded to a tile.
inline constexpr i64 shortest_line = longest_hop + 1;

/// Whether a tile can be used where it lies: it is whole, and every row starts on a byte.
template <class T>
bool is_plain_tile(place<T> corner, i64 pitch, i64 rows, i64 cols) noexcept {
  return rows == tile_side<T> && cols == tile_side<T> && !corner.is_mid_byte() && !(corner + pitch).is_mid_byte();
}

/// The source has `rows` rows of `cols` contiguous elements, which become the target's columns.
template <class T>
void transpose_one_tile(place<const T> source, i64 source_pitch, place<T> target, i64 target_pitch, i64 rows,
                        i64 cols) noexcept {
  constexpr i64 side = tile_side<T>;
  stage<side * cache_line> in;
  stage<side * cache_line> out;
  if (!is_plain_tile(source, source_pitch, rows, cols)) {
    copy_rows(source, source_pitch, in.template start<T>(), side, rows, cols);
    source = in.template start<const T>();
    source_pitch = side;
  }
  const bool direct = is_plain_tile(target, target_pitch, rows, cols);
  dispatch([&](auto set) {
    transpose_tile<T>(set, source.bytes, bytes_of<T>(source_pitch), direct ? target.bytes : out.bytes,
                      direct ? bytes_of<T>(target_pitch) : cache_line);
  });
  if (!direct) copy_rows(out.template start<const T>(), side, target, target_pitch, cols, rows);
}

/// Asks for `count` elements that start `offset` from `base`. It touches nothing, so they may lie outside the array.
template <class T>
FP4_INLINE void prefetch_run([[maybe_unused]] place<T> base, [[maybe_unused]] i64 offset,
                             [[maybe_unused]] i64 count) noexcept {
#if defined(__GNUC__)
  const u64 first = address_of(base.bytes) + static_cast<u64>(bytes_of<T>(offset));
  const auto skip = static_cast<i64>(first % cache_line);
  for (i64 at = -skip; at < bytes_of<T>(count); at += cache_line)  // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(first + static_cast<u64>(at)), is_const<T> ? 0 : 1, 2);
#endif
}

/// A tile's rows are each in another page, where no hardware prefetcher finds them.
template <class T>
FP4_INLINE void prefetch_tile(place<T> corner, i64 pitch) noexcept {
  for (i64 row = 0; row < tile_side<T>; ++row) prefetch_run(corner, row * pitch, tile_side<T>);
}

template <class T>
void transpose_plane(place<const T> source, i64 source_pitch, place<T> target, i64 target_pitch, i64 rows,
                     i64 cols) noexcept {
  constexpr i64 side = tile_side<T>;
  // Tiles go in squares, so that neighbouring cache lines of both sides are used while they are still near.
  constexpr i64 square = 4 * side;
  const bool large = traffic::of(bytes_of<T>(rows * cols), 0).prefetch;
  for (i64 top = 0; top < rows; top += square) {
    for (i64 left = 0; left < cols; left += square) {
      for (i64 row = top; row < smaller(top + square, rows); row += side) {
        for (i64 col = left; col < smaller(left + square, cols); col += side) {
          if (large && row + side <= rows && col + 2 * side <= cols) {
            prefetch_tile(source + (row * source_pitch + col + side), source_pitch);
            prefetch_tile(target + ((col + side) * target_pitch + row), target_pitch);
          }
          transpose_one_tile(source + (row * source_pitch + col), source_pitch, target + (col * target_pitch + row),
                             target_pitch, smaller(side, rows - row), smaller(side, cols - col));
        }
      }
    }
  }
}

template <class T>
void copy_plane(place<const T> source, place<T> target, axis inner, axis outer, traffic hint = {}) noexcept {
  if (outer.extent > 1 && absolute(outer.step.target) < absolute(inner.step.target))
    return copy_plane(source, target, outer, inner, hint);
  if (inner.step.target == 1) {
    if (inner.step.source == 1)
      return copy_rows(source, outer.step.source, target, outer.step.target, outer.extent, inner.extent, hint);
    if (outer.step.source == 1 && outer.step.target == inner.extent && shuffling_pays<T>(inner.extent, outer.extent))
      return interleave(source, inner.step.source, inner.extent, target, outer.extent);
    if (outer.step.source == 1 && smaller(inner.extent, outer.extent) >= shortest_line)
      return transpose_plane(source, inner.step.source, target, outer.step.target, inner.extent, outer.extent);
  }
  const auto copy_lines = [&](offsets corner, const axis& along, const axis& across) {
    for (i64 i = 0; i < across.extent; ++i, corner = corner + across.step)
      copy_line(source + corner.source, along.step.source, target + corner.target, along.step.target, along.extent);
  };
  if (inner.extent >= smaller(outer.extent, shortest_line)) return copy_lines({}, inner, outer);
  for (i64 top = 0; top < outer.extent; top += rows_in_band)
    copy_lines(outer.step * top, {smaller(rows_in_band, outer.extent - top), outer.step}, inner);
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
