// copy of block-scaled tensors on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include "fp4/cpu/block_tiles.hpp"
#include "fp4/cpu/elementwise.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Source, class Target>
status copy_tensors(const Source& source, const Target& target) noexcept {
  using scheme = Source::scheme;
  const status checked = first_failure(check_scaled_copy(source, target), check_tensor_scales(source.tensor_scales()));
  if (!checked.ok()) return checked;
  for (i64 i = 0; !source.qdata().empty() && i < source.matrix_count(); ++i) {
    const tensor_view<scheme> matrix = matrix_in(target, i);
    if (tile_of(matrix.layout()).is_padded()) clear_padding<scheme>(matrix);
    for_each_scale_tile<scheme>(matrix_in(source, i), [&](const tile& blocks, const u8* scales) {
      copy_scales(matrix.grid(), blocks, scales, blocks.cols);
    });
  }
  for (i64 i = 0; !is_in_place(source.tensor_scales(), target.tensor_scales()) && i < source.tensor_scales().size();
       ++i)
    target.tensor_scales()[i] = source.tensor_scales()[i];
  return is_in_place(source.qdata(), target.qdata()) ? status{} : copy(source.qdata(), target.qdata());
}

}  // namespace
}  // namespace detail

/// Copies codes, block scales and tensor scales. The scale layouts may differ; to convert only the layout, give both
/// views the same `qdata`.
template <detail::tensor_operand Source, detail::tensor_operand Target>
static FP4_INLINE status copy(const Source& source, Target&& target) noexcept {
  return detail::copy_tensors(detail::tensor_of(source), detail::tensor_of(std::forward<Target>(target)));
}

}  // namespace FP4_NAMESPACE
