// Lanes as a GPU holds them: packed into 32-bit words. Seen as a vec, the compiler would take them apart.
#pragma once

#include "fp4/arch/ptx.hpp"
#include "fp4/core/vec.hpp"

namespace FP4_NAMESPACE::detail {

/// An even number of lanes, the first lowest. The bits after the last lane mean nothing.
template <class Format, int N>
struct registers {
  static constexpr int count = (N * lane_bits<Format> + 31) / 32;
  array<u32, count> words;

  FP4_HOST_DEVICE constexpr u32& operator[](int i) noexcept { return words[i]; }
  /// Zero beyond the last word.
  FP4_HOST_DEVICE constexpr u32 operator[](int i) const noexcept { return i < count ? words[i] : 0; }
};

/// Word i is `word(i)`.
template <class Format, int N, class Word>
FP4_HOST_DEVICE registers<Format, N> make_registers(const Word& word) noexcept {
  registers<Format, N> result;
  FP4_UNROLL
  for (int i = 0; i < result.count; ++i) result[i] = word(i);
  return result;
}

/// The lanes of a number or a vec, and a zero after an odd number of them.
template <class T>
FP4_HOST_DEVICE auto to_registers(const T& value) noexcept {
  const auto words = to_words(value);
  return make_registers<format_of<T>, (lanes_of<T> + 1) / 2 * 2>(
      [&](int i) { return i < size_of<words_for<T>> / 4 ? words[i] : 0; });
}

template <class T, class Format, int N>
FP4_HOST_DEVICE T from_registers(const registers<Format, N>& x) noexcept {
  words_for<T> words;
  FP4_UNROLL
  for (int i = 0; i < size_of<words_for<T>> / 4; ++i) words[i] = x[i];
  return from_words<T>(words);
}

/// A 16-bit pattern in both halves of a word.
FP4_HOST_DEVICE constexpr u32 both_halves(u32 bits) noexcept { return bits * 0x10001; }

/// A pattern in each lane of a word.
template <class Format>
FP4_HOST_DEVICE constexpr u32 in_each_lane(u32 bits) noexcept {
  return bits * (~0U / (~0U >> (32 - lane_bits<Format>)));
}

/// The `index`-th 16 bits: a lane of half or bfloat16, or a pair of bytes.
template <class Ops, class Format, int N>
FP4_HOST_DEVICE u16 half_word(const registers<Format, N>& x, int index) noexcept {
  return index % 2 == 0 ? Ops::low_half(x[index / 2]) : Ops::high_half(x[index / 2]);
}

/// Byte `Byte` of each of four lanes of 16 or 32 bits, from lane `4 * quad` on.
template <class Ops, int Byte, class Format, int N>
FP4_HOST_DEVICE u32 gather_bytes(const registers<Format, N>& x, int quad) noexcept {
  if constexpr (lane_bits<Format> == 16) {
    return Ops::permute(x[2 * quad], x[2 * quad + 1], 0x6420 + 0x1111 * Byte);
  } else {
    const u32 first = Ops::permute(x[4 * quad], x[4 * quad + 1], 0x40 + 0x11 * Byte);
    if (4 * quad + 2 >= N) return first;
    return Ops::permute(first, Ops::permute(x[4 * quad + 2], x[4 * quad + 3], 0x40 + 0x11 * Byte), 0x5410);
  }
}

}  // namespace FP4_NAMESPACE::detail
