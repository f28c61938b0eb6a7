// The lookup tables of the SIMD loops. The codec fills them at compile time, so no rounding rule is restated here.
#pragma once

#include "fp4/core/scalar.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

template <class T, int N, class Entry>
constexpr array<T, N> tabulate(Entry entry) noexcept {
  array<T, N> table{};
  for (int i = 0; i < N; ++i) table[i] = static_cast<T>(entry(static_cast<u32>(i)));
  return table;
}

/// The `Byte`-th highest byte of each code's value in `Format`. No value needs more than two.
template <class Format, int Byte>
constexpr auto value_bytes = tabulate<u8, 16>(
    [](u32 code) { return decode_e2m1<Format>(static_cast<u8>(code)) >> (Format::width - 8 - 8 * Byte); });

/// A pattern of an 8-bit or 16-bit format, at the top of 16 bits.
template <class Format>
constexpr u32 as_word(u32 bits) noexcept {
  return bits << (16 - Format::width);
}

template <class Format, class Rounding>
constexpr u32 magnitude_code(u32 word, bool negative) noexcept {
  const auto bits = static_cast<bits_t<Format>>((word | (negative ? 0x8000U : 0U)) >> (16 - Format::width));
  return recode<e2m1fn, Format>(bits, Rounding{}) & 7U;
}

// For 16-entry lookups. Every rounding boundary is a multiple of a quarter of a binade. Quarters are counted so that
// quarter 1 starts at 0.25 and quarter 19, the last that matters, at 6.
inline constexpr u8 first_quarter_in_table = 4;
inline constexpr u8 last_quarter = 19;

/// A magnitude's quarter is `(2 * bits - origin) >> shift`.
template <class Format>
struct quarters {
  static constexpr int shift = Format::mantissa_bits - 1;
  static constexpr auto origin = static_cast<bits_t<Format>>(2 * power_of_two<Format>(-2) - (1 << shift));
};

/// The code of the numbers inside a quarter.
template <class Rounding>
constexpr u32 code_of_quarter(u32 quarter) noexcept {
  return recode<e2m1fn, e8m23>((quarters<e8m23>::origin + (quarter << quarters<e8m23>::shift)) / 2 + 1, Rounding{});
}

/// The code for each quarter in the table, less that of quarter 1, which the loop adds.
template <class Rounding>
constexpr auto codes_by_quarter = tabulate<u8, 16>(
    [](u32 i) { return code_of_quarter<Rounding>(i + first_quarter_in_table) - code_of_quarter<Rounding>(1); });

/// For 128-entry lookups. A 16-bit number comes down to a 7-bit key: the bits of its low byte that matter, whether
/// the others are zero, and the class of its high byte.
template <class Format>
struct keys {
  static constexpr int low_bits = larger(10 - Format::mantissa_bits, 0);
  static constexpr int class_bits = 6 - low_bits;
  // High bytes that cover 0.25 to 8 each have a class. The others are 0, tiny, large, infinity's, and beyond.
  static constexpr u32 first = power_of_two<Format>(-2) >> 8;
  static constexpr u32 last = (power_of_two<Format>(3) - 1U) >> 8;
  static constexpr u32 top = Format::max_ordered >> 8;
  static constexpr u32 large_class = last - first + 3;

  static constexpr u32 class_of(u32 high) noexcept {
    if (high < first) return smaller(high, 1U);
    return high <= last ? high - first + 2 : large_class + (high >= top ? 1 : 0) + (high > top ? 1 : 0);
  }

  /// One of the numbers with this key.
  static constexpr u32 word_of(u32 key) noexcept {
    u32 high = 0;
    while (high < 0x7F && class_of(high) != key % (1U << class_bits)) ++high;
    return high << 8 | (key >> (class_bits + 1) << (8 - low_bits) & 0xFF) | (key >> class_bits & 1);
  }
};

template <class Format>
constexpr auto classes = tabulate<u8, 128>(keys<Format>::class_of);

/// The code for each key, or for each magnitude of an 8-bit format. Bit 3 tells whether the number's sign carries over.
template <class Format, class Rounding, bool Negative, bool SignedZero>
constexpr auto codes_by_key = tabulate<u8, 128>([](u32 key) {
  u32 word = key << 8;
  if constexpr (Format::width == 16) word = keys<Format>::word_of(key);
  const bool keeps_sign = word <= as_word<Format>(Format::max_ordered) && (SignedZero || word != 0);
  return magnitude_code<Format, Rounding>(word, Negative) | (keeps_sign ? 8U : 0U);
});

// The 16-bit value of a code that is not zero is one of its block's two multiples, 1 or 1.5 times the unit, with the
// code's exponent and sign added.

/// The two byte indices of the multiple for a code, where each block has four bytes of them.
constexpr u32 multiple_bytes(u32 code, u32 block) noexcept {
  return 0x0100 + 0x0202 * (2 * block + (code % 8 > 2 ? code % 2 : 0));
}

template <class Format>
constexpr u32 beyond_multiple(u32 code) noexcept {
  const u32 value = decode_e2m1<Format>(static_cast<u8>(code)) & ~u32{Format::mantissa_mask};
  return code % 8 == 0 ? value : value - power_of_two<Format>(0);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
