// Casts of whole SIMD registers on a CPU, as wide as the build's flags allow. Only integer operations and exact
// conversions are used, so no FPU mode matters and nothing traps.
#pragma once

#include "fp4/arch/host.hpp"
#include "fp4/core/scalar.hpp"

#if defined(FP4_GNU_HOST)

namespace FP4_NAMESPACE::detail {

/// `N` lanes as a GNU vector, but one lane as itself: that is the only form in which compilers vectorize it again.
template <class Lane, int N>
struct gnu_vector {
  // NOLINTNEXTLINE(modernize-use-using): nvcc drops the attribute from an alias
  typedef Lane type __attribute__((vector_size(N * sizeof(Lane))));
};
template <class Lane>
struct gnu_vector<Lane, 1> : identity<Lane> {};
template <class Lane, int N>
using simd = gnu_vector<Lane, N>::type;

template <class Lane, int N>
FP4_INLINE simd<Lane, N> read_lanes(const void* bytes) noexcept {
  simd<Lane, N> x;
  memcpy(&x, bytes, sizeof x);
  return x;
}

template <class Lane, int N, class Vector>
FP4_INLINE simd<Lane, N> as_lanes(Vector x) noexcept {
  return read_lanes<Lane, N>(&x);
}

/// The value of each lane as a `Lane`. Before AVX-512, compilers narrow well only by one halving at a time.
template <class Lane, int N, class Vector>
FP4_INLINE simd<Lane, N> cast_lanes(Vector x) noexcept {
  if constexpr (N == 1) {
    return static_cast<Lane>(x);
  } else if constexpr (host_vector_bytes < 64 && sizeof x > 2 * N * sizeof(Lane)) {
    return cast_lanes<Lane, N>(cast_lanes<uint_t<4 * size_of<Vector> / N>, N>(x));
  } else {
    return __builtin_convertvector(x, simd<Lane, N>);
  }
}

/// The bits of the floats that lanes of `From` stand for. A NaN is only some NaN.
template <class From, int N>
FP4_INLINE simd<i32, N> widen_lanes(const u8* bytes) noexcept {
  if constexpr (is_integer_format<From>) {
    using integer = conditional_t<is_signed<lane_t<From>>, int_t<lane_bits<From>>, uint_t<lane_bits<From>>>;
    return as_lanes<i32, N>(cast_lanes<float, N>(cast_lanes<i32, N>(read_lanes<integer, N>(bytes))));
  } else {
    const auto bits = cast_lanes<i32, N>(read_lanes<bits_t<From>, N>(bytes));
    constexpr int shift = e8m23::mantissa_bits - From::mantissa_bits;
    if constexpr (is_one_of<From, e8m23, e8m7>) return bits << shift;
    const auto magnitude = bits & static_cast<i32>(From::magnitude_mask);
    auto size = (magnitude << shift) + ((e8m23::bias - From::bias) << e8m23::mantissa_bits);
    if constexpr (From::has_zero) {
      // A subnormal is an integer times the least one. The maximum keeps 0 at 0.
      constexpr i32 scale = (From::min_exponent - From::mantissa_bits) * (1 << e8m23::mantissa_bits);
      const auto subnormal = at_least(as_lanes<i32, N>(cast_lanes<float, N>(magnitude)) + scale, 0);
      size ^= (size ^ subnormal) & (magnitude - (1 << From::mantissa_bits)) >> 31;  // under `?:` g++ would branch
    } else {
      size = at_least(size, static_cast<i32>(recode<e8m23, From>(0)));
    }
    constexpr i32 beyond = e8m23::max_ordered | (From::has_infinity ? 0 : 1);
    if constexpr (From::has_nan) size |= beyond & (static_cast<i32>(From::max_finite) - magnitude) >> 31;
    return size | (bits & static_cast<i32>(From::sign_mask)) << (32 - From::width);
  }
}

/// `shift_right_rounded` for each lane, by 1 to 31. `negative` is all ones or zero.
template <class Rounding, int N, class Shift>
FP4_INLINE simd<i32, N> shift_lanes_rounded(simd<i32, N> magnitude, Shift shift, simd<i32, N> negative) noexcept {
  auto x = as_lanes<u32, N>(magnitude);
  const auto dropped = ~(~simd<u32, N>{} << shift);
  if constexpr (is_same<Rounding, to_nearest_t>) x += (dropped >> 1) + (x >> shift & 1);
  if constexpr (is_same<Rounding, upward_t>) x += dropped & ~as_lanes<u32, N>(negative);
  if constexpr (is_same<Rounding, downward_t>) x += dropped & as_lanes<u32, N>(negative);
  return as_lanes<i32, N>(x >> shift);
}

/// Drops `DroppedBits` from the magnitudes of floats. Below the exponent field `Knee` the spacing stays what it is
/// there, so ever more bits are dropped.
template <class Rounding, int Knee, int DroppedBits, int N>
FP4_INLINE simd<i32, N> round_lanes(simd<i32, N> magnitude, simd<i32, N> negative) noexcept {
  const auto field = at_most(at_least(magnitude >> e8m23::mantissa_bits, 1), Knee);
  const auto shift = as_lanes<u32, N>(at_most(DroppedBits + Knee - field, 31));
  return shift_lanes_rounded<Rounding, N>(magnitude - ((field - 1) << e8m23::mantissa_bits), shift, negative);
}

/// The bits of floats, rounded as the codec does, in the low bits of each lane.
template <class To, class Rounding, int N>
FP4_INLINE simd<i32, N> narrow_lanes(simd<i32, N> bits) noexcept {
  using ints = simd<i32, N>;
  constexpr i32 infinity = e8m23::max_ordered;
  const ints negative = bits >> 31;
  const ints magnitude = bits & i32{e8m23::magnitude_mask};
  if constexpr (is_integer_format<To>) {
    constexpr int top = 16;  // every integer here is below 2^top
    constexpr i32 highest = (1 << (lane_bits<To> - (is_signed<lane_t<To>> ? 1 : 0))) - 1;
    const ints whole = round_lanes<Rounding, e8m23::bias + top, e8m23::mantissa_bits - top, N>(
        at_most(magnitude, i32{power_of_two<e8m23>(top)}), negative);
    const ints result =
        at_least(at_most((whole ^ negative) - negative, highest), is_signed<lane_t<To>> ? -highest - 1 : 0);
    return magnitude > infinity ? ints{} : result;
  } else if constexpr (is_same<To, e8m23>) {
    return magnitude > infinity ? ints{} + i32{To::magnitude_mask} : bits;
  } else {
    constexpr int dropped_bits = e8m23::mantissa_bits - To::mantissa_bits;
    ints code{};
    if constexpr (is_same<To, e8m7>) {  // with float's exponent, it overflows by itself
      code = shift_lanes_rounded<Rounding, N>(magnitude, dropped_bits, negative);
    } else {
      code = at_most(round_lanes<Rounding, To::min_exponent + e8m23::bias, dropped_bits, N>(magnitude, negative),
                     i32{To::max_ordered});
    }
    if constexpr (!is_same<To, e8m7> && To::has_infinity && !is_same<Rounding, to_nearest_t>) {
      const ints away = is_same<Rounding, toward_zero_t> ? ints{} : is_same<Rounding, upward_t> ? ~negative : negative;
      code = magnitude == infinity || away != 0 ? code : at_most(code, i32{To::max_finite});
    }
    return magnitude > infinity ? ints{} + To::magnitude_mask : code | (negative & To::sign_mask);
  }
}

/// The `Lane`-sized part from bit `Shift` on of what the code in the low four bits of each lane converts to.
template <class To, class Rounding, int Shift, class Lane, int N>
FP4_INLINE simd<Lane, N> look_up_lanes(simd<Lane, N> codes) noexcept {
  static constexpr auto table = parts_of_codes<Lane, larger(N, 16), To, Rounding>(Shift);
  simd<Lane, N> values = FP4_SHUFFLE(read_lanes<Lane, N>(&table), codes);
  if constexpr (N < 16) {
#if defined(__clang__)
    values = (codes & 8) != 0 ? FP4_SHUFFLE(read_lanes<Lane, N>(&table[8]), codes) : values;
#else
    values = FP4_SHUFFLE(read_lanes<Lane, N>(&table), read_lanes<Lane, N>(&table[8]), codes);
#endif
  }
  return values;
}

// Each of these reads `N` lanes and returns a vector or an integer with the bits of the result.

/// To FP4, from half, bfloat16, FP8 or float. Floats are first cut to 16 bits, as `high_half_of` does.
template <class From, class Rounding, int N>
FP4_INLINE auto encode_lanes(const u8* from) noexcept {
  if constexpr (is_same<From, e8m23>) {
    simd<u32, N> bits;  // it may be two registers, which no function can return
    memcpy(&bits, from, sizeof bits);
    const auto halves = __builtin_convertvector((bits | ((bits & 0xFFFF) + 0xFFFF)) >> 16, simd<u16, N>);
    return encode_lanes<e8m7, Rounding, N>(reinterpret_cast<const u8*>(&halves));
  } else {
    const auto codes = encode_e2m1_lanes<From, Rounding>(read_lanes<int_t<From::width>, N>(from));
    const auto pairs = as_lanes<uint_t<2 * From::width>, N / 2>(codes);
    return cast_lanes<u8, N / 2>(pairs | pairs >> (From::width - 4));
  }
}

/// `N` codes, each in the low four bits of a lane.
template <class Lane, int N>
FP4_INLINE simd<Lane, N> spread_lanes(const u8* from) noexcept {
  if constexpr (sizeof(Lane) == 4 && N == 8) {  // shorter, and g++ 16.2 crashes on the other way for AVX2
    return (simd<u32, N>{} + read_lanes<u32, 1>(from)) >> simd<u32, N>{0, 4, 8, 12, 16, 20, 24, 28};
  } else {
    const auto pairs = cast_lanes<uint_t<16 * size_of<Lane>>, N / 2>(read_lanes<u8, N / 2>(from));
    return as_lanes<Lane, N>(pairs | pairs << (8 * size_of<Lane> - 4));
  }
}

/// From at least 8 FP4 codes, to lanes of up to 32 bits.
template <class To, class Rounding, int N>
FP4_INLINE auto decode_lanes(const u8* from) noexcept {
  constexpr int width = lane_bits<To>;
  using lane = uint_t<width>;
  const auto codes = spread_lanes<lane, N>(from);
  if constexpr (width == 16 && host_vector_bytes < 64) {  // only bytes can be looked up; code 0 gives the others zero
    const auto bytes = as_lanes<u8, 2 * N>(codes & 15);
    const auto high = as_lanes<lane, N>(look_up_lanes<To, Rounding, 8, u8, 2 * N>(bytes)) << 8;
    if constexpr (is_same<To, e5m10>) return high;  // its low bytes are all zero
    return high | as_lanes<lane, N>(look_up_lanes<To, Rounding, 0, u8, 2 * N>(bytes));
  } else {
    return look_up_lanes<To, Rounding, 0, lane, N>(codes);
  }
}

/// Between any other two formats of up to 32 bits.
template <class To, class From, class Rounding, int N>
FP4_INLINE auto recode_lanes(const u8* from) noexcept {
  const auto floats = widen_lanes<From, N>(from);
  if constexpr (is_same<To, e8m23> && (is_same<From, e8m7> || is_integer_format<From>)) {
    return floats;
  } else {
    return cast_lanes<uint_t<lane_bits<To>>, N>(narrow_lanes<To, Rounding, N>(floats));
  }
}

}  // namespace FP4_NAMESPACE::detail
#endif
