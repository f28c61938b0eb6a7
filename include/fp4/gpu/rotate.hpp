// The Hadamard transform of an array in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/block_job.hpp"
#include "fp4/gpu/single_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <int Size, class From, class To, class Hadamard>
FP4_KERNEL(cta_threads)
rotate_blocks(const stack_ref<const From> sources, const stack_ref<To> targets, const Hadamard transform) {
  const matrix_ref<const From> source = sources.from_row(0);
  const matrix_ref<To> target = targets.from_row(0);
  for_own_blocks(source.rows, source.cols / Size, [&](i64 row, i64 index) {
    const i64 col = index * Size;
    const auto x = cast<vec<To, Size>>(
        transform.as_floats(load_from_row<Size>(source.at(row, 0), col, source.cols, source.col_stride)));
    if (target.col_stride == 1) return store(target.at(row, col).bytes, x);
    scatter(row_position<To>::in_row(target.at(row, 0), col, target.cols, target.col_stride), target.col_stride, x,
            nibbles::all);
  });
}

}  // namespace
}  // namespace detail

namespace gpu {

template <int Size, class From, class To, int Rank, bool Inverse>
static status rotate(const view<From, Rank>& source, const view<To, Rank>& target, basic_hadamard<Inverse> transform,
                     detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  using from = lane_t<format_of<From>>;
  using to = lane_t<format_of<To>>;
  if (const status checked = check_rotate<Size>(source, target); !checked.ok() || target.empty()) return checked;
  const view<To, 3> stack = with_rank<3>(target);
  return for_matrices(stack.extent(0), [&](index_t begin, index_t end) {
    return launch(rotate_blocks<Size, from, to, basic_hadamard<Inverse>>,
                  {ctas_for_blocks(stack.extent(1), stack.extent(2) / Size), end - begin}, stream,
                  stack_ref<const from>(with_rank<3>(source).slice(0, begin, end)),
                  stack_ref<to>(stack.slice(0, begin, end)), transform);
  });
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
