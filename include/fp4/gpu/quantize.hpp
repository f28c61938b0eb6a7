// quantize in device memory. See gpu/arrays.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/amax.hpp"
#include "fp4/gpu/arrays.hpp"
#include "fp4/gpu/team_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class Rounding>
struct quantize_options {
  Rounding rounding;
  i64 first_index;
  bool holds_amax;
};

template <class T, class Scheme>
using quantize_job = block_job<Scheme, const T, float4_e2m1fn>;

template <class T, class Scheme, class Recipe, class Rounding>
__global__ void __launch_bounds__(cta_threads)
    quantize_dense(const quantize_job<T, Scheme> job, const dense_plan plan, const quantize_options<Rounding> options) {
  constexpr int size = Scheme::block_size;
  using chunks = warp_exchange<T, Scheme::block_size>::chunks;
  const warp_exchange<T, Scheme::block_size> exchange(dense_team_bits);
  dense_cursor at(job, plan);
  if (!at.has_block()) return;

  chunks coalesced;
  const auto fetch = [&] {
    FP4_UNROLL
    for (int i = 0; i < exchange.chunks_per_block; ++i)
      coalesced[i] = load_aligned<unit<32>>(at.values + i * at.chunk_spacing);
    at.values += plan.value_step;
  };
  fetch();
  const auto quantizer = quantizer_for<Scheme, Recipe>(job.globals, blockIdx.y, options.holds_amax);
  do {
    const vec<T, size> values = exchange.to_block(coalesced);
    if (at.block + plan.stride < at.end) fetch();  // the next round's, while this one computes
    const i64 index = options.first_index + job.index_at(0, i64{at.block} * size);
    const auto result = quantizer(values, rounding_at<size>(options.rounding, index));
    store_aligned(at.codes, result.codes);
    *at.scale = result.scale;
    at.advance(plan);
  } while (at.has_block());
}

/// With `nibbles::all` the rows of codes are contiguous. Without the launch bound, ptxas spends registers on the rare
/// paths, and too few loads are in flight.
template <class T, class Scheme, class Recipe, class Rounding>
__global__ void __launch_bounds__(cta_threads, sizeof(T) * Scheme::block_size == 32 ? 3 : 2)
    quantize_in_teams(const quantize_job<T, Scheme> job, const block_teams plan,
                      const quantize_options<Rounding> options, nibbles which, bool leaves_dangling) {
  constexpr int size = Scheme::block_size;
  constexpr int n = chunk_lanes<T>;
  using chunks = warp_exchange<T, size>::chunks;
  const warp_exchange<T, size> exchange(plan.teams.bits);
  const auto quantizer = quantizer_for<Scheme, Recipe>(job.globals, blockIdx.y, options.holds_amax);
  team_cursor at(job, plan);
  if (leaves_dangling) at.codes.leave_dangling();
  const bool writes = !at.follows_overlap || plan.teams.member() != 0;
  for (; at.has_round(); at.advance(job, plan)) {
    vec<T, size> values{};
    if (job.values.has_runs()) {
      chunks coalesced{};
      if (at.has_values_row()) {
        coalesced = reinterpret<chunks>(fetched<T, n, size / n>(at.values, n * plan.teams.size()).chunks());
      }
      values = exchange.to_block(coalesced);
    } else if (at.has_values()) {
      values = gather<size>(at.values, job.values.strides[2]);
    }

    block<Scheme> result{};
    if (at.has_values())
      result = quantizer(values, rounding_at<size>(options.rounding, options.first_index + at.index));
    if (plan.downward) result = turn_blocks<true>(result);

    if (which == nibbles::all) {
      if (plan.overlap != 0) result.codes = start_earlier<size, 1>({{result.codes}}, at.codes.template lead<size>())[0];
      if (writes && at.has_codes_row()) at.codes.template units<size>().store(0, result.codes);
    } else if (writes && at.has_codes()) {
      scatter(at.codes, job.codes.strides[2], result.codes, which);
    }
    if (writes && at.has_codes()) *at.scale = result.scale;
  }
}

template <class Scheme>
__global__ void __launch_bounds__(cta_threads) zero_scale_padding(const scaled_view<Scheme, float4_e2m1fn, 3> targets) {
  targets[blockIdx.y].zero_padding(thread_in_grid(), threads_in_grid());
}

template <class Scheme>
status launch_padding(const scaled_view<Scheme, float4_e2m1fn, 3>& targets, cudaStream_t stream) noexcept {
  const auto grid = targets[0].grid();
  const i64 padding = grid.padded_rows * grid.padded_blocks - targets.rows() * targets.blocks_per_row();
  if (padding == 0) return {};
  return launch(zero_scale_padding<Scheme>, grid_of(grid_for(divide_up(padding, 4 * cta_threads)), targets.extent(0)),
                cta_threads, stream, targets);
}

