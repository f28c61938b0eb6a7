// dequantize on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include <utility>

#include "fp4/cpu/block_tiles.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// `ByRow` is for a `stack_of_rows`, joined, that has tensor scales.
template <class Scheme, bool ByRow = false, class T>
FP4_NOINLINE void dequantize_matrix(const const_tensor_view<Scheme>& source, const matrix_ref<T>& target) noexcept {
  const i64 count = target.rows * target.cols;
  const traffic hint = traffic::of(bytes_of<element_t<Scheme>>(count), bytes_of<T>(count));
  const tensor_scale global = source.tensor_scale();
  for_each_block_tile(source, target, {!ByRow, false}, [&](const block_tile<Scheme>& area, auto& blocks) {
    staged_values<T> values(target, area);
    u8* const out = values.bytes();
    const u8* const codes = blocks.codes.bytes();
    const u8* const scales = blocks.scales.bytes();
    if (area.by_columns) {
      const column_tile<u8, const u8> columns{out, bytes_of<T>(target.col_stride), codes, scales, area.rows, area.cols};
      dispatch([&](auto set) { dequantize_columns<T, Scheme>(set, global, columns, hint); });
    } else {
      const traffic own_hint{hint.prefetch, hint.stream && values.is_in_place()};
      for (i64 row = 0, at = 0; row < (ByRow ? area.rows : 1); ++row, at += area.pitch()) {
        const tensor_scale own = ByRow ? source.tensor_scales().const_data_ptr()[area.top + row] : global;
        dispatch([&](auto set) {
          dequantize_run<T, Scheme>(set, codes + bytes_of<element_t<Scheme>>(at), scales + at / Scheme::block_size, own,
                                    out + bytes_of<T>(at), ByRow ? area.cols : area.count(), own_hint);
        });
      }
    }
    values.commit();
  });
}

template <class Scheme, class Code, class T, int Rank>
status dequantize_views(const scaled_view<Scheme, Code, Rank>& source, const view<T, Rank>& target) noexcept {
  const status checked = first_failure(check_dequantize(source, target), check_tensor_scales(source.tensor_scales()));
  if (!checked.ok() || target.empty()) return checked;
  [[maybe_unused]] const default_fpu_modes modes;
  using lane = lane_t<format_of<T>>;
  if constexpr (Rank == 3) {
    if (stack_of_rows::describes(source)) {
      dequantize_matrix<Scheme, Scheme::has_tensor_scale>(stack_of_rows::joined(source),
                                                          matrix_of<lane>(target.select(1, 0)));
      return {};
    }
  }
  for (i64 i = 0; i < source.matrix_count(); ++i)
    dequantize_matrix<Scheme>(matrix_in(source, i), matrix_of<lane>(target, i));
  return {};
}

}  // namespace
}  // namespace detail

/// Writes the values as float, half or bfloat16.
template <detail::tensor_operand Source, detail::array_operand Target>
static FP4_INLINE status dequantize(const Source& source, Target&& target) noexcept {
  return detail::dequantize_views(detail::tensor_of(source), detail::view_of(std::forward<Target>(target)));
}

}  // namespace FP4_NAMESPACE
