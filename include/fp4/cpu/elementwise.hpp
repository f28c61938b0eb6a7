// convert, copy, fill, trunc and swap_nibbles of arrays on the CPU.
//
// No operation on the CPU allocates. Each writes nothing unless its status is ok, and never changes a nibble outside
// its target, even while another thread writes that nibble.
#pragma once

#include <utility>

#include "fp4/cpu/copy_tile.hpp"
#include "fp4/view/checks.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/walk.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Below this many elements an operation neither splits nor minds the caches.
inline constexpr i64 small_count = 1 << 17;

/// Shorter rows than this are quicker joined on the stack than in a call each.
inline constexpr i64 shortest_row = 128;

/// The elements of a stage of 16 KB.
template <class T>
inline constexpr i64 stage_elements = elements_in<T>(16384);

/// The row-major indices, in the whole array, of a matrix's elements.
struct numbering {
  i64 first;
  i64 row_step;
  i64 col_step;

  [[nodiscard]] counter at(i64 row, i64 col) const noexcept {
    return {first + row * row_step + col * col_step, col_step};
  }
};

/// While a row of a tile is worked on, asks for a share of what one side of a transpose needs next. For a side that is
/// used in place that is a later row. For a staged one it is some columns: a source's next tile, or a target's own.
template <class T>
FP4_INLINE void prefetch_share(const matrix_ref<T>& side, bool staged, const tile& area, i64 row) noexcept {
  constexpr i64 rows_ahead = 8;
  if (!staged) {
    const bool wraps = row + rows_ahead >= area.rows;  // to the next tile
    return prefetch_row(side, area.top + row + rows_ahead - (wraps ? area.rows : 0),
                        area.left + (wraps ? area.cols : 0), area.cols);
  }
  for (i64 col = row; side.row_stride == 1 && col < area.cols; col += area.rows)
    prefetch_row(side.transposed(), area.left + (is_const<T> ? area.cols : 0) + col, area.top, area.rows);
}

/// The staged route: a side whose rows are not contiguous, or are short and have gaps, goes through the stack.
template <class Op>
FP4_NOINLINE void apply_to_tiles(const Op& op, const matrix_ref<const typename Op::from>& source,
                                 const matrix_ref<typename Op::to>& target, const numbering& indices,
                                 traffic hint) noexcept {
  using from = Op::from;
  using to = Op::to;
  constexpr i64 square = line_elements<float4_e2m1fn>;
  const bool joins_rows = source.cols < shortest_row && indices.row_step == source.cols * indices.col_step;
  const bool stages_source = joins_rows ? !source.is_dense() : !source.has_dense_rows();
  const bool stages_target = joins_rows ? !target.is_dense() : !target.has_dense_rows();
  const i64 capacity =
      smaller(stages_source ? stage_elements<from> : max_elements, stages_target ? stage_elements<to> : max_elements);
  // A tile that stages only codes is as high as a square of them, in case it has to transpose them.
  const i64 rows = joins_rows                                 ? capacity / source.cols
                   : capacity < stage_elements<float4_e2m1fn> ? 1
                                                              : smaller(source.rows, square);
  const i64 cols = joins_rows ? source.cols : capacity / rows & -square;

  for_each_tile(source.rows, source.cols, {rows, cols}, [&](const tile& area) {
    const i64 pitch = joins_rows ? area.cols : pad_to(area.cols, square);
    staged_tile<const from, stage_elements<from>> in(source.part(area), pitch, !stages_source);
    staged_tile<to, stage_elements<to>> out(target.part(area), pitch, !stages_target);
    const matrix_ref<const from> x = in.matrix();
    const matrix_ref<to> y = out.matrix();
    for (i64 row = 0; row < (joins_rows ? 1 : area.rows); ++row) {
      if (hint.beyond_caches && !joins_rows && area.rows > 1) {
        prefetch_share(source, stages_source, area, row);
        prefetch_share(target, stages_target, area, row);
      }
      apply_to_row(op, x.at(row, 0), y.at(row, 0), (joins_rows ? area.rows : 1) * area.cols, y.owned,
                   indices.at(area.top + row, area.left));
    }
    out.commit();
  });
}

template <class Op>
FP4_INLINE void apply_to_matrix(const Op op, const matrix_ref<const typename Op::from> source,
                                const matrix_ref<typename Op::to> target, const numbering indices,
                                traffic hint) noexcept {
  using to = Op::to;
  if constexpr (is_same<Op, copy_op<to>>) {
    copy_tile(source, target, hint);
  } else if (source.has_dense_rows() && target.has_dense_rows() && (source.cols >= shortest_row || source.rows < 4)) {
    for (i64 row = 0; row < source.rows; ++row)
      apply_to_row(op, source.at(row, 0), target.at(row, 0), source.cols, target.owned, indices.at(row, 0), hint);
  } else if constexpr (is_same<Op, fill_op<to>>) {
    const auto row = vec<to, shortest_row>::filled(op.value);
    copy_tile<false, to>(
        {{reinterpret_cast<const u8*>(&row)}, target.rows, target.cols, 0, target.col_stride == 1 ? 1 : 0}, target);
  } else if (!is_packed<typename Op::from> && source.rows >= shortest_loop && source.row_stride == 1 &&
             source.col_stride != 1) {
    // The loops follow the wider side, so that it is the codes that are transposed.
    apply_to_tiles(op, source.transposed(), target.transposed(), {indices.first, indices.col_step, indices.row_step},
                   hint);
  } else {
    apply_to_tiles(op, source, target, indices, hint);
  }
}

