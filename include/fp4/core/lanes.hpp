// Lane-wise conversion: the portable loop, and the choice of a shorter way on a GPU.
#pragma once

#include "fp4/core/device_decode.hpp"
#include "fp4/core/device_encode.hpp"
#include "fp4/core/host_lanes.hpp"
#include "fp4/core/spread.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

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

template <class To, class From, class Rounding>
FP4_HOST_DEVICE constexpr To convert_lane(From from, Rounding rounding) noexcept {
  static_assert(!is_integer<From> || !is_integer<To> || is_same<From, To>,
                "fp4::cast does not convert between integers; use static_cast");
  if constexpr (is_same<To, From>) {
    return from;
  } else if constexpr (is_integer<From>) {
    return from_bits<To>(convert_from_integer<format_of<To>>(from, rounding));
  } else if constexpr (is_integer<To>) {
    return convert_to_integer<To, format_of<From>>(bits_of(from), rounding);
  } else {
    if constexpr (is_fp4<From> && is_same<To, float> && looks_up_floats) {
      if (!is_constant_evaluated()) return decode_on_host<To>(from_bits<vec<From, 2>>(bits_of(from)))[0];
    }
    return from_bits<To>(convert_scalar<format_of<To>, format_of<From>>(bits_of(from), rounding));
  }
}

template <class To, class From, int N, class Rounding>
FP4_HOST_DEVICE constexpr vec<To, N> convert_each_lane(const vec<From, N>& from, const Rounding& rounding) noexcept {
  if constexpr (!target::is_device && is_fp4<From> && !is_fp4<To> && !is_integer<To> &&
                is_same<Rounding, to_nearest_t>) {
    if (!is_constant_evaluated()) return decode_on_host<To>(from);
  } else if constexpr (is_fp4<To> && encodes_in_vectors<From, N, Rounding>) {
    if (!is_constant_evaluated()) return encode_on_host<Rounding>(from);
  }
  vec<To, N> result{};
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane)
    result.set(lane, convert_lane<To>(from[lane], rounding_for_lane<N>(rounding, lane)));
  return result;
}

/// Whether the GPU converts a pair of `From` to nearest `To` with a few instructions.
template <class Ops, class To, class From>
inline constexpr bool has_pair_instruction = (is_same<To, float> && is_one_of<From, float16, bfloat16>) ||
                                             (is_same<To, float16> && is_same<From, float8_e4m3fn>) ||
                                             (is_same<From, float> && is_one_of<To, float16, bfloat16> &&
                                              Ops::has_bfloat16) ||
                                             (is_same<From, float> && is_same<To, float8_e4m3fn> && Ops::has_e4m3_cvt);

template <class Ops>
FP4_HOST_DEVICE u32 e4m3_pair_to_halves(u16 pair) noexcept {
  if constexpr (Ops::has_e4m3_cvt) {
    return Ops::e4m3_to_halves(pair);
  } else {
    // The exponent gains a top bit, which is set only for NaN, where adding 1 carries into it. Then the bias changes.
    const u32 bytes = Ops::permute(pair, 0, 0x1404);
    const u32 magnitudes = bytes >> 1 & both_halves(0x3F80);
    const u32 nans = (magnitudes + both_halves(0x80)) & both_halves(0x4000);
    constexpr u32 rebias = both_halves(power_of_two<e5m10>(e5m10::bias - e4m3fn::bias));
    return Ops::multiply_halves((bytes & both_halves(0x8000)) | magnitudes | nans, rebias);
  }
}

template <class Ops, class To, class From>
FP4_HOST_DEVICE vec<To, 2> convert_pair(const vec<From, 2>& x) noexcept {
  using result = vec<To, 2>;
  if constexpr (is_same<From, float16>) {
    return reinterpret<result>(
        array<float, 2>{{Ops::low_half_to_float(reinterpret<u32>(x)), Ops::high_half_to_float(reinterpret<u32>(x))}});
  } else if constexpr (is_same<From, bfloat16>) {
    return reinterpret<result>(array<u32, 2>{{reinterpret<u32>(x) << 16, reinterpret<u32>(x) & 0xFFFF0000}});
  } else if constexpr (sizeof(From) == 1) {
    return reinterpret<result>(e4m3_pair_to_halves<Ops>(reinterpret<u16>(x)));
  } else if constexpr (is_same<To, float16>) {
    return reinterpret<result>(Ops::floats_to_halves(x[0], x[1]));
  } else if constexpr (is_same<To, bfloat16>) {
    return reinterpret<result>(Ops::floats_to_bfloats(x[0], x[1]));
  } else {
    return reinterpret<result>(Ops::floats_to_e4m3(x[0], x[1]));
  }
}

