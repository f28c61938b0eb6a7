// How a kernel goes through the blocks of a dense, aligned matrix, with a whole block in each thread.
#pragma once

#include "fp4/gpu/chunks.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// One matrix as a sequence of blocks. A warp takes 32 in a row, and again every `stride` blocks for some rounds. Under
/// swizzled scales the stride is 128 rows, so that in either layout a thread's scales are evenly spaced too.
struct dense_plan {
  u32 blocks =
      0;  ///< Those that fill whole warps. The few others, or all if the matrix is not dense, go the strided way.
  u32 stride = cta_threads;
  u32 scale_stride = cta_threads;
  u32 rounds = 1;
  i64 blocks_per_matrix = 0;
  i64 scales_per_matrix = 0;

  [[nodiscard]] FP4_HOST_DEVICE u32 ctas_per_stride() const noexcept {
    return (stride + cta_threads - 1) / cta_threads;
  }
  [[nodiscard]] unsigned ctas() const noexcept {
    return static_cast<unsigned>(divide_up(blocks, i64{rounds} * stride) *
                                 smaller<i64>(ctas_per_stride(), divide_up(blocks, cta_threads)));
  }
};

template <class T, class Scaled>
dense_plan plan_dense(const view<T, 3>& wide, const Scaled& scaled) noexcept {
  constexpr int size = Scaled::scheme::block_size;
  const auto grid = scaled[0].grid();
  dense_plan plan;
  plan.blocks_per_matrix = scaled.rows() * scaled.blocks_per_row();
  plan.scales_per_matrix = scaled[0].scales().size();
  const bool dense = wide.is_contiguous() && scaled.qdata().is_contiguous() && scaled.cols() % size == 0 &&
                     grid.pitch == scaled.blocks_per_row();
  const bool aligned = address_of(wide.const_data_ptr()) % 16 == 0 &&
                       is_aligned_for<size>(start_of<const float4_e2m1fn>(scaled.qdata()));
  if (!dense || !aligned || plan.scales_per_matrix > max_grid_x) return plan;  // indices within a matrix have 32 bits

  plan.blocks = static_cast<u32>(plan.blocks_per_matrix / warp_lanes * warp_lanes);
  if (grid.layout == scale_layout::swizzled) {
    plan.stride = static_cast<u32>(128 * grid.pitch);
    plan.scale_stride = static_cast<u32>(128 * grid.padded_blocks);
  }
  // More rounds spread a thread's set-up more thinly, as long as enough CTAs remain to fill any GPU several times.
  constexpr i64 max_rounds = 8;
  plan.rounds = static_cast<u32>(smaller<i64>(max_rounds, 1 + plan.blocks * scaled.extent(0) / (4096 * cta_threads)));
  return plan;
}

/// A thread's blocks in matrix `blockIdx.y`. All lanes of a warp have as many.
template <class Scale>
struct dense_cursor {
  u32 block;
  u32 end;
  Scale* scale;

  __device__ FP4_INLINE dense_cursor(const dense_plan& plan, const scale_grid<Scale>& grid) noexcept {
    const u32 start = blockIdx.x / plan.ctas_per_stride() * plan.rounds * plan.stride;
    const u32 in_stride = blockIdx.x % plan.ctas_per_stride() * cta_threads + threadIdx.x;
    const auto pitch = static_cast<u32>(grid.pitch);
    block = start + in_stride;
    end = in_stride < plan.stride ? static_cast<u32>(smaller<u64>(plan.blocks, start + u64{plan.rounds} * plan.stride))
                                  : 0;
    const i64 offset = grid.layout == scale_layout::row_major
                           ? grid.first_row * pitch + block
                           : scale_offset(grid.first_row + block / pitch, block % pitch, pitch, grid.layout);
    scale = grid.data + (blockIdx.y * plan.scales_per_matrix + offset);
  }

  [[nodiscard]] __device__ FP4_INLINE bool has_block() const noexcept { return block < end; }

  __device__ FP4_INLINE void advance(const dense_plan& plan) noexcept {
    block += plan.stride;
    scale += plan.scale_stride;
  }
};

/// A block of wide elements is several 128-bit chunks. So that accesses to global memory coalesce, the lanes of a warp
/// move consecutive chunks, and trade them for their own blocks through shared memory.
template <class T, int BlockSize>
class warp_exchange {
 public:
  using chunk = vec<u32, 4>;
  using whole_block = vec<T, BlockSize>;
  static constexpr int chunks_per_block = size_of<whole_block> / size_of<chunk>;
  using chunks = array<chunk, chunks_per_block>;

  /// Chunk `i` of a lane is chunk `i * 32 + lane` of its warp.
  __device__ FP4_INLINE static whole_block to_block(const chunks& coalesced) noexcept {
    return reinterpret<whole_block>(trade<true>(coalesced));
  }
  __device__ FP4_INLINE static chunks to_chunks(const whole_block& own) noexcept {
    return trade<false>(reinterpret<chunks>(own));
  }

  /// Chunk 0 of this lane, counted from the start of its own block.
  __device__ FP4_INLINE static int first_chunk() noexcept { return lane_in_warp() * (1 - chunks_per_block); }

 private:
  template <bool ToBlock>
  __device__ FP4_INLINE static chunks trade(chunks x) noexcept {
    // A spare chunk after every eight keeps both access patterns free of bank conflicts.
    constexpr int spacing = warp_lanes + warp_lanes / 8;
    __shared__ chunk memory[cta_warps * chunks_per_block * spacing];
    const u32 first_by_chunk = threadIdx.x / warp_lanes * warp_lanes * chunks_per_block + threadIdx.x % warp_lanes;
    const u32 first_by_block = threadIdx.x * chunks_per_block;
    chunk* const by_chunk = memory + (first_by_chunk + first_by_chunk / 8);
    chunk* const by_block = memory + (first_by_block + first_by_block / 8);
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i) store_aligned(ToBlock ? by_chunk + i * spacing : by_block + i, x[i]);
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i)
      x[i] = load_aligned<chunk>(ToBlock ? by_block + i : by_chunk + i * spacing);
    return x;
  }
};

/// Calls `launch_some(begin, end)` for as many matrices at a time as a grid has rows.
template <class Launch>
status for_matrices(i64 count, Launch launch_some) noexcept {
  status launched;
  for (i64 begin = 0; begin < count && launched.ok(); begin += max_grid_y)
    launched = launch_some(begin, smaller(begin + max_grid_y, count));
  return launched;
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
