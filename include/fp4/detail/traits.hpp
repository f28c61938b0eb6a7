// The few parts of the standard library that device code needs. NVRTC finds no standard header.
#pragma once

#include "fp4/detail/config.hpp"

#if !defined(__CUDACC_RTC__)
#include <cstddef>
#include <cstdint>
#include <cstring>
#endif

namespace FP4_NAMESPACE {
namespace detail {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i8 = signed char;
using i16 = short;
using i32 = int;
#if defined(__CUDACC_RTC__)
using u64 = unsigned long long;
using i64 = long long;
#else
using u64 = std::uint64_t;
using i64 = std::int64_t;
using std::memcpy;
#endif
using size_t = decltype(sizeof 0);

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <class T, class... Candidates>
inline constexpr bool is_one_of = (is_same<T, Candidates> || ...);

template <class T>
struct identity {
  using type = T;
};

template <bool Condition, class Then, class Else>
struct conditional : identity<Then> {};
template <class Then, class Else>
struct conditional<false, Then, Else> : identity<Else> {};
template <bool Condition, class Then, class Else>
using conditional_t = conditional<Condition, Then, Else>::type;

template <class T>
struct remove_const : identity<T> {};
template <class T>
struct remove_const<const T> : identity<T> {};
template <class T>
using remove_const_t = remove_const<T>::type;

template <class T>
inline constexpr bool is_const = !is_same<T, remove_const_t<T>>;

/// `T`, const if `Model` is.
template <class Model, class T>
using const_like = conditional_t<is_const<Model>, const T, T>;

template <class T>
inline constexpr bool is_integer = is_one_of<T, bool, char, signed char, unsigned char, short, unsigned short, int,
                                             unsigned, long, unsigned long, long long, unsigned long long>;

template <class T>
concept integer = is_integer<T>;

/// `Mutable` is `T` without its const, which `T` has.
template <class Mutable, class T>
concept mutable_form_of = is_same<const Mutable, T> && !is_same<Mutable, T>;

template <class T>
inline constexpr bool is_raw_byte = is_same<T, u8>;
#if !defined(__CUDACC_RTC__)
template <>
inline constexpr bool is_raw_byte<std::byte> = true;
#endif

template <class Integer>
inline constexpr bool is_signed = static_cast<Integer>(-1) < static_cast<Integer>(1) && !is_same<Integer, bool>;

template <class T>
inline constexpr int size_of = static_cast<int>(sizeof(T));

/// The smallest unsigned and signed integers of at least `Bits` bits.
template <int Bits>
using uint_t = conditional_t<Bits <= 8, u8, conditional_t<Bits <= 16, u16, conditional_t<Bits <= 32, u32, u64>>>;
template <int Bits>
using int_t = conditional_t<Bits <= 8, i8, conditional_t<Bits <= 16, i16, conditional_t<Bits <= 32, i32, i64>>>;

FP4_HOST_DEVICE constexpr bool is_constant_evaluated() noexcept { return __builtin_is_constant_evaluated(); }

template <class T>
FP4_HOST_DEVICE constexpr T smaller(T a, T b) noexcept {
  return b < a ? b : a;
}

template <class T>
FP4_HOST_DEVICE constexpr T larger(T a, T b) noexcept {
  return a < b ? b : a;
}

/// The quotient rounded up, for a count that is not negative. It cannot overflow.
FP4_HOST_DEVICE constexpr i64 divide_up(i64 count, i64 divisor) noexcept {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

FP4_HOST_DEVICE u64 address_of(const void* pointer) noexcept { return reinterpret_cast<u64>(pointer); }

/// A plain array that can be returned and bit-cast.
template <class T, int N>
struct array {
  using value_type = T;
  T items[static_cast<u32>(N)];

  FP4_HOST_DEVICE constexpr T& operator[](i64 index) noexcept { return items[index]; }
  FP4_HOST_DEVICE constexpr const T& operator[](i64 index) const noexcept { return items[index]; }
};

}  // namespace detail

/// The type of extents, strides and indices: std::int64_t, under a name that NVRTC knows too.
using index_t = detail::i64;

}  // namespace FP4_NAMESPACE
