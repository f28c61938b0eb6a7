// Element-wise operations on two dimensions with any strides.
#pragma once

#include "fp4/cpu/moves.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Shorter rows than this are quicker joined on the stack than in a call each.
inline constexpr i64 shortest_run = 128;

struct line {
  i64 count;
  i64 step;
};

/// No hardware prefetcher follows a transpose, so each row of a tile asks for its share of what one side needs next.
/// If that side is staged, those are some columns of the tile at `corner`; otherwise it is a later row.
template <class T>
FP4_INLINE void prefetch_share(place<T> base, bool staged, i64 corner, line along, line down, i64 row) noexcept {
  constexpr i64 rows_ahead = 8;
  if (!staged) {
    const bool wraps = row + rows_ahead >= down.count;  // to the next tile
    return prefetch_run(base,
                        corner + (row + rows_ahead - (wraps ? down.count : 0)) * down.step + (wraps ? along.count : 0),
                        along.count);
  }
  for (i64 col = row; down.step == 1 && col < along.count; col += down.count)
    prefetch_run(base, corner + col * along.step, down.count);
}

/// Runs along `inner`, a tile at a time. A side that is not contiguous that way goes through the stack.
template <class Op>
void apply_through_stages(const Op& op, place<const typename Op::from> source, place<typename Op::to> target,
                          axis inner, axis outer, i64 index, traffic hint) noexcept {
  using from = Op::from;
  using to = Op::to;
  stage<> in;
  stage<> out;
  const bool joins_rows = inner.extent < shortest_run && outer.step.index == inner.extent * inner.step.index;
  const bool stages_source = inner.step.source != 1 || (joins_rows && outer.step.source != inner.extent);
  const bool stages_target = inner.step.target != 1 || (joins_rows && outer.step.target != inner.extent);
  const i64 capacity =
      smaller(stages_source ? stage_capacity<from> : max_elements, stages_target ? stage_capacity<to> : max_elements);
  const i64 tile_rows = joins_rows                                 ? capacity / inner.extent
                        : capacity < stage_capacity<float4_e2m1fn> ? 1
                                                                   : smaller(outer.extent, tile_side<float4_e2m1fn>);
  const i64 pitch = joins_rows ? inner.extent : capacity / tile_rows & ~i64{127};

  for (i64 top = 0; top < outer.extent; top += tile_rows) {
    for (i64 left = 0; left < inner.extent; left += pitch) {
      const offsets corner = outer.step * top + inner.step * left;
      const i64 rows = smaller(tile_rows, outer.extent - top);
      const i64 cols = smaller(pitch, inner.extent - left);
      if (stages_source) {
        copy_plane((source + corner.source).opaque(), in.start<opaque_t<from>>(), {cols, {inner.step.source, 1, 0}},
                   {rows, {outer.step.source, pitch, 0}});
      }
      const i64 rows_in_run = joins_rows ? rows : 1;
      for (i64 row = 0; row < rows; row += rows_in_run) {
        const offsets at = corner + outer.step * row;
        if (hint.beyond_caches && !joins_rows && rows > 1) {
          prefetch_share(source, stages_source, corner.source + (stages_source ? pitch * inner.step.source : 0),
                         {cols, inner.step.source}, {rows, outer.step.source}, row);
          prefetch_share(target, stages_target, corner.target, {cols, inner.step.target}, {rows, outer.step.target},
                         row);
        }
        apply_to_run(op, stages_source ? in.start<const from>() + row * pitch : source + at.source,
                     stages_target ? out.start<to>() + row * pitch : target + at.target, rows_in_run * cols,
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
  using to = Op::to;
  if constexpr (is_same<Op, copy_op<to>>) {
    copy_plane(source, target, inner, outer, hint);
  } else if (inner.step.source == 1 && inner.step.target == 1 && (inner.extent >= shortest_run || outer.extent < 4)) {
    for (i64 row = 0; row < outer.extent; ++row) {
      const offsets at = outer.step * row;
      apply_to_run(op, source + at.source, target + at.target, inner.extent, {index + at.index, inner.step.index},
                   hint);
    }
  } else if constexpr (is_same<Op, fill_op<to>>) {
    const auto row = vec<to, shortest_run>::filled(op.value);
    copy_plane<to>({reinterpret_cast<const u8*>(&row), 0}, target,
                   {inner.extent, {inner.step.target == 1 ? 1 : 0, inner.step.target, 0}},
                   {outer.extent, {0, outer.step.target, 0}});
  } else {
    // Runs follow the wider side, so that any transpose is done on codes.
    const bool turns = !is_packed<typename Op::from> && outer.extent >= shortest_line && outer.step.source == 1 &&
                       inner.step.source != 1;
    apply_through_stages(op, source, target, turns ? outer : inner, turns ? inner : outer, index, hint);
  }
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
