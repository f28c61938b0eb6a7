// Decoding one block in registers, and multiplying by it.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/core/device_dot.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// What the number 1 decodes to in a block: NaN under an invalid tensor scale.
template <class Scale>
FP4_HOST_DEVICE constexpr float unit_of(Scale scale, [[maybe_unused]] tensor_scale global) noexcept {
  if constexpr (format_of<Scale>::mantissa_bits == 0) {
    // Byte 0 is the subnormal 2^-127, and byte 255 is NaN.
    const u32 bits = larger(u32{bits_of(scale)} << e8m23::mantissa_bits, u32{exponent_step / 2});
    return bit_cast<float>(bits == e8m23::max_ordered ? u32{e8m23::magnitude_mask} : bits);
  } else {
    return times(cast<float>(scale), global.is_valid() ? global.multiplier() : bit_cast<float>(e8m23::magnitude_mask));
  }
}

/// The bits of a unit up to which every code decodes to a finite `T`. As an unsigned number, a negative or NaN unit is
/// above it too.
template <class T, class Element>
inline constexpr u32 plain_unit_limit =
    power_of_two<e8m23>(format_of<T>::max_exponent - format_of<Element>::max_exponent);

/// The definition: a float product, rounded to `T`.
///
/// Rounding to a code may carry a finite `T` beyond its range. So that it does not come back as infinity, a product
/// stops at the largest `T` if that number would round to this code or a higher one. Any other overflow is a true one.
template <class T, class Element>
FP4_HOST_DEVICE constexpr T decode_element(Element code, float unit) noexcept {
  const float product = times(cast<float>(code), unit);
  if constexpr (!is_same<T, float>) {
    using format = format_of<T>;
    if (is_finite<e8m23>(bits_of(product)) && !is_finite<format>(bits_of(cast<T>(product)))) {
      const auto size = magnitude_of<format_of<Element>>(bits_of(code));
      const float boundary = (cast<float>(from_bits<Element>(size)) + cast<float>(from_bits<Element>(size - 1))) / 2;
      constexpr u32 largest = recode<e8m23, format>(format::max_finite);
      if (magnitude_of<e8m23>(bits_of(times(boundary, unit))) <= largest) return cast<T>(product, toward_zero);
    }
  }
  return cast<T>(product);
}

/// The two ways to a 16-bit result meet as words, or the compiler would take them apart into lanes to join them.
template <class T, class Element, int N>
FP4_COLD constexpr words_for<vec<T, N>> decode_each_element(vec<Element, N> codes, float unit) noexcept {
  vec<T, N> values{};
  FP4_KEEP_LOOP
  for (int lane = 0; lane < N; ++lane) values[lane] = decode_element<T>(codes[lane], unit);
  return to_words(values);
}

/// A block of FP4 has only eight magnitudes, so it is cheaper to round those and look the elements up.
template <class Ops, class T, int N>
FP4_HOST_DEVICE words_for<vec<T, N>> decode_by_table(const vec<float4_e2m1fn, N>& codes, float unit) noexcept {
  vec<float, 8> products{};
  FP4_UNROLL
  for (int code = 1; code < 8; ++code)
    products[code] = code == 2 ? unit : times(bit_cast<float>(decode_e2m1<e8m23>(static_cast<u8>(code))), unit);
  const auto pairs = to_words(cast<vec<T, 8>>(products));
  const byte_table low{Ops::permute(pairs[0], pairs[1], 0x6420), Ops::permute(pairs[2], pairs[3], 0x6420)};
  const byte_table high{Ops::permute(pairs[0], pairs[1], 0x7531), Ops::permute(pairs[2], pairs[3], 0x7531)};

  const auto words = to_words(codes);
  words_for<vec<T, N>> result{};
  FP4_UNROLL
  for (int pair = 0; pair < N / 2; ++pair) result[pair] = look_up_pair<Ops>(high, low, words[pair / 4], pair % 4);
  return result;
}

template <class T, class Element, int N>
FP4_HOST_DEVICE constexpr vec<T, N> decode_by_multiplying(const vec<Element, N>& codes, float unit) noexcept {
  return cast<vec<T, N>>(each_exactly<operation::multiply>(cast<vec<float, N>>(codes), unit));
}

template <class T, class Element, int N>
FP4_HOST_DEVICE constexpr vec<T, N> decode_block(const vec<Element, N>& codes, float unit) noexcept {
  if constexpr (sizeof(T) == 4) {
    return decode_by_multiplying<T>(codes, unit);
  } else {
    const bool plain = bits_of(unit) <= plain_unit_limit<T, Element>;
    if constexpr (target::is_device && is_fp4<Element>) {
      if (!is_constant_evaluated())
        return from_words<vec<T, N>>(plain ? decode_by_table<ptx, T>(codes, unit)
                                           : decode_each_element<T>(codes, unit));
    }
    return from_words<vec<T, N>>(plain ? to_words(decode_by_multiplying<T>(codes, unit))
                                       : decode_each_element<T>(codes, unit));
  }
}

template <class T, class Scheme, int N>
FP4_HOST_DEVICE constexpr vec<T, N> dequantize_block(const block<Scheme, N>& stored, tensor_scale global) noexcept {
  check_block_element<T>();
  return reinterpret<vec<T, N>>(decode_block<lane_t<format_of<T>>>(stored.codes, unit_of(stored.scale, global)));
}

template <class Element, class Scale, class T, int N>
FP4_HOST_DEVICE constexpr float dot_block(const vec<Element, N>& codes, Scale scale, tensor_scale global,
                                          const vec<T, N>& x) noexcept {
  check_block_element<T>();
  if constexpr (target::has_mixed_fma) {
    if (!is_constant_evaluated()) return times(dot_on_device<ptx>(codes, x), unit_of(scale, global));
  }
  const auto weights = cast<vec<float, N>>(codes);
  const auto values = cast<vec<float, N>>(x);
  float sum = weights[0] * values[0];
  FP4_UNROLL
  for (int lane = 1; lane < N; ++lane) sum += weights[lane] * values[lane];
  return times(sum, unit_of(scale, global));
}

}  // namespace detail

/// The values of a block, or of some lanes of one, as float, half or bfloat16. The tensor scale follows if the scheme
/// has one.
template <class T, int N, class Scheme>
  requires Scheme::has_tensor_scale
[[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, N> dequantize(const block<Scheme, N>& stored,
                                                             tensor_scale global) noexcept {
  return detail::dequantize_block<T>(stored, global);
}

template <class T, int N, class Scheme>
  requires(!Scheme::has_tensor_scale)
[[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, N> dequantize(const block<Scheme, N>& stored) noexcept {
  return detail::dequantize_block<T>(stored, {});
}

/// The sum of a block's values times `x`, accumulated in float. The compiler may fuse its operations, so the last
/// bits may differ between targets.
template <class T, int N, class Scheme>
  requires Scheme::has_tensor_scale
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& weights, tensor_scale global,
                                                  const vec<T, N>& x) noexcept {
  return detail::dot_block(weights.codes, weights.scale, global, x);
}

template <class T, int N, class Scheme>
  requires(!Scheme::has_tensor_scale)
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& weights, const vec<T, N>& x) noexcept {
  return detail::dot_block(weights.codes, weights.scale, {}, x);
}

}  // namespace FP4_NAMESPACE
