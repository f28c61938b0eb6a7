// Passing values between the lanes of a warp.
#pragma once

#include "fp4/arch/cuda_threads.hpp"
#include "fp4/core/vec.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE {
namespace detail {

template <class T, class Shuffle>
FP4_DEVICE value_t<T> shuffle_words(const T& value, Shuffle shuffle) noexcept {
  auto words = to_words<value_t<T>>(value);
  FP4_UNROLL
  for (u32& word : words.items) word = shuffle(word);
  return from_words<value_t<T>>(words);
}

}  // namespace detail

/// These take a number, a vec, a block or any other trivially copyable value, and cost one instruction for every four
/// bytes. As in CUDA, groups of `width` lanes shuffle among themselves, and all lanes in `members` must make the call.
namespace warp {

/// The value of lane `source`.
template <class T>
[[nodiscard]] FP4_DEVICE detail::value_t<T> shuffle(const T& value, int source, int width = detail::warp_lanes,
                                                    unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(value,
                               [=](unsigned word) { return detail::shuffle_word(word, source, width, members); });
}

/// The value of the lane whose number differs from this one's in the bits of `mask`.
template <class T>
[[nodiscard]] FP4_DEVICE detail::value_t<T> shuffle_xor(const T& value, int mask, int width = detail::warp_lanes,
                                                        unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(value,
                               [=](unsigned word) { return detail::shuffle_word_xor(word, mask, width, members); });
}

/// The value of the lane `distance` above this one, or this lane's own if its group has no such lane.
template <class T>
[[nodiscard]] FP4_DEVICE detail::value_t<T> shuffle_down(const T& value, int distance, int width = detail::warp_lanes,
                                                         unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(
      value, [=](unsigned word) { return detail::shuffle_word_down(word, distance, width, members); });
}

/// The same from the lane `distance` below.
template <class T>
[[nodiscard]] FP4_DEVICE detail::value_t<T> shuffle_up(const T& value, int distance, int width = detail::warp_lanes,
                                                       unsigned members = detail::whole_warp) noexcept {
  return detail::shuffle_words(value,
                               [=](unsigned word) { return detail::shuffle_word_up(word, distance, width, members); });
}

}  // namespace warp
}  // namespace FP4_NAMESPACE
#endif
