// The route of a cast on a GPU. It takes one step if there is one. Otherwise it widens the lanes, which is exact, and
// looks again:
//
//   FP4, FP6, FP8, 8-bit integers --> half --+
//                                            +--> float --> the codec, lane by lane
//   e8m0 -------------------------> bfloat16 +
#pragma once

#include "fp4/core/device_decode.hpp"
#include "fp4/core/device_steps.hpp"

namespace FP4_NAMESPACE::detail {

template <class Format>
concept byte_float = is_one_of<Format, e4m3fn, e5m2, e2m3fn, e3m2fn>;

template <class Format>
concept routed =
    is_one_of<Format, e11m52, e8m23, e5m10, e8m7, e8m0fnu, e2m1fn> || byte_float<Format> || small_integer<Format, 32>;

/// Whether `To` has every value of `From`, so that the rounding mode does not matter.
template <class To, class From>
concept widens = (!is_integer_format<To> && !is_integer_format<From> && holds_all<To, From>) ||
                 (!is_integer_format<To> && small_integer<From, 16> && To::mantissa_bits + 1 >= lane_bits<From>);

/// Whether `Origin` has numbers that e5m2 takes to infinity.
template <class Origin>
concept overflows_e5m2 = !small_integer<Origin, 8> && !is_one_of<Origin, e4m3fn, e2m3fn, e3m2fn, e2m1fn>;

/// The same bits as `convert_number` for each lane. `Origin` is the format that the lanes had at first.
template <class Ops, class To, class Origin, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_registers(const registers<From, N>& x, const Rounding& rounding) noexcept;

template <class Ops, class To, class Origin, class Via, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_via(const registers<From, N>& x, const Rounding& rounding) noexcept {
  return convert_registers<Ops, To, Origin>(convert_registers<Ops, Via, Origin>(x, to_nearest_t{}), rounding);
}

template <class To, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_by_codec(const registers<From, N>& x, const Rounding& rounding) noexcept {
  return to_registers(convert_each_lane<lane_t<To>>(from_registers<vec<lane_t<From>, N>>(x), rounding));
}

/// Tables cost a few instructions to set up, so with the hardware conversion a few codes do better through half.
template <class Ops, class To, int N, class Rounding>
concept looks_up_codes =
    is_deterministic<Rounding> && lane_bits<To> <= (is_integer_format<To> ? 8 : 16) &&
    !(Ops::has_e2m1_cvt && (N <= (is_same<To, e8m7> ? 4 : 2) || has_pair_cvt<Ops, To, e5m10, Rounding>));

// clang-format off

/// From FP4, FP6, FP8 and e8m0.
template <class Ops, class To, class Origin, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_narrow(const registers<From, N>& x, const Rounding& rounding) noexcept {
  constexpr bool from_e8m0 = is_same<From, e8m0fnu>;
  constexpr bool fp6_to_bfloat16 = From::width == 6 && is_same<To, e8m7> && Ops::has_bfloat16 && !Ops::has_e2m1_cvt;
  constexpr bool via_bfloat16 = from_e8m0 || (is_same<To, e8m0fnu> && has_pair_cvt<Ops, e8m7, From, to_nearest_t>);

  if constexpr (is_same<From, e2m1fn> && looks_up_codes<Ops, To, N, Rounding>) return look_up_codes<Ops, To, Rounding>(x);
  else if constexpr ((byte_float<From> && is_same<To, e5m10>) || fp6_to_bfloat16) return widen_bytes<Ops, To>(x);
  else if constexpr (from_e8m0 && !Ops::has_bfloat16)                          return convert_by_codec<To>(x, rounding);
  else if constexpr (from_e8m0 && is_same<To, e8m7>)                           return e8m0_to_bfloats<Ops>(x);
  else return convert_via<Ops, To, Origin, conditional_t<via_bfloat16, e8m7, e5m10>>(x, rounding);
}

template <class Ops, class To, class Origin, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_integers(const registers<From, N>& x, const Rounding& rounding) noexcept {
  constexpr bool in_pairs = lane_bits<From> == 8 && N > 2;
  constexpr bool via_half = in_pairs && To::width <= 8 && To::has_zero && !Ops::has_e2m1_cvt;
  // A float rounds only integers above 2^24, and those overflow a narrow format anyway.
  constexpr bool via_float = widens<e8m23, From> || To::max_exponent <= e8m23::mantissa_bits;

  if constexpr (in_pairs && is_same<To, e5m10>)                             return bytes_to_halves<Ops>(x);
  else if constexpr (is_same<To, e8m23> && is_same<Rounding, to_nearest_t>) return cvt_from_integers<Ops>(x);
  else if constexpr (via_half || via_float) return convert_via<Ops, To, Origin, conditional_t<via_half, e5m10, e8m23>>(x, rounding);
  else return convert_by_codec<To>(x, rounding);
}

/// From half and bfloat16.
template <class Ops, class To, class Origin, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_16_bit(const registers<From, N>& x, const Rounding& rounding) noexcept {
  constexpr bool bfloats = is_same<From, e8m7>;
  constexpr bool in_pairs = Ops::has_bfloat16 && !has_pair_cvt<Ops, To, e8m23, Rounding>;
  constexpr bool nearest = in_pairs && is_same<Rounding, to_nearest_t>;
  constexpr bool cuts = in_pairs && is_same<Rounding, toward_zero_t>;
  constexpr bool one_pair = !bfloats && N == 2 && is_deterministic<Rounding>;

  if constexpr (is_same<To, e8m23>)                               return widen_to_floats<Ops, is_same<Origin, e8m7>>(x);
  else if constexpr (is_same<To, integer_format<i8>> && one_pair) return cvt_pair_to_bytes<Ops, Rounding>(x);
  else if constexpr (is_same<To, e8m0fnu> && bfloats && cuts)     return exponents_of<Ops>(x);
  else if constexpr (is_same<To, e2m1fn> && nearest)              return encode_to_nearest<Ops>(x);
  // Half holds every bfloat16 that does not come to 0 or overflow in these.
  else if constexpr (byte_float<To> && nearest && bfloats)        return convert_via<Ops, To, Origin, e5m10>(x, rounding);
  else if constexpr (is_same<To, e5m2> && nearest)                return halves_to_e5m2<Ops>(x);
  else if constexpr (byte_float<To> && nearest)                   return narrow_to_bytes<Ops, To, Rounding>(x);
  // The step after the floats makes a NaN of its own, so a bfloat16 need only be moved.
  else return convert_via<Ops, To, conditional_t<bfloats, e8m7, Origin>, e8m23>(x, rounding);
}

template <class Ops, class To, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_floats(const registers<e8m23, N>& x, const Rounding& rounding) noexcept {
  constexpr bool nearest = is_same<Rounding, to_nearest_t>;
  constexpr bool few_random_bits = random_bits_per_lane<Rounding, N> <= position_fraction_bits;
  constexpr bool cuts = is_same<Rounding, toward_zero_t> && !is_same<To, e5m2>;

  if constexpr (is_same<To, e2m1fn> && nearest)              return encode_to_nearest<Ops>(x);
  else if constexpr (is_same<To, e2m1fn> && few_random_bits) return encode_in_mode<Ops>(x, rounding);
  else if constexpr (is_stochastic<Rounding>)                return convert_by_codec<To>(x, rounding);
  else if constexpr (is_same<To, e11m52>)                    return cvt_to_doubles<Ops>(x);
  else if constexpr (is_integer_format<To>)                  return cvt_to_integers<Ops, lane_t<To>, Rounding>(x);
  else if constexpr (is_same<To, e8m0fnu>)                   return floats_to_e8m0<Ops, Rounding>(x);
  else if constexpr (byte_float<To> && (nearest || cuts))    return narrow_to_bytes<Ops, To, Rounding>(x);
  else return convert_by_codec<To>(x, rounding);
}

template <class Ops, class To, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_doubles(const registers<e11m52, N>& x, const Rounding& rounding) noexcept {
  if constexpr (is_stochastic<Rounding> || (is_integer_format<To> && lane_bits<To> == 32)) return convert_by_codec<To>(x, rounding);
  else return convert_registers<Ops, To, e8m23>(cvt_from_doubles<Ops, Rounding, !is_same<To, e8m23>>(x), rounding);
}

template <class Ops, class To, class Origin, class From, int N, class Rounding>
FP4_HOST_DEVICE registers<To, N> convert_registers(const registers<From, N>& x, const Rounding& rounding) noexcept {
  constexpr bool ignores_mode = widens<To, From> && !is_same<Rounding, to_nearest_t>;
  constexpr bool in_hardware = has_pair_cvt<Ops, To, From, Rounding>;
  constexpr bool may_overflow = is_same<To, e5m2> && overflows_e5m2<Origin>;

  if constexpr (is_same<To, From>)                 return x;
  else if constexpr (ignores_mode)                 return convert_registers<Ops, To, Origin>(x, to_nearest_t{});
  else if constexpr (in_hardware && may_overflow)  return restore_infinities<Ops, Rounding>(cvt_pairs<Ops, To, Rounding>(x), x);
  else if constexpr (in_hardware)                  return cvt_pairs<Ops, To, Rounding>(x);
  else if constexpr (is_same<From, e11m52>)        return convert_doubles<Ops, To>(x, rounding);
  else if constexpr (is_same<From, e8m23>)         return convert_floats<Ops, To>(x, rounding);
  else if constexpr (is_one_of<From, e5m10, e8m7>) return convert_16_bit<Ops, To, Origin>(x, rounding);
  else if constexpr (is_integer_format<From>)      return convert_integers<Ops, To, Origin>(x, rounding);
  else                                             return convert_narrow<Ops, To, Origin>(x, rounding);
}

// clang-format on

/// Whether `convert_on_device` takes a cast. Formats of the user's own, bool and 64-bit integers go to the codec.
template <class To, class From, class Rounding>
concept has_route = routed<format_of<To>> && routed<format_of<From>> &&
                    !(is_integer_format<format_of<To>> && is_integer_format<format_of<From>>) &&
                    (is_deterministic<Rounding> || lanes_of<To> == 1 || lanes_of<To> % 2 == 0);

/// `To` and `From` are whole types. One number takes the way of a pair, and the compiler drops the idle lane.
template <class Ops, class To, class From, class Rounding = to_nearest_t>
FP4_HOST_DEVICE To convert_on_device(const From& from, const Rounding& rounding = {}) noexcept {
  if constexpr (lanes_of<To> == 1 && is_stochastic<Rounding>) {
    const auto own = reinterpret<uint_t<random_bits_per_lane<Rounding, 1>>>(rounding.bits);
    const stochastic<vec<remove_const_t<decltype(own)>, 2>> twice{{own, own}};
    return from_registers<To>(convert_registers<Ops, format_of<To>, format_of<From>>(to_registers(from), twice));
  } else {
    return from_registers<To>(convert_registers<Ops, format_of<To>, format_of<From>>(to_registers(from), rounding));
  }
}

/// Rounds floats to the nearest FP4. Unless `SignedZero`, -0 gives code 0; a negative number still gives code 8.
template <class Ops, bool SignedZero, int N>
FP4_HOST_DEVICE vec<float4_e2m1fn, N> encode_floats_on_device(const vec<float, N>& values) noexcept {
  using codes = vec<float4_e2m1fn, N>;
  if constexpr (!Ops::has_e2m1_cvt)
    return from_registers<codes>(encode_to_nearest<Ops, SignedZero>(to_registers(values)));
  vec<float, N> x = values;
  FP4_UNROLL
  for (int lane = 0; lane < (SignedZero ? 0 : N); ++lane) x[lane] = Ops::add(x[lane], 0.0F);
  return convert_on_device<Ops, codes>(x);
}

}  // namespace FP4_NAMESPACE::detail
