// Half, bfloat16 and float to FP4 in GPU registers, a word of codes at a time, without the hardware conversion.
//
// Rounding to nearest takes three float operations a number:
//
//   low  = min(|x|, 4) + magic   `magic` lies 2 below the power of two where the format's spacing goes from 0.5 to 1.
//                                That is e2m1's grid up to 4, so the addition rounds, and bits(low) - bits(magic) is
//                                a code from 0 to 6.
//   high = x * fifth             `fifth` is just under 0.4, so the top exponent bit is set (|high| >= 2) exactly when
//                                |x| > 5 or x is NaN. That bit turns code 6 into 7. The sign is that of x, but clear
//                                for NaN.
//
// Integer multiplications then gather the `low` values, which keeps half of the work off the ALU pipe.
#pragma once

#include "fp4/core/registers.hpp"
#include "fp4/core/scalar.hpp"

namespace FP4_NAMESPACE::detail {

template <class Format>
struct encode_constants {
  static constexpr u32 one = power_of_two<Format>(0);
  static constexpr u32 four = power_of_two<Format>(2);
  static constexpr u32 magic = power_of_two<Format>(Format::mantissa_bits) - 4U;
  /// The largest factor that keeps 5 below 2 after rounding.
  static constexpr u32 fifth = is_same<Format, e5m10> ? 0x3665 : is_same<Format, e8m7> ? 0x3ECC : 0x3ECCCCCC;
};

/// Joins nibbles of codes 0 to 6 with the top nibbles of the `high` values.
template <class Ops>
FP4_HOST_DEVICE u32 merge_codes(u32 low_codes, u32 high_nibbles) noexcept {
  return Ops::blend(high_nibbles, low_codes | (high_nibbles >> 2 & 0x11111111), 0x88888888);
}

/// Rounds the first `Count` floats. Unless `SignedZero`, -0 gives code 0; a negative number still gives code 8.
template <class Ops, int Count, bool SignedZero = true>
FP4_HOST_DEVICE u32 encode_floats(const array<float, 8>& x) noexcept {
  using k = encode_constants<e8m23>;
  u32 low_codes = 0;
  u32 high_nibbles = 0;
  FP4_UNROLL
  for (int i = Count - 1; i >= 0; --i) {
    const u32 low = bit_cast<u32>(Ops::add(Ops::min(Ops::abs(x[i]), 4.0F), bit_cast<float>(k::magic)));
    const float high =
        SignedZero ? Ops::multiply(x[i], bit_cast<float>(k::fifth)) : Ops::fma(x[i], bit_cast<float>(k::fifth), 0.0F);
    low_codes = i == Count - 1 ? low : Ops::multiply_add(low_codes, 16, low);
    high_nibbles = Ops::funnel_left(bit_cast<u32>(high), high_nibbles, 4);
  }
  return merge_codes<Ops>(low_codes - k::magic * (0x11111111U >> 4 * (8 - Count)), high_nibbles);
}

/// Rounds the first `Count` halves or bfloat16s, two at a time.
template <class Ops, class Format, int Count>
FP4_HOST_DEVICE u32 encode_pairs(const array<u32, 8>& x) noexcept {
  using k = encode_constants<Format>;
  array<u32, 4> low{};
  array<u32, 4> high{};
  FP4_UNROLL
  for (int i = 0; i < Count / 2; ++i) {
    // The minimum of halves serves bfloat16 too: the bits sort alike, and only there does ptxas fold the `abs`.
    const u32 clamped = Ops::min_abs_halves(x[i], both_halves(k::four));
    if constexpr (is_same<Format, e5m10>) {
      low[i] = Ops::add_halves(clamped, both_halves(k::magic));
      high[i] = Ops::multiply_halves(x[i], both_halves(k::fifth));
    } else {
      low[i] = Ops::add_bfloats(clamped, both_halves(k::magic));
      high[i] = Ops::multiply_bfloats(x[i], both_halves(k::fifth));
    }
  }

  // With lanes a to h, `low[1] * 256 + low[0]` has bytes (a, c) in one half and (b, d) in the other, above a
  // constant. Adding the second half 16 times to the first gives nibbles a, b, c, d.
  constexpr u32 by_1_and_16 = 0x1001;
  constexpr u32 surplus_halves = both_halves(k::magic) * (Count > 2 ? 257 : 1);
  constexpr u32 surplus = (surplus_halves & 0xFFFF) + 16 * (surplus_halves >> 16);
  u32 low_codes = 0 - surplus;
  if constexpr (Count == 8)
    low_codes += (Ops::dot_halves(Ops::multiply_add(low[3], 256, low[2]), by_1_and_16, 0) - surplus) << 16;
  low_codes = Ops::dot_halves(Count > 2 ? Ops::multiply_add(low[1], 256, low[0]) : low[0], by_1_and_16, low_codes);

  u32 even_bytes = high[0] >> 8;
  u32 odd_bytes = high[0] >> 24;
  if constexpr (Count == 4) {
    even_bytes = Ops::permute(high[0], high[1], 0x51);
    odd_bytes = Ops::permute(high[0], high[1], 0x73);
  } else if constexpr (Count == 8) {
    const u32 acbd = Ops::permute(high[0], high[1], 0x7351);
    const u32 egfh = Ops::permute(high[2], high[3], 0x7351);
    even_bytes = Ops::permute(acbd, egfh, 0x5410);
    odd_bytes = Ops::permute(acbd, egfh, 0x7632);
  }
  return merge_codes<Ops>(low_codes, Ops::blend(odd_bytes, even_bytes >> 4, 0xF0F0F0F0));
}

/// The bits of |x| + max(|x|, 1) run linearly through each step of e2m1, so above those of 1.0 they are the code of
/// |x| with this many fraction bits. The other rounding modes add to that position and drop the fraction.
inline constexpr int position_fraction_bits = 22;

/// Rounds one float in a directed mode, or stochastically with at most `position_fraction_bits` random bits.
template <class Ops, class Rounding>
FP4_HOST_DEVICE u32 encode_by_position(float x, [[maybe_unused]] Rounding rounding) noexcept {
  constexpr u32 fraction_mask = (1U << position_fraction_bits) - 1;
  const u32 sign = bit_cast<u32>(x) & e8m23::sign_mask;
  const auto offset = bit_cast<float>(bit_cast<u32>(Ops::max(Ops::abs(x), 1.0F)) | sign);
  // The addition rounds in the same direction, so that bits below the fraction count too. It clears a NaN's sign.
  u32 sum = 0;
  u32 increment = 0;
  if constexpr (is_same<Rounding, upward_t>) {
    sum = bit_cast<u32>(Ops::add_upward(x, offset));
    increment = sign == 0 ? fraction_mask : 0;
  } else if constexpr (is_same<Rounding, downward_t>) {
    sum = bit_cast<u32>(Ops::add_downward(x, offset));
    increment = sign != 0 ? fraction_mask : 0;
  } else {
    sum = bit_cast<u32>(Ops::add_toward_zero(x, offset));
    if constexpr (is_stochastic<Rounding>) increment = rounding.bits >> (32 - position_fraction_bits);
  }
  const u32 position = bit_cast<u32>(Ops::min(Ops::abs(bit_cast<float>(sum)), 12.0F)) - encode_constants<e8m23>::one;
  return Ops::blend(sum >> 28, (position + increment) >> position_fraction_bits, 8);
}

/// The words that hold the lanes of the `index`-th word of codes.
template <class From, int N>
FP4_HOST_DEVICE array<u32, 8> words_of_eight(const registers<From, N>& x, int index) noexcept {
  constexpr int count = lane_bits<From> / 4;
  array<u32, 8> words{};
  FP4_UNROLL
  for (int i = 0; i < count; ++i) words[i] = x[count * index + i];
  return words;
}

/// Rounds half, bfloat16 or float lanes to nearest.
template <class Ops, bool SignedZero = true, class From, int N>
FP4_HOST_DEVICE registers<e2m1fn, N> encode_to_nearest(const registers<From, N>& x) noexcept {
  return make_registers<e2m1fn, N>([&](int i) {
    if constexpr (is_same<From, e8m23>) {
      return encode_floats<Ops, smaller(N, 8), SignedZero>(bit_cast<array<float, 8>>(words_of_eight(x, i)));
    } else {
      return encode_pairs<Ops, From, smaller(N, 8)>(words_of_eight(x, i));
    }
  });
}

/// Rounds floats in any other mode that `encode_by_position` takes.
template <class Ops, int N, class Rounding>
FP4_HOST_DEVICE registers<e2m1fn, N> encode_in_mode(const registers<e8m23, N>& x, const Rounding& rounding) noexcept {
  registers<e2m1fn, N> codes{};
  FP4_UNROLL
  for (int lane = N - 1; lane >= 0; --lane) {
    codes[lane / 8] =
        codes[lane / 8] * 16 + encode_by_position<Ops>(bit_cast<float>(x[lane]), rounding_for_lane<N>(rounding, lane));
  }
  return codes;
}

}  // namespace FP4_NAMESPACE::detail
