// Stream output of numbers, vecs, views and arrays. It is opt-in because <ostream> is slow to compile.
#pragma once

#include <ostream>

#include "fp4/view/print.hpp"

namespace FP4_NAMESPACE {

/// The stream's field width applies to each number. A view's memory must be on the host.
template <detail::printable T>
std::ostream& operator<<(std::ostream& out, const T& x) {
  const std::streamsize width = out.width(0);
  const auto number = [&](auto value) {
    out.width(width);
    out << value;
  };
  detail::print(x, number, [&](const char* text) { out << text; });
  return out;
}

}  // namespace FP4_NAMESPACE
