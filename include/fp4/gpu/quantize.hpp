// quantize in device memory. See gpu/arrays.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/arrays.hpp"
#include "fp4/gpu/dense_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

// With no memory of its own, a dynamic quantize keeps each matrix's amax where its tensor scale belongs. The kernel
// that writes the blocks reads it from there, and a last one turns it into the scale.

template <class T, int N>
__device__ FP4_INLINE u32 finite_amax_bits(const vec<T, N>& x) noexcept {
  u32 largest = bits_of(amax(x));
  if (is_finite<e8m23>(largest)) return largest;
  largest = 0;
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    const u32 size = magnitude_of<e8m23>(bits_of(cast<float>(x[lane])));
    largest = is_finite<e8m23>(size) ? larger(largest, size) : largest;
  }
  return largest;
}

template <class T>
__global__ void __launch_bounds__(cta_threads)
    find_amax(place<const T> source, const walk<2> path, i64 matrix_stride, tensor_scale* results) {
  constexpr int n = chunk_lanes<T>;
  const axis inner = path.axes[0];
  const i64 chunks = divide_up(inner.extent, n);
  source = source + (blockIdx.y * matrix_stride + path.start.source);
  u32 largest = 0;
  i64 i = thread_in_grid();
  if (path.rank == 1 && inner.step.source == 1 && is_aligned_for<n>(source)) {
    for (; i + (chunks_per_thread - 1) * threads_in_grid() < inner.extent / n;
         i += chunks_per_thread * threads_in_grid()) {
      array<vec<T, n>, chunks_per_thread> x;
      FP4_UNROLL
      for (int j = 0; j < chunks_per_thread; ++j)
        x[j] = load_aligned<vec<T, n>>((source + (i + j * threads_in_grid()) * n).bytes);
      largest = larger(largest, finite_amax_bits(reinterpret<vec<T, n * chunks_per_thread>>(x)));
    }
  }
  for (; i < chunks * path.axes[1].extent; i += threads_in_grid()) {
    const i64 row = path.rank > 1 ? i / chunks : 0;
    largest = larger(largest, finite_amax_bits(read_chunk<n>(source + row * path.axes[1].step.source,
                                                             (i - row * chunks) * n, inner.extent, inner.step.source)));
  }

  __shared__ u32 by_warp[cta_warps];
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2)
    largest = larger(largest, __shfl_xor_sync(whole_warp, largest, distance));
  if (lane_in_warp() == 0) by_warp[warp_in_cta()] = largest;
  __syncthreads();
  if (thread_in_cta() != 0) return;
  for (const u32 other : by_warp) largest = larger(largest, other);
  atomicMax(reinterpret_cast<u32*>(results + blockIdx.y), largest);
}

template <class Scheme, class Recipe>
__device__ FP4_INLINE block_quantizer<Scheme, Recipe> quantizer_for(const tensor_scale* stored, i64 matrix,
                                                                    bool holds_amax) noexcept {
  using quantizer = block_quantizer<Scheme, Recipe>;
  if constexpr (Scheme::has_tensor_scale) {
    return holds_amax ? quantizer::from_amax(stored[matrix].multiplier()) : quantizer(stored[matrix]);
  } else {
    return {};
  }
}

template <class Recipe>
__global__ void __launch_bounds__(cta_threads) amax_to_tensor_scale(tensor_scale* stored, i64 count) {
  if (thread_in_grid() < count)
    stored[thread_in_grid()] = quantizer_for<nvfp4, Recipe>(stored, thread_in_grid(), true).scale();
}

template <class Rounding>
struct quantize_options {
  Rounding rounding;
  i64 first_index;
  bool holds_amax;
};

template <class T, class Scheme, class Recipe, class Rounding>
__global__ void __launch_bounds__(cta_threads)
    quantize_dense(const u8* source, u8* codes, const scale_grid<typename Scheme::scale_type> grid,
                   const tensor_scale* global, const dense_plan plan, const quantize_options<Rounding> options) {
  constexpr int size = Scheme::block_size;
  using exchange = warp_exchange<T, size>;
  using chunk = typename exchange::chunk;
  dense_cursor at(plan, grid);
  if (!at.has_block()) return;
  const i64 first = blockIdx.y * plan.blocks_per_matrix + at.block;
  const chunk* in =
      reinterpret_cast<const chunk*>(source) + (first * exchange::chunks_per_block + exchange::first_chunk());
  auto* out = reinterpret_cast<vec<float4_e2m1fn, size>*>(codes) + first;

  typename exchange::chunks fetched;
  const auto fetch = [&] {
    FP4_UNROLL
    for (int i = 0; i < exchange::chunks_per_block; ++i) fetched[i] = load_aligned<chunk>(in + i * warp_lanes);
    in += u64{plan.stride} * exchange::chunks_per_block;
  };
  fetch();
  const auto quantizer = quantizer_for<Scheme, Recipe>(global, blockIdx.y, options.holds_amax);
  do {
    const vec<T, size> values = exchange::to_block(fetched);
    if (at.block + plan.stride < at.end) fetch();  // the next round's, while this one computes
    const auto result = quantizer(
        values, rounding_at<size>(options.rounding,
                                  options.first_index + (blockIdx.y * plan.blocks_per_matrix + at.block) * size));
    store_aligned(out, result.codes);
    *at.scale = result.scale;
    out += plan.stride;
    at.advance(plan);
  } while (at.has_block());
}

