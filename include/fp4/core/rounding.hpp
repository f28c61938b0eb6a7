// The rounding modes, and the one statement of what each does.
#pragma once

#include "fp4/detail/traits.hpp"

namespace FP4_NAMESPACE {

struct to_nearest_t {};
struct toward_zero_t {};
struct upward_t {};
struct downward_t {};

inline constexpr to_nearest_t to_nearest{};  ///< Ties go to the even code. The default.
inline constexpr toward_zero_t toward_zero{};
inline constexpr upward_t upward{};
inline constexpr downward_t downward{};

/// Rounds away from zero with a probability equal to the dropped fraction, cut to as many bits as are supplied.
///
/// `Bits` is an integer, which the lanes share evenly with lane 0 lowest, or a `vec` with one integer per lane. Each
/// lane needs at least 8 random bits and uses its top 32 at most.
template <class Bits>
struct stochastic {
  Bits bits;

  FP4_HOST_DEVICE constexpr explicit stochastic(const Bits& random_bits) noexcept : bits(random_bits) {}
};

/// `stochastic` from one 32-bit word for each four lanes, which Blackwell's `cvt.rs` takes as it is. `Words` is that
/// word, or a `vec` of them. Each lane is unbiased, but lanes 0 and 1 share bytes 0 and 2 of the word, and lanes 2 and
/// 3 bytes 1 and 3. The odd lane reads those 16 bits backwards.
template <class Words>
struct fast_stochastic {
  Words words;

  FP4_HOST_DEVICE constexpr explicit fast_stochastic(const Words& random_words) noexcept : words(random_words) {}
};

namespace detail {

template <class T>
inline constexpr bool is_fast_stochastic = false;
template <class Words>
inline constexpr bool is_fast_stochastic<fast_stochastic<Words>> = true;

template <class T>
inline constexpr bool is_stochastic = false;
template <class Bits>
inline constexpr bool is_stochastic<stochastic<Bits>> = true;

template <class T>
inline constexpr bool is_deterministic = is_one_of<T, to_nearest_t, toward_zero_t, upward_t, downward_t>;

/// What `cast` takes as its second argument.
template <class T>
concept rounding_mode = is_deterministic<T> || is_stochastic<T> || is_fast_stochastic<T>;

/// Whether a directed mode moves a number of this sign away from zero.
template <class Rounding>
FP4_HOST_DEVICE constexpr bool rounds_away(bool negative) noexcept {
  return negative ? is_same<Rounding, downward_t> : is_same<Rounding, upward_t>;
}

/// `magnitude / 2^shift`, rounded as the magnitude of a number with this sign. The top bit of `magnitude` must be
/// clear. Stochastic bits are those of one lane, at the top of a `u32`.
template <class Word, class Rounding>
FP4_HOST_DEVICE constexpr Word shift_right_rounded(Word magnitude, int shift, bool negative,
                                                   Rounding rounding) noexcept {
  constexpr int top = size_of<Word> * 8 - 1;
  const int near_shift = smaller(shift, top);
  const Word kept = magnitude >> near_shift;
  // The dropped bits, as a binary fraction whose top bit is one half.
  const Word dropped = magnitude << 1 << (top - near_shift);
  const Word fraction = dropped >> smaller(shift - near_shift, top);

  if constexpr (is_same<Rounding, to_nearest_t>) {
    return kept + static_cast<Word>(fraction > (Word{1} << top) - (kept & 1));
  } else if constexpr (is_stochastic<Rounding>) {
    return kept + static_cast<Word>(static_cast<u32>(fraction >> (top - 31)) > ~rounding.bits);
  } else {
    return kept + (static_cast<Word>(rounds_away<Rounding>(negative)) & static_cast<Word>(dropped != 0));
  }
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
