// Units: aligned pieces of up to 128 bits, each moved by one access. They count in nibbles whatever they hold.
//
// Data at any other address is cut from two units. A unit that reaches beyond a row is moved only in part, so no byte
// outside the row is touched.
#pragma once

#include "fp4/gpu/launch.hpp"
#include "fp4/view/elementwise.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <int Nibbles>
using unit = vec<float4_e2m1fn, Nibbles>;

/// How many nibbles `at` lies beyond a multiple of `Bytes`.
template <int Bytes, class T>
FP4_HOST_DEVICE int nibbles_past(place<T> at) noexcept {
  return static_cast<int>(address_of(at.bytes) % Bytes) * 2 + (is_packed<T> ? at.nibble : 0);
}

/// The nibbles from `shift` on of `low` followed by `high`. `shift` is less than a unit.
template <int Nibbles>
__device__ FP4_INLINE unit<Nibbles> cut(const unit<Nibbles>& low, const unit<Nibbles>& high, int shift) noexcept {
  if constexpr (Nibbles < 8) {
    return from_bits<unit<Nibbles>>((to_words(low)[0] | to_words(high)[0] << 4 * Nibbles) >> 4 * shift);
  } else {
    // Registers have no addresses, so whole words move by a selection for each bit of their distance.
    constexpr int count = Nibbles / 8;
    auto words = to_words(concat(low, high));
    FP4_UNROLL
    for (int step = count / 2; step >= 1; step /= 2) {
      FP4_UNROLL
      for (int i = 0; i < count + step; ++i) words[i] = (shift & 8 * step) != 0 ? words[i + step] : words[i];
    }
    array<u32, count> result;
    FP4_UNROLL
    for (int i = 0; i < count; ++i) result[i] = __funnelshift_r(words[i], words[i + 1], static_cast<u32>(4 * shift));
    return from_words<unit<Nibbles>>(result);
  }
}

/// Each lane holds consecutive units, and gets those that start `lead` nibbles earlier. Every lane must call it.
template <int Nibbles, int Count>
__device__ FP4_INLINE array<unit<Nibbles>, Count> start_earlier(array<unit<Nibbles>, Count> own, int lead) noexcept {
  auto previous = to_words(own[Count - 1]);
  FP4_UNROLL
  for (u32& word : previous.items) word = __shfl_up_sync(whole_warp, word, 1);
  if (lead == 0) return own;
  FP4_UNROLL
  for (int i = Count - 1; i >= 0; --i)
    own[i] = cut(i > 0 ? own[i - 1] : from_words<unit<Nibbles>>(previous), own[i], Nibbles - lead);
  return own;
}

/// An aligned address, and the nibbles of a row as counted from there. `Byte` is `u8`, const for reading. An `offset`
/// is in nibbles, and a multiple of a unit.
template <int Nibbles, class Byte>
struct unit_range {
  Byte* bytes;
  int begin;
  int end;

  [[nodiscard]] __device__ FP4_INLINE Byte* at(int offset) const noexcept {
    return bytes + static_cast<u32>(offset >> 1);
  }

  /// Whether the row has all of the units from offset `first` to offset `last`.
  [[nodiscard]] __device__ FP4_INLINE bool covers(int first, int last) const noexcept {
    return begin <= first && last <= end - Nibbles;
  }

  /// Nibbles outside the row are zero.
  [[nodiscard]] __device__ FP4_INLINE unit<Nibbles> load(int offset) const noexcept {
    if (covers(offset, offset)) return load_aligned<unit<Nibbles>>(at(offset));
    return offset < end ? load_part(*this, offset) : unit<Nibbles>{};
  }

  /// Nibbles outside the row stay, but no other thread may write a byte that the row shares.
  __device__ FP4_INLINE void store(int offset, const unit<Nibbles>& x) const noexcept {
    if (covers(offset, offset)) return store_aligned(at(offset), x);
    if (offset < end && offset > begin - Nibbles) store_part(*this, offset, x);
  }

 private:
  /// The bits that belong to the row, of the word at `offset`.
  [[nodiscard]] __device__ FP4_INLINE u32 mask_at(int offset) const noexcept {
    const auto below = [](int nibble) { return __funnelshift_lc(~0U, 0, static_cast<u32>(4 * larger(nibble, 0))); };
    return below(end - offset) & ~below(begin - offset);
  }

  __device__ FP4_NOINLINE static unit<Nibbles> load_part(unit_range row, int offset) noexcept {
    const u8* first = row.at(offset);
    words_for<unit<Nibbles>> words{};
    FP4_UNROLL
    for (int i = 0; i < (Nibbles + 7) / 8; ++i) {
      const u32 mask = row.mask_at(offset + 8 * i);
      if (Nibbles >= 8 && mask == ~0U) {
        words[i] = reinterpret_cast<const u32*>(first)[i];
      } else if (mask != 0) {
        FP4_UNROLL
        for (int byte = 0; byte < smaller(Nibbles / 2, 4); ++byte) {
          if ((mask & 0xFFU << 8 * byte) != 0) words[i] |= u32{first[4 * i + byte]} << 8 * byte;
        }
        words[i] &= mask;
      }
    }
    return from_words<unit<Nibbles>>(words);
  }

  __device__ FP4_NOINLINE static void store_part(unit_range row, int offset, unit<Nibbles> x) noexcept {
    u8* first = row.at(offset);
    const auto words = to_words(x);
    FP4_UNROLL
    for (int i = 0; i < (Nibbles + 7) / 8; ++i) {
      const u32 mask = row.mask_at(offset + 8 * i);
      if (Nibbles >= 8 && mask == ~0U) {
        reinterpret_cast<u32*>(first)[i] = words[i];
      } else if (mask != 0) {
        FP4_UNROLL
        for (int byte = 0; byte < smaller(Nibbles / 2, 4); ++byte) {
          const u32 own = mask >> 8 * byte & 0xFF;
          if (own == 0) continue;
          const u32 kept = own == 0xFF ? 0 : first[4 * i + byte] & ~own;
          first[4 * i + byte] = static_cast<u8>(kept | (words[i] >> 8 * byte & own));
        }
      }
    }
  }
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