template <class Ops, class To, class From, int N, class Rounding = to_nearest_t>
FP4_HOST_DEVICE vec<To, N> convert_on_device(const vec<From, N>& from, const Rounding& rounding = {}) noexcept;

/// Rounds e4m3, e5m2, half, bfloat16 or float to FP4, widening it first if that is what the target can take.
template <class Ops, class From, int N, class Rounding>
FP4_HOST_DEVICE vec<float4_e2m1fn, N> round_on_device(const vec<From, N>& from, const Rounding& rounding) noexcept {
  constexpr bool nearest = is_same<Rounding, to_nearest_t>;
  constexpr bool takes_pairs = Ops::has_e2m1_cvt ? Ops::has_e2m1_from_16_bit && N >= 8 : Ops::has_bfloat16;
  if constexpr (sizeof(From) == 1) {
    return round_on_device<Ops>(convert_on_device<Ops, float16>(from), rounding);
  } else if constexpr (sizeof(From) == 2 && !(nearest && takes_pairs)) {
    return round_on_device<Ops>(convert_on_device<Ops, float>(from), rounding);
  } else if constexpr (nearest) {
    return encode_on_device<Ops>(from);
  } else if constexpr (random_bits_per_lane<Rounding, N> <= position_fraction_bits) {
    words_for<vec<float4_e2m1fn, N>> codes{};
    FP4_UNROLL
    for (int lane = N - 1; lane >= 0; --lane) {
      codes[lane / 8] =
          codes[lane / 8] * 16 + encode_by_position<Ops>(from[lane], rounding_for_lane<N>(rounding, lane));
    }
    return from_words<vec<float4_e2m1fn, N>>(codes);
  } else {
    return convert_each_lane<float4_e2m1fn>(from, rounding);
  }
}

/// The same bits as `convert_each_lane`, for an even number of lanes.
template <class Ops, class To, class From, int N, class Rounding>
FP4_HOST_DEVICE vec<To, N> convert_on_device(const vec<From, N>& from, const Rounding& rounding) noexcept {
  if constexpr (is_fp4<From> && is_same<To, bfloat16> && Ops::has_e2m1_cvt && !Ops::has_e2m1_to_bfloat16 && N <= 4) {
    return convert_on_device<Ops, To>(convert_on_device<Ops, float>(from));
  } else if constexpr (is_fp4<From> && is_one_of<To, float8_e4m3fn, float8_e5m2, float16, bfloat16>) {
    return decode_on_device<Ops, format_of<To>>(from);
  } else if constexpr (is_fp4<To> && is_one_of<From, float8_e4m3fn, float8_e5m2, float16, bfloat16, float>) {
    return round_on_device<Ops>(from, rounding);
  } else if constexpr (is_same<To, float> && is_one_of<From, float4_e2m1fn, float8_e4m3fn>) {
    return convert_on_device<Ops, float>(convert_on_device<Ops, float16>(from));
  } else if constexpr (is_same<Rounding, to_nearest_t> && has_pair_instruction<Ops, To, From>) {
    // 16-bit results meet as words, or the compiler would take them apart into lanes to join them.
    using pair = conditional_t<sizeof(To) == 2, u32, vec<To, 2>>;
    array<pair, N / 2> pairs{};
    FP4_UNROLL
    for (int i = 0; i < N / 2; ++i) pairs[i] = reinterpret<pair>(convert_pair<Ops, To>(part<2>(from, i)));
    return reinterpret<vec<To, N>>(pairs);
  } else {
    return convert_each_lane<To>(from, rounding);
  }
}

/// One number takes the way of a pair; the compiler drops what only the idle lane needs.
template <class Ops, class To, class From, class Rounding>
FP4_HOST_DEVICE To convert_one_on_device(From from, const Rounding& rounding) noexcept {
  vec<From, 2> pair{};
  pair.set(0, from);
  if constexpr (is_stochastic<Rounding>) {
    const auto own = reinterpret<uint_t<random_bits_per_lane<Rounding, 1>>>(rounding.bits);
    return convert_on_device<Ops, To>(pair, stochastic<vec<remove_const_t<decltype(own)>, 2>>{{own, own}})[0];
  } else {
    return convert_on_device<Ops, To>(pair, rounding)[0];
  }
}

}  // namespace detail
FP4_END_NAMESPACE
