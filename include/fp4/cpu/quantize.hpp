// quantize on the CPU. See cpu/elementwise.hpp for what all operations promise.
#pragma once

#include <utility>

#include "fp4/cpu/amax.hpp"
#include "fp4/cpu/block_tiles.hpp"
#include "fp4/cpu/requantize.hpp"
#include "fp4/cpu/transformed.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/options.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Element (row, col) has the row-major index `first_index + row * index_pitch + col`. Unless the source
/// `suits_columns`, the options have no transform and `index_pitch` is its width.
template <class T, class Scheme, class Recipe, class Options>
FP4_NOINLINE void quantize_matrix(const matrix_ref<const T>& source, const tensor_view<Scheme>& target,
                                  const scale_rule<Scheme, Recipe>& rule, const Options& options, i64 first_index,
                                  i64 index_pitch, traffic hint) noexcept {
  for_each_block_tile(
      target, source, {true, is_seeded<decltype(options.rounding)>}, [&](const block_tile<Scheme>& area, auto& blocks) {
        const i64 index = first_index + area.top * index_pitch + area.left;
        u8* const codes = blocks.codes.bytes();
        u8* const scales = blocks.scales.bytes();
        if (area.by_columns) {
          const column_tile<const u8, u8> columns{source.at(area.top, area.left).bytes,
                                                  bytes_of<T>(source.col_stride),
                                                  codes,
                                                  scales,
                                                  area.rows,
                                                  area.cols};
          dispatch([&](auto set) { quantize_columns<T>(set, rule, options, columns, {index, index_pitch}, hint); });
        } else if constexpr (!Options::rotates) {
          staged_values<const T> values(source, area);
          const u8* const in = values.bytes();
          const i64 count = area.count();
          const traffic own_hint = values.is_in_place() ? hint : traffic{};
          dispatch([&](auto set) {
            quantize_run<T>(set, rule, options.rounding, in, codes, scales, count, index, own_hint);
          });
        }
      });
}

/// With `InBands`, the source is only some columns of a matrix whose rows have `index_pitch`.
template <bool InBands = false, class T, class Scheme, class Recipe, class Options>
FP4_INLINE void quantize_blocks(const matrix_ref<const T>& source, const tensor_view<Scheme>& target,
                                const scale_rule<Scheme, Recipe>& rule, const Options& options, i64 first_index,
                                i64 index_pitch, traffic hint) noexcept {
  if constexpr (InBands || Options::rotates || Options::has_squares) {
    if (Options::has_squares || !suits_columns(source))
      return quantize_transformed(source, target, rule, options, first_index, index_pitch, hint);
  }
  if constexpr (!Options::has_squares) quantize_matrix(source, target, rule, options, first_index, index_pitch, hint);
}

/// The rule under a tensor scale that is `stored`, or whose place `HoldsAmax` for now.
template <bool HoldsAmax, class Scheme, class Options>
FP4_INLINE auto rule_for([[maybe_unused]] const tensor_scale* stored, [[maybe_unused]] i64 index) noexcept {
  using rule_type = scale_rule<Scheme, typename Options::recipe_type>;
  const rule_type rule = [&] {
    if constexpr (HoldsAmax)
      return rule_type::from_amax(stored[index].multiplier());
    else if constexpr (Scheme::has_tensor_scale)
      return rule_type(stored[index]);
    else
      return rule_type{};
  }();
  return is_seeded<decltype(Options::rounding)> ? rule.for_stochastic_rounding() : rule;
}

/// For a `stack_of_rows`, joined.
template <quantize_steps Steps, class T, class Scheme, class Options>
FP4_NOINLINE void quantize_rows(const matrix_ref<const T>& source, const tensor_view<Scheme>& target,
                                const Options& options) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks;
  tensor_scale* const stored = target.tensor_scales().mutable_data_ptr();
  const traffic hint = traffic::of(bytes_of<T>(source.rows * source.cols), 0);
  if constexpr (finds_scale) {
    split_among_threads(source.rows, 16, source.rows * source.cols, [&](i64 begin, i64 end) {
      for (i64 row = begin; row < end; ++row) {
        const auto own = source.part({row, 0, 1, source.cols});
        const auto run_amax = [&](auto set) { return finite_amax<T>(set, own.start.bytes, own.cols, hint); };
        stored[row] = tensor_scale::from_multiplier(own.has_dense_rows() ? cast<float>(from_bits<T>(dispatch(run_amax)))
                                                                         : matrix_amax(own));
      }
    });
  }
  if constexpr (Steps != quantize_steps::tensor_scale) {
    for_each_block_tile(target, source, {}, [&](const block_tile<Scheme>& area, auto& blocks) {
      staged_values<const T> values(source, area);
      for (i64 row = 0, at = 0; row < area.rows; ++row, at += area.pitch()) {
        const auto rule = rule_for<finds_scale, Scheme, Options>(stored, area.top + row);
        dispatch([&](auto set) {
          quantize_run<T>(set, rule, options.rounding, values.bytes() + bytes_of<T>(at),
                          blocks.codes.bytes() + bytes_of<element_t<Scheme>>(at),
                          blocks.scales.bytes() + at / Scheme::block_size, area.cols,
                          (area.top + row) * source.cols + area.left, values.is_in_place() ? hint : traffic{});
        });
      }
    });
  }
  if constexpr (finds_scale) {
    for (i64 row = 0; row < source.rows; ++row) stored[row] = rule_for<true, Scheme, Options>(stored, row).stored;
  }
}

