// Signs, classes, trunc, min and max.
#pragma once

#include "fp4/core/cast.hpp"

namespace FP4_NAMESPACE {
namespace detail {

template <class T>
inline constexpr bool is_own_float = false;
template <class Format>
inline constexpr bool is_own_float<minifloat<Format>> = true;
template <class T, int N>
inline constexpr bool is_own_float<vec<T, N>> = !is_integer_format<format_of<T>>;

/// A minifloat, a vec of floating-point lanes, or an element of a view that stands for one.
template <class T>
concept own_float = is_own_float<value_t<T>>;

/// A minifloat, or an element of a view that stands for one.
template <class T>
concept own_scalar = is_same<value_t<T>, minifloat<format_of<T>>>;

/// `a` with the sign bits of `b`, inverted where `flip` is set, a whole word of lanes at a time.
template <class T>
FP4_HOST_DEVICE constexpr T with_signs(const T& a, const T& b, bool flip) noexcept {
  using format = format_of<T>;
  static_assert(format::has_sign, "e8m0 has no sign; cast it to float first");
  using word = uint_t<larger(lane_bits<format>, 8 * piece_bytes<T>)>;
  constexpr int count = size_of<T> / size_of<word>;
  constexpr u64 lane_mask = ~u64{0} >> (64 - lane_bits<format>);
  constexpr auto signs = static_cast<word>(~u64{0} / lane_mask * format::sign_mask);

  auto words = reinterpret<array<word, count>>(a);
  const auto others = reinterpret<array<word, count>>(b);
  FP4_UNROLL
  for (int i = 0; i < count; ++i)
    words[i] = static_cast<word>((words[i] & ~signs) | ((flip ? ~others[i] : others[i]) & signs));
  return reinterpret<T>(words);
}

template <class Format>
FP4_HOST_DEVICE constexpr bits_t<Format> trunc_bits(bits_t<Format> bits) noexcept {
  const int exponent = unpack<u64, Format>(bits).exponent;
  if (exponent < 0) return static_cast<bits_t<Format>>(bits & Format::sign_mask);
  const u64 fraction = u64{Format::mantissa_mask} >> smaller(exponent, Format::mantissa_bits);
  return is_nan<Format>(bits) ? bits : static_cast<bits_t<Format>>(bits & ~fraction);
}

/// The lanes of a minifloat or vec, each in a variable of the library's own type for its format.
template <class T>
FP4_HOST_DEVICE constexpr lane_t<format_of<T>> lane_at(const T& x, [[maybe_unused]] int lane) noexcept {
  if constexpr (lanes_of<T> == 1) {
    return reinterpret<lane_t<format_of<T>>>(x);
  } else {
    return reinterpret<vec<lane_t<format_of<T>>, lanes_of<T>>>(x)[lane];
  }
}

/// `extreme` for the words of a vec of half, bfloat16 or float.
template <class Ops, bool Largest, class T>
FP4_HOST_DEVICE T extreme_on_device(const T& a, const T& b) noexcept {
  auto words = to_words(a);
  const auto others = to_words(b);
  FP4_UNROLL
  for (int i = 0; i < size_of<decltype(words)> / 4; ++i)
    words[i] = Largest ? Ops::max(format_of<T>{}, words[i], others[i]) : Ops::min(format_of<T>{}, words[i], others[i]);
  return from_words<T>(words);
}

/// As `fmin` or `fmax` for each lane, with -0 below 0. Two NaNs give the one that `cast` makes.
template <bool Largest, class T>
FP4_HOST_DEVICE constexpr T extreme(const T& a, const T& b) noexcept {
  using format = format_of<T>;
  static_assert(!is_integer_format<format>, "fp4::min and max take floats; compare integer lanes one by one");
  if constexpr (target::has_bfloat16 && is_one_of<format, e5m10, e8m7, e8m23>) {
    if (!is_constant_evaluated()) return extreme_on_device<ptx, Largest>(a, b);
  }
  if constexpr (lanes_of<T> == 1) {
    const auto x = bits_of(a);
    const auto y = bits_of(b);
    const bool a_is_less = is_negative<format>(x) || is_negative<format>(y) ? x > y : x < y;
    const auto number = is_nan<format>(x) || (a_is_less == Largest && !is_nan<format>(y)) ? y : x;
    return from_bits<T>(is_nan<format>(number) ? format::magnitude_mask : number);
  } else {
    vec<lane_t<format>, lanes_of<T>> result{};
    FP4_UNROLL
    for (int lane = 0; lane < lanes_of<T>; ++lane)
      result.set(lane, extreme<Largest>(lane_at(a, lane), lane_at(b, lane)));
    return reinterpret<T>(result);
  }
}

}  // namespace detail

// These take a minifloat, or a vec lane by lane.

template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::value_t<T> operator-(const T& x) noexcept {
  return detail::with_signs<detail::value_t<T>>(x, x, true);
}

template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::value_t<T> operator+(const T& x) noexcept {
  return x;
}

template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::value_t<T> abs(const T& x) noexcept {
  return detail::with_signs<detail::value_t<T>>(x, {}, false);
}

template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::value_t<T> copysign(const T& magnitude,
                                                                    const detail::value_t<T>& sign) noexcept {
  return detail::with_signs<detail::value_t<T>>(magnitude, sign, false);
}

/// Drops the fraction, as `std::trunc` does: 1.5 gives 1, and -0.5 gives -0.
template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::value_t<T> trunc(const T& x) noexcept {
  using namespace detail;
  using value = value_t<T>;
  using format = format_of<value>;
  static_assert(format::has_zero, "e8m0 has no zero to truncate to; cast it to float first");
  if constexpr (is_fp4<value>) {
    // Only codes 1 and 3 have a fraction: clear bit 0 wherever bit 2 is clear.
    auto words = to_words<value>(x);
    FP4_UNROLL
    for (u32& word : words.items) word &= 0xEEEEEEEE | word >> 2;
    return from_words<value>(words);
  } else {
    auto lanes = reinterpret<array<bits_t<format>, lanes_of<value>>>(x);
    FP4_UNROLL
    for (auto& lane : lanes.items) lane = trunc_bits<format>(lane);
    return reinterpret<value>(lanes);
  }
}

// As `fmin` and `fmax`: a NaN loses, and -0 is below 0. They are more specialized than `std::min` and `std::max`.
// clang-format off
template <class F> [[nodiscard]] FP4_HOST_DEVICE constexpr minifloat<F> min(minifloat<F> a, minifloat<F> b) noexcept { return detail::extreme<false>(a, b); }
template <class F> [[nodiscard]] FP4_HOST_DEVICE constexpr minifloat<F> max(minifloat<F> a, minifloat<F> b) noexcept { return detail::extreme<true>(a, b); }
template <class T, int N> [[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, N> min(const vec<T, N>& a, const vec<T, N>& b) noexcept { return detail::extreme<false>(a, b); }
template <class T, int N> [[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, N> max(const vec<T, N>& a, const vec<T, N>& b) noexcept { return detail::extreme<true>(a, b); }
// clang-format on

template <detail::own_scalar T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool signbit(T x) noexcept {
  return detail::is_negative<detail::format_of<T>>(detail::bits_of(x));
}

template <detail::own_scalar T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isnan(T x) noexcept {
  return detail::is_nan<detail::format_of<T>>(detail::bits_of(x));
}

template <detail::own_scalar T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isfinite(T x) noexcept {
  return detail::is_finite<detail::format_of<T>>(detail::bits_of(x));
}

template <detail::own_scalar T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isinf(T x) noexcept {
  return !isfinite(x) && !isnan(x);
}

}  // namespace FP4_NAMESPACE