template <class T, class Scheme, class Recipe, class Rounding>
__global__ void __launch_bounds__(cta_threads)
    quantize_strided(const view<const T, 3> stack, const scaled_view<Scheme, float4_e2m1fn, 3> targets,
                     const quantize_options<Rounding> options, i64 first_block, nibbles which) {
  using lane = lane_t<format_of<T>>;
  constexpr int size = Scheme::block_size;
  const view<const T, 2> source = stack[blockIdx.y];
  const auto target = targets[blockIdx.y];
  const auto quantizer = quantizer_for<Scheme, Recipe>(target.tensor_scales().const_data_ptr(), 0, options.holds_amax);
  // Neighbouring threads read neighbouring memory: down the rows, if the source is transposed.
  const bool downward = first_block == 0 && absolute(source.stride(0)) < absolute(source.stride(1));
  const i64 length = downward ? target.rows() : target.blocks_per_row();
  for (i64 i = first_block + thread_in_grid(); i < target.rows() * target.blocks_per_row(); i += threads_in_grid()) {
    const i64 row = downward ? i % length : i / length;
    const i64 k = downward ? i / length : i % length;
    const auto values = read_chunk<size>(start_of<const lane>(source) + row * source.stride(0), k * size, target.cols(),
                                         source.stride(1));
    const auto result = quantizer(
        values, rounding_at<size>(options.rounding,
                                  options.first_index + (blockIdx.y * target.rows() + row) * target.cols() + k * size));
    const auto codes = start_of<float4_e2m1fn>(target.qdata()) + row * target.qdata().stride(0);
    if (which == nibbles::all) {
      write_chunk(codes, k * size, target.cols(), result.codes, false);
    } else {
      write_one_by_one(codes, k * size, target.cols(), target.qdata().stride(1), result.codes, which);
    }
    target.grid()(row, k) = result.scale;
  }
}

template <class Scheme>
__global__ void __launch_bounds__(cta_threads) zero_scale_padding(const scaled_view<Scheme, float4_e2m1fn, 3> targets) {
  targets[blockIdx.y].zero_padding(thread_in_grid(), threads_in_grid());
}

inline dim3 grid_of(unsigned ctas, i64 matrices) noexcept { return {ctas, static_cast<unsigned>(matrices)}; }

template <class Scheme>
status launch_padding(const scaled_view<Scheme, float4_e2m1fn, 3>& targets, cudaStream_t stream) noexcept {
  const auto grid = targets[0].grid();
  const i64 padding = grid.padded_rows * grid.padded_blocks - targets.rows() * targets.blocks_per_row();
  if (padding == 0) return {};
  return launch(zero_scale_padding<Scheme>, grid_of(grid_for(divide_up(padding, 4 * cta_threads)), targets.extent(0)),
                cta_threads, stream, targets);
}

template <class T>
status launch_amax(const view<const T, 3>& source, tensor_scale* results, cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  const status cleared =
      status_of(cudaMemsetAsync(results, 0, static_cast<u64>(source.extent(0)) * sizeof *results, stream));
  if (!cleared.ok() || source.empty()) return cleared;
  constexpr i64 max_ctas = 2048;  // each ends with an atomic on one word
  const i64 ctas =
      smaller<i64>(divide_up(source[0].size(), chunks_per_thread * chunk_lanes<lane> * cta_threads), max_ctas);
  return launch(find_amax<lane>, grid_of(grid_for(ctas), source.extent(0)), cta_threads, stream,
                start_of<const lane>(source), make_walk(source[0], source[0], false), source.stride(0), results);
}

