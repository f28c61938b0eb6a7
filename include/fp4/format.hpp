// std::format of numbers, vecs, views and arrays. It is opt-in because <format> is slow to compile.
#pragma once

#include <format>

#include "fp4/view/print.hpp"

#if defined(__cpp_lib_format_ranges)
/// Vecs and views are ranges too, but they take the specification of a number.
template <fp4::detail::printable T>
  requires std::ranges::input_range<T>
inline constexpr std::range_format std::format_kind<T> = std::range_format::disabled;
#endif

/// The specification applies to each number: `{:.1f}` gives `[0.5, -6.0]`. A view's memory must be on the host.
template <fp4::detail::printable T>
struct std::formatter<T> {
  constexpr auto parse(std::format_parse_context& context) { return number_.parse(context); }

  template <class Context>
  auto format(const T& x, Context& context) const {
    fp4::detail::print(
        x, [&](auto number) { context.advance_to(number_.format(number, context)); },
        [&](const char* text) { context.advance_to(std::format_to(context.out(), "{}", text)); });
    return context.out();
  }

 private:
  std::formatter<typename fp4::detail::shown_as<T>::type> number_;
};
