// Comparison by value and by bits. None of it uses the FPU, which may take a subnormal for zero.
#pragma once

#include "fp4/core/exact.hpp"
#include "fp4/core/math.hpp"

#if !defined(__CUDACC_RTC__)
#include <compare>
#endif

namespace FP4_NAMESPACE {
namespace detail {

/// The bits of a number, but the same for both zeros.
template <class T>
FP4_HOST_DEVICE constexpr uint_t<8 * size_of<T>> value_key(T x) noexcept {
  auto bits = reinterpret<uint_t<8 * size_of<T>>>(x);
  if constexpr (is_one_of<T, float, double>) {
    if (!is_constant_evaluated()) hide_bits(bits);
  }
  if constexpr (!is_integer<T>) return magnitude_of<format_of<T>>(bits) == 0 ? 0 : bits;
  return bits;
}

/// An integer that sorts as a number does.
template <class T>
FP4_HOST_DEVICE constexpr auto rank_of(T x) noexcept {
  using format = format_of<T>;
  const auto magnitude = static_cast<int_t<larger(32, format::width)>>(magnitude_of<format>(value_key(x)));
  return is_negative<format>(bits_of(x)) ? -magnitude : magnitude;
}

/// Neither is set for equal numbers, and both are for a NaN.
struct order {
  bool below;
  bool above;
};

template <class A, class B>
concept comparable = scalar<A> && scalar<B> && (own_scalar<A> || own_scalar<B>);

/// How `a` stands to `b`, exactly. They meet in a type that holds `a`, where `b` lies between two neighbours.
template <class A, class B>
FP4_HOST_DEVICE constexpr order order_of(const A& a, const B& b) noexcept {
  if constexpr (!own_scalar<A>) {
    const order reversed = order_of(b, a);
    return {reversed.above, reversed.below};
  } else {
    using wide = conditional_t<holds_all<e8m23, format_of<A>>, float, double>;
    using common = conditional_t<is_same<format_of<A>, format_of<B>>, value_t<A>, wide>;
    const auto x = cast<common>(a);
    const auto floor = cast<common>(b, downward_t{});
    const bool unordered = is_nan<format_of<common>>(bits_of(x)) || is_nan<format_of<common>>(bits_of(floor));
    return {unordered || rank_of(x) < rank_of(cast<common>(b, upward_t{})), unordered || rank_of(x) > rank_of(floor)};
  }
}

}  // namespace detail

// A minifloat and any number compare by exact value, as floats do: -0 equals 0, and NaN is unordered.

template <class A, detail::comparable<A> B>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool operator==(const A& a, const B& b) noexcept {
  const auto [below, above] = detail::order_of(a, b);
  return !below && !above;
}

template <class A, detail::comparable<A> B>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool operator<(const A& a, const B& b) noexcept {
  const auto [below, above] = detail::order_of(a, b);
  return below && !above;
}

// NVRTC has no <compare>, so these cannot come from <=>.
// clang-format off
template <class A, detail::comparable<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr bool operator>(const A& a, const B& b) noexcept { return b < a; }
template <class A, detail::comparable<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr bool operator<=(const A& a, const B& b) noexcept { return !detail::order_of(a, b).above; }
template <class A, detail::comparable<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr bool operator>=(const A& a, const B& b) noexcept { return b <= a; }
// clang-format on

#if !defined(__CUDACC_RTC__)
template <class A, detail::comparable<A> B>
[[nodiscard]] FP4_INLINE constexpr std::partial_ordering operator<=>(const A& a, const B& b) noexcept {
  using std::partial_ordering;
  const auto [below, above] = detail::order_of(a, b);
  return below ? (above ? partial_ordering::unordered : partial_ordering::less)
               : (above ? partial_ordering::greater : partial_ordering::equivalent);
}
#endif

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

/// Whether every bit is the same. Unlike `==` it tells -0 from 0, and finds a NaN equal to itself.
template <detail::own_float T>
[[nodiscard]] FP4_HOST_DEVICE constexpr bool same_bits(const T& a, const detail::value_t<T>& b) noexcept {
  using value = detail::value_t<T>;
  const auto x = detail::to_words<value>(a);
  const auto y = detail::to_words(b);
  bool same = true;
  FP4_UNROLL
  for (int i = 0; i < detail::size_of<decltype(x)> / 4; ++i) same &= x[i] == y[i];
  return same;
}

}  // namespace FP4_NAMESPACE
