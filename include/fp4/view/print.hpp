// The text of a value, for <fp4/ostream.hpp> and <fp4/format.hpp> alike: numbers, in nested lists such as [0.5, -6].
#pragma once

#include <initializer_list>

#include "fp4/view/operands.hpp"

namespace FP4_NAMESPACE::detail {

template <class T>
inline constexpr bool is_array_type = false;
template <class T, int Rank>
inline constexpr bool is_array_type<view<T, Rank>> = true;
template <class T, int Rank>
inline constexpr bool is_array_type<host_array<T, Rank>> = true;

template <class T>
concept printable = own_scalar<T> || is_vec<T> || is_array_type<T> || is_same<T, tensor_scale>;

/// The built-in type that shows the numbers in a `T` exactly.
template <class T>
struct shown_as : conditional_t<is_same<format_of<T>, e11m52>, identity<double>, identity<float>> {};
template <class T>
  requires is_integer_format<format_of<T>>
struct shown_as<T> : identity<decltype(+lane_t<format_of<T>>{})> {};
template <class T>
  requires is_array_type<T>
struct shown_as<T> : shown_as<typename T::value_type> {};

/// Calls `number(x)` for each number, as its `shown_as` type, and `text(string)` for what lies between them.
template <class T, class Number, class Text>
void print(const T& x, const Number& number, const Text& text) {
  const auto list = [&](const auto& items, auto count) {
    text("[");
    for (decltype(count) i = 0; i < count; ++i) {
      text(i == 0 ? "" : ", ");
      print(items[i], number, text);
    }
    text("]");
  };
  if constexpr (is_same<T, tensor_scale>) {
    number(x.multiplier());
  } else if constexpr (requires { x.view(); }) {
    print(x.view(), number, text);
  } else if constexpr (is_array_type<T>) {
    if (x.validity().ok()) return list(x, x.extent(0));
    for (const char* part : {"<", x.validity().message(), ">"}) text(part);
  } else if constexpr (scalar<T> && !is_vec<T>) {
    number(static_cast<shown_as<T>::type>(reinterpret<lane_t<format_of<T>>>(x)));
  } else if constexpr (is_vec<T>) {
    list(x, T::size());
  } else {
    list(reinterpret<vec<lane_t<format_of<T>>, lanes_of<T>>>(x), lanes_of<T>);
  }
}

}  // namespace FP4_NAMESPACE::detail
