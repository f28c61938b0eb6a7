// How a kernel goes through the blocks of a dense, aligned matrix, with a whole block in each thread.
#pragma once

#include "fp4/gpu/chunks.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// One matrix as a sequence of blocks. Each CTA takes `rounds` times `cta_threads` of them in a row. The host works
/// all this out, so that threads start at once.
struct dense_plan {
  i64 blocks;
  int rounds;
  u32 blocks_per_row;
  // What one round adds to a thread's row and to its block in the row.
  u32 row_step;
  u32 block_step;
  i64 scales_per_matrix;

  [[nodiscard]] unsigned ctas() const noexcept { return static_cast<unsigned>(divide_up(blocks, i64{rounds} * cta_threads)); }
};

/// Whether every matrix of both stacks is one aligned sequence of whole blocks.
template <class T, class Scaled>
bool is_dense(const view<T, 3>& wide, const Scaled& scaled) noexcept {
  constexpr int size = Scaled::scheme::block_size;
  return !wide.empty() && wide.is_contiguous() && scaled.qdata().is_contiguous() && scaled.cols() % size == 0 &&
         scaled[0].grid().pitch == scaled.blocks_per_row() && scaled.blocks_per_row() <= max_grid_x && wide.size() / size <= max_grid_x * cta_threads &&
         address_of(wide.const_data_ptr()) % 16 == 0 && is_aligned_for<size>(start_of<const float4_e2m1fn>(scaled.qdata()));
}

template <class Scaled>
dense_plan plan_dense(const Scaled& scaled) noexcept {
  const i64 blocks = scaled.rows() * scaled.blocks_per_row();
  const auto per_row = static_cast<u32>(scaled.blocks_per_row());
  // More rounds spread a thread's set-up more thinly, as long as enough CTAs remain to fill any GPU several times.
  const auto rounds = static_cast<int>(smaller<i64>(FP4_TUNE_ROUNDS, 1 + blocks * scaled.extent(0) / (4096 * cta_threads)));
  return {blocks, rounds, per_row, cta_threads / per_row, cta_threads % per_row, scaled.scales().size() / scaled.extent(0)};
}

/// The scale of a thread's block in each round. Only swizzled scales need to know the row.
template <class Scale, scale_layout Layout>
class scale_cursor {
 public:
  __device__ FP4_INLINE scale_cursor(const scale_grid<Scale>& grid, const dense_plan& plan, i64 block) noexcept
      : data_(grid.data + blockIdx.y * plan.scales_per_matrix) {
    if constexpr (Layout == scale_layout::row_major) {
      data_ += grid.first_row * grid.pitch + block;
    } else {
      row_ = block / plan.blocks_per_row;
      block_ = static_cast<u32>(block - row_ * plan.blocks_per_row);
      row_ += grid.first_row;
    }
  }

  __device__ FP4_INLINE Scale& next(const dense_plan& plan) noexcept {
    if constexpr (Layout == scale_layout::row_major) {
      data_ += cta_threads;
      return data_[-cta_threads];
    } else {
      Scale& scale = data_[scale_offset(row_, block_, plan.blocks_per_row, Layout)];
      block_ += plan.block_step;
      const bool wraps = block_ >= plan.blocks_per_row;
      block_ -= wraps ? plan.blocks_per_row : 0;
      row_ += plan.row_step + (wraps ? 1 : 0);
      return scale;
    }
  }

 private:
  Scale* data_;
  i64 row_ = 0;
  u32 block_ = 0;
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
  __device__ FP4_INLINE static chunks to_chunks(const whole_block& own) noexcept { return trade<false>(reinterpret<chunks>(own)); }

  /// Whether chunk `i` of this lane lies within the first `blocks` of the warp.
  __device__ FP4_INLINE static bool exists(int i, int blocks) noexcept { return (i * warp_lanes + lane_in_warp()) / chunks_per_block < blocks; }

 private:
  template <bool ToBlock>
  __device__ FP4_INLINE static chunks trade(chunks x) noexcept {
#if defined(FP4_TUNE_NO_EXCHANGE)
    return x;
#endif
    // A spare chunk after every eight keeps both access patterns free of bank conflicts.
    __shared__ chunk memory[cta_threads / warp_lanes][chunks_per_block * (warp_lanes + warp_lanes / 8)];
    const u32 lane = threadIdx.x % warp_lanes;
    chunk* const by_chunk = memory[warp_in_cta()] + lane + lane / 8;
    chunk* const by_block = memory[warp_in_cta()] + lane * chunks_per_block + lane * chunks_per_block / 8;
    constexpr int spacing = warp_lanes + warp_lanes / 8;
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i) store_aligned(ToBlock ? by_chunk + i * spacing : by_block + i, x[i]);
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i) x[i] = load_aligned<chunk>(ToBlock ? by_block + i : by_chunk + i * spacing);
    return x;
  }
};

/// The first block of this warp's first round, in its matrix, and how many blocks from there on are this CTA's.
struct warp_share {
  i64 first;
  int left;

  __device__ FP4_INLINE explicit warp_share(const dense_plan& plan) noexcept {
    const i64 start = i64{blockIdx.x} * plan.rounds * cta_threads;
    first = start + warp_in_cta() * warp_lanes;
    left = static_cast<int>(smaller<i64>(plan.blocks - start, plan.rounds * cta_threads)) - warp_in_cta() * warp_lanes;
  }
};

/// Calls `launch_some(begin, end)` for as many matrices at a time as a grid has rows.
template <class Launch>
status for_matrices(i64 count, Launch launch_some) noexcept {
  status launched;
  for (i64 begin = 0; begin < count && launched.ok(); begin += max_grid_y) launched = launch_some(begin, smaller(begin + max_grid_y, count));
  return launched;
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
