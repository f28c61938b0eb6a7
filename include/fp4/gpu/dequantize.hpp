// dequantize in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/gpu/block_tiles.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Only the kernels of a `Stack` look for a tensor scale in each row.
template <bool Stack>
struct dequantize_tiles {
  static constexpr int most_ctas = 3;

  template <class Job, class Tiles>
  FP4_DEVICE void operator()(const Job& job, Tiles& tiles) const noexcept {
    tensor_scale global = Job::scheme::has_tensor_scale ? job.globals[grid_row()] : unit_tensor_scale();
    do {
      if (Stack && job.globals_by_row) global = job.globals[tiles.row()];
      tiles.store_values(dequantize_block<typename Job::value>(tiles.load_blocks(), global));
      tiles.advance();
    } while (tiles.has_tile());
  }
};

}  // namespace
}  // namespace detail

namespace gpu {

/// Under a tensor scale that is zero, negative or not finite, every value is NaN.
template <class Scheme, class Code, class T, int Rank>
static status dequantize(const scaled_view<Scheme, Code, Rank>& source, const view<T, Rank>& target,
                         detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  if (const status checked = check_dequantize(source, target); !checked.ok() || target.empty()) return checked;
  return for_stacks(
      with_rank<3>(target), source.as_stack(), [&](const auto& values, const auto& blocks, i64 /*first*/, bool joined) {
        return launch_block_tiles(block_job<Scheme, lane_t<format_of<T>>, const Code>(values, blocks, joined),
                                  dequantize_tiles < Rank == 3 && Scheme::has_tensor_scale > {}, stream);
      });
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
