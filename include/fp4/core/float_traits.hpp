// Which format a C++ type holds, and how many lanes of it. Conversions see nothing else of a type.
#pragma once

#include "fp4/core/format.hpp"

// Declarations suffice, so CUDA's headers may come before this one, after it, or never.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x4_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e5m2;
struct __nv_fp8_e8m0;
struct __nv_fp8x2_e8m0;
struct __nv_fp8x4_e8m0;
struct __nv_fp4_e2m1;
struct __nv_fp4x2_e2m1;
struct __nv_fp4x4_e2m1;
// NOLINTEND(bugprone-reserved-identifier)

FP4_BEGIN_NAMESPACE

template <class Format>
class minifloat;
template <class T, int N>
class vec;

template <class Format, int Lanes = 1>
struct float_layout {
  using format = Format;
  static constexpr int lanes = Lanes;
};

/// Admits a trivially copyable type that holds the bits of `lanes` numbers of a `format`, lane 0 lowest:
///
///     template <> struct fp4::float_traits<my_half> : fp4::float_layout<fp4::e5m10> {};
///
/// Structs made of members `x, y` or `x, y, z, w` of an admitted type, such as float4 and __half2, need no entry.
template <class T>
struct float_traits {};

// clang-format off
template <class Format> struct float_traits<minifloat<Format>> : float_layout<Format> {};
template <> struct float_traits<float>           : float_layout<e8m23> {};
template <> struct float_traits<double>          : float_layout<e11m52> {};
template <> struct float_traits<__half>          : float_layout<e5m10> {};
template <> struct float_traits<__nv_bfloat16>   : float_layout<e8m7> {};
template <> struct float_traits<__nv_fp8_e4m3>   : float_layout<e4m3fn> {};
template <> struct float_traits<__nv_fp8x2_e4m3> : float_layout<e4m3fn, 2> {};
template <> struct float_traits<__nv_fp8x4_e4m3> : float_layout<e4m3fn, 4> {};
template <> struct float_traits<__nv_fp8_e5m2>   : float_layout<e5m2> {};
template <> struct float_traits<__nv_fp8x2_e5m2> : float_layout<e5m2, 2> {};
template <> struct float_traits<__nv_fp8x4_e5m2> : float_layout<e5m2, 4> {};
template <> struct float_traits<__nv_fp8_e8m0>   : float_layout<e8m0fnu> {};
template <> struct float_traits<__nv_fp8x2_e8m0> : float_layout<e8m0fnu, 2> {};
template <> struct float_traits<__nv_fp8x4_e8m0> : float_layout<e8m0fnu, 4> {};
template <> struct float_traits<__nv_fp4_e2m1>   : float_layout<e2m1fn> {};
template <> struct float_traits<__nv_fp4x2_e2m1> : float_layout<e2m1fn, 2> {};
template <> struct float_traits<__nv_fp4x4_e2m1> : float_layout<e2m1fn, 4> {};
// g++ before 13 defines the macro on every target, but has the type in C++ only on x86.
#if defined(__FLT16_MAX__) && (defined(__clang__) || __GNUC__ >= 13 || defined(__SSE2__))
__extension__ template <> struct float_traits<_Float16> : float_layout<e5m10> {};
#endif
// clang-format on

namespace detail {

/// Stands for the format of an integer type.
template <class Integer>
struct integer_format : identity<Integer> {};

template <class Format>
inline constexpr bool is_integer_format = false;
template <class Integer>
inline constexpr bool is_integer_format<integer_format<Integer>> = true;

/// The number of members of a struct {x, y} or {x, y, z, w} that holds nothing else, and otherwise 0.
template <class T, class = void>
inline constexpr bool has_members_zw = false;
template <class T>
inline constexpr bool has_members_zw<T, void_t<decltype(T::z), decltype(T::w)>> =
    is_same<decltype(T::z), decltype(T::x)>&& is_same<decltype(T::w), decltype(T::x)>;
template <class T, class = void>
inline constexpr int member_count = 0;
template <class T>
inline constexpr int member_count<T, enable_if_t<is_same<decltype(T::x), decltype(T::y)>, void>> =
    sizeof(T) == 2 * sizeof(T::x) ? 2 : (sizeof(T) == 4 * sizeof(T::x) && has_members_zw<T> ? 4 : 0);

template <class T, class = void>
inline constexpr bool has_float_traits = false;
template <class T>
inline constexpr bool has_float_traits<T, void_t<typename float_traits<T>::format>> = true;

/// `float_traits`, extended to integers, vecs and structs of members. The format of any other type is void.
template <class T, class = void>
struct layout : conditional_t<has_float_traits<T>, float_traits<T>,
                              float_layout<conditional_t<is_integer<T>, integer_format<T>, void>>> {};
template <class T, int N>
struct layout<vec<T, N>> : float_layout<typename layout<T>::format, N * layout<T>::lanes> {};
template <class T>
struct layout<T, enable_if_t<member_count<T> != 0 && !has_float_traits<T>, void>>
    : layout<vec<decltype(T::x), member_count<T>>> {};

template <class T>
using format_of = typename layout<remove_const_t<T>>::format;

template <class T>
inline constexpr int lanes_of = layout<remove_const_t<T>>::lanes;

template <class T>
inline constexpr bool is_number = !is_same<format_of<T>, void>;

template <class T>
inline constexpr bool is_fp4 = is_same<format_of<T>, e2m1fn>;

/// The library's own type for one number of a format.
template <class Format>
struct lane_for : identity<minifloat<Format>> {};
template <>
struct lane_for<e8m23> : identity<float> {};
template <>
struct lane_for<e11m52> : identity<double> {};
template <class Integer>
struct lane_for<integer_format<Integer>> : identity<Integer> {};
template <class Format>
using lane_t = typename lane_for<Format>::type;

/// The type whose value a `T` stands for. Proxy references specialize it.
template <class T>
struct value_for : identity<T> {};
template <class T>
using value_t = typename value_for<T>::type;

}  // namespace detail
FP4_END_NAMESPACE
