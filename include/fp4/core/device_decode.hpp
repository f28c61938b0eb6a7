// FP4 to wider formats in GPU registers, a word of codes at a time.
#pragma once

#include "fp4/core/scalar.hpp"
#include "fp4/core/vec.hpp"
#include "fp4/detail/ptx.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// One byte for each of the eight magnitudes.
struct byte_table {
  u32 first_four;
  u32 last_four;
};

/// Byte `Byte` of each magnitude, as `Format` holds it.
template <class Ops, class Format, int Byte>
FP4_HOST_DEVICE byte_table table_for() noexcept {
  u64 bytes = 0;
  FP4_UNROLL
  for (u8 code = 0; code < 8; ++code) bytes |= (u64{decode_e2m1<Format>(code)} >> 8 * Byte & 0xFF) << 8 * code;
  return {Ops::pin(static_cast<u32>(bytes)), static_cast<u32>(bytes >> 32)};
}

/// The table's bytes for codes 0 to 3 (`quad` 0) or 4 to 7 (`quad` 1) of a word: `prmt` takes four nibbles as indices.
template <class Ops>
FP4_HOST_DEVICE u32 look_up_magnitudes(byte_table table, u32 codes, int quad) noexcept {
  return Ops::permute(table.first_four, table.last_four, Ops::blend(codes, 0, 0x77777777) >> 16 * quad);
}

/// The same, with each code's sign in the top bit. The signs of odd lanes already are the top bits of the bytes of
/// `codes`, and those of even lanes are in `codes << 4`.
template <class Ops>
FP4_HOST_DEVICE u32 look_up_signed(byte_table table, u32 codes, int quad) noexcept {
  return look_up_magnitudes<Ops>(table, codes, quad) |
         (Ops::permute(codes << 4, codes, quad == 0 ? 0x5140 : 0x7362) & 0x80808080);
}

/// Two 16-bit numbers, from the first or last two of four high bytes and four low bytes.
template <class Ops>
FP4_HOST_DEVICE u32 join_bytes(u32 high, u32 low, int pair) noexcept {
  return Ops::permute(high, low, pair % 2 == 0 ? 0x1504 : 0x3726);
}

/// The 16-bit numbers for the codes in byte `pair` of a word. Pairs of one quad share their lookups once inlined.
template <class Ops>
FP4_HOST_DEVICE u32 look_up_pair(byte_table high, byte_table low, u32 codes, int pair) noexcept {
  return join_bytes<Ops>(look_up_signed<Ops>(high, codes, pair / 2), look_up_magnitudes<Ops>(low, codes, pair / 2),
                         pair);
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

/// The two codes in byte `pair` of `codes`, as half or bfloat16.
template <class Ops, class Format>
FP4_HOST_DEVICE u32 decode_pair(u32 codes, int pair) noexcept {
  if constexpr (is_same<Format, e5m10> ? Ops::has_e2m1_cvt : Ops::has_e2m1_to_bfloat16) {
    return decode_pair_in_hardware<Ops, Format>(codes, pair);
  } else if constexpr (is_same<Format, e5m10>) {  // its low bytes are all zero
    return join_bytes<Ops>(look_up_signed<Ops>(table_for<Ops, Format, 1>(), codes, pair / 2), 0, pair);
  } else {
    return look_up_pair<Ops>(table_for<Ops, Format, 1>(), table_for<Ops, Format, 0>(), codes, pair);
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
    } else if constexpr (Ops::has_e2m1_cvt && is_same<Format, e4m3fn> && N == 2) {
      words[i] = Ops::half_pair_to_e4m3(decode_pair<Ops, e5m10>(codes[0], 0));
    } else if constexpr (Ops::has_e2m1_cvt && is_same<Format, e4m3fn>) {
      words[i] = Ops::halves_to_e4m3(decode_pair<Ops, e5m10>(codes[i / 2], i % 2 * 2),
                                     decode_pair<Ops, e5m10>(codes[i / 2], i % 2 * 2 + 1));
    } else {
      words[i] = look_up_signed<Ops>(table_for<Ops, Format, 0>(), codes[i / 2], i % 2);
    }
  }
  return from_words<result>(words);
}

}  // namespace detail
FP4_END_NAMESPACE