template <class Op, int Capacity>
FP4_NOINLINE void apply_to_walk(const Op& op, place<const typename Op::from> source, place<typename Op::to> target,
                                walk<Capacity> path) noexcept {
  if (!path.has_dense_rows()) path.arrange_transpose();
  const i64 count = path.count_from(0);
  const traffic hint = traffic::of(bytes_of<typename Op::from>(count), bytes_of<typename Op::to>(count));
  for_each_part(path.count_from(2), path.axes[1].extent, path.axes[0].extent, [&](i64 index, const tile& part) {
    const offsets at = path.position(2, index);
    numbering indices{at.index, path.axes[1].step.index, path.axes[0].step.index};
    indices.first = indices.at(part.top, part.left).index;
    apply_to_matrix(op, path.matrix_at(source + at.source, &offsets::source).part(part),
                    path.matrix_at(target + at.target, &offsets::target).part(part).claimed(), indices, hint);
    if (hint.stream) finish_streaming();
  });
}

template <class Op, class From, class To, int Rank>
FP4_INLINE status apply(status checked, const Op& op, const view<From, Rank>& source,
                        const view<To, Rank>& target) noexcept {
  if (!checked.ok() || target.empty()) return checked;
  // Only stochastic rounding does float arithmetic that could round or trap.
  [[maybe_unused]] const conditional_t<Op::needs_index, default_fpu_modes, int> modes{};
  const auto from = start_of<const typename Op::from>(source);
  const auto to = start_of<typename Op::to>(target);
  if (target.size() < small_count && source.is_contiguous() && target.is_contiguous()) {
    // Only the ends of a row can be half bytes, so taking those for shared costs less than finding out.
    apply_to_row(op, from, to, target.size(), owned_bytes{0, 0}, {0, 1});
  } else {
    apply_to_walk(op, from, to, make_walk(source, target, Op::needs_index));
  }
  return {};
}

template <class From, class To, int Rank, class Rounding>
FP4_INLINE status convert_views(const view<From, Rank>& source, const view<To, Rank>& target,
                                Rounding rounding) noexcept {
  return apply(check_elementwise(source, target), make_convert_op<To, From>(rounding), source, target);
}

template <class From, class To, int Rank>
FP4_INLINE status copy_views(const view<From, Rank>& source, const view<To, Rank>& target) noexcept {
  return apply(check_elementwise(source, target), make_copy_op<To, From>(), source, target);
}

}  // namespace
}  // namespace detail

/// Converts between FP4 and double, float, half, bfloat16, e4m3 or e5m2, as `cast` does. A view of `std::uint8_t` holds
/// one code per byte. `rounding` may be a `stochastic_seed`.
template <detail::array_operand Source, detail::array_operand Target, class Rounding = to_nearest_t>
static status convert(const Source& source, Target&& target, Rounding rounding = {}) noexcept {
  return detail::convert_views(detail::view_of(source), detail::view_of(std::forward<Target>(target)), rounding);
}

/// Copies the bits of each element. With suitable views that makes an array contiguous, transposes or concatenates.
template <detail::array_operand Source, detail::array_operand Target>
static status copy(const Source& source, Target&& target) noexcept {
  return detail::copy_views(detail::view_of(source), detail::view_of(std::forward<Target>(target)));
}

template <class T, int Rank>
static status fill(const view<T, Rank>& target, typename view<T, Rank>::value_type value) noexcept {
  return detail::apply(detail::check_target(target), detail::make_fill_op(value), target, target);
}

template <class T, int Rank>
static FP4_INLINE status fill(host_array<T, Rank>& target, typename view<T, Rank>::value_type value) noexcept {
  return fill(target.view(), value);
}

/// Drops the fraction of each FP4 element. The target may be the source itself.
template <detail::array_operand Source, detail::array_operand Target>
static status trunc(const Source& source, Target&& target) noexcept {
  const auto& from = detail::view_of(source);
  const auto& to = detail::view_of(std::forward<Target>(target));
  return detail::apply(detail::check_trunc(from, to), detail::trunc_op{}, from, to);
}

/// Exchanges the two codes of each byte, for data that has its first code in the high nibble. The target may be the
/// source itself.
template <detail::array_operand Source, detail::array_operand Target>
static status swap_nibbles(const Source& source, Target&& target) noexcept {
  using namespace detail;
  return with_bytes_to_swap(view_of(source), view_of(std::forward<Target>(target)),
                            [](status checked, const auto& from, const auto& to) {
                              return detail::apply(checked, swap_nibbles_op{}, from, to);
                            });
}

}  // namespace FP4_NAMESPACE
