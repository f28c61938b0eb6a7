// A chunk is what a thread moves in one access: up to 128 bits, at an address that is a multiple of its size.
//
// Data at any other address is cut from two chunks. A chunk that reaches beyond a row is moved only in part, so no byte
// outside the row is touched. Positions in this file count bits, as shifts do.
#pragma once

#include "fp4/view/packing.hpp"
#include "fp4/warp/shuffle.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE::detail {

inline constexpr int widest_chunk = 128;

template <int Bits>
using chunk = vec<uint_t<smaller(Bits, 32)>, (Bits + 31) / 32>;

/// The elements in the widest chunk.
template <class T>
inline constexpr int chunk_lanes = widest_chunk / element_bits<T>;

/// The size of the chunks that make up `N` elements.
template <class T, int N>
inline constexpr int chunk_bits = smaller(N * element_bits<T>, widest_chunk);

/// How far `at` lies beyond the start of a chunk.
template <int Bits, class T>
FP4_HOST_DEVICE int bits_past(place<T> at) noexcept {
  return static_cast<int>(address_of(at.bytes) % (Bits / 8)) * 8 + (is_packed<T> ? 4 * at.nibble : 0);
}

/// The bits from `shift` on of `low` followed by `high`. `shift` is less than a chunk.
template <class Chunk>
FP4_DEVICE Chunk cut(const Chunk& low, const Chunk& high, int shift) noexcept {
  if constexpr (sizeof(Chunk) < 4) {
    return from_bits<Chunk>((u32{low[0]} | u32{high[0]} << 8 * sizeof(Chunk)) >> shift);
  } else {
    // Registers have no addresses, so whole words move by a selection for each bit of their distance.
    constexpr int count = Chunk::size();
    auto words = concat(low, high);
    FP4_UNROLL
    for (int step = count / 2; step >= 1; step /= 2) {
      FP4_UNROLL
      for (int i = 0; i < count + step; ++i) words[i] = (shift & 32 * step) != 0 ? words[i + step] : words[i];
    }
    Chunk result;
    FP4_UNROLL
    for (int i = 0; i < count; ++i) result[i] = shift_pair_right(words[i], words[i + 1], shift);
    return result;
  }
}

/// The lanes hold consecutive chunks, and each gets those that start `lead` bits earlier. Every lane must call it.
template <class Chunk, int Count>
FP4_DEVICE array<Chunk, Count> start_earlier(array<Chunk, Count> own, int lead) noexcept {
  const Chunk previous = warp::shuffle_up(own[Count - 1], 1);
  if (lead == 0) return own;
  FP4_UNROLL
  for (int i = Count - 1; i >= 0; --i) own[i] = cut(i > 0 ? own[i - 1] : previous, own[i], 8 * size_of<Chunk> - lead);
  return own;
}

/// The address of a chunk, and the bits of a row as counted from there. `Byte` is `u8`, const for reading. An `offset`
/// is a multiple of a chunk.
template <int Bits, class Byte>
struct chunked_row {
  Byte* bytes;
  int begin;
  int end;

  [[nodiscard]] FP4_DEVICE Byte* at(int offset) const noexcept { return bytes + static_cast<u32>(offset >> 3); }

  /// Whether the row has all of the chunks from offset `first` to offset `last`.
  [[nodiscard]] FP4_DEVICE bool covers(int first, int last) const noexcept {
    return begin <= first && last <= end - Bits;
  }

  /// Bits outside the row are zero.
  [[nodiscard]] FP4_DEVICE chunk<Bits> load(int offset) const noexcept {
    if (covers(offset, offset)) return load_aligned<chunk<Bits>>(at(offset));
    return offset < end ? load_part(*this, offset) : chunk<Bits>{};
  }

  /// Bits outside the row stay, but no other thread may write a byte that the row shares.
  FP4_DEVICE void store(int offset, const chunk<Bits>& x) const noexcept {
    if (covers(offset, offset)) return store_aligned(at(offset), x);
    if (offset < end && offset > begin - Bits) store_part(*this, offset, x);
  }

  /// Stores chunks that start `step` bits apart, from offset 0 on.
  template <int Count>
  FP4_DEVICE void store_all(int step, const array<chunk<Bits>, Count>& x) const noexcept {
    if (Count > 1 && holds_for_active_lanes(covers(0, (Count - 1) * step))) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) store_aligned(at(i * step), x[i]);
    } else {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) store(i * step, x[i]);
    }
  }

 private:
  /// The bits that belong to the row, of the word at `offset`.
  [[nodiscard]] FP4_DEVICE u32 mask_at(int offset) const noexcept {
    return lowest_bits(end - offset) & ~lowest_bits(begin - offset);
  }

  FP4_DEVICE_NOINLINE static chunk<Bits> load_part(chunked_row row, int offset) noexcept {
    const u8* first = row.at(offset);
    words_for<chunk<Bits>> words{};
    FP4_UNROLL
    for (int i = 0; i < chunk<Bits>::size(); ++i) {
      const u32 mask = row.mask_at(offset + 32 * i);
      if (Bits >= 32 && mask == ~0U) {
        words[i] = reinterpret_cast<const u32*>(first)[i];
      } else if (mask != 0) {
        FP4_UNROLL
        for (int byte = 0; byte < smaller(Bits / 8, 4); ++byte) {
          if ((mask & 0xFFU << 8 * byte) != 0) words[i] |= u32{first[4 * i + byte]} << 8 * byte;
        }
        words[i] &= mask;
      }
    }
    return from_words<chunk<Bits>>(words);
  }

  FP4_DEVICE_NOINLINE static void store_part(chunked_row row, int offset, chunk<Bits> x) noexcept {
    u8* first = row.at(offset);
    const auto words = to_words(x);
    FP4_UNROLL
    for (int i = 0; i < chunk<Bits>::size(); ++i) {
      const u32 mask = row.mask_at(offset + 32 * i);
      if (Bits >= 32 && mask == ~0U) {
        reinterpret_cast<u32*>(first)[i] = words[i];
      } else if (mask != 0) {
        FP4_UNROLL
        for (int byte = 0; byte < smaller(Bits / 8, 4); ++byte) {
          const u32 own = mask >> 8 * byte & 0xFF;
          if (own == 0) continue;
          const u32 kept = own == 0xFF ? 0 : first[4 * i + byte] & ~own;
          first[4 * i + byte] = static_cast<u8>(kept | (words[i] >> 8 * byte & own));
        }
      }
    }
  }
};

}  // namespace FP4_NAMESPACE::detail
#endif
