// dequantize and copy of block-scaled tensors in device memory. See gpu/arrays.hpp for what all launchers promise.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/gpu/quantize.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class T, class Scheme>
using dequantize_job = block_job<Scheme, T, const float4_e2m1fn>;

template <class T, class Scheme>
__device__ FP4_INLINE tensor_scale tensor_scale_of(const dequantize_job<T, Scheme>& job) noexcept {
  return Scheme::has_tensor_scale ? job.globals[blockIdx.y] : unit_tensor_scale();
}

template <class T, class Scheme>
__global__ void __launch_bounds__(cta_threads)
    dequantize_dense(const dequantize_job<T, Scheme> job, const dense_plan plan) {
  using chunks = warp_exchange<T, Scheme::block_size>::chunks;
  const warp_exchange<T, Scheme::block_size> exchange(dense_team_bits);
  dense_cursor at(job, plan);
  if (!at.has_block()) return;

  const auto fetch = [&] { return block<Scheme>{load_aligned<unit<Scheme::block_size>>(at.codes), *at.scale}; };
  block<Scheme> next = fetch();
  const tensor_scale global = tensor_scale_of(job);
  do {
    const block<Scheme> own = next;
    at.advance(plan);
    if (at.has_block()) next = fetch();  // while this round computes
    const auto values = decode_block<T>(own.codes, unit_of(own.scale, global));
    const chunks coalesced = exchange.to_chunks(reinterpret<chunks>(values));
    FP4_UNROLL
    for (int i = 0; i < exchange.chunks_per_block; ++i) store_aligned(at.values + i * at.chunk_spacing, coalesced[i]);
    at.values += plan.value_step;
  } while (at.has_block());
}

template <class T, class Scheme>
__global__ void __launch_bounds__(cta_threads)
    dequantize_in_teams(const dequantize_job<T, Scheme> job, const block_teams plan) {
  constexpr int size = Scheme::block_size;
  using chunks = warp_exchange<T, size>::chunks;
  const warp_exchange<T, size> exchange(plan.teams.bits);
  const tensor_scale global = tensor_scale_of(job);
  for (team_cursor at(job, plan); at.has_round(); at.advance(job, plan)) {
    block<Scheme> stored{};
    if (at.has_codes()) {
      stored.scale = *at.scale;
      stored.codes = fetched_vec<float4_e2m1fn, size>(at.codes, job.codes.strides[2]).value();
    }
    if (plan.downward) stored = turn_blocks<false>(stored);
    const auto values = decode_block<T>(stored.codes, unit_of(stored.scale, global));

    if (job.values.has_runs()) {
      auto x = reinterpret<chunks>(values);
      if (plan.overlap != 0) x = start_earlier(x, at.values.template lead<32>());
      x = exchange.to_chunks(x);
      auto out = at.values.template units<32>();
      if (at.follows_overlap) out.begin = (exchange.chunks_per_block - plan.teams.member()) * 32;
      if (at.has_values_row()) store_units(out, 32 * plan.teams.size(), x);
    } else if (at.has_values()) {
      scatter(at.values, job.values.strides[2], values, nibbles::all);
    }
  }
}

template <class T, class Scheme>
status launch_dequantize(const scaled_view<Scheme, const float4_e2m1fn, 3>& source, const view<T, 3>& target,
                         cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const dequantize_job<lane, Scheme> job(target, source);
  return launch_all_blocks(dequantize_dense<lane, Scheme>, job, stream, [&](block_position corner) {
    return launch_teams(dequantize_in_teams<lane, Scheme>, job, corner, stream);
  });
}

template <class Scheme>
__global__ void __launch_bounds__(cta_threads)
    copy_block_scales(const scaled_view<Scheme, const float4_e2m1fn, 3> sources,
                      const scaled_view<Scheme, float4_e2m1fn, 3> targets) {
  const auto source = sources[blockIdx.y];
  const auto target = targets[blockIdx.y];
  const i64 blocks = source.blocks_per_row();
  for (i64 i = thread_in_grid(); i < source.rows() * blocks; i += threads_in_grid())
    target.grid()(i / blocks, i % blocks) = source.grid()(i / blocks, i % blocks);
  target.zero_padding(thread_in_grid(), threads_in_grid());
}

}  // namespace
}  // namespace detail

namespace gpu {

/// Under a tensor scale that is zero, negative or not finite, every value is NaN.
template <class Scheme, class Element, class T, int Rank>
static status dequantize(const scaled_view<Scheme, Element, Rank>& source, const view<T, Rank>& target,
                         cudaStream_t stream = nullptr) noexcept {
  if (const status checked = detail::check_dequantize(source, target); !checked.ok() || target.empty()) return checked;
  return detail::for_matrices(source.as_stack().extent(0), [&](index_t begin, index_t end) {
    return detail::launch_dequantize<T, Scheme>(source.as_stack().slice(0, begin, end),
                                                detail::with_rank<3>(target).slice(0, begin, end), stream);
  });
}

template <class Scheme, class Element, int Rank>
static status copy(const scaled_view<Scheme, Element, Rank>& source,
                   const scaled_view<Scheme, float4_e2m1fn, Rank>& target, cudaStream_t stream = nullptr) noexcept {
  using namespace detail;
  status outcome = check_scaled_copy(source, target);
  if (outcome.ok() && !is_in_place(source.tensor_scales(), target.tensor_scales()))
    outcome = gpu::copy(source.tensor_scales(), target.tensor_scales(), stream);
  if (outcome.ok() && !is_in_place(source.qdata(), target.qdata()))
    outcome = gpu::copy(source.qdata(), target.qdata(), stream);
  if (!outcome.ok() || source.qdata().empty()) return outcome;
  return for_matrices(source.as_stack().extent(0), [&](index_t begin, index_t end) {
    return launch(copy_block_scales<Scheme>,
                  grid_of(grid_for(divide_up(source.rows() * source.blocks_per_row(), 4 * cta_threads)), end - begin),
                  cta_threads, stream, source.as_stack().slice(0, begin, end), target.as_stack().slice(0, begin, end));
  });
}

}  // namespace gpu
FP4_END_NAMESPACE
#endif
