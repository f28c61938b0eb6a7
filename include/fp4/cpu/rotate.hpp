// The Hadamard transform of an array on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include <utility>

#include "fp4/cpu/transformed.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <int Size, class From, class To, class Hadamard>
FP4_NOINLINE void rotate_matrix(matrix_ref<const From> source, matrix_ref<To> target, Hadamard transform) noexcept {
  if (source.is_dense() && target.is_dense()) {
    source = {source.start, 1, source.rows * source.cols, 0, 1};
    target = {target.start, 1, source.cols, 0, 1};
  }
  const traffic hint = traffic::of(bytes_of<From>(source.rows * source.cols), 0);
  const tile_shape shape =
      is_transposed(source) || is_transposed(target) ? tile_shape{64, run_capacity / 64} : tile_shape{1, run_capacity};
  for_each_tile_in_order(source, shape, [&](const tile& /*part*/, const tile& area) {
    staged_tile<const From, run_capacity, true> in(source.part(area), area.cols, source.has_dense_rows());
    staged_tile<To, run_capacity, true> out(target.part(area), area.cols, target.has_dense_rows());
    for (i64 row = 0; row < area.rows; ++row) {
      dispatch([&](auto set) {
        rotate_run<From, To, Size>(set, transform, in.matrix().at(row, 0).bytes, out.matrix().at(row, 0).bytes,
                                   area.cols, in.is_in_place() ? hint : traffic{});
      });
    }
    out.commit();
  });
}

template <int Size, class From, class To, int Rank, class Hadamard>
status rotate_views(const view<From, Rank>& source, const view<To, Rank>& target, Hadamard transform) noexcept {
  if (const status checked = check_rotate<Size>(source, target); !checked.ok() || target.empty()) return checked;
  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0; i < with_rank<3>(target).extent(0); ++i) {
    rotate_matrix<Size>(matrix_of<const lane_t<format_of<From>>>(with_rank<3>(source), i),
                        matrix_of<lane_t<format_of<To>>>(with_rank<3>(target), i), transform);
  }
  return {};
}

}  // namespace
}  // namespace detail

/// Transforms each `Size` elements along the last dimension, and rounds the floats to the target's type. The target may
/// be the source itself.
template <int Size, detail::array_operand Source, detail::array_operand Target, bool Inverse>
static FP4_INLINE status rotate(const Source& source, Target&& target, basic_hadamard<Inverse> transform) noexcept {
  return detail::rotate_views<Size>(detail::view_of(source), detail::view_of(std::forward<Target>(target)), transform);
}

}  // namespace FP4_NAMESPACE
