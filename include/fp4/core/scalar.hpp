// One number at a time: the codec, with shortcuts for e2m1 that compilers vectorize even for SSE2.
#pragma once

#include "fp4/core/codec.hpp"
#include "fp4/core/vec.hpp"

namespace FP4_NAMESPACE::detail {

/// The largest magnitude of `From` that the codec rounds to `code` or below, found by bisection.
template <class From, class Rounding>
FP4_HOST_DEVICE constexpr bits_t<From> find_e2m1_boundary(u32 code, bool negative) noexcept {
  u32 low = 0;
  u32 high = From::max_ordered;
  while (low + 1 < high) {
    const u32 middle = low + (high - low) / 2;
    const auto bits = static_cast<bits_t<From>>(middle | (negative ? From::sign_mask : 0U));
    (magnitude_of<e2m1fn>(recode<e2m1fn, From>(bits, Rounding{})) <= code ? low : high) = middle;
  }
  return static_cast<bits_t<From>>(low);
}

template <class From, class Rounding, u32 Code, bool Negative>
inline constexpr auto e2m1_boundary =
    static_cast<int_t<From::width>>(find_e2m1_boundary<From, Rounding>(Code, Negative));

/// A comparison as 1 or 0. That of GNU vectors gives -1 or 0.
template <class Lanes, class Comparison>
FP4_HOST_DEVICE constexpr Lanes one_if(Comparison holds) noexcept {
  if constexpr (is_same<Comparison, bool>) {
    return static_cast<Lanes>(holds);
  } else {
    return -reinterpret_cast<Lanes>(holds);
  }
}

/// The code of a magnitude is the number of boundaries below it. `negative` is all ones or zero.
template <class From, class Rounding, u32... Codes, class Lanes>
FP4_HOST_DEVICE constexpr Lanes count_boundaries(Lanes magnitude, Lanes negative) noexcept {
  return static_cast<Lanes>(
      (one_if<Lanes>(magnitude > static_cast<Lanes>(e2m1_boundary<From, Rounding, Codes, false> ^
                                                    (negative & (e2m1_boundary<From, Rounding, Codes, false> ^
                                                                 e2m1_boundary<From, Rounding, Codes, true>)))) +
       ...));
}

/// `smaller` and `larger` for a number or each lane of a GNU vector, against a constant.
template <class Lanes, class Lane>
FP4_HOST_DEVICE constexpr Lanes at_most(Lanes x, Lane limit) noexcept {
  return x < limit ? x : static_cast<Lanes>(Lanes{} + limit);
}
template <class Lanes, class Lane>
FP4_HOST_DEVICE constexpr Lanes at_least(Lanes x, Lane limit) noexcept {
  return x > limit ? x : static_cast<Lanes>(Lanes{} + limit);
}

/// To nearest, with fewer operations: from 1 up e2m1 is `From` with a shorter mantissa. Below, that gives no more than
/// the count of the two boundaries there.
template <class From, class Lanes>
FP4_HOST_DEVICE constexpr Lanes nearest_e2m1_magnitude(Lanes magnitude) noexcept {
  using lane = int_t<From::width>;
  constexpr int shift = From::mantissa_bits - 1;
  constexpr lane below_half = (1 << (shift - 1)) - 1 - lane{power_of_two<From>(-1)};
  const auto size = at_most(magnitude, lane{power_of_two<From>(2) | 1 << shift});
  const auto rounded = static_cast<Lanes>(static_cast<Lanes>(size + below_half + (size >> shift & 1)) >> shift);
  const auto small = count_boundaries<From, to_nearest_t, 0, 1>(size, Lanes{});
  return rounded > small ? rounded : small;
}

/// `Lanes` is the signed integer as wide as `From`, since SIMD comparisons are signed, or a GNU vector of those.
template <class From, class Rounding, class Lanes>
FP4_HOST_DEVICE constexpr Lanes encode_e2m1_lanes(Lanes bits) noexcept {
  using lane = int_t<From::width>;
  const auto magnitude = static_cast<Lanes>(bits & static_cast<lane>(From::magnitude_mask));
  Lanes code{};
  if constexpr (is_same<Rounding, to_nearest_t> && From::width > 8) {
    code = nearest_e2m1_magnitude<From>(magnitude);
  } else {
    code =
        count_boundaries<From, Rounding, 0, 1, 2, 3, 4, 5, 6>(magnitude, static_cast<Lanes>(bits >> (From::width - 1)));
  }
  // As signed integers the negative numbers come first, and the negative NaNs, which lose their sign, after them.
  return bits <= static_cast<lane>(From::sign_mask | From::max_ordered) ? static_cast<Lanes>(code | 8) : code;
}

template <class From, class Rounding>
FP4_HOST_DEVICE constexpr u8 encode_e2m1(bits_t<From> bits) noexcept {
  if constexpr (From::width > 32) {
    return encode_e2m1<high_half<From>, Rounding>(high_half_of<From>(bits));
  } else {
    return static_cast<u8>(encode_e2m1_lanes<From, Rounding>(static_cast<int_t<From::width>>(bits)));
  }
}

/// From 1 up, the exponent and top mantissa bit of a wider format are the e2m1 magnitude plus a constant k. Below,
/// 0.5 is k and 0 is 0. min(m * k, m + k) covers all three.
template <class To>
FP4_HOST_DEVICE constexpr bits_t<To> decode_e2m1(u8 code) noexcept {
  constexpr int k = 2 * (To::bias - 1);
  using lane = int_t<larger(16, smaller(To::width, 32))>;
  using word = uint_t<larger(32, To::width)>;
  const int magnitude = code & 7;
  const auto top_bits = static_cast<word>(smaller(static_cast<lane>(magnitude * k), static_cast<lane>(magnitude + k)));
  return static_cast<bits_t<To>>(top_bits << (To::mantissa_bits - 1) | static_cast<word>(code & 8) << (To::width - 4));
}

/// The codec for a number that is normal in both formats and too small to overflow, which needs only constant shifts.
template <class To, class From, class Rounding>
FP4_HOST_DEVICE constexpr bits_t<To> recode_normal(bits_t<From> bits, Rounding rounding) noexcept {
  using word = uint_t<larger(32, larger(To::width, From::width))>;
  constexpr int dropped_bits = From::mantissa_bits - To::mantissa_bits;
  constexpr int low = larger(To::min_exponent, From::min_exponent);
  const word above_low = word{magnitude_of<From>(bits)} - power_of_two<From>(low);
  const bool negative = is_negative<From>(bits);
  const word steps =
      shift_right_rounded<word>(above_low << larger(-dropped_bits, 0), larger(dropped_bits, 0), negative, rounding);
  return static_cast<bits_t<To>>((power_of_two<To>(low) + steps) | (negative ? To::sign_mask : word{0}));
}

template <class To, class From>
FP4_HOST_DEVICE constexpr bool is_normal_in_both(bits_t<From> bits) noexcept {
  constexpr auto first = power_of_two<From>(larger(To::min_exponent, From::min_exponent));
  constexpr auto last = To::max_exponent > From::max_exponent
                            ? From::max_finite
                            : power_of_two<From>(smaller(To::max_exponent, From::max_exponent));
  return magnitude_of<From>(bits) >= first && magnitude_of<From>(bits) <= last;
}

/// The same bits as `recode`, by the shortest portable way. A NaN keeps its payload where its bits are only moved.
template <class To, class From, class Rounding = to_nearest_t>
FP4_HOST_DEVICE constexpr bits_t<To> convert_scalar(bits_t<From> bits,
                                                    [[maybe_unused]] Rounding rounding = {}) noexcept {
  if constexpr (is_same<To, From>) {
    return bits;
  } else if constexpr (is_same<To, e8m23> && is_same<From, e8m7>) {
    return u32{bits} << 16;
  } else if constexpr (is_same<From, e2m1fn> && holds_all<To, From> && To::bias > From::bias) {
    return decode_e2m1<To>(bits);
  } else if constexpr (is_same<To, e2m1fn> && is_one_of<From, e11m52, e8m23, e5m10, e8m7, e4m3fn, e5m2> &&
                       is_deterministic<Rounding>) {
    return encode_e2m1<From, Rounding>(bits);
  } else if constexpr (!target::is_device && To::mantissa_bits > 1 &&
                       From::has_sign) {  // a GPU's threads would diverge
    return is_normal_in_both<To, From>(bits) ? recode_normal<To, From>(bits, rounding)
                                             : recode<To, From>(bits, rounding);
  } else {
    return recode<To, From>(bits, rounding);
  }
}

template <class To, class Integer, class Rounding>
FP4_HOST_DEVICE constexpr bits_t<To> convert_from_integer(Integer number, Rounding rounding) noexcept {
  if constexpr (sizeof(Integer) <= 2 || is_same<To, e2m1fn>) {
    // A float holds these exactly, or is so far beyond 6 that it makes no difference.
    return convert_scalar<To, e8m23>(bit_cast<u32>(static_cast<float>(number)), rounding);
  } else {
    return round_from_integer<To>(number, rounding);
  }
}

template <class Integer, class From, class Rounding>
FP4_HOST_DEVICE constexpr Integer convert_to_integer(bits_t<From> bits, [[maybe_unused]] Rounding rounding) noexcept {
  if constexpr (is_same<Integer, bool>) {
    return magnitude_of<From>(bits) != 0 || !From::has_zero;
  } else if constexpr (is_same<From, e2m1fn> && is_same<Rounding, toward_zero_t>) {
    const auto whole = static_cast<int>(bit_cast<float>(decode_e2m1<e8m23>(bits)));
    return static_cast<Integer>(is_signed<Integer> ? whole : larger(whole, 0));
  } else {
    return round_to_integer<Integer, From>(bits, rounding);
  }
}

/// How many bits of `Rounding` each of `N` lanes gets.
template <class Rounding, int N>
inline constexpr int random_bits_per_lane = 0;
template <class Bits, int N>
inline constexpr int random_bits_per_lane<stochastic<Bits>, N> = size_of<Bits> * 8 / N;

/// The mode for one of `N` lanes, as `shift_right_rounded` takes it.
template <int N, class Rounding>
FP4_HOST_DEVICE constexpr auto rounding_for_lane(const Rounding& rounding, [[maybe_unused]] int lane) noexcept {
  if constexpr (is_stochastic<Rounding>) {
    using bits = decltype(rounding.bits);
    constexpr int width = random_bits_per_lane<Rounding, N>;
    static_assert(
        is_integer_format<format_of<bits>> && width >= 8 && width <= 64 && width * N == size_of<bits> * 8,
        "stochastic rounding needs 8 to 64 random bits for each lane; pass a wider integer or a vec of integers");
    const u64 own_bits = reinterpret<array<uint_t<width>, N>>(rounding.bits)[lane];
    return stochastic<u32>{static_cast<u32>(own_bits << (64 - width) >> 32)};
  } else {
    return rounding;
  }
}

/// One number of the library's own types, or an integer.
template <class To, class From, class Rounding>
FP4_HOST_DEVICE constexpr To convert_number(From from, Rounding rounding) noexcept {
  static_assert(!is_integer<From> || !is_integer<To> || is_same<From, To>,
                "fp4::cast does not convert between integers; use static_cast");
  if constexpr (is_same<To, From>) {
    return from;
  } else if constexpr (is_integer<From>) {
    return from_bits<To>(convert_from_integer<format_of<To>>(from, rounding));
  } else if constexpr (is_integer<To>) {
    return convert_to_integer<To, format_of<From>>(bits_of(from), rounding);
  } else {
    return from_bits<To>(convert_scalar<format_of<To>, format_of<From>>(bits_of(from), rounding));
  }
}

/// For tables: what each FP4 code converts to, from bit `shift` on and cut to a `Part`. The 16 entries repeat.
template <class Part, int N, class To, class Rounding>
FP4_ANY_TARGET consteval array<Part, N> parts_of_codes(int shift) noexcept {
  array<Part, N> parts{};
  for (int i = 0; i < N; ++i) {
    const auto value = convert_number<lane_t<To>>(from_bits<float4_e2m1fn>(i), Rounding{});
    parts[i] = static_cast<Part>(reinterpret<uint_t<lane_bits<To>>>(value) >> shift);
  }
  return parts;
}

template <class To, class From, int N, class Rounding>
FP4_HOST_DEVICE constexpr vec<To, N> convert_each_lane(const vec<From, N>& from, const Rounding& rounding) noexcept {
  vec<To, N> result{};
  FP4_ALWAYS_UNROLL
  for (int lane = 0; lane < N; ++lane)
    result.set(lane, convert_number<To>(from[lane], rounding_for_lane<N>(rounding, lane)));
  return result;
}

}  // namespace FP4_NAMESPACE::detail
