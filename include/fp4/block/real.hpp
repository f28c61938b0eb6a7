// The number type that recipes are written in.
//
// A recipe is a template on this interface. With `real` it serves one block; the CPU supplies a SIMD type with the
// same interface that serves a block in each lane.
#pragma once

#include "fp4/core/exact.hpp"

namespace FP4_NAMESPACE::detail {

/// A float whose arithmetic is IEEE 754's in any build. Comparisons look at the bits as signed integers, which sorts
/// numbers that are not negative, puts NaN above infinity, and does not flush subnormals.
struct real {
  float value = 0;

  FP4_INLINE constexpr real() noexcept = default;
  FP4_HOST_DEVICE constexpr real(float number) noexcept : value(number) {}

  [[nodiscard]] FP4_HOST_DEVICE constexpr i32 bits() const noexcept { return static_cast<i32>(exact_bits(value)); }

  // clang-format off
  FP4_HOST_DEVICE friend constexpr real operator+(real a, real b) noexcept { return exactly<operation::add>(a.value, b.value); }
  FP4_HOST_DEVICE friend constexpr real operator-(real a, real b) noexcept { return exactly<operation::subtract>(a.value, b.value); }
  FP4_HOST_DEVICE friend constexpr real operator*(real a, real b) noexcept { return exactly<operation::multiply>(a.value, b.value); }
  FP4_HOST_DEVICE friend constexpr real operator/(real a, real b) noexcept { return exactly<operation::divide>(a.value, b.value); }
  FP4_HOST_DEVICE friend constexpr real least(real a, real b) noexcept { return bit_cast<float>(smaller(a.bits(), b.bits())); }
  FP4_HOST_DEVICE friend constexpr real greatest(real a, real b) noexcept { return bit_cast<float>(larger(a.bits(), b.bits())); }
  // clang-format on

  FP4_HOST_DEVICE friend constexpr real if_less(real a, real b, real then, real otherwise) noexcept {
    return a.bits() < b.bits() ? then : otherwise;
  }

  FP4_HOST_DEVICE friend constexpr real reciprocal(real a) noexcept { return real(1.0F) / a; }

  /// The same for a power of two from 2^-127 to 2^126. Its exponent is mirrored, and the least one's field is 0.
  FP4_HOST_DEVICE friend constexpr real reciprocal_of_power(real a) noexcept {
    return bit_cast<float>(power_of_two<e8m23>(e8m23::bias) - (bit_cast<u32>(a.value) & e8m23::max_ordered));
  }

  /// `sign` is the sign bit, or 0.
  FP4_HOST_DEVICE friend constexpr real flip_sign(real a, u32 sign) noexcept {
    return bit_cast<float>(bit_cast<u32>(a.value) ^ sign);
  }

  /// Adds `increment` to the bits and clears the mantissa. With 0 that is the power of two at or below `a`.
  FP4_HOST_DEVICE friend constexpr real binade(real a, i32 increment) noexcept {
    return bit_cast<float>((bit_cast<u32>(a.value) + static_cast<u32>(increment)) & ~e8m23::mantissa_mask);
  }
};

inline constexpr i32 exponent_step = 1 << e8m23::mantissa_bits;
inline constexpr float smallest_float = 0x1p-149F;

FP4_HOST_DEVICE constexpr float two_to(int exponent) noexcept { return bit_cast<float>(power_of_two<e8m23>(exponent)); }

/// The distance from `x`, which is not negative, to the next number of `Format`, times 2^`Shift`.
FP4_MAY_CALL_HOST
template <class Format, int Shift = 0, class Real>
FP4_HOST_DEVICE constexpr Real spacing_at(const Real& x) noexcept {
  return binade(greatest(x, two_to(Format::min_exponent)), (Shift - Format::mantissa_bits) * exponent_step);
}

/// The nearest number of `Format` to `x`, which lies from 0 to its largest. Beside a number whose last place is the
/// format's spacing, the addition does the rounding.
FP4_MAY_CALL_HOST
template <class Format, class Real>
FP4_HOST_DEVICE constexpr Real round_to(const Real& x) noexcept {
  const Real shifter = spacing_at<Format, e8m23::mantissa_bits>(x);
  return (x + shifter) - shifter;
}

/// The largest float in place of infinity.
FP4_MAY_CALL_HOST
template <class Real>
FP4_HOST_DEVICE constexpr Real kept_below_infinity(const Real& x) noexcept {
  return least(x, bit_cast<float>(e8m23::max_finite));
}

}  // namespace FP4_NAMESPACE::detail
