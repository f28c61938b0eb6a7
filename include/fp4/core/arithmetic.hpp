// Arithmetic, which is done in float and gives float or a vec of it: 4 + 4 is 8. `cast` the result to narrow it again.
#pragma once

#include "fp4/core/exact.hpp"
#include "fp4/core/math.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// A minifloat or a vec, with another of as many lanes or with any one number.
template <class A, class B>
concept operands = numeric<A> && numeric<B> && (own_float<A> || own_float<B>) &&
                   (lanes_of<A> == lanes_of<B> || scalar<A> || scalar<B>);

/// Only floats can take the result without rounding it again.
template <class T>
concept holds_floats = is_same<format_of<T>, e8m23>;

template <class T>
inline constexpr bool is_vec = false;
template <class T, int N>
inline constexpr bool is_vec<vec<T, N>> = true;

template <int N, class T>
FP4_HOST_DEVICE constexpr vec<float, N> as_floats(const T& x) noexcept {
  static_assert(!is_same<format_of<T>, e11m52>,
                "arithmetic is in float; write 2.0f rather than 2.0, or fp4::cast the double");
  if constexpr (scalar<T>) {
    return vec<float, N>::filled(cast<float>(x));
  } else {
    return cast<vec<float, N>>(x);
  }
}

template <operation Operation, class A, class B>
FP4_HOST_DEVICE constexpr auto arithmetic(const A& a, const B& b) noexcept {
  constexpr int lanes = larger(lanes_of<A>, lanes_of<B>);
  auto result = as_floats<lanes>(a);
  const auto others = as_floats<lanes>(b);
  FP4_UNROLL
  for (int lane = 0; lane < lanes; ++lane) result[lane] = exactly<Operation>(result[lane], others[lane]);
  return reinterpret<conditional_t<is_vec<A> || is_vec<B>, vec<float, lanes>, float>>(result);
}

}  // namespace detail

// clang-format off
template <class A, detail::operands<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr auto operator+(const A& a, const B& b) noexcept { return detail::arithmetic<detail::operation::add>(a, b); }
template <class A, detail::operands<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr auto operator-(const A& a, const B& b) noexcept { return detail::arithmetic<detail::operation::subtract>(a, b); }
template <class A, detail::operands<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr auto operator*(const A& a, const B& b) noexcept { return detail::arithmetic<detail::operation::multiply>(a, b); }
template <class A, detail::operands<A> B> [[nodiscard]] FP4_HOST_DEVICE constexpr auto operator/(const A& a, const B& b) noexcept { return detail::arithmetic<detail::operation::divide>(a, b); }

template <detail::holds_floats A, detail::operands<A> B> FP4_HOST_DEVICE constexpr A& operator+=(A& a, const B& b) noexcept { return a = cast<A>(a + b); }
template <detail::holds_floats A, detail::operands<A> B> FP4_HOST_DEVICE constexpr A& operator-=(A& a, const B& b) noexcept { return a = cast<A>(a - b); }
template <detail::holds_floats A, detail::operands<A> B> FP4_HOST_DEVICE constexpr A& operator*=(A& a, const B& b) noexcept { return a = cast<A>(a * b); }
template <detail::holds_floats A, detail::operands<A> B> FP4_HOST_DEVICE constexpr A& operator/=(A& a, const B& b) noexcept { return a = cast<A>(a / b); }
// clang-format on

}  // namespace FP4_NAMESPACE
