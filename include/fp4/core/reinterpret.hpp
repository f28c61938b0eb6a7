// reinterpret: the same bits as another type.
#pragma once

#include "fp4/core/float_traits.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// The bits that a `T` uses: all of them, but for one number of a format that does not fill its integer.
template <class T>
inline constexpr u32 used_bits = ~0U;
template <scalar T>
  requires(format_of<T>::width < 8 * size_of<T>)
inline constexpr u32 used_bits<T> = format_of<T>::sign_mask | format_of<T>::magnitude_mask;

/// __half2 and __nv_bfloat162 are not trivially copyable, but their members are.
template <class T>
concept copied_by_member = !__is_trivially_copyable(T) && pair_struct<T>;

/// An array of those. Device code may not call the members of a std::array, so it is copied as bytes.
template <class T>
concept copied_as_bytes =
    !__is_trivially_copyable(T) && is_standard_array<T> && copied_by_member<typename T::value_type>;

}  // namespace detail

/// The bits of `from` as a `To` of the same size. Lane 0 has the lowest bits.
///
/// A lone FP4 or FP6 number takes a byte, whose spare high bits are ignored on reading and zero on writing.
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
  } else if constexpr (detail::copied_by_member<From>) {
    if (!detail::is_constant_evaluated())
      return reinterpret<To>(detail::copy_bits<detail::array<decltype(From::x), 2>>(from));
    return reinterpret<To>(detail::array<decltype(From::x), 2>{{from.x, from.y}});
  } else if constexpr (detail::copied_by_member<To>) {
    if (!detail::is_constant_evaluated()) return detail::copy_bits<To>(from);
    const auto members = reinterpret<detail::array<decltype(To::x), 2>>(from);
    return To{members[0], members[1]};
  } else if constexpr (detail::copied_as_bytes<From> || detail::copied_as_bytes<To>) {
    return detail::copy_bits<To>(from);
  } else {
    static_assert(__is_trivially_copyable(To) && __is_trivially_copyable(From),
                  "fp4::reinterpret needs trivially copyable types; reinterpret the member that holds the bits");
    constexpr detail::u32 used = detail::used_bits<To> & detail::used_bits<From>;
    if constexpr (used == ~0U && detail::is_same<To, From>) {
      return from;
    } else if constexpr (used != ~0U) {
      using bits = detail::uint_t<8 * detail::size_of<To>>;
      return detail::bit_cast<To>(static_cast<bits>(detail::bit_cast<bits>(from) & used));
    } else {
      return detail::bit_cast<To>(from);
    }
  }
}

/// From a built-in array, on which nvcc's bit cast fails.
template <class To, class Element, detail::size_t N>
[[nodiscard]] FP4_HOST_DEVICE constexpr To reinterpret(const Element (&from)[N]) noexcept {
  using bytes = detail::array<detail::uint_t<8 * detail::smaller<int>(alignof(Element), 4)>,
                              detail::size_of<Element> / detail::smaller<int>(alignof(Element), 4)>;
  detail::array<bytes, static_cast<int>(N)> copy{};
  FP4_UNROLL
  for (int i = 0; i < static_cast<int>(N); ++i) copy[i] = reinterpret<bytes>(from[i]);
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
}  // namespace FP4_NAMESPACE
