// quantize_both on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include "fp4/cpu/quantize.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Calls `body(top, bottom)` for bands of rows that stay in the cache between the two directions.
template <class T, class Body>
FP4_INLINE void for_each_band(const matrix_ref<T>& values, const Body& body) noexcept {
  constexpr i64 granule = 128;
  const i64 height = larger(run_capacity * 8 / values.cols & -granule, granule);
  split_among_threads(values.rows, granule, values.rows * values.cols, [&](i64 begin, i64 end) {
    for (i64 top = begin; top < end; top += height) body(top, smaller(top + height, end));
  });
}

template <quantize_steps Steps, class T, int Rank, class First, class Second, class Options>
status quantize_both_views(const view<T, Rank>& source, const First& by_rows, const Second& by_columns,
                           const Options& options) noexcept {
  using scheme = First::scheme;
  using lane = lane_t<format_of<T>>;
  constexpr bool finds_scale = Steps != quantize_steps::blocks && scheme::has_tensor_scale;
  status checked = check_quantize_both<Options>(source, by_rows, by_columns, finds_scale);
  if (checked.ok() && !finds_scale)
    checked =
        first_failure(check_tensor_scales(by_rows.tensor_scales()), check_tensor_scales(by_columns.tensor_scales()));
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;

  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0; i < by_rows.matrix_count(); ++i) {
    const auto values = matrix_of<const lane>(source, source.empty() ? 0 : i);
    const auto band = [&](i64 top, i64 bottom) { return values.part({top, 0, bottom - top, values.cols}); };
    const traffic hint = traffic::of(bytes_of<T>(values.rows * values.cols), 0);
    array<tensor_scale, 2> scales{};
    if constexpr (finds_scale) {
      std::atomic<u32> largest[2]{};
      if (!source.empty()) {
        for_each_band(values, [&](i64 top, i64 bottom) {
          const float plain = matrix_amax(band(top, bottom));
          raise_to(largest[0], bits_of(plain));
          raise_to(
              largest[1],
              bits_of(Options::rotates ? transformed_amax<scheme>(band(top, bottom).transposed(), options) : plain));
        });
      }
      for (int side = 0; side < 2; ++side)
        scales[side] = tensor_scale::from_multiplier(bit_cast<float>(largest[side].load()));
    } else {
      scales = {{matrix_in(by_rows, i).tensor_scale(), matrix_in(by_columns, i).tensor_scale()}};
    }
    const auto first_rule = rule_for<finds_scale, scheme, Options>(scales.items, 0);
    const auto second_rule = rule_for<finds_scale, scheme, Options>(scales.items, 1);
    if constexpr (finds_scale) {
      by_rows.tensor_scales()[i] = first_rule.stored;
      by_columns.tensor_scales()[i] = second_rule.stored;
    }
    if (source.empty()) continue;
    const i64 first_index = i * values.rows * values.cols;
    for_each_band(values, [&](i64 top, i64 bottom) {
      quantize_blocks(band(top, bottom), matrix_in(by_rows, i).slice(0, top, bottom), first_rule,
                      options.without_hadamard(), first_index + top * values.cols, values.cols, hint);
      quantize_blocks<true>(band(top, bottom).transposed(), matrix_in(by_columns, i).slice(1, top, bottom), second_rule,
                            options, first_index + top, values.rows, hint);
    });
  }
  return {};
}

}  // namespace
}  // namespace detail

/// The bytes of `quantize` for a matrix and for its transpose, while each part of the source is in the cache. A
/// `hadamard` goes to the transpose only.
template <detail::array_operand Source, detail::tensor_operand First, detail::tensor_operand Second, class... Options>
static FP4_INLINE status quantize_both(const Source& source, First&& by_rows, Second&& by_columns,
                                       const Options&... options) noexcept {
  using namespace detail;
  return quantize_both_views<quantize_steps::both>(view_of(source), tensor_of(std::forward<First>(by_rows)),
                                                   tensor_of(std::forward<Second>(by_columns)),
                                                   read_quantize_options(options...));
}

/// The same, but it reads both tensor scales, and so goes through the source once.
template <detail::array_operand Source, detail::tensor_operand First, detail::tensor_operand Second, class... Options>
static FP4_INLINE status quantize_both_with_scale(const Source& source, First&& by_rows, Second&& by_columns,
                                                  const Options&... options) noexcept {
  using namespace detail;
  return quantize_both_views<quantize_steps::blocks>(view_of(source), tensor_of(std::forward<First>(by_rows)),
                                                     tensor_of(std::forward<Second>(by_columns)),
                                                     read_quantize_options(options...));
}

}  // namespace FP4_NAMESPACE
