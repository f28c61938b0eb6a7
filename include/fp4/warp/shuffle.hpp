// Passing values between the lanes of a warp.
#pragma once

#include "fp4/core/vec.hpp"

#if defined(__CUDACC__)
FP4_BEGIN_NAMESPACE
namespace detail {

inline constexpr int warp_bits = 5;
inline constexpr int warp_lanes = 1 << warp_bits;
inline constexpr unsigned whole_warp = 0xFFFFFFFF;

template <class T, class Shuffle>
__device__ FP4_INLINE value_t<T> shuffle_words(const T& value, Shuffle shuffle_word) noexcept {
  auto words = to_words<value_t<T>>(value);
  FP4_UNROLL
  for (u32& word : words.items) word = shuffle_word(word);
  return from_words<value_t<T>>(words);
}

}  // namespace detail

/// These take a number, a vec, a block or any other trivially copyable value, and cost one instruction for every four
/// bytes. As in CUDA, groups of `width` lanes shuffle among themselves, and all lanes in `members` must make the call.
namespace warp {

/// The value of lane `source`.
template <class T>
[[nodiscard]] __device__ FP4_INLINE detail::value_t<T> shuffle(const T& value, int source,
                                                               int width = detail::warp_lanes,
                                                               unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(value, [=](unsigned word) { return __shfl_sync(members, word, source, width); });
}

/// The value of the lane whose number differs from this one's in the bits of `mask`.
template <class T>
[[nodiscard]] __device__ FP4_INLINE detail::value_t<T> shuffle_xor(const T& value, int mask,
                                                                   int width = detail::warp_lanes,
                                                                   unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(value, [=](unsigned word) { return __shfl_xor_sync(members, word, mask, width); });
}

/// The value of the lane `distance` above this one, or this lane's own if its group has no such lane.
template <class T>
[[nodiscard]] __device__ FP4_INLINE detail::value_t<T> shuffle_down(const T& value, int distance,
                                                                    int width = detail::warp_lanes,
                                                                    unsigned members = detail::whole_warp) noexcept {
  const auto lanes = static_cast<unsigned>(distance);
  return detail::shuffle_words(value, [=](unsigned word) { return __shfl_down_sync(members, word, lanes, width); });
}

/// The same from the lane `distance` below.
template <class T>
[[nodiscard]] __device__ FP4_INLINE detail::value_t<T> shuffle_up(const T& value, int distance,
                                                                  int width = detail::warp_lanes,
                                                                  unsigned members = detail::whole_warp) noexcept {
  const auto lanes = static_cast<unsigned>(distance);
  return detail::shuffle_words(value, [=](unsigned word) { return __shfl_up_sync(members, word, lanes, width); });
}

}  // namespace warp
FP4_END_NAMESPACE
#endif
