// The direct route of block operations, for rows that are contiguous, aligned and whole blocks. Each thread has a
// block.
#pragma once

#include "fp4/gpu/block_job.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// One matrix as a sequence of blocks. A warp takes 32 consecutive ones, and again every `stride` blocks for some
/// rounds. If rows have gaps between them or tiled scales, the stride is `period_rows` rows, so that its accesses are
/// evenly spaced.
struct direct_plan {
  u32 blocks = 0;      ///< Those that fill whole warps, or none if the matrix does not suit.
  u32 row_blocks = 0;  ///< 0 if the matrix can be taken as one long row.
  u32 stride = cta_threads;
  u32 rounds = 1;
  /// The stride in bytes.
  i64 value_step = 0;
  i64 code_step = 0;
  i64 scale_step = cta_threads;

  template <class Job>
  explicit direct_plan(const Job& job) noexcept {
    constexpr int size = Job::size;
    const i64 per_row = job.blocks_per_row();
    const bool one_row =
        job.values.first.is_dense() && job.codes.first.is_dense() && job.grid.is_run(job.rows, per_row);
    // Blocks within a matrix have 32-bit numbers.
    const bool small = larger<i64>(job.rows, one_row ? 1 : period_rows * max_rounds) * per_row <= max_grid_ctas;
    if (!suits<size>(job.values) || !suits<size>(job.codes) || !small) return;

    blocks = static_cast<u32>(job.rows * per_row / warp_lanes * warp_lanes);
    rounds = rounds_for(blocks * job.matrix_count, 4096);
    value_step =
        bytes_of<typename Job::value>(one_row ? cta_threads * size : period_rows * job.values.first.row_stride);
    code_step = bytes_of<typename Job::code>(one_row ? cta_threads * size : period_rows * job.codes.first.row_stride);
    if (one_row) return;
    row_blocks = static_cast<u32>(per_row);
    stride = period_rows * row_blocks;
    scale_step = job.scales_per_period();
  }

  [[nodiscard]] FP4_HOST_DEVICE u32 ctas_per_stride() const noexcept {
    return (stride + cta_threads - 1) / cta_threads;
  }
  [[nodiscard]] i64 ctas() const noexcept {
    return divide_up(blocks, i64{rounds} * stride) * smaller<i64>(ctas_per_stride(), divide_up(blocks, cta_threads));
  }

 private:
  /// Whether a `dense_tile` can take any 32 blocks. Where a block is several chunks, eight lanes load theirs together,
  /// so no gap between rows may lie inside eight blocks.
  template <int Size, class T>
  static bool suits(const stack_ref<T>& stack) noexcept {
    const bool in_eights = exchange<T, Size>::count > 1 && !stack.first.is_dense();
    return stack.first.has_dense_rows() && stack.first.cols % (in_eights ? 8 * Size : Size) == 0 &&
           stack.template lead<Size>() == 0;
  }
};

/// A thread's blocks. All lanes of a warp have as many. What it reads is fetched a round ahead.
template <class Job>
class direct_tiles {
  static constexpr int size = Job::size;
  using values = vec<remove_const_t<typename Job::value>, size>;

 public:
  using job_type = Job;
  using plan_type = direct_plan;
  static constexpr int min_ctas = 0;

  FP4_DEVICE direct_tiles(const Job& job, const direct_plan& plan) noexcept
      : direct_tiles(job, plan, first_block(plan)) {
    if (has_tile()) fetch();
  }

  [[nodiscard]] FP4_DEVICE bool has_tile() const noexcept { return at_.number < at_.end; }
  [[nodiscard]] FP4_DEVICE static constexpr bool has_values() noexcept { return true; }
  [[nodiscard]] FP4_DEVICE i64 index() const noexcept { return job_.index_at(0, i64{at_.number} * size); }
  [[nodiscard]] FP4_DEVICE i64 row() const noexcept { return at_.number / static_cast<u32>(job_.cols / size); }

  [[nodiscard]] FP4_DEVICE values load_values() noexcept {
    const values result = values_.take();
    if (has_next()) fetch();
    return result;
  }
  [[nodiscard]] FP4_DEVICE block<typename Job::scheme> load_blocks() noexcept {
    const block<typename Job::scheme> result{codes_.take(), fetched_scale_};
    if (has_next()) fetch();
    return result;
  }

  FP4_DEVICE void store_values(const values& x) noexcept {
    values_.store(x);
    values_.advance_bytes(plan_.value_step);
  }
  FP4_DEVICE void store_blocks(const block<typename Job::scheme>& x) noexcept {
    codes_.store(x.codes);
    *scale_ = x.scale;
    advance_blocks();
  }

  FP4_DEVICE void advance() noexcept { at_.number += plan_.stride; }

 private:
  struct position {
    u32 number;  // of the block in its matrix
    u32 end;
    u32 row;
    u32 in_row;
  };

  FP4_DEVICE static position first_block(const direct_plan& plan) noexcept {
    // One long row needs no divisions, which are much of the set-up.
    const bool one_row = plan.row_blocks == 0;
    const u32 group = one_row ? cta_in_grid() : cta_in_grid() / plan.ctas_per_stride();
    const u32 start = group * plan.rounds * plan.stride;
    const u32 in_stride = (cta_in_grid() - group * plan.ctas_per_stride()) * cta_threads + thread_in_cta();
    const u32 number = start + in_stride;
    const u32 row = one_row ? 0 : number / plan.row_blocks;
    return {number, in_stride < plan.stride ? start + smaller(plan.blocks - start, plan.rounds * plan.stride) : 0, row,
            number - row * plan.row_blocks};
  }

  template <class T>
  FP4_DEVICE static storage_t<T>* block_in(const stack_ref<T>& stack, const position& at) noexcept {
    return reinterpret_cast<storage_t<T>*>(stack.from_row(at.row).start.bytes + i64{at.in_row} * bytes_of<T>(size));
  }

  FP4_DEVICE direct_tiles(const Job& job, const direct_plan& plan, const position& at) noexcept
      : job_(job),
        plan_(plan),
        at_(at),
        values_(block_in(job.values, at), Job::own_stage()),
        codes_(block_in(job.codes, at), Job::own_stage()),
        scale_(job.scale_at(at.row, at.in_row)) {}

  [[nodiscard]] FP4_DEVICE bool has_next() const noexcept { return at_.number + plan_.stride < at_.end; }

  FP4_DEVICE void fetch() noexcept {
    if constexpr (Job::quantizes) {
      values_.fetch();
      values_.advance_bytes(plan_.value_step);
    } else {
      codes_.fetch();
      fetched_scale_ = *scale_;
      advance_blocks();
    }
  }

  FP4_DEVICE void advance_blocks() noexcept {
    codes_.advance_bytes(plan_.code_step);
    scale_ += plan_.scale_step;
  }

  const Job& job_;
  const direct_plan& plan_;
  position at_;
  warp::dense_tile<typename Job::value, size> values_;
  warp::dense_tile<typename Job::code, size> codes_;
  Job::scale_type* scale_;
  remove_const_t<typename Job::scale_type> fetched_scale_{};
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
