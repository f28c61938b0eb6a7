// The bits of one type as another, at compile time and in whole registers.
#pragma once

#include "fp4/detail/traits.hpp"

namespace FP4_NAMESPACE::detail {

/// A bit cast for run time, between any types. Unless it is told the alignment, nvcc reads memory byte by byte.
template <class To, class From>
FP4_HOST_DEVICE To copy_bits(const From& from) noexcept {
  To to;
#if defined(__CUDA_ARCH__)
  memcpy(static_cast<void*>(&to), __builtin_assume_aligned(&from, alignof(From)), sizeof to);
#else
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
#endif
  return to;
}

/// The number of items in a `T` that has a union inside, and otherwise 0. A constant expression cannot bit-cast a
/// union, so it goes item by item.
template <class T>
inline constexpr int items_with_union = 0;
template <class T, int N>
inline constexpr int items_with_union<array<T, N>> = items_with_union<T> != 0 ? N : 0;

/// Up to a word goes by value, since device code cannot refer to a constant at namespace scope.
template <class To, class From>
  requires(sizeof(From) <= 4 && items_with_union<To> + items_with_union<From> == 0)
FP4_HOST_DEVICE constexpr To bit_cast(From from) noexcept {
  return __builtin_bit_cast(To, from);
}

template <class To, class From>
  requires(sizeof(From) > 4 || items_with_union<To> + items_with_union<From> != 0)
FP4_HOST_DEVICE constexpr To bit_cast(const From& from) noexcept {
#if defined(__CUDA_ARCH__)
  // nvcc's builtin takes 8 bytes through a 64-bit integer, which it builds lane by lane.
  if constexpr (sizeof(To) == 8 && __is_trivially_constructible(To)) {
    if (!is_constant_evaluated()) {
      // Only four 16-bit lanes need to be told their alignment, which can cost a place on the stack.
      if constexpr (requires { requires From::size() == 4; } || requires { requires To::size() == 4; })
        return copy_bits<To>(from);
      const From local = from;
      To to;
      memcpy(static_cast<void*>(&to), &local, sizeof to);
      return to;
    }
  }
#endif
  if constexpr (constexpr int count = items_with_union<From>; count != 0) {
    if (is_constant_evaluated()) {
      array<array<u8, size_of<From> / count>, count> items{};
      for (int i = 0; i < count; ++i) items[i] = bit_cast<array<u8, size_of<From> / count>>(from[i]);
      return bit_cast<To>(items);
    }
  } else if constexpr (constexpr int to_count = items_with_union<To>; to_count != 0) {
    if (is_constant_evaluated()) {
      const auto items = bit_cast<array<array<u8, size_of<To> / to_count>, to_count>>(from);
      To to{};
      for (int i = 0; i < to_count; ++i) to[i] = bit_cast<typename To::value_type>(items[i]);
      return to;
    }
  }
  return __builtin_bit_cast(To, from);
}

}  // namespace FP4_NAMESPACE::detail