/// One matrix, whose arguments were checked, and its tensor scale.
template <quantize_steps Steps, class T, class Scheme, class Options>
FP4_INLINE void quantize_one(const matrix_ref<const T>& values, const tensor_view<Scheme>& target,
                             const Options& options, [[maybe_unused]] i64 first_index) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  tensor_scale* const stored = target.tensor_scales().mutable_data_ptr();
  if constexpr (finds_scale) *stored = tensor_scale::from_multiplier(transformed_amax<Scheme>(values, options));
  [[maybe_unused]] const auto rule = rule_for<finds_scale, Scheme, Options>(stored, 0);
  if constexpr (finds_scale) *stored = rule.stored;
  if constexpr (Steps != quantize_steps::tensor_scale) {
    if (!target.qdata().empty())
      quantize_blocks(values, target, rule, options, first_index, values.cols,
                      traffic::of(bytes_of<T>(values.rows * values.cols), 0));
  }
}

template <quantize_steps Steps, class T, class Scheme, class Code, int Rank, class Options>
status quantize_views(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                      const Options& options) noexcept {
  using lane = lane_t<format_of<T>>;
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  status checked = check_quantize<Options>(source, target, finds_scale);
  if (checked.ok() && !finds_scale) checked = check_tensor_scales(target.tensor_scales());
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;

  [[maybe_unused]] const default_fpu_modes modes;
  if constexpr (Rank == 3 && !Options::rotates && !Options::has_squares) {
    if (stack_of_rows::describes(target)) {
      const auto rows = matrix_of<const lane>(source.select(1, 0));
      if constexpr (Scheme::has_tensor_scale) {
        quantize_rows<Steps>(rows, stack_of_rows::joined(target), options);
      } else {
        quantize_one<Steps>(rows, stack_of_rows::joined(target), options, 0);
      }
      return {};
    }
  }
  for (i64 i = 0; i < target.matrix_count(); ++i) {
    const auto values = matrix_of<const lane>(source, source.empty() ? 0 : i);
    if constexpr (!is_const<Code>)  // which the check has refused
      quantize_one<Steps>(values, matrix_in(target, i), options, i * values.rows * values.cols);
  }
  return {};
}

template <quantize_steps Steps, class T, class Scheme, class Options>
status quantize_views(const view<T, 2>& source, const grouped_view<Scheme>& target, const Options& options) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  status checked = check_quantize_groups<Options>(source, target);
  if (checked.ok() && !finds_scale) checked = check_tensor_scales(target.tensor_scales());
  for (i64 i = 0; checked.ok() && i < target.group_count(); ++i) checked = target.rows_of(i).validity(target.rows());
  if (!checked.ok()) return checked;

  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0, padded_top = 0; i < target.group_count(); ++i) {
    const row_range rows = target.rows_of(i);
    quantize_one<Steps>(matrix_of<const lane_t<format_of<T>>>(source.slice(0, rows.begin, rows.end)),
                        target.group_at(i, rows, padded_top), options, rows.begin * target.cols());
    padded_top += padded_rows(rows.end - rows.begin, target.layout());
  }
  return {};
}

}  // namespace
}  // namespace detail

/// Quantizes float, half or bfloat16. If the scheme has tensor scales, it first finds each matrix's, from the largest
/// finite magnitude, and stores it. It writes the padding of tiled scales too. The options are a recipe, a
/// seed, and a `hadamard` or `square_blocks`.
///
/// A block with NaN or infinity gets a NaN scale and codes 0, and harms no other block.
///
/// The source may also be a tensor, with no options. Its values are then exact wherever the target can hold them, and
/// the tensor scale that is found is the source's, or else a power of two. The target may be a `grouped_view`.
template <detail::source_operand Source, detail::target_operand Target, class... Options>
static FP4_INLINE status quantize(const Source& source, Target&& target, const Options&... options) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::both>(source_of(source), target_of(std::forward<Target>(target)),
                                              read_quantize_options(options...));
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale` under the
/// same options.
template <detail::source_operand Source, detail::target_operand Target, class... Options>
static FP4_INLINE status find_tensor_scale(const Source& source, Target&& target, const Options&... options) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::tensor_scale>(source_of(source), target_of(std::forward<Target>(target)),
                                                      read_quantize_options(options...));
}

/// As `quantize`, but it reads the tensor scale, such as a calibrated one. Values beyond its range saturate.
template <detail::source_operand Source, detail::target_operand Target, class... Options>
static FP4_INLINE status quantize_with_scale(const Source& source, Target&& target,
                                             const Options&... options) noexcept {
  using namespace detail;
  return quantize_views<quantize_steps::blocks>(source_of(source), target_of(std::forward<Target>(target)),
                                                read_quantize_options(options...));
}

}  // namespace FP4_NAMESPACE
