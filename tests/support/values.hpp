// Ties the library's types to the model.
#pragma once

#include <gtest/gtest.h>

#include <fp4/core.hpp>
#include <type_traits>

#include "support/model.hpp"

using f4 = fp4::float4_e2m1fn;
using f4x2 = fp4::float4_e2m1fn_x2;
using f4x8 = fp4::float4_e2m1fn_x8;
using e2m3 = fp4::float6_e2m3fn;
using e3m2 = fp4::float6_e3m2fn;
using e4m3 = fp4::float8_e4m3fn;
using e5m2 = fp4::float8_e5m2;
using e8m0 = fp4::float8_e8m0fnu;
using f16 = fp4::float16;
using bf16 = fp4::bfloat16;

template <class T>
using unsigned_like =
    std::conditional_t<sizeof(T) == 1, std::uint8_t,
                       std::conditional_t<sizeof(T) == 2, std::uint16_t,
                                          std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>>;

template <class T>
std::uint64_t bits(const T& value) {
  return model::bit_cast<unsigned_like<T>>(value);
}

template <class T>
T with_bits(std::uint64_t pattern) {
  return model::bit_cast<T>(static_cast<unsigned_like<T>>(pattern));
}

template <class T>
const model::format& format_of() {
  if constexpr (std::is_same_v<T, f4>) return model::e2m1;
  if constexpr (std::is_same_v<T, e2m3>) return model::e2m3;
  if constexpr (std::is_same_v<T, e3m2>) return model::e3m2;
  if constexpr (std::is_same_v<T, e4m3>) return model::e4m3;
  if constexpr (std::is_same_v<T, e5m2>) return model::e5m2;
  return std::is_same_v<T, f16> ? model::half : model::bf16;
}

template <class T>
double value_of(T x) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(x);
  } else if constexpr (std::is_same_v<T, e8m0>) {
    return bits(x) == 255 ? std::nan("") : std::ldexp(1, static_cast<int>(bits(x)) - 127);
  } else {
    return format_of<T>().decode(static_cast<unsigned>(bits(x)));
  }
}

/// The `T` nearest to `x`.
template <class T>
T nearest(double x) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(x);
  } else {
    return with_bits<T>(format_of<T>().encode(x));
  }
}

/// The bits that a cast of `x` to another type must give.
template <class To, class From>
std::uint64_t cast_bits(From x, model::mode mode) {
  const double value = value_of(x);
  if constexpr (std::is_integral_v<To>) {
    return bits(model::round_to_integer<To>(value, mode));
  } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, bf16>) {
    return bits(x) << 16;  // which keeps a NaN as it is
  } else if constexpr (std::is_same_v<To, float>) {
    return std::isnan(value) ? 0x7FFFFFFF : bits(model::round_to_float(value, mode));
  } else if constexpr (std::is_same_v<To, double>) {
    return std::isnan(value) ? 0x7FFFFFFFFFFFFFFF : bits(value);
  } else if constexpr (std::is_same_v<To, e8m0>) {
    return model::encode_e8m0(value, mode);
  } else {
    return format_of<To>().encode(value, mode);
  }
}

/// Every pattern of a type of up to 16 bits, and the boundary cases of float and double.
template <class T>
std::vector<T> test_values() {
  std::vector<T> values;
  if constexpr (std::is_floating_point_v<T>) {
    for (const float x : model::boundary_floats()) {
      values.push_back(static_cast<T>(x));
      if constexpr (std::is_same_v<T, double>)
        values.push_back(std::nextafter(double{x}, values.size() % 4 == 1 ? 0 : 2 * x));
    }
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 4) {
    for (std::uint32_t i = 0; i <= 0xFFFF; ++i) values.push_back(static_cast<T>(i * 0x9E3779B1U) >> i % 32);
  } else if constexpr (std::is_integral_v<T> || (sizeof(T) == 1 && !std::is_same_v<T, f4>)) {
    // FP6 comes with every pattern of its two spare bits.
    for (unsigned code = 0; code < 1U << 8 * sizeof(T); ++code) values.push_back(with_bits<T>(code));
  } else {
    for (unsigned code = 0; code < 2 * format_of<T>().sign_bit; ++code) values.push_back(with_bits<T>(code));
  }
  return values;
}

/// Calls `test(rounding, model_mode)` for each deterministic mode.
template <class Test>
void for_each_rounding(Test test) {
  test(fp4::to_nearest, model::mode::nearest);
  test(fp4::toward_zero, model::mode::toward_zero);
  test(fp4::upward, model::mode::upward);
  test(fp4::downward, model::mode::downward);
}
