// The steps of a cast on a GPU that take more than one instruction, for all formats but FP4.
#pragma once

#include "fp4/core/device_cvt.hpp"

namespace FP4_NAMESPACE::detail {

/// x * factor in each lane, which also makes a NaN the positive pattern of all ones. Adding -0 changes nothing.
template <class Ops, class Format, class Rounding = to_nearest_t>
FP4_HOST_DEVICE u32 multiply_lanes(u32 x, u32 factor = power_of_two<Format>(0)) noexcept {
  return Ops::fma(Format{}, Rounding{}, x, in_each_lane<Format>(factor), in_each_lane<Format>(Format::sign_mask));
}

/// A bfloat16 that `KeepsNan` is only moved. Otherwise a NaN becomes the float of all ones.
template <class Ops, bool KeepsNan, class From, int N>
FP4_HOST_DEVICE registers<e8m23, N> widen_to_floats(const registers<From, N>& x) noexcept {
  return make_registers<e8m23, N>([&](int lane) {
    if constexpr (is_same<From, e5m10> || (Ops::has_mixed_fma && !KeepsNan)) {
      return Ops::cvt(e8m23{}, From{}, to_nearest_t{}, half_word<Ops>(x, lane));
    } else {
      const u32 moved = lane % 2 == 0 ? x[lane / 2] << 16 : x[lane / 2] & 0xFFFF0000;
      if constexpr (KeepsNan) {
        return moved;
      } else {
        return multiply_lanes<Ops, e8m23>(moved);
      }
    }
  });
}

/// FP8 or FP6 to half, or FP6 to bfloat16. With the mantissas lined up, the two differ only in the exponent's bias,
/// even for subnormals, so a multiplication does the rest.
template <class Ops, class To, class From, int N>
FP4_HOST_DEVICE registers<To, N> widen_bytes(const registers<From, N>& x) noexcept {
  constexpr int shift = To::mantissa_bits - From::mantissa_bits;
  constexpr int spare_bits = 8 - From::width;
  return make_registers<To, N>([&](int i) {
    u32 pair = 0;
    if constexpr (is_same<From, e5m2>) {
      pair = Ops::permute(x[i / 2], 0, i % 2 == 0 ? 0x1404 : 0x3424);
    } else {
      // Each byte with copies of its sign above it, one of which the shift brings to the top.
      pair = Ops::permute(x[i / 2] << spare_bits, 0, i % 2 == 0 ? 0x9180 : 0xB3A2) << (shift - spare_bits);
      pair &= both_halves(To::sign_mask | From::magnitude_mask << shift);
      // e4m3's NaN alone carries into the exponent bit that half has in addition.
      if constexpr (From::has_nan) pair |= (pair + both_halves(1 << shift)) & both_halves(0x4000);
    }
    return multiply_lanes<Ops, To>(pair, power_of_two<To>(To::bias - From::bias));
  });
}

/// Half or float to FP8 or FP6.
///
/// Let p be the power of two at or below |x|, but no less than the smallest normal number of `To`. Beside a number
/// whose last place is the spacing of `To` at p, an addition rounds |x| and leaves its significand in the low byte. The
/// exponent of p is added to that, and the factor that makes the number also cancels the exponent's bias.
template <class Ops, class To, class Rounding, class From, int N>
FP4_HOST_DEVICE registers<To, N> narrow_to_bytes(const registers<From, N>& x) noexcept {
  constexpr int dropped_bits = From::mantissa_bits - To::mantissa_bits;
  constexpr u32 least_normal = power_of_two<From>(To::min_exponent);
  constexpr u32 factor = power_of_two<From>(dropped_bits) + (0 - (least_normal >> dropped_bits)) % 256;
  // What the patterns of overflow and of NaN would mean if they were numbers.
  constexpr u32 to_from = least_normal - (u32{1} << From::mantissa_bits);
  constexpr u32 overflow = (u32{To::max_ordered} << dropped_bits) + to_from;
  constexpr u32 all_ones = (u32{To::magnitude_mask} << dropped_bits) + to_from;

  const auto codes = make_registers<From, N>([&](int i) {
    const u32 size = Ops::min(From{}, Ops::limit_magnitude(From{}, x[i], in_each_lane<From>(overflow)),
                              in_each_lane<From>(all_ones));
    const u32 power =
        Ops::max(From{}, size, in_each_lane<From>(least_normal)) & ~in_each_lane<From>(From::mantissa_mask);
    return Ops::fma(From{}, Rounding{}, power, in_each_lane<From>(factor), size) + (power >> dropped_bits);
  });
  const auto signs = make_registers<From, N>([&](int i) { return multiply_lanes<Ops, From>(x[i]); });
  return make_registers<To, N>([&](int i) {
    const u32 top_bytes = gather_bytes<Ops, From::width / 8 - 1>(signs, i);
    return Ops::blend(top_bytes >> (8 - To::width), gather_bytes<Ops, 0>(codes, i), in_each_lane<To>(To::sign_mask));
  });
}

/// e5m2 is the high byte of a half. Rounding to it is an integer addition, from which a NaN is spared.
template <class Ops, int N>
FP4_HOST_DEVICE registers<e5m2, N> halves_to_e5m2(const registers<e5m10, N>& x) noexcept {
  const auto rounded = make_registers<e5m10, N>([&](int i) {
    const u32 increment = (x[i] >> 8 & both_halves(1)) + both_halves(0x7F);
    return multiply_lanes<Ops, e5m10>(x[i]) + (increment & Ops::reaches(e5m10{}, x[i], 0));
  });
  return make_registers<e5m2, N>([&](int i) { return gather_bytes<Ops, 1>(rounded, i); });
}

/// An e8m0 byte is the exponent field of a bfloat16, except that 0 is a subnormal, and 255 is NaN and not infinity.
template <class Ops, int N>
FP4_HOST_DEVICE registers<e8m7, N> e8m0_to_bfloats(const registers<e8m0fnu, N>& x) noexcept {
  return make_registers<e8m7, N>([&](int i) {
    const u32 fields = Ops::permute(x[i / 2], 0, i % 2 == 0 ? 0x4140 : 0x4342) << e8m7::mantissa_bits;
    const u32 pair = Ops::max(e8m7{}, fields, both_halves(recode<e8m7, e8m0fnu>(0)));
    return Ops::fma(e8m7{}, to_nearest_t{}, pair, 0, pair);  // infinity times 0 is NaN
  });
}

/// Float or bfloat16 to e8m0, toward zero: the exponent field, with infinity held back.
template <class Ops, class From, int N>
FP4_HOST_DEVICE registers<e8m0fnu, N> exponents_of(const registers<From, N>& x) noexcept {
  const auto fields = make_registers<From, N>(
      [&](int i) { return Ops::limit_magnitude(From{}, x[i], in_each_lane<From>(From::max_finite)) << 1; });
  return make_registers<e8m0fnu, N>([&](int i) { return gather_bytes<Ops, From::width / 8 - 1>(fields, i); });
}

/// A multiplication first takes every number that rounds up past the next power of two. Its factor is the least that
/// does, and the product is cut, so that no other number gets there.
template <class Ops, class Rounding, int N>
FP4_HOST_DEVICE registers<e8m0fnu, N> floats_to_e8m0(registers<e8m23, N> x) noexcept {
  if constexpr (is_one_of<Rounding, to_nearest_t, upward_t>) {
    constexpr u32 factor = bit_cast<u32>(is_same<Rounding, upward_t> ? 0x1.FFFFFEp0F : 4.0F / 3);
    x = make_registers<e8m23, N>([&](int i) { return multiply_lanes<Ops, e8m23, toward_zero_t>(x[i], factor); });
  }
  if constexpr (Ops::has_e2m1_cvt) {
    return cvt_pairs<Ops, e8m0fnu, toward_zero_t>(x);
  } else if constexpr (Ops::has_bfloat16) {
    return exponents_of<Ops>(cvt_pairs<Ops, e8m7, toward_zero_t>(x));
  } else {
    return exponents_of<Ops>(x);
  }
}

/// Under the high byte of 1024, a byte is the last places of a half. A signed one is first moved up by 128.
template <class Ops, class Integer, int N>
FP4_HOST_DEVICE registers<e5m10, N> bytes_to_halves(const registers<integer_format<Integer>, N>& x) noexcept {
  constexpr u32 lift = is_signed<Integer> ? 0x80 : 0;
  constexpr u32 base = power_of_two<e5m10>(e5m10::mantissa_bits);
  return make_registers<e5m10, N>([&](int i) {
    const u32 pair = Ops::permute(x[i / 2] ^ lift * 0x01010101, base >> 8, i % 2 == 0 ? 0x4140 : 0x4342);
    return Ops::add_halves(pair, both_halves(e5m10::sign_mask | base | lift));
  });
}

}  // namespace FP4_NAMESPACE::detail
