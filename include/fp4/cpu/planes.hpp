// Element-wise operations on two dimensions with any strides.
#pragma once

#include "fp4/cpu/runs.hpp"
#include "fp4/view/walk.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Shorter runs than this are quicker one element at a time.
inline constexpr i64 shortest_run = 6;

template <class Op>
void apply_to_each(const Op op, place<const typename Op::from> source, place<typename Op::to> target, axis inner,
                   axis outer, i64 index) noexcept {
  for (i64 row = 0; row < outer.extent; ++row) {
    offsets at = outer.step * row;
    for (i64 col = 0; col < inner.extent; ++col, at = at + inner.step)
      apply_to_element(op, source + at.source, target + at.target, {index + at.index, 0});
  }
}

template <class T>
void copy_rows(place<const T> source, i64 source_pitch, place<T> target, i64 target_pitch, i64 rows,
               i64 cols) noexcept {
  for (i64 row = 0; row < rows; ++row)
    apply_to_run(copy_op<T>{}, source + row * source_pitch, target + row * target_pitch, cols, {}, {});
}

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

/// A tile's rows are each in another page, where no hardware prefetcher finds them.
template <class T>
FP4_INLINE void prefetch_tile([[maybe_unused]] place<T> corner, [[maybe_unused]] i64 pitch) noexcept {
#if defined(__GNUC__)
  for (i64 row = 0; row < tile_side<T>; ++row) __builtin_prefetch((corner + row * pitch).bytes, is_const<T> ? 0 : 1, 2);
#endif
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
void copy_plane(place<const T> source, place<T> target, axis inner, axis outer) noexcept {
  if (outer.extent > 1 && absolute(outer.step.target) < absolute(inner.step.target))
    return copy_plane(source, target, outer, inner);
  if (inner.step.target == 1 && inner.extent >= shortest_run) {
    if (inner.step.source == 1)
      return copy_rows(source, outer.step.source, target, outer.step.target, outer.extent, inner.extent);
    if (outer.step.source == 1 && outer.extent >= shortest_run) {
      return transpose_plane(source, inner.step.source, target, outer.step.target, inner.extent, outer.extent);
    }
  }
  apply_to_each(copy_op<T>{}, source, target, inner, outer, 0);
}

/// Runs along `inner`, a tile at a time. A side that is not contiguous that way goes through the stack.
template <class Op>
void apply_through_stages(const Op& op, place<const typename Op::from> source, place<typename Op::to> target,
                          axis inner, axis outer, i64 index) noexcept {
  using from = typename Op::from;
  using to = typename Op::to;
  stage<> in;
  stage<> out;
  const bool stages_source = inner.step.source != 1;
  const bool stages_target = inner.step.target != 1;
  const i64 capacity =
      smaller(stages_source ? stage_capacity<from> : max_elements, stages_target ? stage_capacity<to> : max_elements);
  const i64 tile_rows = capacity < stage_capacity<float4_e2m1fn> ? 1 : smaller(outer.extent, tile_side<float4_e2m1fn>);
  const i64 pitch = capacity / tile_rows & ~i64{127};

  for (i64 top = 0; top < outer.extent; top += tile_rows) {
    for (i64 left = 0; left < inner.extent; left += pitch) {
      const offsets corner = outer.step * top + inner.step * left;
      const i64 rows = smaller(tile_rows, outer.extent - top);
      const i64 cols = smaller(pitch, inner.extent - left);
      if (stages_source) {
        copy_plane((source + corner.source).opaque(), in.start<opaque_t<from>>(), {cols, {inner.step.source, 1, 0}},
                   {rows, {outer.step.source, pitch, 0}});
      }
      for (i64 row = 0; row < rows; ++row) {
        const offsets at = corner + outer.step * row;
        apply_to_run(op, stages_source ? in.start<const from>() + row * pitch : source + at.source,
                     stages_target ? out.start<to>() + row * pitch : target + at.target, cols,
                     {index + at.index, inner.step.index}, {});
      }
      if (stages_target) {
        copy_plane(out.start<const opaque_t<to>>(), (target + corner.target).opaque(),
                   {cols, {1, inner.step.target, 0}}, {rows, {pitch, outer.step.target, 0}});
      }
    }
  }
}

template <class Op>
void apply_to_plane(const Op& op, place<const typename Op::from> source, place<typename Op::to> target, axis inner,
                    axis outer, i64 index, traffic hint) noexcept {
  using to = typename Op::to;
  // Runs follow the wider side, so that any transpose is done on codes.
  if (!is_packed<typename Op::from> && is_packed<to> && outer.extent >= shortest_run &&
      absolute(outer.step.source) == 1 && inner.step.source != 1) {
    return apply_through_stages(op, source, target, outer, inner, index);
  }
  if (inner.step.source == 1 && inner.step.target == 1 && inner.extent >= shortest_run) {
    for (i64 row = 0; row < outer.extent; ++row) {
      const offsets at = outer.step * row;
      apply_to_run(op, source + at.source, target + at.target, inner.extent, {index + at.index, inner.step.index},
                   hint);
    }
  } else if constexpr (is_same<Op, copy_op<to>>) {
    copy_plane(source, target, inner, outer);
  } else if (is_same<Op, fill_op<to>> || inner.extent < shortest_run) {
    apply_to_each(op, source, target, inner, outer, index);
  } else {
    apply_through_stages(op, source, target, inner, outer, index);
  }
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
