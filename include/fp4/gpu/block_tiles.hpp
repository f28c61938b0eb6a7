// Launches a block operation: on the direct route for the blocks that suit it, and on the staged one for the rest.
#pragma once

#include "fp4/gpu/direct_tiles.hpp"
#include "fp4/gpu/staged_tiles.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// `Operation` is called as `operation(job, tiles)` by each thread that has a tile. Its registers allow
/// `most_ctas` on a multiprocessor.
template <class Tiles, class Operation>
FP4_KERNEL(cta_threads, smaller(Tiles::min_ctas, Operation::most_ctas))
for_block_tiles(const typename Tiles::job_type job, const typename Tiles::plan_type plan, const Operation operation) {
  Tiles tiles(job, plan);
  if (tiles.has_tile()) operation(job, tiles);
}

template <class Job, class Operation>
status launch_staged(const Job& job, const staged_plan& plan, const Operation& operation, stream_t stream) noexcept {
  const i64 ctas = plan.ctas_for(job.rows);
  if (ctas > max_grid_ctas || ctas * (cta_threads >> plan.teams.bits) > i64{1} << 32)  // teams have 32-bit numbers
    return status::failure("too many blocks for one launch; slice the tensor");
  return launch(for_block_tiles<staged_tiles<Job>, Operation>, {ctas, job.matrix_count}, stream, job, plan, operation);
}

/// A few blocks may be written on both routes.
template <class Job, class Operation>
status launch_block_tiles(const Job& job, const Operation& operation, stream_t stream) noexcept {
  const i64 per_row = job.blocks_per_row();
  const direct_plan direct(job);
  if (direct.blocks != 0) {
    const status launched = launch(for_block_tiles<direct_tiles<Job>, Operation>, {direct.ctas(), job.matrix_count},
                                   stream, job, direct, operation);
    if (!launched.ok() || direct.blocks == job.rows * per_row) return launched;
  }
  const i64 top = direct.blocks / per_row;
  staged_plan rest(job, top, top + 1 == job.rows ? direct.blocks % per_row * Job::size : 0);
  if constexpr (Job::quantizes && is_packed<typename Job::code>) {
    // A second launch writes the low nibbles whose bytes the first may share: those that end rows, or if rows are not
    // contiguous, all of them.
    const bool dense_rows = job.codes.first.has_dense_rows();
    rest.leaves_dangling = dense_rows && job.codes.template lead<2>() != 0 && job.matrix_count * job.rows > 1;
    if (!dense_rows || rest.leaves_dangling) {
      rest.which = dense_rows ? nibbles::all : nibbles::high;
      if (const status launched = launch_staged(job, rest, operation, stream); !launched.ok()) return launched;
      rest = staged_plan(job, rest.top, dense_rows ? (per_row - 1) * Job::size : rest.left);
      rest.which = nibbles::low;
    }
  }
  return launch_staged(job, rest, operation, stream);
}

template <class Scheme>
FP4_KERNEL(cta_threads)
zero_scale_padding(const tensor_view<Scheme, 3> targets) {
  targets[grid_row()].zero_padding(thread_in_grid(), threads_in_grid());
}

template <class Scheme>
status launch_padding(const tensor_view<Scheme, 3>& targets, stream_t stream) noexcept {
  const auto grid = targets[0].grid();
  const i64 padding = grid.padded_rows * grid.padded_blocks - targets.rows() * targets.blocks_per_row();
  if (padding == 0) return {};
  return launch(zero_scale_padding<Scheme>, {divide_up(padding, scale_group * cta_threads), targets.extent(0)}, stream,
                targets);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
