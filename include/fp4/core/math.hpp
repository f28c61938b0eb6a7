// Signs, trunc, min and max, comparison of vecs, and arithmetic.
#pragma once

#include "fp4/core/exact.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// Whether `T` is a minifloat or a vec of floating-point lanes, which are the types that this file serves.
template <class T>
inline constexpr bool is_own_float = false;
template <class Format>
inline constexpr bool is_own_float<minifloat<Format>> = true;
template <class T, int N>
inline constexpr bool is_own_float<vec<T, N>> = !is_integer<T>;

template <class T>
using own_float = enable_if_t<is_own_float<value_t<T>>, value_t<T>>;

/// `a` with the sign bits of `b`, inverted where `flip` is set, a whole word of lanes at a time.
template <class T>
FP4_HOST_DEVICE constexpr T with_signs(const T& a, const T& b, bool flip) noexcept {
  using format = format_of<T>;
  static_assert(format::has_sign, "e8m0 has no sign; cast it to float first");
  using word = uint_t<larger(format::width, smaller(32, 8 * (size_of<T> & -size_of<T>)))>;
  constexpr int count = size_of<T> / size_of<word>;
  constexpr u64 lane_mask = ~u64{0} >> (64 - format::width);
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

/// The bits of a number, but the same for both zeros. It does not use the FPU, which may take a subnormal for zero.
template <class T>
FP4_HOST_DEVICE constexpr uint_t<8 * size_of<T>> value_key(T x) noexcept {
  auto bits = reinterpret<uint_t<8 * size_of<T>>>(x);
  if constexpr (is_one_of<T, float, double>) {
    if (!is_constant_evaluated()) hide_bits(bits);
  }
  if constexpr (!is_integer<T>) return magnitude_of<format_of<T>>(bits) == 0 ? 0 : bits;
  return bits;
}

/// As `fmin` or `fmax` for each lane, with -0 below 0.
template <bool Largest, class T>
FP4_HOST_DEVICE constexpr T extreme(const T& a, const T& b) noexcept {
  using format = format_of<T>;
  static_assert(!is_integer_format<format>, "fp4::min and max take floats; compare integer lanes one by one");
  if constexpr (lanes_of<T> == 1) {
    const auto x = bits_of(a);
    const auto y = bits_of(b);
    if (is_nan<format>(x) || is_nan<format>(y)) return is_nan<format>(x) ? b : a;
    const bool a_is_less = is_negative<format>(x) || is_negative<format>(y) ? x > y : x < y;
    return a_is_less == Largest ? b : a;
  } else {
    vec<lane_t<format>, lanes_of<T>> result{};
    FP4_UNROLL
    for (int lane = 0; lane < lanes_of<T>; ++lane)
      result.set(lane, extreme<Largest>(lane_at(a, lane), lane_at(b, lane)));
    return reinterpret<T>(result);
  }
}

template <operation Operation, class T>
FP4_HOST_DEVICE constexpr auto arithmetic(const T& a, const T& b) noexcept {
  static_assert(format_of<T>::width <= 32, "arithmetic on a vec gives floats; work on the lanes of a vec of double");
  if constexpr (is_same<T, minifloat<format_of<T>>>) {
    return exactly<Operation>(cast<float>(a), cast<float>(b));
  } else {
    using floats = vec<float, lanes_of<T>>;
    auto result = cast<floats>(a);
    const auto others = cast<floats>(b);
    FP4_UNROLL
    for (int lane = 0; lane < floats::size(); ++lane) result[lane] = exactly<Operation>(result[lane], others[lane]);
    return result;
  }
}

}  // namespace detail

// These take a minifloat, or a vec lane by lane.

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::own_float<T> operator-(const T& x) noexcept {
  return detail::with_signs<detail::value_t<T>>(x, x, true);
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::own_float<T> operator+(const T& x) noexcept {
  return x;
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::own_float<T> abs(const T& x) noexcept {
  return detail::with_signs<detail::value_t<T>>(x, {}, false);
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::own_float<T> copysign(const T& magnitude,
                                                                      const detail::own_float<T>& sign) noexcept {
  return detail::with_signs<detail::value_t<T>>(magnitude, sign, false);
}

/// Drops the fraction, as `std::trunc` does: 1.5 gives 1, and -0.5 gives -0.
template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr detail::own_float<T> trunc(const T& x) noexcept {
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

template <class Format>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool signbit(minifloat<Format> x) noexcept {
  return detail::is_negative<Format>(detail::bits_of(x));
}

template <class Format>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isnan(minifloat<Format> x) noexcept {
  return detail::is_nan<Format>(detail::bits_of(x));
}

template <class Format>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isfinite(minifloat<Format> x) noexcept {
  return detail::is_finite<Format>(detail::bits_of(x));
}

template <class Format>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool isinf(minifloat<Format> x) noexcept {
  return !isfinite(x) && !isnan(x);
}

/// Whether every bit is the same. Unlike `==` it tells -0 from 0, and finds a NaN equal to itself.
template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool same_bits(const T& a, const detail::own_float<T>& b) noexcept {
  using value = detail::value_t<T>;
  using word = detail::uint_t<detail::smaller(32, 8 * (detail::size_of<value> & -detail::size_of<value>))>;
  constexpr int count = detail::size_of<value> / detail::size_of<word>;
  const auto x = reinterpret<detail::array<word, count>>(a);
  const auto y = reinterpret<detail::array<word, count>>(b);
  bool same = true;
  FP4_UNROLL
  for (int i = 0; i < count; ++i) same &= x[i] == y[i];
  return same;
}

/// Whether all lanes are equal in value.
template <class T, int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool operator==(const vec<T, N>& a, const vec<T, N>& b) noexcept {
  bool equal = true;
  FP4_UNROLL
  for (int lane = 0; lane < detail::lanes_of<vec<T, N>>; ++lane) {
    const auto key = detail::value_key(detail::lane_at(a, lane));
    equal &= key == detail::value_key(detail::lane_at(b, lane));
    if constexpr (!detail::is_integer_format<detail::format_of<T>>) equal &= !detail::is_nan<detail::format_of<T>>(key);
  }
  return equal;
}

template <class T, int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool operator!=(const vec<T, N>& a, const vec<T, N>& b) noexcept {
  return !(a == b);
}

// Arithmetic on two values of one type gives float, or a vec of float, so 4 + 4 is 8. `cast` it to narrow it again.

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr auto operator+(const T& a, const detail::own_float<T>& b) noexcept {
  return detail::arithmetic<detail::operation::add, detail::value_t<T>>(a, b);
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr auto operator-(const T& a, const detail::own_float<T>& b) noexcept {
  return detail::arithmetic<detail::operation::subtract, detail::value_t<T>>(a, b);
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr auto operator*(const T& a, const detail::own_float<T>& b) noexcept {
  return detail::arithmetic<detail::operation::multiply, detail::value_t<T>>(a, b);
}

template <class T>
[[nodiscard]] FP4_HOST_DEVICE constexpr auto operator/(const T& a, const detail::own_float<T>& b) noexcept {
  return detail::arithmetic<detail::operation::divide, detail::value_t<T>>(a, b);
}

FP4_END_NAMESPACE
