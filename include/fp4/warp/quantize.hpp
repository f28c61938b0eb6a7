// Quantizing blocks that neighbouring lanes share.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/warp/shuffle.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE {

namespace warp {

/// Each lane has `N` values, such as 8, and each `block_size / N` neighbouring lanes make up a block. A lane gets its
/// own codes and the block's scale. All lanes in `members` must make the call, and a block's lanes are all in it or all
/// out.
template <class Scheme, class Recipe, class T, int N, class Rounding = to_nearest_t>
[[nodiscard]] FP4_DEVICE block<Scheme, N> quantize(const block_quantizer<Scheme, Recipe>& quantizer,
                                                   const vec<T, N>& values, Rounding rounding = {},
                                                   unsigned members = detail::whole_warp) noexcept {
  static_assert(Scheme::block_size % N == 0, "a lane's values must be a block, or an equal share of one");
  float block_amax = amax(values);
  FP4_UNROLL
  for (int distance = 1; distance < Scheme::block_size / N; distance *= 2)
    block_amax = combine_amax(block_amax, shuffle_xor(block_amax, distance, detail::warp_lanes, members));
  return quantizer(values, block_amax, rounding);
}

}  // namespace warp

}  // namespace FP4_NAMESPACE
#endif
