// The GPU's short way through a recipe, to the same bytes, for "ordinary" blocks: those so far from the ends of the
// float range that no step overflows or underflows. A division then needs no test of its operands.
#pragma once

#include "fp4/block/real.hpp"

namespace FP4_NAMESPACE::detail {

/// 1 / a, correctly rounded: what ptxas makes of `rcp.rn`, less its test for the ends of the range. A device test tries
/// every mantissa, since the step of Newton's method would not suffice for just any estimate.
template <class Ops>
FP4_HOST_DEVICE float exact_reciprocal(float a) noexcept {
  const float estimate = Ops::estimate_reciprocal(a);
  return Ops::fma(estimate, Ops::fma(Ops::negate(a), estimate, 1.0F), estimate);
}

/// The interface of `real` for numbers that are not negative, and in the ordinary range.
template <class Ops>
struct ordinary_real {
  float value;

  FP4_HOST_DEVICE ordinary_real(float number) noexcept : value(number) {}

  // clang-format off
  FP4_HOST_DEVICE friend ordinary_real operator+(ordinary_real a, ordinary_real b) noexcept { return Ops::add(a.value, b.value); }
  FP4_HOST_DEVICE friend ordinary_real operator-(ordinary_real a, ordinary_real b) noexcept { return Ops::subtract(a.value, b.value); }
  FP4_HOST_DEVICE friend ordinary_real operator*(ordinary_real a, ordinary_real b) noexcept { return Ops::multiply(a.value, b.value); }
  FP4_HOST_DEVICE friend ordinary_real reciprocal(ordinary_real a) noexcept { return exact_reciprocal<Ops>(a.value); }
  FP4_HOST_DEVICE friend ordinary_real least(ordinary_real a, ordinary_real b) noexcept { return Ops::min(a.value, b.value); }
  FP4_HOST_DEVICE friend ordinary_real greatest(ordinary_real a, ordinary_real b) noexcept { return Ops::max(a.value, b.value); }
  FP4_HOST_DEVICE friend ordinary_real binade(ordinary_real a, i32 increment) noexcept { return binade(real(a.value), increment).value; }
  FP4_HOST_DEVICE friend ordinary_real if_less(ordinary_real a, ordinary_real b, ordinary_real then, ordinary_real otherwise) noexcept { return if_less(real(a.value), b.value, then.value, otherwise.value).value; }
  // clang-format on

  /// Given the correctly rounded reciprocal, one correction by the remainder gives the correctly rounded quotient.
  FP4_HOST_DEVICE friend ordinary_real operator/(ordinary_real a, ordinary_real b) noexcept {
    const float inverse = exact_reciprocal<Ops>(b.value);
    const float estimate = Ops::multiply(a.value, inverse);
    return Ops::fma(Ops::fma(Ops::negate(b.value), estimate, a.value), inverse, estimate);
  }

  FP4_HOST_DEVICE friend ordinary_real kept_below_infinity(ordinary_real a) noexcept { return a; }
};

/// x * factor + addend in each lane, two lanes at a time where the GPU can.
template <class Ops, int N>
FP4_HOST_DEVICE vec<float, N> fma_lanes(vec<float, N> x, float factor, const vec<float, N>& addend) noexcept {
  FP4_UNROLL
  for (int lane = 0; lane < N; lane += Ops::has_float_pairs ? 2 : 1) {
    if constexpr (Ops::has_float_pairs) {
      const u64 pair = Ops::fma_pairs(Ops::join_floats(x[lane], x[lane + 1]), Ops::join_floats(factor, factor),
                                      Ops::join_floats(addend[lane], addend[lane + 1]));
      x[lane] = Ops::low_float(pair);
      x[lane + 1] = Ops::high_float(pair);
    } else {
      x[lane] = Ops::fma(x[lane], factor, addend[lane]);
    }
  }
  return x;
}

/// x / divisor in two operations, through a reciprocal of 48 bits, with +0 for -0. A test shows for every divisor that
/// no half or bfloat16 lands on the other side of a rounding boundary of e2m1.
template <class Ops, int N>
FP4_HOST_DEVICE vec<float, N> divide_by_reciprocal(const vec<float, N>& x, float divisor) noexcept {
  const float high = exact_reciprocal<Ops>(divisor);
  // Rounded to nearest, a divisor whose mantissa is all ones would put a quotient on a tie that it lies above.
  const float low = Ops::multiply_upward(Ops::fma(Ops::negate(divisor), high, 1.0F), high);
  return fma_lanes<Ops>(x, high, fma_lanes<Ops>(x, low, {}));
}

/// x / divisor, correctly rounded, with +0 for -0. It returns false if a negative quotient is so small that underflow
/// could decide whether it is zero, and so whether its code has a sign.
template <class Ops, int N>
FP4_HOST_DEVICE bool divide_floats(vec<float, N>& x, float divisor) noexcept {
  const float inverse = exact_reciprocal<Ops>(divisor);
  const auto estimates = fma_lanes<Ops>(x, inverse, {});
  x = fma_lanes<Ops>(fma_lanes<Ops>(estimates, Ops::negate(divisor), x), inverse, estimates);
  i32 least_bits = 0;  // as integers, the negative numbers nearest to zero come first
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) least_bits = smaller(least_bits, bit_cast<i32>(estimates[lane]));
  return least_bits > bit_cast<i32>(-0x1p-100F);
}

}  // namespace FP4_NAMESPACE::detail
