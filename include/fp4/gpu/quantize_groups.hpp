// quantize into a `grouped_view`, whose offsets only the device can read.
//
// Each warp goes through all the offsets itself, so there is no table to make first, and all warps agree on whether
// they are valid.
#pragma once

#include "fp4/gpu/amax.hpp"
#include "fp4/gpu/single_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// Every lane of a warp must make each call, with the same arguments.
template <class Scheme>
struct group_finder {
  static constexpr bool needs_warps = true;
  grouped_view<Scheme> groups;

  struct found {
    i64 index;  ///< Negative if any offset is out of range.
    i64 padded_top;
  };

  /// The first group that does not lie `before(index, rows)` what is sought.
  template <class Before>
  [[nodiscard]] FP4_DEVICE found first_not(Before before) const noexcept {
    found own{0, 0};
    bool invalid = false;
    for (i64 i = lane_in_warp(); i < groups.group_count(); i += warp_lanes) {
      const row_range rows = groups.rows_of(i);
      const bool fits = rows.lies_within(groups.rows());
      invalid |= !fits;
      if (fits && before(i, rows))
        own = {own.index + 1, own.padded_top + padded_rows(rows.end - rows.begin, groups.layout())};
    }
    for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
      const found other = warp::shuffle_xor(own, distance);
      own = {own.index + other.index, own.padded_top + other.padded_top};
    }
    return holds_for_any_lane(invalid) ? found{-1, 0} : own;
  }

  /// The index is also negative for a row that no group has.
  [[nodiscard]] FP4_DEVICE found of_row(i64 row) const noexcept {
    const found group = first_not([&](i64 /*index*/, const row_range& rows) { return rows.end <= row; });
    const bool inside = group.index >= 0 && group.index < groups.group_count() && groups.rows_of(0).begin <= row;
    return inside ? group : found{-1, 0};
  }

  [[nodiscard]] FP4_DEVICE i64 result_of(i64 row) const noexcept { return of_row(row).index; }
};

/// A warp takes this many times 32 blocks of one row.
inline constexpr int rounds_in_group = 4;

template <class T, class Scheme, class Options>
FP4_KERNEL(cta_threads)
quantize_grouped_rows(const matrix_ref<const T> source, const group_finder<Scheme> finder, const team_plan teams,
                      const Options options, bool holds_amax, nibbles which) {
  constexpr int size = Scheme::block_size;
  const i64 row = teams.own_team() / teams.per_row;
  const i64 first = (teams.own_team() - row * teams.per_row) * (rounds_in_group * warp_lanes) + lane_in_warp();
  const auto values_at = [&](i64 index) {
    return load_from_row<size>(source.at(row, 0), index * size, row < source.rows ? source.cols : 0, source.col_stride);
  };
  vec<T, size> next = values_at(first);
  const auto found = finder.of_row(row);
  if (found.index < 0) return;
  const row_range rows = finder.groups.rows_of(found.index);
  const tensor_view<Scheme> group = finder.groups.group_at(found.index, rows, found.padded_top);
  const auto quantizer = quantizer_for<Scheme, typename Options::recipe_type>(
      finder.groups.tensor_scales().const_data_ptr(), found.index, holds_amax);
  const i64 end = smaller(first + rounds_in_group * warp_lanes, group.blocks_per_row());
  for (i64 index = first; index < end; index += warp_lanes) {
    const vec<T, size> values = next;
    if (index + warp_lanes < end) next = values_at(index + warp_lanes);
    store_nibbles<Scheme>(group, row - rows.begin, index,
                          quantizer(values, rounding_at<size>(options.rounding, row * source.cols + index * size)),
                          which);
  }
}

/// Some CTAs for each group write its padding and its tensor scale, or NaN everywhere if the offsets are out of range.
template <class Scheme, class Recipe, quantize_steps Steps>
FP4_KERNEL(cta_threads)
finish_groups(const group_finder<Scheme> finder, u32 ctas_per_group) {
  const grouped_view<Scheme>& groups = finder.groups;
  const i64 index = cta_in_grid() / ctas_per_group;
  const i64 caller = thread_in_grid() - index * ctas_per_group * cta_threads;
  const auto found = finder.first_not([&](i64 i, const row_range& /*rows*/) { return i < index; });
  const auto nan = bit_cast<float>(e8m23::magnitude_mask);
  if constexpr (Steps != quantize_steps::blocks && Scheme::has_tensor_scale) {
    tensor_scale* const stored = groups.tensor_scales().mutable_data_ptr();
    if (caller == 0)
      stored[index] = found.index < 0 ? tensor_scale::from_multiplier(nan)
                                      : quantizer_for<Scheme, Recipe>(stored, index, true).scale();
  }
  if constexpr (Steps != quantize_steps::tensor_scale) {
    if (found.index >= 0)
      return groups.group_at(index, groups.rows_of(index), found.padded_top)
          .zero_padding(caller, ctas_per_group * cta_threads);
    for (i64 i = thread_in_grid(); i < groups.scales().size(); i += threads_in_grid())
      groups.scales()[i] = scale_byte<Scheme>(nan);
  }
}

template <quantize_steps Steps, class T, class Scheme, class Options>
status launch_quantize(const view<T, 2>& source, const grouped_view<Scheme>& target, const Options& options,
                       const trailing_stream& last) noexcept {
  using lane = lane_t<format_of<T>>;
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  const i64 blocks = block_count<Scheme>(target.cols());
  const team_plan teams = team_plan::of_warps(blocks, rounds_in_group);
  const i64 padding = (tile_of(target.layout()).rows() - 1) * blocks;
  const i64 ctas_per_group = smaller<i64>(1 + padding / (16 * scale_group * cta_threads), 64);
  const bool fits =
      teams.ctas_for(target.rows()) <= max_grid_ctas && target.group_count() <= max_grid_ctas / ctas_per_group;
  status launched = first_failure(last.validity, check_quantize_groups<Options>(source, target),
                                  require(fits, "too many rows or groups for one launch; slice the tensor"));
  const group_finder<Scheme> finder{target};
  if constexpr (finds_scale) {
    if (launched.ok()) {
      launched = launch_row_amax(view<const T, 2>(source), finder,
                                 reinterpret_cast<u32*>(target.tensor_scales().mutable_data_ptr()),
                                 target.group_count(), last.stream);
    }
  }
  if constexpr (Steps != quantize_steps::tensor_scale) {
    if (launched.ok() && !source.empty()) {
      launched = for_nibbles(target.qdata(), [&](nibbles which) {
        return launch(quantize_grouped_rows<lane, Scheme, Options>, {teams.ctas_for(target.rows())}, last.stream,
                      matrix_of<const lane>(source), finder, teams, options, finds_scale, which);
      });
    }
  }
  if (!launched.ok()) return launched;
  return launch(finish_groups<Scheme, typename Options::recipe_type, Steps>, {target.group_count() * ctas_per_group},
                last.stream, finder, static_cast<u32>(ctas_per_group));
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
