// Float arithmetic with IEEE 754 results whatever the build: at compile time, under fast math, in any FPU mode.
#pragma once

#include "fp4/core/cast.hpp"

namespace FP4_NAMESPACE::detail {

enum class operation { add, subtract, multiply, divide };

/// The bits of a float that may be subnormal. clang would turn a test of them for zero back into a float comparison,
/// which flush-to-zero changes.
FP4_HOST_DEVICE constexpr u32 exact_bits(float x) noexcept {
  u32 bits = bit_cast<u32>(x);
  if (!is_constant_evaluated()) hide_bits(bits);
  return bits;
}

template <operation Operation, class Real>
FP4_HOST_DEVICE constexpr Real operate(Real a, Real b) noexcept {
  if (!is_constant_evaluated()) {
    hide(a);
    hide(b);
  }
  Real result = Operation == operation::add        ? a + b
                : Operation == operation::subtract ? a - b
                : Operation == operation::multiply ? a * b
                                                   : a / b;
  if (!is_constant_evaluated()) hide(result);
  return result;
}

/// A float as a double. Infinity and a zero divisor, which constant expressions forbid, get stand-ins so far outside
/// the range of float that they give the same results.
FP4_HOST_DEVICE constexpr double finite_stand_in(u32 bits, bool is_divisor) noexcept {
  const u64 sign = is_negative<e8m23>(bits) ? e11m52::sign_mask : 0;
  if (!is_finite<e8m23>(bits)) return bit_cast<double>(sign | power_of_two<e11m52>(300));
  if (is_divisor && magnitude_of<e8m23>(bits) == 0) return bit_cast<double>(sign | power_of_two<e11m52>(-300));
  return bit_cast<double>(recode<e11m52, e8m23>(bits));
}

/// The definition. No float is subnormal as a double, and a double has enough bits that rounding to it first is
/// harmless, in any direction.
FP4_COLD constexpr u32 operate_through_double(operation kind, u32 a, u32 b) noexcept {
  constexpr u32 infinity = e8m23::max_ordered;
  if (kind == operation::subtract) b ^= e8m23::sign_mask;
  const bool adds = kind == operation::add || kind == operation::subtract;
  const u32 low = smaller(magnitude_of<e8m23>(a), magnitude_of<e8m23>(b));
  const u32 high = larger(magnitude_of<e8m23>(a), magnitude_of<e8m23>(b));
  const bool invalid = adds                          ? low == infinity && a != b
                       : kind == operation::multiply ? low == 0 && high == infinity
                                                     : high == 0 || low == infinity;
  if (invalid || high > infinity) return e8m23::magnitude_mask;
  if (adds && (a ^ b) == e8m23::sign_mask) return 0;  // where an FPU that rounds downward would give -0
  const double x = finite_stand_in(a, false);
  const double y = finite_stand_in(b, kind == operation::divide);
  return recode<e8m23, e11m52>(bit_cast<u64>(adds                          ? operate<operation::add>(x, y)
                                             : kind == operation::multiply ? operate<operation::multiply>(x, y)
                                                                           : operate<operation::divide>(x, y)));
}

template <class Ops, operation Operation>
FP4_HOST_DEVICE float operate_on_device(float a, float b) noexcept {
  return Operation == operation::add        ? Ops::add(a, b)
         : Operation == operation::subtract ? Ops::subtract(a, b)
         : Operation == operation::multiply ? Ops::multiply(a, b)
                                            : Ops::divide(a, b);
}

/// `a` and `b` combined and rounded to nearest. A NaN result has all bits but the sign set, as on a GPU.
template <operation Operation>
FP4_HOST_DEVICE constexpr float exactly(float a, float b) noexcept {
  if (!is_constant_evaluated()) {
    if constexpr (target::is_device) {
      return operate_on_device<ptx, Operation>(a, b);
    } else {
      // Flushing a subnormal operand can only have changed a result that is tiny or not finite.
      constexpr u64 tiny = power_of_two<e11m52>(-100);
      constexpr u64 huge = power_of_two<e11m52>(e8m23::max_exponent);
      const auto result = bit_cast<u64>(operate<Operation, double>(a, b));
      if (magnitude_of<e11m52>(result) - tiny < huge - tiny)
        return bit_cast<float>(recode_normal<e8m23, e11m52>(result, to_nearest));
      // Zeros are common, and with a normal number beside them nothing is rounded.
      constexpr u32 least = power_of_two<e8m23>(e8m23::min_exponent);
      const u32 other = magnitude_of<e8m23>(bit_cast<u32>(b));
      if (magnitude_of<e8m23>(exact_bits(a)) == 0 && other - least <= e8m23::max_finite - least)
        return operate<Operation>(a, b);
    }
  }
  return bit_cast<float>(operate_through_double(Operation, exact_bits(a), exact_bits(b)));
}

/// Whether the host's FPU rounds to nearest and keeps subnormals, as three additions show.
FP4_HOST_DEVICE bool has_default_modes() noexcept {
  constexpr u32 above_one = power_of_two<e8m23>(0) + 1;
  return exact_bits(operate<operation::add>(1.0F, 0x1.8p-24F)) == above_one &&
         exact_bits(operate<operation::add>(-1.0F, -0x1.8p-24F)) == (e8m23::sign_mask | above_one) &&
         exact_bits(operate<operation::add>(bit_cast<float>(1U), bit_cast<float>(1U))) == 2;
}

/// `exactly` for each lane with one `b`, except that a NaN which does not come from `b` may have any bits. The host
/// asks its FPU once whether it can be trusted.
template <operation Operation, int N>
FP4_HOST_DEVICE constexpr vec<float, N> each_exactly(vec<float, N> a, float b) noexcept {
  if constexpr (!target::is_device) {
    if (!is_constant_evaluated() && is_finite<e8m23>(bit_cast<u32>(b)) && has_default_modes()) {
      FP4_ALWAYS_UNROLL
      for (int lane = 0; lane < N; ++lane) a[lane] = operate<Operation>(a[lane], b);
      return a;
    }
  }
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) a[lane] = exactly<Operation>(a[lane], b);
  return a;
}

}  // namespace FP4_NAMESPACE::detail
