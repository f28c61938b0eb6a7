// numeric_limits, for std and for cuda::std, through which CUB and Thrust find the ends of a type.
#pragma once

#include "fp4/core/cast.hpp"

#if !defined(__CUDACC_RTC__)
#include <limits>
#endif

namespace FP4_NAMESPACE::detail {

template <class Format>
class limits {
  using type = minifloat<Format>;

  FP4_HOST_DEVICE static constexpr type with_bits(int bits) noexcept { return from_bits<type>(bits); }
  FP4_HOST_DEVICE static constexpr type two_to(int exponent) noexcept {
    return cast<type>(reinterpret<double>(power_of_two<e11m52>(exponent)));
  }
  /// exponent * log10(2), rounded toward zero.
  FP4_HOST_DEVICE static constexpr int decimal(int exponent) noexcept { return exponent * 30103 / 100000; }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = Format::has_sign;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = is_same<Format, e5m10>;
  static constexpr bool has_infinity = Format::has_infinity;
  static constexpr bool has_quiet_NaN = Format::has_nan;
  static constexpr bool has_signaling_NaN = Format::has_infinity;
  static constexpr bool has_denorm_loss = false;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr int radix = 2;
  static constexpr int digits = Format::mantissa_bits + 1;
  static constexpr int digits10 = decimal(digits - 1);
  static constexpr int max_digits10 = decimal(digits) + 2;
  static constexpr int min_exponent = Format::min_exponent + 1;
  static constexpr int max_exponent = Format::max_exponent + 1;
  static constexpr int min_exponent10 = decimal(Format::min_exponent);
  static constexpr int max_exponent10 = decimal(max_exponent);

  FP4_HOST_DEVICE static constexpr type min() noexcept { return two_to(Format::min_exponent); }
  FP4_HOST_DEVICE static constexpr type max() noexcept { return with_bits(Format::max_finite); }
  FP4_HOST_DEVICE static constexpr type lowest() noexcept {
    return with_bits(is_signed ? Format::max_finite | Format::sign_mask : 0);
  }
  FP4_HOST_DEVICE static constexpr type denorm_min() noexcept { return with_bits(Format::has_zero ? 1 : 0); }
  FP4_HOST_DEVICE static constexpr type epsilon() noexcept { return two_to(-Format::mantissa_bits); }
  FP4_HOST_DEVICE static constexpr type round_error() noexcept { return two_to(-1); }
  // All zero bits where the format has none, as for the standard's own types.
  FP4_HOST_DEVICE static constexpr type infinity() noexcept {
    return with_bits(has_infinity ? Format::max_ordered : 0);
  }
  FP4_HOST_DEVICE static constexpr type quiet_NaN() noexcept {
    return with_bits(has_quiet_NaN ? Format::magnitude_mask : 0);
  }
  FP4_HOST_DEVICE static constexpr type signaling_NaN() noexcept {
    return with_bits(has_signaling_NaN ? Format::max_ordered + 1 : 0);
  }
};

}  // namespace FP4_NAMESPACE::detail

#if !defined(__CUDACC_RTC__)
template <class Format>
class std::numeric_limits<fp4::minifloat<Format>> : public fp4::detail::limits<Format> {
 public:
  static constexpr std::float_denorm_style has_denorm = Format::has_zero ? std::denorm_present : std::denorm_absent;
  static constexpr std::float_round_style round_style = std::round_to_nearest;
};
#endif

// <cuda/std/limits> takes half a second to compile, and a declaration is enough. It has to be in libcu++'s versioned
// namespace, whose name comes from its configuration header.
#if __has_include(<cuda/std/detail/__config>)
#include <cuda/std/detail/__config>

namespace cuda::std {
inline namespace _LIBCUDACXX_ABI_NAMESPACE {

template <class T>
class numeric_limits;

template <class Format>
class numeric_limits<::fp4::minifloat<Format>> : public ::fp4::detail::limits<Format> {};

}  // namespace _LIBCUDACXX_ABI_NAMESPACE
}  // namespace cuda::std
#endif
