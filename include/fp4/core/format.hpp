// Floating-point formats as numbers. Every conversion and limit is derived from these few.
#pragma once

#include "fp4/detail/bit_cast.hpp"

namespace FP4_NAMESPACE {

/// What a format does with its largest exponent.
enum class specials {
  none,  ///< It holds numbers.
  nan,   ///< It holds numbers, but all ones is NaN.
  ieee,  ///< It holds infinity and NaNs.
};

/// A sign bit, then the exponent, then the mantissa. A format with no mantissa is an unsigned power of two. A number
/// lies in the low bits of the smallest integer that holds it.
template <int ExponentBits, int MantissaBits, specials Specials>
struct float_format {
  static_assert(ExponentBits >= 2 && MantissaBits >= 0 &&
                    ((ExponentBits <= 11 && MantissaBits <= 23 && ExponentBits + MantissaBits < 32) ||
                     (ExponentBits == 11 && MantissaBits == 52)),
                "a float_format has 2 to 11 exponent bits, at most 23 mantissa bits, and at most 32 bits in all");
  static_assert(Specials != specials::ieee || MantissaBits != 0,
                "specials::ieee needs a mantissa bit, to tell NaN from infinity");
  static_assert(Specials == specials::ieee || ExponentBits < 11,
                "a double must hold every value: 11 exponent bits need specials::ieee");
  static constexpr int exponent_bits = ExponentBits;
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr bool has_sign = MantissaBits != 0;
  static constexpr bool has_zero = MantissaBits != 0;
  static constexpr bool has_nan = Specials != specials::none;
  static constexpr bool has_infinity = Specials == specials::ieee;
  static constexpr int width = ExponentBits + MantissaBits + (has_sign ? 1 : 0);

  using bits_type = detail::uint_t<width>;

  // Bit patterns.
  static constexpr auto mantissa_mask = static_cast<bits_type>((1ULL << MantissaBits) - 1);
  static constexpr auto magnitude_mask = static_cast<bits_type>((1ULL << (ExponentBits + MantissaBits)) - 1);
  static constexpr auto sign_mask = static_cast<bits_type>(has_sign ? magnitude_mask + 1ULL : 0);
  static constexpr auto max_finite =
      static_cast<bits_type>(magnitude_mask - (has_infinity ? mantissa_mask : 0) - (has_nan ? 1 : 0));
  /// The largest magnitude that is not NaN: infinity, if there is one.
  static constexpr auto max_ordered = static_cast<bits_type>(max_finite + (has_infinity ? 1 : 0));

  // The exponents of the smallest and largest normal numbers.
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int min_exponent = (has_zero ? 1 : 0) - bias;
  static constexpr int max_exponent = static_cast<int>(max_finite >> MantissaBits) - bias;
};

struct e2m1fn : float_format<2, 1, specials::none> {};
struct e2m3fn : float_format<2, 3, specials::none> {};
struct e3m2fn : float_format<3, 2, specials::none> {};
struct e4m3fn : float_format<4, 3, specials::nan> {};
struct e5m2 : float_format<5, 2, specials::ieee> {};
struct e8m0fnu : float_format<8, 0, specials::nan> {};
struct e5m10 : float_format<5, 10, specials::ieee> {};    ///< half
struct e8m7 : float_format<8, 7, specials::ieee> {};      ///< bfloat16
struct e8m23 : float_format<8, 23, specials::ieee> {};    ///< float
struct e11m52 : float_format<11, 52, specials::ieee> {};  ///< double

namespace detail {

template <class Format>
using bits_t = Format::bits_type;

/// Whether every number of `From` is one of `To`.
template <class To, class From>
inline constexpr bool holds_all = To::mantissa_bits >= From::mantissa_bits && (To::has_sign || !From::has_sign) &&
                                  (To::has_nan || !From::has_nan) && (To::has_infinity || !From::has_infinity) &&
                                  To::min_exponent - To::mantissa_bits <= From::min_exponent - From::mantissa_bits &&
                                  (To::max_exponent > From::max_exponent ||
                                   (To::max_exponent == From::max_exponent && (To::has_infinity || !To::has_nan)));

/// The bits of 2^exponent, which must be a normal number.
template <class Format>
FP4_HOST_DEVICE constexpr bits_t<Format> power_of_two(int exponent) noexcept {
  return static_cast<bits_t<Format>>(static_cast<u64>(exponent + Format::bias) << Format::mantissa_bits);
}

template <class Format>
FP4_HOST_DEVICE constexpr bits_t<Format> magnitude_of(bits_t<Format> bits) noexcept {
  return static_cast<bits_t<Format>>(bits & Format::magnitude_mask);
}

template <class Format>
FP4_HOST_DEVICE constexpr bool is_nan(bits_t<Format> bits) noexcept {
  return magnitude_of<Format>(bits) > Format::max_ordered;
}

template <class Format>
FP4_HOST_DEVICE constexpr bool is_finite(bits_t<Format> bits) noexcept {
  return magnitude_of<Format>(bits) <= Format::max_finite;
}

template <class Format>
FP4_HOST_DEVICE constexpr bool is_negative(bits_t<Format> bits) noexcept {
  return (bits & Format::sign_mask) != 0;
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
