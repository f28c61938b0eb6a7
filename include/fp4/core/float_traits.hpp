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
struct __nv_fp6_e2m3;
struct __nv_fp6x2_e2m3;
struct __nv_fp6x4_e2m3;
struct __nv_fp6_e3m2;
struct __nv_fp6x2_e3m2;
struct __nv_fp6x4_e3m2;
struct __nv_fp4_e2m1;
struct __nv_fp4x2_e2m1;
struct __nv_fp4x4_e2m1;
// NOLINTEND(bugprone-reserved-identifier)

namespace FP4_NAMESPACE {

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
template <> struct float_traits<__nv_fp6_e2m3>   : float_layout<e2m3fn> {};
template <> struct float_traits<__nv_fp6x2_e2m3> : float_layout<e2m3fn, 2> {};
template <> struct float_traits<__nv_fp6x4_e2m3> : float_layout<e2m3fn, 4> {};
template <> struct float_traits<__nv_fp6_e3m2>   : float_layout<e3m2fn> {};
template <> struct float_traits<__nv_fp6x2_e3m2> : float_layout<e3m2fn, 2> {};
template <> struct float_traits<__nv_fp6x4_e3m2> : float_layout<e3m2fn, 4> {};
template <> struct float_traits<__nv_fp4_e2m1>   : float_layout<e2m1fn> {};
template <> struct float_traits<__nv_fp4x2_e2m1> : float_layout<e2m1fn, 2> {};
template <> struct float_traits<__nv_fp4x4_e2m1> : float_layout<e2m1fn, 4> {};
// The types behind std::float16_t, bfloat16_t, float32_t and float64_t, which spares <stdfloat>.
#if defined(__FLT16_MAX__) && (defined(__clang__) || __GNUC__ >= 13 || defined(__SSE2__))
__extension__ template <> struct float_traits<_Float16> : float_layout<e5m10> {};
#endif
#if defined(__BFLT16_MAX__) || (defined(__clang__) && (defined(__SSE2__) || defined(__aarch64__)))
template <> struct float_traits<__bf16>          : float_layout<e8m7> {};
#endif
#if defined(__STDCPP_FLOAT32_T__) && defined(__STDCPP_FLOAT64_T__)
template <> struct float_traits<_Float32>        : float_layout<e8m23> {};
template <> struct float_traits<_Float64>        : float_layout<e11m52> {};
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

template <class T>
concept has_float_traits = requires { typename float_traits<T>::format; };

/// A struct {x, y} of one type that holds nothing else, and the same for {x, y, z, w}.
template <class T>
concept pair_struct = is_same<decltype(T::x), decltype(T::y)> && sizeof(T) == 2 * sizeof(T::x);
template <class T>
concept quad_struct = is_same<decltype(T::x), decltype(T::y)> && is_same<decltype(T::x), decltype(T::z)> &&
                      is_same<decltype(T::x), decltype(T::w)> && sizeof(T) == 4 * sizeof(T::x);

/// `float_traits`, extended to integers, vecs, structs of members and arrays. The format of any other type is void.
template <class T>
struct layout : conditional_t<has_float_traits<T>, float_traits<T>,
                              float_layout<conditional_t<is_integer<T>, integer_format<T>, void>>> {};

template <class T>
using format_of = layout<remove_const_t<T>>::format;

template <class T>
inline constexpr int lanes_of = layout<remove_const_t<T>>::lanes;

template <class T>
inline constexpr bool is_fp4 = is_same<format_of<T>, e2m1fn>;

/// One FP4 number in a byte of its own.
template <class T>
inline constexpr bool is_lone_fp4 = is_fp4<T> && lanes_of<T> == 1;

template <class T, int N>
struct layout<vec<T, N>> : float_layout<format_of<T>, N * lanes_of<T>> {};

/// `N` of `T` side by side. Lone FP4 numbers are not packed there, so they do not make a vec.
template <class T, size_t N>
using array_layout = conditional_t<is_lone_fp4<T>, float_layout<void>, layout<vec<T, static_cast<int>(N)>>>;

template <class T>
  requires(pair_struct<T> || quad_struct<T>) && (!has_float_traits<T>)
struct layout<T> : array_layout<decltype(T::x), sizeof(T) / sizeof(T::x)> {};

template <class T, size_t N>
struct layout<T[N]> : array_layout<T, N> {};

/// std::array and cuda::std::array, known by their shape so that neither header is needed.
template <class T>
inline constexpr bool is_standard_array = false;
template <template <class, size_t> class Array, class T, size_t N>
  requires(__is_aggregate(Array<T, N>) && sizeof(Array<T, N>) == N * sizeof(T) &&
           is_same<typename Array<T, N>::value_type, T>)
inline constexpr bool is_standard_array<Array<T, N>> = true;

template <class T>
  requires is_standard_array<T> && (!has_float_traits<T>)
struct layout<T> : array_layout<typename T::value_type, sizeof(T) / sizeof(typename T::value_type)> {};

template <class T>
inline constexpr bool is_number = !is_same<format_of<T>, void>;

/// Anything that `cast` takes, of any number of lanes; and that with one lane.
template <class T>
concept numeric = is_number<T>;
template <class T>
concept scalar = numeric<T> && lanes_of<T> == 1;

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
using lane_t = lane_for<Format>::type;

/// The type whose value a `T` stands for. Proxy references specialize it.
template <class T>
struct value_for : identity<T> {};
template <class T>
using value_t = value_for<T>::type;

}  // namespace detail
}  // namespace FP4_NAMESPACE
