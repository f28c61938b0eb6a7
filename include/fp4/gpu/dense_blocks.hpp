// How a kernel goes through a matrix whose rows are dense, aligned and whole blocks, with a block in each thread.
#pragma once

#include "fp4/gpu/block_job.hpp"
#include "fp4/gpu/exchange.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Eight lanes exchange chunks, which is enough to move whole cache lines. Their blocks must be contiguous.
inline constexpr int dense_team_bits = 3;

/// One matrix as a sequence of blocks. A warp takes 32 in a row, and again every `stride` blocks for some rounds. If
/// rows have gaps between them or swizzled scales, the stride is 128 rows, so that its accesses are evenly spaced.
struct dense_plan {
  u32 blocks = 0;      ///< Those that fill whole warps, or none if the matrix does not suit.
  u32 row_blocks = 0;  ///< 0 if the matrix can be taken as one long row.
  u32 stride = cta_threads;
  u32 rounds = 1;
  /// The stride in bytes.
  i64 value_step = 0;
  i64 code_step = 0;
  i64 scale_step = cta_threads;

  [[nodiscard]] FP4_HOST_DEVICE u32 ctas_per_stride() const noexcept {
    return (stride + cta_threads - 1) / cta_threads;
  }
  [[nodiscard]] unsigned ctas() const noexcept {
    return static_cast<unsigned>(divide_up(blocks, i64{rounds} * stride) *
                                 smaller<i64>(ctas_per_stride(), divide_up(blocks, cta_threads)));
  }
};

template <class Job>
dense_plan plan_dense(const Job& job) noexcept {
  constexpr int size = Job::size;
  const i64 row_blocks = job.blocks_per_row();
  const auto has_gaps = [&](const auto& stack) { return job.rows > 1 && stack.strides[1] != job.cols; };
  const bool dense = job.values.has_runs() && job.codes.has_runs() &&
                     job.cols % (has_gaps(job.values) ? size << dense_team_bits : size) == 0;
  const bool aligned = job.values.template lead<32>() == 0 && job.codes.template lead<size>() == 0;
  const bool one_row = !has_gaps(job.values) && !has_gaps(job.codes) && job.grid.layout == scale_layout::row_major &&
                       (job.rows == 1 || job.grid.pitch == row_blocks);
  // Blocks within a matrix have 32-bit numbers.
  const bool small = larger<i64>(job.rows, one_row ? 1 : period_rows * max_rounds) * row_blocks <= max_grid_x;
  dense_plan plan;
  if (!dense || !aligned || !small) return plan;

  plan.blocks = static_cast<u32>(job.rows * row_blocks / warp_lanes * warp_lanes);
  plan.rounds = rounds_for(plan.blocks * job.matrix_count, 4096);
  if (one_row) {
    plan.value_step = cta_threads * size * size_of<typename Job::wide>;
    plan.code_step = cta_threads * size / 2;
  } else {
    plan.row_blocks = static_cast<u32>(row_blocks);
    plan.stride = period_rows * plan.row_blocks;
    plan.value_step = job.values.bytes_per_period();
    plan.code_step = job.codes.bytes_per_period();
    plan.scale_step = job.scales_per_period();
  }
  return plan;
}

/// A thread's blocks in matrix `blockIdx.y`. All lanes of a warp have as many.
template <class Job>
struct dense_cursor {
  static constexpr int team_size = 1 << dense_team_bits;
  static constexpr int chunk_spacing = 16 * team_size;  ///< In bytes.

  u32 block;
  u32 end;
  const_like<typename Job::wide, u8>* values;  ///< The thread's first chunk, as `warp_exchange` counts them.
  const_like<typename Job::code, u8>* codes;
  Job::scale_type* scale;

  __device__ FP4_INLINE dense_cursor(const Job& job, const dense_plan& plan) noexcept {
    // One long row needs no divisions, which are much of the set-up.
    const bool one_row = plan.row_blocks == 0;
    const u32 group = one_row ? blockIdx.x : blockIdx.x / plan.ctas_per_stride();
    const u32 start = group * plan.rounds * plan.stride;
    const u32 in_stride = (blockIdx.x - group * plan.ctas_per_stride()) * cta_threads + threadIdx.x;
    block = start + in_stride;
    end = in_stride < plan.stride ? start + smaller(plan.blocks - start, plan.rounds * plan.stride) : 0;
    const u32 row = one_row ? 0 : block / plan.row_blocks;
    const u32 in_row = block - row * plan.row_blocks;
    const u32 member = threadIdx.x % team_size;
    values = (job.values.row(row) + (i64{in_row} - member) * Job::size).bytes + 16 * member;
    codes = job.codes.row(row).bytes + i64{in_row} * (Job::size / 2);
    scale = job.scale_at(row, in_row);
  }

  [[nodiscard]] __device__ FP4_INLINE bool has_block() const noexcept { return block < end; }

  /// Moves on all but `values`, which is a round apart from the others so that loads start early.
  __device__ FP4_INLINE void advance(const dense_plan& plan) noexcept {
    block += plan.stride;
    codes += plan.code_step;
    scale += plan.scale_step;
  }
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
