// Eight FP4 codes in a word, placed so that masks and rotations turn them into tensor-core operands.
//
// A code whose three low bits lie at the foot of a wider format's exponent, and whose sign lies at its top, is its own
// value in that format, but too small by the difference of the biases. Those are its "tiny" bits. Pairs of 16-bit
// lanes:
//
//   bfloat16  s......eem......   pairs 0, 1 and 2 are the word rotated by 0, 3 and 6 bits
//   half      s...eem.........   pairs 0 and 1 are the word rotated by 0 and 3 bits
//
// The other pairs take the bits that are left, and one multiplication spreads them out. For e4m3, `s..eem..`, the first
// four lanes lie in place, and the others are the exclusive-or of two rotations.
#pragma once

#include "fp4/core/cast.hpp"
#include "fp4/core/registers.hpp"

namespace FP4_NAMESPACE {

namespace detail {

template <class Format>
inline constexpr u32 tiny_mask = in_each_lane<Format>(Format::sign_mask | 7U << (Format::mantissa_bits - 1));

/// Tiny bits are 2^-this times the code.
template <class Format>
inline constexpr int tiny_shortfall = Format::bias - e2m1fn::bias;

FP4_HOST_DEVICE constexpr u32 rotate_left(u32 word, int bits) noexcept {
  return word << (bits & 31) | word >> (-bits & 31);
}

/// A pair of 16-bit lanes is the word rotated right, or else the bits under `field` in each lane times `spread`.
struct pair_source {
  int rotation;
  u32 field = 0;
  u32 spread = 0;
};

template <class Format>
FP4_HOST_DEVICE constexpr pair_source source_of_pair(int pair) noexcept {
  if (pair < (is_same<Format, e8m7> ? 3 : 2)) return {3 * pair};
  if (is_same<Format, e8m7>) return {0, 0x1B, 0x888};
  return pair == 2 ? pair_source{0, 0x1B, 0x1280} : pair_source{0, 0x1E0, 0x122};
}

/// Word `index` of the tiny bits of all eight codes.
template <class Format>
FP4_HOST_DEVICE constexpr u32 tiny_word(u32 placed, int index) noexcept {
  if constexpr (Format::width == 8) {
    return (index == 0 ? placed : rotate_left(placed, 2) ^ rotate_left(placed, 4)) & tiny_mask<Format>;
  } else {
    const pair_source from = source_of_pair<Format>(index);
    return (from.field == 0 ? rotate_left(placed, -from.rotation) : (placed & both_halves(from.field)) * from.spread) &
           tiny_mask<Format>;
  }
}

template <class Format>
FP4_HOST_DEVICE constexpr u32 tiny_bits_of(u32 code) noexcept {
  return (code & 8) << (Format::width - 4) | (code & 7) << (Format::mantissa_bits - 1);
}

template <class Format>
FP4_HOST_DEVICE constexpr u32 code_of_tiny_bits(u32 bits) noexcept {
  return (bits >> (Format::width - 4) & 8) | (bits >> (Format::mantissa_bits - 1) & 7);
}

/// The products carry, so they are undone by a table: byte c % 8 of word c / 8 has the field that gives code c, less
/// its trailing zeros.
template <class Format, int Pair>
FP4_ANY_TARGET consteval array<u64, 2> fields_of_codes() noexcept {
  const u32 field = source_of_pair<Format>(Pair).field;
  array<u64, 2> table{};
  for (u32 bits = field; bits != 0; bits = (bits - 1) & field) {
    const u32 code = code_of_tiny_bits<Format>(tiny_word<Format>(bits, Pair));
    table[code / 8] |= u64{bits / larger(field & -field, 1U)} << code % 8 * 8;
  }
  return table;
}

/// The bits that stand for the code in lane `Lane` of a word of 16-bit lanes, and for those after it.
template <class Format, int Lane = 0>
FP4_HOST_DEVICE constexpr u32 place_codes(u32 codes) noexcept {
  if constexpr (Lane == 8) {
    return 0;
  } else {
    constexpr pair_source to = source_of_pair<Format>(Lane / 2);
    constexpr array<u64, 2> fields = fields_of_codes<Format, Lane / 2>();
    const u32 code = codes >> 4 * Lane & 15;
    const u32 bits = to.field == 0
                         ? tiny_bits_of<Format>(code)
                         : static_cast<u8>((code < 8 ? fields[0] : fields[1]) >> code % 8 * 8) * (to.field & -to.field);
    return rotate_left(bits, to.rotation + Lane % 2 * 16) | place_codes<Format, Lane + 1>(codes);
  }
}

FP4_HOST_DEVICE constexpr u32 place_codes_in_bytes(u32 codes) noexcept {
  array<u32, 2> tiny{};
  FP4_UNROLL
  for (int lane = 0; lane < 8; ++lane) tiny[lane / 4] |= tiny_bits_of<e4m3fn>(codes >> 4 * lane) << lane % 4 * 8;
  // What the free bits, 0, 1, 5 and 6 of each byte, must add to the second word. Bit 0 reaches two places in it.
  const u32 missing = tiny[1] ^ tiny_word<e4m3fn>(tiny[0], 1);
  return tiny[0] | (missing >> 2 & 0x22222222) | (missing >> 4 & 0x01010101) |
         rotate_left((missing ^ missing >> 2) & 0x04040404, -4);
}

template <class Format>
struct placed_codes {
  static_assert(is_one_of<Format, e8m7, e5m10, e4m3fn>, "tensor-core operands are bfloat16, half or e4m3");
  using format = Format;
  u32 bits;
};

template <class T>
concept is_placed = is_same<T, placed_codes<typename T::format>>;

}  // namespace detail

/// Eight codes in four bytes, placed for `mma_decoder` to decode to `T`: bfloat16, half or e4m3. `cast` makes one from
/// a `float4_e2m1fn_x8` and back. The bits are the same on every target, but may change between versions, so keep them
/// out of files.
template <class T>
using mma_codes = detail::placed_codes<detail::format_of<T>>;

template <class To, class From>
  requires detail::is_placed<To>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept {
  const auto codes = reinterpret<detail::u32>(cast<float4_e2m1fn_x8>(from));
  if constexpr (To::format::width == 8) {
    return {detail::place_codes_in_bytes(codes)};
  } else {
    return {detail::place_codes<typename To::format>(codes)};
  }
}

template <class To, class From>
  requires detail::is_placed<From> && (!detail::is_placed<To>)
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept {
  using namespace detail;
  using format = From::format;
  constexpr int per_word = 32 / format::width;
  u32 codes = 0;
  FP4_UNROLL
  for (int lane = 0; lane < 8; ++lane)
    codes |= code_of_tiny_bits<format>(tiny_word<format>(from.bits, lane / per_word) >> lane % per_word * format::width)
             << 4 * lane;
  return cast<To>(from_bits<float4_e2m1fn_x8>(codes));
}

}  // namespace FP4_NAMESPACE