template <class Recipe, class T, class Scheme, class Rounding>
status launch_blocks(const view<const T, 3>& source, const scaled_view<Scheme, float4_e2m1fn, 3>& target,
                     const quantize_options<Rounding>& options, cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  if (source.empty()) return {};
  const quantize_job<lane, Scheme> job(source, target);
  const bool has_runs = job.codes.has_runs();
  const bool dangles = has_runs && job.codes.template lead<2>() != 0 && job.matrix_count * job.rows > 1;
  const auto launch_rest = [&](block_position corner) {
    const auto kernel = quantize_in_teams<lane, Scheme, Recipe, Rounding>;
    // Without runs any two blocks may share a byte, so one launch writes the high nibbles and another the low ones.
    const status launched =
        launch_teams(kernel, job, corner, stream, options, has_runs ? nibbles::all : nibbles::high, dangles);
    if (!launched.ok() || (has_runs && !dangles)) return launched;
    if (dangles) corner.col = (job.blocks_per_row() - 1) * Scheme::block_size;
    return launch_teams(kernel, job, corner, stream, options, nibbles::low, false);
  };
  return launch_all_blocks(quantize_dense<lane, Scheme, Recipe, Rounding>, job, stream, launch_rest, options);
}

template <class Recipe, bool FindsScale, class T, int Rank, class Scheme, class Rounding>
status launch_quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       const Rounding& rounding, cudaStream_t stream) noexcept {
  constexpr bool dynamic = FindsScale && Scheme::has_tensor_scale;
  if (const status checked = check_quantize<Rounding>(source, target, FindsScale); !checked.ok()) return checked;
  if (source.empty() && !dynamic) return {};
  return for_matrices(target.as_stack().extent(0), [&](i64 begin, i64 end) {
    const view<const T, 3> values = with_rank<3>(source).slice(0, begin, end);
    const auto blocks = target.as_stack().slice(0, begin, end);
    [[maybe_unused]] tensor_scale* const stored = blocks.tensor_scales().mutable_data_ptr();
    status launched = launch_padding(blocks, stream);
    if constexpr (dynamic) launched = launched.ok() ? launch_amax(values, stored, stream) : launched;
    if (launched.ok())
      launched = launch_blocks<Recipe>(values, blocks,
                                       quantize_options<Rounding>{rounding, begin * values[0].size(), dynamic}, stream);
    if constexpr (dynamic)
      launched = launched.ok() ? launch_tensor_scales<Recipe>(stored, end - begin, stream) : launched;
    return launched;
  });
}

}  // namespace
}  // namespace detail

namespace gpu {

/// The tensor scale stays in device memory, so finding it needs no synchronization. A recipe, a `stochastic_seed`
/// or both may precede the stream.
template <class T, class Scheme, int Rank, class Recipe, detail::launch_option Rounding>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       Recipe /*recipe*/, Rounding rounding, cudaStream_t stream = nullptr) noexcept {
  return detail::launch_quantize<Recipe, true>(source, target, rounding, stream);
}

template <class T, class Scheme, int Rank, detail::launch_option Option>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       Option option, cudaStream_t stream = nullptr) noexcept {
  if constexpr (detail::is_seeded<Option>) {
    return gpu::quantize(source, target, recipe::standard, option, stream);
  } else {
    return gpu::quantize(source, target, option, to_nearest, stream);
  }
}

template <class T, class Scheme, int Rank>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize(source, target, recipe::standard, to_nearest, stream);
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale`.
template <class T, class Scheme, int Rank>
static status find_tensor_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                cudaStream_t stream = nullptr) noexcept {
  using namespace detail;
  if (const status checked = check_quantize<to_nearest_t>(source, target, true); !checked.ok()) return checked;
  return for_matrices(target.tensor_scales().size(), [&](i64 begin, i64 end) {
    tensor_scale* const stored = target.tensor_scales().mutable_data_ptr() + begin;
    const status launched = launch_amax(view<const T, 3>(with_rank<3>(source).slice(0, begin, end)), stored, stream);
    return launched.ok() ? launch_tensor_scales<recipe::standard_t>(stored, end - begin, stream) : launched;
  });
}

/// The tensor scale cannot be checked without a wait, so one that is zero, negative or not finite marks every block
/// NaN.
template <class T, class Scheme, int Rank, class Recipe, detail::launch_option Rounding>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  Recipe /*recipe*/, Rounding rounding, cudaStream_t stream = nullptr) noexcept {
  return detail::launch_quantize<Recipe, false>(source, target, rounding, stream);
}

template <class T, class Scheme, int Rank, detail::launch_option Option>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  Option option, cudaStream_t stream = nullptr) noexcept {
  if constexpr (detail::is_seeded<Option>) {
    return gpu::quantize_with_scale(source, target, recipe::standard, option, stream);
  } else {
    return gpu::quantize_with_scale(source, target, option, to_nearest, stream);
  }
}

template <class T, class Scheme, int Rank>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize_with_scale(source, target, recipe::standard, to_nearest, stream);
}

}  // namespace gpu
FP4_END_NAMESPACE
#endif
