// FP4 to wider formats in GPU registers, by tables that `prmt` looks up four codes at a time.
#pragma once

#include "fp4/core/registers.hpp"
#include "fp4/core/scalar.hpp"

namespace FP4_NAMESPACE::detail {

/// One byte for each of the eight magnitudes.
struct byte_table {
  u32 first_four;
  u32 last_four;
};

/// Byte `Byte` of what the eight codes from `First` on convert to.
template <class Ops, class To, int Byte, class Rounding = to_nearest_t, int First = 0>
FP4_HOST_DEVICE byte_table table_for() noexcept {
  constexpr u64 bytes = bit_cast<array<u64, 2>>(parts_of_codes<u8, 16, To, Rounding>(8 * Byte))[First / 8];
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

/// FP4 to half, bfloat16 or any format of a byte.
template <class Ops, class To, class Rounding, int N>
FP4_HOST_DEVICE registers<To, N> look_up_codes(const registers<e2m1fn, N>& codes) noexcept {
  return make_registers<To, N>([&](int i) {
    if constexpr (is_same<To, e5m10>) {  // its low bytes are all zero
      return join_bytes<Ops>(look_up_signed<Ops>(table_for<Ops, To, 1>(), codes[i / 4], i % 4 / 2), 0, i);
    } else if constexpr (is_same<To, e8m7>) {
      return look_up_pair<Ops>(table_for<Ops, To, 1>(), table_for<Ops, To, 0>(), codes[i / 4], i % 4);
    } else if constexpr (is_one_of<To, e4m3fn, e5m2>) {
      return look_up_signed<Ops>(table_for<Ops, To, 0>(), codes[i / 2], i % 2);
    } else if constexpr (is_same<To, e8m0fnu>) {
      return look_up_magnitudes<Ops>(table_for<Ops, To, 0, Rounding>(), codes[i / 2], i % 2);
    } else {
      // A selector with its top bit set fills the byte with a sign, which then chooses between two tables.
      const u32 word = codes[i / 2];
      const u32 negative = Ops::permute(word << 4, word, i % 2 == 0 ? 0xD9C8 : 0xFBEA);
      return Ops::blend(look_up_magnitudes<Ops>(table_for<Ops, To, 0, Rounding, 8>(), word, i % 2),
                        look_up_magnitudes<Ops>(table_for<Ops, To, 0, Rounding>(), word, i % 2), negative);
    }
  });
}

}  // namespace FP4_NAMESPACE::detail
