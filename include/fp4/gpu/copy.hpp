// copy of block-scaled tensors in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/elementwise.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Scheme>
FP4_KERNEL(cta_threads)
copy_block_scales(const const_tensor_view<Scheme, 3> sources, const tensor_view<Scheme, 3> targets) {
  const auto source = sources[grid_row()];
  const auto target = targets[grid_row()];
  const i64 blocks = source.blocks_per_row();
  for (i64 i = thread_in_grid(); i < source.rows() * blocks; i += threads_in_grid())
    target.grid()(i / blocks, i % blocks) = source.grid()(i / blocks, i % blocks);
  target.zero_padding(thread_in_grid(), threads_in_grid());
}

}  // namespace
}  // namespace detail

namespace gpu {

template <class From, class FromCode, class To, class ToCode, int Rank>
static status copy(const scaled_view<From, FromCode, Rank>& source, const scaled_view<To, ToCode, Rank>& target,
                   detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  status outcome = check_scaled_copy(source, target);
  if constexpr (To::has_tensor_scale) {
    if (outcome.ok() && !is_in_place(source.tensor_scales(), target.tensor_scales()))
      outcome = gpu::copy(source.tensor_scales(), target.tensor_scales(), stream);
  }
  if (outcome.ok() && !is_in_place(source.qdata(), target.qdata()))
    outcome = gpu::copy(source.qdata(), target.qdata(), stream);
  if (!outcome.ok() || source.qdata().empty()) return outcome;
  return for_matrices(source.as_stack().extent(0), [&](index_t begin, index_t end) {
    return launch(copy_block_scales<To>,
                  {divide_up(source.rows() * source.blocks_per_row(), 4 * cta_threads), end - begin}, stream,
                  source.as_stack().slice(0, begin, end), target.as_stack().slice(0, begin, end));
  });
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