template <class Recipe, class T, class Scheme, class Rounding>
status launch_blocks(const view<const T, 3>& source, const scaled_view<Scheme, float4_e2m1fn, 3>& target,
                     const quantize_options<Rounding>& options, cudaStream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  if (source.empty()) return {};
  const view<float4_e2m1fn, 3>& codes = target.qdata();
  const dense_plan plan = plan_dense(source, target);
  if (plan.blocks != 0) {
    const status launched =
        launch(quantize_dense<lane, Scheme, Recipe, Rounding>, grid_of(plan.ctas(), source.extent(0)), cta_threads,
               stream, start_of<const lane>(source).bytes, start_of<float4_e2m1fn>(codes).bytes, target[0].grid(),
               target.tensor_scales().const_data_ptr(), plan, options);
    if (!launched.ok() || plan.blocks == plan.blocks_per_matrix) return launched;
  }
  const auto launch_for = [&](nibbles which) {
    const unsigned ctas = grid_for(divide_up(plan.blocks_per_matrix - plan.blocks, 2 * cta_threads));
    return launch(quantize_strided<T, Scheme, Recipe, Rounding>, grid_of(ctas, source.extent(0)), cta_threads, stream,
                  source, target, options, plan.blocks, which);
  };
  const auto keeps_parity = [&](int d) { return codes.extent(d) == 1 || codes.stride(d) % 2 == 0; };
  if (codes.offset() == 0 && codes.stride(2) == 1 && keeps_parity(0) && keeps_parity(1))
    return launch_for(nibbles::all);
  // Blocks share bytes, so one launch writes the low nibbles and another the high ones.
  const status launched = launch_for(nibbles::low);
  return launched.ok() ? launch_for(nibbles::high) : launched;
}

template <class Recipe, bool FindsScale, class T, int Rank, class Scheme, class Rounding>
status launch_quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       const Rounding& rounding, cudaStream_t stream) noexcept {
  constexpr bool dynamic = FindsScale && Scheme::has_tensor_scale;
  if (const status checked = check_quantize<Rounding>(source, target, FindsScale); !checked.ok()) return checked;
  return for_matrices(target.as_stack().extent(0), [&](i64 begin, i64 end) {
    const view<const T, 3> values = with_rank<3>(source).slice(0, begin, end);
    const auto blocks = target.as_stack().slice(0, begin, end);
    [[maybe_unused]] tensor_scale* const stored = blocks.tensor_scales().mutable_data_ptr();
    status launched = launch_padding(blocks, stream);
    if constexpr (dynamic) launched = launched.ok() ? launch_amax(values, stored, stream) : launched;
    if (launched.ok())
      launched = launch_blocks<Recipe>(values, blocks,
                                       quantize_options<Rounding>{rounding, begin * values[0].size(), dynamic}, stream);
    if constexpr (dynamic) {
      if (launched.ok())
        launched = launch(amax_to_tensor_scale<Recipe>, grid_for(divide_up(end - begin, cta_threads)), cta_threads,
                          stream, stored, end - begin);
    }
    return launched;
  });
}

}  // namespace
}  // namespace detail

namespace gpu {

/// The tensor scale stays in device memory, so finding it needs no synchronization. A recipe, and then a
/// `stochastic_seed`, may precede the stream.
template <class T, class Scheme, int Rank, class Recipe, class Rounding, detail::if_option<Rounding> = 0>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       Recipe /*recipe*/, Rounding rounding, cudaStream_t stream = nullptr) noexcept {
  return detail::launch_quantize<Recipe, true>(source, target, rounding, stream);
}

template <class T, class Scheme, int Rank, class Recipe, detail::if_option<Recipe> = 0>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       Recipe recipe, cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize(source, target, recipe, to_nearest, stream);
}

template <class T, class Scheme, int Rank>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize(source, target, recipe::standard, to_nearest, stream);
}

/// The tensor scale cannot be checked without a wait, so one that is zero, negative or not finite marks every block
/// NaN.
template <class T, class Scheme, int Rank, class Recipe, class Rounding, detail::if_option<Rounding> = 0>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  Recipe /*recipe*/, Rounding rounding, cudaStream_t stream = nullptr) noexcept {
  return detail::launch_quantize<Recipe, false>(source, target, rounding, stream);
}

template <class T, class Scheme, int Rank, class Recipe, detail::if_option<Recipe> = 0>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  Recipe recipe, cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize_with_scale(source, target, recipe, to_nearest, stream);
}

template <class T, class Scheme, int Rank>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  cudaStream_t stream = nullptr) noexcept {
  return gpu::quantize_with_scale(source, target, recipe::standard, to_nearest, stream);
}

}  // namespace gpu
FP4_END_NAMESPACE
#endif
