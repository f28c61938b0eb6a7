// FP4 to wider formats in GPU registers, a word of codes at a time.
#pragma once

#include "fp4/core/scalar.hpp"
#include "fp4/core/vec.hpp"
#include "fp4/detail/ptx.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// Byte `byte` of four consecutive e2m1 magnitudes, as `Format` holds them.
template <class Format>
FP4_HOST_DEVICE constexpr u32 decode_table(int first_code, int byte) noexcept {
  u32 table = 0;
  for (int i = 0; i < 4; ++i) table |= (u32{decode_e2m1<Format>(static_cast<u8>(first_code + i))} >> 8 * byte & 0xFF) << 8 * i;
  return table;
}

/// Byte `Byte` of the `Format` values of codes 0 to 3 (`quad` 0) or 4 to 7 (`quad` 1).
///
/// `prmt` looks four nibbles up in an 8-byte table, which gives the magnitudes. The signs of odd lanes already are
/// the top bits of the bytes of `codes`, and those of even lanes are in `codes << 4`.
template <class Ops, class Format, int Byte>
FP4_HOST_DEVICE u32 look_up_quad(u32 codes, int quad) noexcept {
  constexpr u32 low_table = decode_table<Format>(0, Byte);
  constexpr u32 high_table = decode_table<Format>(4, Byte);
  const u32 magnitudes = Ops::permute(Ops::pin(low_table), high_table, Ops::blend(codes, 0, 0x77777777) >> 16 * quad);
  if constexpr (Byte + 1 < Format::width / 8) {
    return magnitudes;
  } else {
    return magnitudes | (Ops::permute(codes << 4, codes, quad == 0 ? 0x5140 : 0x7362) & 0x80808080);
  }
}

template <class Ops, class Format, int Byte = 0>
FP4_HOST_DEVICE u32 decode_pair_in_hardware(u32 codes, int pair) noexcept {
  if constexpr (Byte < 3) {
    if (pair != Byte) return decode_pair_in_hardware<Ops, Format, Byte + 1>(codes, pair);
  }
  if constexpr (is_same<Format, e5m10>) {
    return Ops::template e2m1_to_halves<Byte>(codes);
  } else {
    return Ops::template e2m1_to_bfloats<Byte>(codes);
  }
}

/// The two codes in byte `pair` of `codes`, as half or bfloat16. Pairs of one quad share their lookups once inlined.
template <class Ops, class Format>
FP4_HOST_DEVICE u32 decode_pair(u32 codes, int pair) noexcept {
  if constexpr (is_same<Format, e5m10> ? Ops::has_e2m1_cvt : Ops::has_e2m1_to_bfloat16) {
    return decode_pair_in_hardware<Ops, Format>(codes, pair);
  } else {
    const u32 high_bytes = look_up_quad<Ops, Format, 1>(codes, pair / 2);
    const u32 low_bytes = is_same<Format, e5m10> ? 0 : look_up_quad<Ops, Format, 0>(codes, pair / 2);
    return Ops::permute(high_bytes, low_bytes, pair % 2 == 0 ? 0x1504 : 0x3726);
  }
}

/// FP4 to e4m3, e5m2, half or bfloat16.
template <class Ops, class Format, int N>
FP4_HOST_DEVICE vec<minifloat<Format>, N> decode_on_device(const vec<float4_e2m1fn, N>& packed) noexcept {
  using result = vec<minifloat<Format>, N>;
  const auto codes = to_words(packed);
  words_for<result> words{};
  FP4_UNROLL
  for (int i = 0; i < size_of<decltype(words)> / 4; ++i) {
    if constexpr (Format::width == 16) {
      words[i] = decode_pair<Ops, Format>(codes[i / 4], i % 4);
    } else if constexpr (Ops::has_e2m1_cvt && is_same<Format, e4m3fn>) {
      words[i] = Ops::halves_to_e4m3(decode_pair<Ops, e5m10>(codes[i / 2], i % 2 * 2), decode_pair<Ops, e5m10>(codes[i / 2], i % 2 * 2 + 1));
    } else {
      words[i] = look_up_quad<Ops, Format, 0>(codes[i / 2], i % 2);
    }
  }
  return from_words<result>(words);
}

}  // namespace detail
FP4_END_NAMESPACE
