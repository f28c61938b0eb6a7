// A lane works on consecutive elements, such as a block, but memory is fastest when neighbouring lanes move
// neighbouring chunks. So lanes that have several chunks each trade them through shared memory.
#pragma once

#include "fp4/warp/chunk.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE {

namespace detail {

/// The chunks that make up a lane's `N` elements.
template <class T, int N>
using chunks_of = array<chunk<chunk_bits<T, N>>, N * element_bits<T> / chunk_bits<T, N>>;

struct no_stage {};

}  // namespace detail

namespace warp {

/// The shared memory in which one warp rearranges tiles of up to `N` elements of `T` for each lane.
template <class T, int N>
struct stage {
  // A spare chunk after every eight keeps both orders free of bank conflicts.
  detail::chunk<detail::widest_chunk> chunks[detail::warp_lanes * N / detail::chunk_lanes<T> / 8 * 9];
};

}  // namespace warp

namespace detail {

/// In memory order, chunk i of a lane is chunk `i * team size + member` of its team: 2^`team_bits` neighbouring lanes.
/// Every lane of the warp must make each call.
template <class T, int N>
class exchange {
  using chunks = chunks_of<T, N>;

 public:
  static constexpr int count = N * element_bits<T> / chunk_bits<T, N>;

  /// A lane with one chunk has nothing to trade.
  FP4_DEVICE exchange(no_stage /*stage*/, int /*team_bits*/) noexcept {
    static_assert(count == 1, "a tile of more than 16 bytes for each lane needs a fp4::warp::stage");
  }

  template <class U, int M>
  FP4_DEVICE exchange([[maybe_unused]] warp::stage<U, M>& stage, [[maybe_unused]] int team_bits) noexcept {
    static_assert(M * element_bits<U> >= N * element_bits<T>, "the stage is too small for this tile");
    if constexpr (count > 1) {
      // Teams of fewer than eight have spare chunks only between them, so that a lane's are always evenly spaced.
      const u32 team_size = 1U << team_bits;
      const auto lane = static_cast<u32>(lane_in_warp());
      const u32 member = lane & (team_size - 1);
      const u32 team_start = (lane - member) * count;
      const auto at = [&](u32 index) {
        return keep_in_register(stage.chunks + (team_start + team_start / 8 + index + (team_size < 8 ? 0 : index / 8)));
      };
      by_lane_ = at(member * count);
      by_memory_ = at(member);
      spacing_ = static_cast<int>(team_size + team_size / 8);
    }
  }

  [[nodiscard]] FP4_DEVICE chunks to_lanes(const chunks& x) const noexcept {
    return trade(x, by_memory_, spacing_, by_lane_, 1);
  }
  [[nodiscard]] FP4_DEVICE chunks to_memory_order(const chunks& x) const noexcept {
    return trade(x, by_lane_, 1, by_memory_, spacing_);
  }

 private:
  FP4_DEVICE static chunks trade(chunks x, [[maybe_unused]] chunk<widest_chunk>* to, [[maybe_unused]] int to_step,
                                 [[maybe_unused]] const chunk<widest_chunk>* from,
                                 [[maybe_unused]] int from_step) noexcept {
    if constexpr (count > 1) {
      sync_warp();
      FP4_UNROLL
      for (int i = 0; i < count; ++i) store_aligned(to + i * to_step, x[i]);
      sync_warp();
      FP4_UNROLL
      for (int i = 0; i < count; ++i) x[i] = load_aligned<chunk<widest_chunk>>(from + i * from_step);
    }
    return x;
  }

  chunk<widest_chunk>* by_lane_ = nullptr;
  chunk<widest_chunk>* by_memory_ = nullptr;
  int spacing_ = 0;
};

}  // namespace detail

}  // namespace FP4_NAMESPACE
#endif
