// reinterpret: the same bits as another type.
#pragma once

#include "fp4/core/float_traits.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

template <class T>
inline constexpr bool is_lone_fp4 = is_fp4<T>&& lanes_of<T> == 1;

/// __half2 and __nv_bfloat162 are not trivially copyable, but their members are.
template <class T>
inline constexpr bool is_copied_by_member = !__is_trivially_copyable(T) && member_count<T> == 2;

}  // namespace detail

/// The bits of `from` as a `To` of the same size. Lane 0 has the lowest bits.
///
/// A lone FP4 number takes a byte, whose high nibble is ignored on reading and zero on writing.
template <class To, class From>
[[nodiscard]] FP4_HOST_DEVICE constexpr To reinterpret(const From& from) noexcept {
  using source = detail::value_t<From>;
  if constexpr (!detail::is_same<source, From>) {
    return reinterpret<To, source>(from);
  } else if constexpr (sizeof(To) != sizeof(From)) {
    static_assert(sizeof(To) == sizeof(From),
                  "fp4::reinterpret needs types of equal size; use fp4::cast to convert values, or fp4::spread_codes "
                  "and fp4::pack_codes for one code per byte");
    return To{};
  } else if constexpr (detail::is_copied_by_member<From>) {
    return reinterpret<To>(detail::array<decltype(From::x), 2>{{from.x, from.y}});
  } else if constexpr (detail::is_copied_by_member<To>) {
    const auto members = reinterpret<detail::array<decltype(To::x), 2>>(from);
    return To{members[0], members[1]};
  } else {
    static_assert(__is_trivially_copyable(To) && __is_trivially_copyable(From),
                  "fp4::reinterpret needs trivially copyable types; reinterpret the member that holds the bits");
    if constexpr (detail::is_lone_fp4<To> || detail::is_lone_fp4<From>) {
      return detail::bit_cast<To>(static_cast<detail::u8>(detail::bit_cast<detail::u8>(from) & 0xF));
    } else {
      return detail::bit_cast<To>(from);
    }
  }
}

/// From a built-in array, on which nvcc's bit cast fails.
template <class To, class Element, detail::u64 N>
[[nodiscard]] FP4_HOST_DEVICE constexpr To reinterpret(const Element (&from)[N]) noexcept {
  detail::array<Element, static_cast<int>(N)> copy{};
  FP4_UNROLL
  for (int i = 0; i < static_cast<int>(N); ++i) copy[i] = from[i];
  return reinterpret<To>(copy);
}

namespace detail {

/// The bits of one number.
template <class T>
FP4_HOST_DEVICE constexpr bits_t<format_of<T>> bits_of(T number) noexcept {
  return reinterpret<bits_t<format_of<T>>>(number);
}

template <class T, class Integer>
FP4_HOST_DEVICE constexpr T from_bits(Integer bits) noexcept {
  return reinterpret<T>(static_cast<uint_t<size_of<T> * 8>>(bits));
}

}  // namespace detail
FP4_END_NAMESPACE
