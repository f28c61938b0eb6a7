// Opt-in: CUTLASS's numeric types, and `cutlass::Array`s of them, work with cast, reinterpret and views.
#pragma once

#include <cutlass/array.h>
#include <cutlass/numeric_types.h>

#include "fp4/core/float_traits.hpp"

// clang-format off
template <> struct fp4::float_traits<cutlass::half_t>        : fp4::float_layout<fp4::e5m10> {};
template <> struct fp4::float_traits<cutlass::bfloat16_t>    : fp4::float_layout<fp4::e8m7> {};
template <> struct fp4::float_traits<cutlass::float_e4m3_t>  : fp4::float_layout<fp4::e4m3fn> {};
template <> struct fp4::float_traits<cutlass::float_e5m2_t>  : fp4::float_layout<fp4::e5m2> {};
template <> struct fp4::float_traits<cutlass::float_ue8m0_t> : fp4::float_layout<fp4::e8m0fnu> {};
template <> struct fp4::float_traits<cutlass::float_e2m1_t>  : fp4::float_layout<fp4::e2m1fn> {};
// NVFP4's scale type, which has no sign: cast only numbers that are not negative to it.
template <> struct fp4::float_traits<cutlass::float_ue4m3_t> : fp4::float_layout<fp4::e4m3fn> {};
// clang-format on

template <class T, int N, bool RegisterSized>
struct fp4::float_traits<cutlass::Array<T, N, RegisterSized>> : fp4::float_layout<fp4::detail::format_of<T>, N> {};
