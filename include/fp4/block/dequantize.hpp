// Decoding one block in registers.
#pragma once

#include "fp4/block/quantize.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// What the number 1 decodes to in a block: NaN under an invalid tensor scale.
template <class Scale, class Ops = ptx>
FP4_HOST_DEVICE constexpr float unit_of(Scale scale, [[maybe_unused]] tensor_scale global) noexcept {
  if constexpr (format_of<Scale>::mantissa_bits == 0) {
    // Byte 0 is the subnormal 2^-127, and byte 255 is NaN.
    if constexpr (Ops::computes_canonical_nan) {
      if (!is_constant_evaluated()) {
        const float unit = Ops::max(bit_cast<float>(u32{bits_of(scale)} << e8m23::mantissa_bits), 0x1p-127F);
        return Ops::fma(unit, 0.0F, unit);
      }
    }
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
  return to_words(convert_pairs_in_loop<T>(codes, [&](const vec<Element, 2>& pair) {
    return vec<T, 2>{decode_element<T>(pair[0], unit), decode_element<T>(pair[1], unit)};
  }));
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

}  // namespace FP4_NAMESPACE
