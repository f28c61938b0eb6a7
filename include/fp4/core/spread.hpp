// Between packed codes and one code per byte, which is how ml_dtypes stores arrays and TVM reinterprets lanes.
#pragma once

#include "fp4/core/vec.hpp"

namespace FP4_NAMESPACE {

/// Each code in the low nibble of a byte of its own.
template <int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr vec<detail::u8, N> spread_codes(const vec<float4_e2m1fn, N>& packed) noexcept {
  const auto words = detail::to_words(packed);
  detail::words_for<vec<detail::u8, N>> bytes{};
  FP4_UNROLL
  for (int i = 0; i < (N + 3) / 4; ++i) {
    detail::u32 x = words[i / 2] >> i % 2 * 16 & 0xFFFF;  // 0000dcba
    x = (x | x << 8) & 0x00FF00FF;                        // 00dc00ba
    bytes[i] = (x | x << 4) & 0x0F0F0F0F;                 // 0d0c0b0a
  }
  return detail::from_words<vec<detail::u8, N>>(bytes);
}

/// The low nibble of each byte, packed. High nibbles are ignored.
template <int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr vec<float4_e2m1fn, N> pack_codes(const vec<detail::u8, N>& codes) noexcept {
  const auto bytes = detail::to_words(codes);
  detail::words_for<vec<float4_e2m1fn, N>> words{};
  FP4_UNROLL
  for (int i = 0; i < (N + 3) / 4; ++i) {
    detail::u32 x = bytes[i] & 0x0F0F0F0F;
    x = (x | x >> 4) & 0x00FF00FF;
    words[i / 2] |= ((x | x >> 8) & 0xFFFF) << i % 2 * 16;
  }
  return detail::from_words<vec<float4_e2m1fn, N>>(words);
}

}  // namespace FP4_NAMESPACE
