// quantize on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include <utility>

#include "fp4/cpu/amax.hpp"
#include "fp4/cpu/block_tiles.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/options.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// `first_index` is the row-major index of the matrix's first element in its stack.
template <class T, class Scheme, class Recipe, class Rounding>
FP4_NOINLINE void quantize_matrix(const matrix_ref<const T>& source, const tensor_view<Scheme>& target,
                                  const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding,
                                  i64 first_index) noexcept {
  const traffic hint = traffic::of(bytes_of<T>(source.rows * source.cols), 0);
  for_each_block_tile(target, source, {true, is_seeded<Rounding>}, [&](const block_tile<Scheme>& area, auto& blocks) {
    staged_values<const T> values(source, area);
    const i64 index = first_index + area.top * source.cols + area.left;
    const u8* const in = values.bytes();
    u8* const codes = blocks.codes.bytes();
    u8* const scales = blocks.scales.bytes();
    if (area.by_columns) {
      const column_tile<const u8, u8> columns{in, bytes_of<T>(source.col_stride), codes, scales, area.rows, area.cols};
      dispatch([&](auto set) { quantize_columns<T>(set, rule, rounding, columns, {index, source.cols}, hint); });
    } else {
      const i64 count = area.count();
      const traffic own_hint = values.is_in_place() ? hint : traffic{};
      dispatch([&](auto set) { quantize_run<T>(set, rule, rounding, in, codes, scales, count, index, own_hint); });
    }
  });
}

template <quantize_steps Steps, class T, class Scheme, class Code, int Rank, class Options>
status quantize_views(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                      const Options& options) noexcept {
  using lane = lane_t<format_of<T>>;
  using rule_type = scale_rule<Scheme, typename Options::recipe_type>;
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  status checked = check_quantize(source, target, finds_scale);
  if (checked.ok() && !finds_scale) checked = check_tensor_scales(target.tensor_scales());
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;

  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0; i < target.matrix_count(); ++i) {
    const auto values = matrix_of<const lane>(source, source.empty() ? 0 : i);
    rule_type rule = [&] {
      if constexpr (finds_scale)
        return rule_type::from_amax(matrix_amax(values));
      else if constexpr (Scheme::has_tensor_scale)
        return rule_type(target.tensor_scales()[i]);
      else
        return rule_type{};
    }();
    if constexpr (finds_scale) target.tensor_scales()[i] = rule.stored;
    if constexpr (is_seeded<decltype(options.rounding)>) rule = rule.for_stochastic_rounding();
    if constexpr (Steps != quantize_steps::tensor_scale) {
      if (!source.empty())
        quantize_matrix(values, matrix_in(target, i), rule, options.rounding, i * values.rows * values.cols);
    }
  }
  return {};
}

}  // namespace
}  // namespace detail

/// Quantizes float, half or bfloat16. If the scheme has tensor scales, it first finds each matrix's, from the largest
/// finite magnitude, and stores it. It writes the padding of tiled scales too. The options are a recipe and a
/// `stochastic_seed`.
///
/// A block with NaN or infinity gets a NaN scale and codes 0, and harms no other block.
template <detail::array_operand Source, detail::tensor_operand Target, class... Options>
static FP4_INLINE status quantize(const Source& source, Target&& target, const Options&... options) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::both>(view_of(source), tensor_of(std::forward<Target>(target)),
                                              read_quantize_options(options...));
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale`.
template <detail::array_operand Source, detail::tensor_operand Target>
static FP4_INLINE status find_tensor_scale(const Source& source, Target&& target) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::tensor_scale>(view_of(source), tensor_of(std::forward<Target>(target)),
                                                      read_quantize_options());
}

/// As `quantize`, but it reads the tensor scale, such as a calibrated one. Values beyond its range saturate.
template <detail::array_operand Source, detail::tensor_operand Target, class... Options>
static FP4_INLINE status quantize_with_scale(const Source& source, Target&& target,
                                             const Options&... options) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::blocks>(view_of(source), tensor_of(std::forward<Target>(target)),
                                                read_quantize_options(options...));
}

}  // namespace FP4_NAMESPACE
