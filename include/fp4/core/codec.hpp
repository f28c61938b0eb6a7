// The definition of every conversion: integer arithmetic that no compiler flag or FPU mode can change.
#pragma once

#include "fp4/core/format.hpp"
#include "fp4/core/rounding.hpp"

namespace FP4_NAMESPACE::detail {

/// The magnitude `significand * 2^(exponent - mantissa_bits)`.
template <class Word>
struct unpacked {
  Word significand;
  int exponent;
};

template <class Word, class Format>
FP4_HOST_DEVICE constexpr unpacked<Word> unpack(bits_t<Format> bits) noexcept {
  const Word magnitude = magnitude_of<Format>(bits);
  const int field = static_cast<int>(magnitude >> Format::mantissa_bits);
  const int exponent = larger(field - Format::bias, Format::min_exponent);
  const auto hidden_bit = static_cast<Word>(field != 0 || !Format::has_zero) << Format::mantissa_bits;
  return {(magnitude & Format::mantissa_mask) | hidden_bit, exponent};
}

/// The position of the highest set bit of a number from 1 to 2^24, which a float holds exactly.
FP4_HOST_DEVICE constexpr int floor_log2(i32 number) noexcept {
  return (bit_cast<i32>(static_cast<float>(number)) >> e8m23::mantissa_bits) - e8m23::bias;
}

/// Rounds once from any format to any other.
///
/// As in CUDA: formats without infinity saturate, NaN becomes the positive pattern of all ones (+6 in e2m1), and
/// e8m0 ignores the sign and stops at its smallest value.
template <class To, class From, class Rounding = to_nearest_t>
FP4_HOST_DEVICE constexpr bits_t<To> recode(bits_t<From> bits, Rounding rounding = {}) noexcept {
  using word = uint_t<larger(32, larger(To::width, From::width))>;
  constexpr int dropped_bits = From::mantissa_bits - To::mantissa_bits;
  const bool negative = To::has_sign && is_negative<From>(bits);

  unpacked<word> x = unpack<word, From>(bits);
  if constexpr (To::min_exponent < From::min_exponent && From::has_zero) {  // subnormals may become normal
    const int lift = From::mantissa_bits - floor_log2(static_cast<i32>(x.significand | 1));
    x = {x.significand << lift, x.significand == 0 ? To::min_exponent : x.exponent - lift};
  }

  // The hidden bit of the rounded significand adds the last 1 to the exponent field, and so does a carry out of it.
  const int shift = larger(dropped_bits, 0) + larger(To::min_exponent - x.exponent, 0);
  const auto binade = static_cast<word>(larger(x.exponent - To::min_exponent, 0));
  word code = (binade << To::mantissa_bits) +
              shift_right_rounded<word>(x.significand << larger(-dropped_bits, 0), shift, negative, rounding);
  if constexpr (!To::has_zero) code = larger<word>(code, 1) - 1;

  const bool stays_finite =
      is_deterministic<Rounding> && !is_same<Rounding, to_nearest_t> && !rounds_away<Rounding>(negative);
  code = smaller<word>(code, stays_finite ? To::max_finite : To::max_ordered);
  code = is_finite<From>(bits) ? code : To::max_ordered;
  code |= negative ? To::sign_mask : word{0};
  return static_cast<bits_t<To>>(is_nan<From>(bits) ? To::magnitude_mask : code);
}

/// Rounds to an integer and saturates. NaN gives 0.
template <class Integer, class From, class Rounding>
FP4_HOST_DEVICE constexpr Integer round_to_integer(bits_t<From> bits, Rounding rounding) noexcept {
  using word = uint_t<larger(32, larger(size_of<Integer> * 8, From::width))>;
  constexpr int digits = size_of<Integer> * 8 - (is_signed<Integer> ? 1 : 0);
  constexpr word highest = ~word{0} >> (size_of<word> * 8 - digits);
  const bool negative = is_negative<From>(bits);
  const word limit = negative ? (is_signed<Integer> ? highest + 1 : 0) : highest;

  const unpacked<word> x = unpack<word, From>(bits);
  const int shift = From::mantissa_bits - smaller(x.exponent, digits - 1);
  word magnitude = shift_right_rounded<word>(x.significand, larger(shift, 0), negative, rounding) << larger(-shift, 0);
  magnitude = x.exponent < digits && is_finite<From>(bits) ? smaller(magnitude, limit) : limit;
  return static_cast<Integer>(is_nan<From>(bits) ? 0 : negative ? 0 - magnitude : magnitude);
}

/// Rounds an integer once.
template <class To, class Integer, class Rounding>
FP4_HOST_DEVICE constexpr bits_t<To> round_from_integer(Integer number, Rounding rounding) noexcept {
  if constexpr (sizeof(Integer) < 8) {
    return recode<To, e11m52>(bit_cast<u64>(static_cast<double>(number)), rounding);
  } else {
    // Cut the magnitude to the 53 bits of a double. That is the rounding if a double is wanted; for a narrower format
    // the last bit only records that something was dropped.
    const bool negative = is_signed<Integer> && static_cast<i64>(number) < 0;
    const u64 magnitude = negative ? 0 - static_cast<u64>(number) : static_cast<u64>(number);
    const int excess = floor_log2(static_cast<i32>(magnitude >> 52 | 1));
    const u64 dropped = magnitude & ((u64{1} << excess) - 1);
    const u64 last_bit = magnitude >> excess & 1;
    const u64 rounded_last_bit = is_same<To, e11m52>
                                     ? shift_right_rounded(last_bit << excess | dropped, excess, negative, rounding)
                                     : last_bit | static_cast<u64>(dropped != 0);
    const double cut = static_cast<double>((magnitude >> excess) - last_bit + rounded_last_bit) * (1 << excess);
    return recode<To, e11m52>(bit_cast<u64>(cut) | (negative ? e11m52::sign_mask : 0), rounding);
  }
}

/// The high half of a format. `high_half_of` gives it, with its lowest bit set if the low half is not zero. That keeps
/// a number on the same side of every rounding boundary of a format with two mantissa bits fewer.
template <class Format>
using high_half = float_format<Format::exponent_bits, Format::mantissa_bits - Format::width / 2, specials::ieee>;

template <class Format>
FP4_HOST_DEVICE constexpr bits_t<high_half<Format>> high_half_of(bits_t<Format> bits) noexcept {
  using half_bits = bits_t<high_half<Format>>;
  return static_cast<half_bits>(bits >> Format::width / 2 | (static_cast<half_bits>(bits) != 0 ? 1U : 0U));
}

}  // namespace FP4_NAMESPACE::detail
