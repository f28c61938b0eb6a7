// How a kernel goes through the blocks of any matrix: ragged, misaligned, sliced or transposed.
//
// A team takes consecutive blocks of a row, one in each lane, and then the same ones every 128 rows for some rounds.
#pragma once

#include "fp4/gpu/dense_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Where a block starts.
struct block_position {
  i64 row;
  i64 col;
};

/// How teams share out the blocks from `corner` to the last row and column.
struct block_teams {
  block_position corner;
  bool downward;  ///< Whether the values are transposed, so that threads take them as `turn_blocks` describes.
  int overlap;    ///< In blocks; see `segments_for`.
  team_plan teams;
  int rounds;
  i64 scale_step;

  template <class Job>
  block_teams(const Job& job, block_position first) noexcept
      : corner(first),
        downward(!job.values.has_runs() && absolute(job.values.strides[1]) < absolute(job.values.strides[2]) &&
                 job.rows - first.row >= cta_warps),
        scale_step(job.scales_per_period()) {
    using wide = Job::wide;
    i64 lead = 0;  // in elements of the target
    if constexpr (is_const<wide>) {
      if (job.codes.has_runs()) lead = job.codes.template lead<Job::size>();
    } else {
      if (job.values.has_runs()) lead = divide_up(job.values.template lead<32>(), nibbles_of<wide>);
    }
    overlap = lead != 0 ? 1 : 0;
    const i64 slots = divide_up(job.cols - corner.col + lead, Job::size);
    static_assert(cta_warps == 1 << 3);
    teams = downward ? team_plan{3, segments_for(slots, cta_warps, overlap)} : team_plan::for_rows(slots, 1, overlap);
    // The set-up is longer than a dense kernel's, so fewer CTAs take more rounds.
    rounds = static_cast<int>(rounds_for((job.rows - corner.row) * slots * job.matrix_count, 1024));
  }

  /// Teams start on the first 128 rows of every `128 * rounds`.
  [[nodiscard]] i64 ctas_for(i64 rows) const noexcept {
    const i64 span = i64{period_rows} * rounds;
    const i64 count = (rows - corner.row) / span * period_rows + smaller<i64>((rows - corner.row) % span, period_rows);
    return teams.ctas_for(downward ? divide_up(count, warp_lanes) * warp_lanes : count);
  }
};

template <class Kernel, class Job, class... More>
status launch_teams(Kernel kernel, const Job& job, block_position corner, cudaStream_t stream,
                    const More&... more) noexcept {
  const block_teams plan(job, corner);
  const i64 ctas = plan.ctas_for(job.rows);
  if (ctas > max_grid_x || ctas * (cta_threads >> plan.teams.bits) > i64{1} << 32)  // teams have 32-bit numbers
    return status::failure("too many blocks for one launch; slice the tensor");
  return launch(kernel, grid_of(static_cast<unsigned>(ctas), job.matrix_count), cta_threads, stream, job, plan,
                more...);
}

/// Launches `dense_kernel(job, plan, more...)` for the blocks that suit it, and calls `launch_rest(corner)` for any
/// others. A few blocks may be written by both.
template <class Kernel, class Job, class Rest, class... More>
status launch_all_blocks(Kernel dense_kernel, const Job& job, cudaStream_t stream, Rest launch_rest,
                         const More&... more) noexcept {
  const dense_plan plan = plan_dense(job);
  if (plan.blocks != 0) {
    const status launched =
        launch(dense_kernel, grid_of(plan.ctas(), job.matrix_count), cta_threads, stream, job, plan, more...);
    if (!launched.ok() || plan.blocks == job.rows * job.blocks_per_row()) return launched;
  }
  const i64 row = plan.blocks / job.blocks_per_row();
  const i64 block = row + 1 == job.rows ? plan.blocks % job.blocks_per_row() : 0;
  return launch_rest(block_position{row, block * Job::size});
}

/// A thread's blocks in matrix `blockIdx.y`. Some lie outside the matrix, since lanes must stay together to trade.
///
/// A thread moves the codes and scale of one block. Unless the plan is downward, it has the values of the same one.
template <class Job>
struct team_cursor {
  /// The start of the block, or if the values have runs, of the thread's first chunk as `warp_exchange` counts them.
  spot<typename Job::wide> values;
  spot<typename Job::code> codes;
  Job::scale_type* scale;
  i64 index;             ///< The row-major index in the stack of the block's first value.
  bool follows_overlap;  ///< Whether the team's first block is one that the team before it writes.

  __device__ FP4_INLINE team_cursor(const Job& job, const block_teams& plan) noexcept {
    constexpr int size = Job::size;
    // Teams are numbered along a row, or along a band of 32 rows after going down it.
    const int band_bits = plan.downward ? warp_bits : 0;
    const u32 number = static_cast<u32>(plan.teams.own_team()) >> band_bits;
    const u32 band = number / static_cast<u32>(plan.teams.per_row);
    const u32 segment = number - band * static_cast<u32>(plan.teams.per_row);
    const u32 start = band << band_bits;
    const i64 top = plan.corner.row + start % period_rows + i64{start / period_rows} * (period_rows * plan.rounds);
    const i64 left = plan.corner.col + i64{segment} * ((plan.teams.size() - plan.overlap) * size);
    rows_left_ = static_cast<int>(smaller<i64>(job.rows - top, period_rows * plan.rounds));
    follows_overlap = plan.overlap != 0 && segment != 0;

    codes_row_ = plan.downward ? static_cast<int>(threadIdx.x / cta_warps) : 0;
    const i64 codes_col = left + plan.teams.member() * size;
    codes = job.codes.at(top + codes_row_, codes_col, job.cols);
    const auto block = static_cast<i64>(static_cast<u64>(codes_col) / size);
    scale = job.scale_at(top + codes_row_, block);

    values_row_ = plan.downward ? lane_in_warp() : 0;
    const i64 values_col = plan.downward ? left + warp_in_cta() * size : codes_col;
    const i64 first_chunk = left + plan.teams.member() * chunk_lanes<typename Job::wide>;
    values = job.values.at(top + values_row_, job.values.has_runs() ? first_chunk : values_col, job.cols);
    values_inside_ = values_col < job.cols;
    codes_inside_ = codes.after > 0;
    index = job.index_at(top + values_row_, values_col);
  }

  /// The same for all threads that trade with each other.
  [[nodiscard]] __device__ FP4_INLINE bool has_round() const noexcept {
    return __any_sync(whole_warp, rows_left_ > 0 ? 1 : 0) != 0;
  }
  [[nodiscard]] __device__ FP4_INLINE bool has_values_row() const noexcept { return values_row_ < rows_left_; }
  [[nodiscard]] __device__ FP4_INLINE bool has_codes_row() const noexcept { return codes_row_ < rows_left_; }
  [[nodiscard]] __device__ FP4_INLINE bool has_values() const noexcept { return has_values_row() && values_inside_; }
  [[nodiscard]] __device__ FP4_INLINE bool has_codes() const noexcept { return has_codes_row() && codes_inside_; }

  __device__ FP4_INLINE void advance(const Job& job, const block_teams& plan) noexcept {
    values.at.bytes += job.values.bytes_per_period();
    codes.at.bytes += job.codes.bytes_per_period();
    scale += plan.scale_step;
    index += period_rows * job.cols;
    rows_left_ -= period_rows;
  }

 private:
  // These rows count from the first of the team, or of the CTA if the plan is downward.
  int rows_left_;
  int codes_row_;
  int values_row_;
  bool codes_inside_;
  bool values_inside_;
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
