// dequantize and copy of block-scaled tensors in device memory. See gpu/arrays.hpp for what all launchers promise.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/gpu/quantize.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class T, class Scheme>
__global__ void __launch_bounds__(cta_threads)
    dequantize_dense(const u8* codes, const scale_grid<const typename Scheme::scale_type> grid,
                     const tensor_scale* globals, u8* target, const dense_plan plan) {
  constexpr int size = Scheme::block_size;
  using exchange = warp_exchange<T, size>;
  using chunk = typename exchange::chunk;
  dense_cursor at(plan, grid);
  if (!at.has_block()) return;
  const i64 first = blockIdx.y * plan.blocks_per_matrix + at.block;
  const auto* in = reinterpret_cast<const vec<float4_e2m1fn, size>*>(codes) + first;
  chunk* out = reinterpret_cast<chunk*>(target) + (first * exchange::chunks_per_block + exchange::first_chunk());

  block<Scheme> next{load_aligned<vec<float4_e2m1fn, size>>(in), *at.scale};
  const tensor_scale global = Scheme::has_tensor_scale ? globals[blockIdx.y] : tensor_scale{};
  do {
    const block<Scheme> own = next;
    at.advance(plan);
    in += plan.stride;
    if (at.has_block()) next = {load_aligned<vec<float4_e2m1fn, size>>(in), *at.scale};  // while this round computes
    const auto chunks = exchange::to_chunks(decode_block<T>(own.codes, unit_of(own.scale, global)));
    FP4_UNROLL
    for (int i = 0; i < exchange::chunks_per_block; ++i) store_aligned(out + i * warp_lanes, chunks[i]);
    out += u64{plan.stride} * exchange::chunks_per_block;
  } while (at.has_block());
}

template <class T, class Scheme>
__global__ void __launch_bounds__(cta_threads)
    dequantize_strided(const scaled_view<Scheme, const float4_e2m1fn, 3> sources, const view<T, 3> stack,
                       i64 first_block) {
  using lane = lane_t<format_of<T>>;
  constexpr int n = chunk_lanes<lane>;
  const auto source = sources[blockIdx.y];
  const view<T, 2> target = stack[blockIdx.y];
  const tensor_scale global = source.tensor_scale();
  const i64 chunks = divide_up(source.cols(), n);
  // Neighbouring threads write neighbouring memory: down the rows, if the target is transposed.
  const bool downward = first_block == 0 && absolute(target.stride(0)) < absolute(target.stride(1));
  const i64 length = downward ? source.rows() : chunks;
  for (i64 i = first_block * (Scheme::block_size / n) + thread_in_grid(); i < source.rows() * chunks;
       i += threads_in_grid()) {
    const i64 row = downward ? i % length : i / length;
    const i64 col = (downward ? i / length : i % length) * n;
    const auto codes = read_chunk<n>(start_of<const float4_e2m1fn>(source.qdata()) + row * source.qdata().stride(0),
                                     col, source.cols(), source.qdata().stride(1));
    const auto values = decode_block<lane>(codes, unit_of(source.grid()(row, col / Scheme::block_size), global));
    const place<lane> out = start_of<lane>(target) + row * target.stride(0);
    if (target.stride(1) == 1) {
      write_chunk(out, col, source.cols(), values, false);
    } else {
      write_one_by_one(out, col, source.cols(), target.stride(1), values, nibbles::all);
    }
  }
}

template <class T, class Scheme>
status launch_dequantize(const scaled_view<Scheme, const float4_e2m1fn, 3>& source, const view<T, 3>& target,
                         cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const dense_plan plan = plan_dense(target, source);
  if (plan.blocks != 0) {
    const status launched = launch(dequantize_dense<lane, Scheme>, grid_of(plan.ctas(), target.extent(0)), cta_threads,
                                   stream, start_of<const float4_e2m1fn>(source.qdata()).bytes, source[0].grid(),
                                   source.tensor_scales().const_data_ptr(), start_of<lane>(target).bytes, plan);
    if (!launched.ok() || plan.blocks == plan.blocks_per_matrix) return launched;
  }
  const i64 left = target[0].size() - i64{plan.blocks} * Scheme::block_size;
  const unsigned ctas = grid_for(divide_up(left, chunks_per_thread * chunk_lanes<lane> * cta_threads));
  return launch(dequantize_strided<T, Scheme>, grid_of(ctas, target.extent(0)), cta_threads, stream, source, target,
                plan.blocks);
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
  if (!outcome.ok()) return outcome;
  return for_matrices(source.as_stack().extent(0), [&](index_t begin, index_t end) {
    return launch(copy_block_scales<Scheme>,
                  grid_of(grid_for(divide_up(source.rows() * source.blocks_per_row(), 4 * cta_threads)), end - begin),
                  cta_threads, stream, source.as_stack().slice(0, begin, end), target.as_stack().slice(0, begin, end));
  });
}

}  // namespace gpu
FP4_END_NAMESPACE
#endif
