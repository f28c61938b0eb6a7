// Stream output of values. It is opt-in because <ostream> is slow to compile.
#pragma once

#include <ostream>

#include "fp4/block/scheme.hpp"
#include "fp4/view/view.hpp"

FP4_BEGIN_NAMESPACE

template <class Format>
std::ostream& operator<<(std::ostream& out, minifloat<Format> x) {
  return out << cast<float>(x);
}

FP4_INLINE std::ostream& operator<<(std::ostream& out, tensor_scale x) { return out << x.multiplier(); }

namespace detail {

template <class T>
void print_number(std::ostream& out, const T& x) {
  if constexpr (is_integer<T>) {
    out << +x;
  } else if constexpr (is_same<T, tensor_scale>) {
    out << x;
  } else if constexpr (lanes_of<T> == 1) {
    out << cast<double>(x);
  } else {
    out << reinterpret<vec<lane_t<format_of<T>>, lanes_of<T>>>(x);
  }
}

/// Prints `[a, b, c]`. The stream's field width applies to each number.
template <class PrintItem>
std::ostream& print_list(std::ostream& out, index_t count, PrintItem print_item) {
  const std::streamsize width = out.width(0);
  out << '[';
  for (index_t i = 0; i < count; ++i) {
    out << (i == 0 ? "" : ", ");
    out.width(width);
    print_item(i);
  }
  return out << ']';
}

}  // namespace detail

template <class T, int N>
std::ostream& operator<<(std::ostream& out, const vec<T, N>& x) {
  return detail::print_list(out, N, [&](index_t lane) { detail::print_number(out, x[static_cast<int>(lane)]); });
}

/// Nested lists of values. The memory must be on the host.
template <class T, int Rank>
std::ostream& operator<<(std::ostream& out, const view<T, Rank>& x) {
  if (!x.validity().ok()) return out << '<' << x.validity().message() << '>';
  return detail::print_list(out, x.extent(0), [&](index_t i) {
    if constexpr (Rank == 1) {
      detail::print_number<detail::remove_const_t<T>>(out, x[i]);
    } else {
      out << x[i];
    }
  });
}

template <class T, int Rank>
class host_array;

template <class T, int Rank>
std::ostream& operator<<(std::ostream& out, const host_array<T, Rank>& x) {
  return out << x.view();
}

FP4_END_NAMESPACE
