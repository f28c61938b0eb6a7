// The primitives for AVX-512. The comments here are the contract for every instruction set.
#pragma once

#include "fp4/cpu/simd/common.hpp"

#if defined(FP4_SIMD_X86)
#define FP4_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni,avx2,fma,f16c")))
#if !defined(__clang__) && \
    __GNUC__ < 13  // nvcc 13.0's host compiler warns about the intrinsics' own undefined operands
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace FP4_NAMESPACE::detail {
namespace {
namespace avx512 {

inline constexpr int width = 64;
#include "fp4/cpu/simd/vectors.inc"

template <class V>
FP4_SIMD __m512i raw(V x) noexcept {
  return as<__m512i>(x);
}

FP4_X86_EXACT(add, "vaddps")
FP4_X86_EXACT(subtract, "vsubps")
FP4_X86_EXACT(multiply, "vmulps")
FP4_X86_EXACT(divide, "vdivps")
FP4_SIMD f32v multiply_add(f32v a, f32v b, f32v c) noexcept { return _mm512_fmadd_ps(a, b, c); }
FP4_SIMD f32v to_floats(i32v x) noexcept { return _mm512_cvtepi32_ps(raw(x)); }
FP4_SIMD i32v truncate_floats(f32v x) noexcept { return as<i32v>(_mm512_cvttps_epi32(x)); }
FP4_SIMD f32v halves_to_floats(narrow_u16v x) noexcept { return _mm512_cvtph_ps(as<__m256i>(x)); }
FP4_SIMD narrow_u16v floats_to_halves(f32v x) noexcept { return as<narrow_u16v>(_mm512_maskz_cvtps_ph(0xFFFF, x, 0)); }

/// Whether any bit is set.
FP4_SIMD bool any(u32v x) noexcept { return _mm512_test_epi32_mask(raw(x), raw(x)) != 0; }
FP4_SIMD u16v subtract_saturated(u16v a, u16v b) noexcept { return as<u16v>(_mm512_subs_epu16(raw(a), raw(b))); }

FP4_SIMD u8v subtract_saturated(u8v a, u8v b) noexcept { return as<u8v>(_mm512_subs_epu8(raw(a), raw(b))); }

/// Shifts right by 0 to 3 nibbles. A multiplication does it, since shifts compete with permutes for the same units.
FP4_SIMD u16v nibbles_down(u16v x, int count) noexcept {
  return count == 0 ? x
                    : as<u16v>(_mm512_mulhi_epu16(raw(x), _mm512_set1_epi16(static_cast<i16>(0x10000 >> 4 * count))));
}

/// The first `float_lanes` bytes, with their signs extended.
FP4_SIMD narrow_u16v widen_bytes(u8x16 x) noexcept { return as<narrow_u16v>(_mm256_cvtepi8_epi16(as<__m128i>(x))); }
FP4_SIMD u32v widen_words(narrow_u16v x) noexcept { return as<u32v>(_mm512_cvtepu16_epi32(as<__m256i>(x))); }

FP4_SIMD u16v join_halves(narrow_u16v a, narrow_u16v b) noexcept {
  return as<u16v>(_mm512_inserti64x4(_mm512_castsi256_si512(as<__m256i>(a)), as<__m256i>(b), 1));
}

/// The first `count` bytes and zeros. `count` is from 1 to `width`.
FP4_SIMD u8v read_first(const u8* source, i64 count) noexcept {
  return as<u8v>(_mm512_maskz_loadu_epi8(~u64{0} >> (width - count), source));
}
FP4_SIMD void write_first(u8* target, u8v x, i64 count) noexcept {
  _mm512_mask_storeu_epi8(target, ~u64{0} >> (width - count), raw(x));
}
/// Writes past the caches, to a multiple of `width`.
FP4_SIMD void stream(u8* target, u8v x) noexcept { _mm512_stream_si512(reinterpret_cast<__m512i*>(target), raw(x)); }

/// The lane of {a, b} that each lane of a result of `zip` or `unzip` takes.
template <class Lane, bool Zip, u32 Half>
constexpr auto shuffle_order = tabulate<Lane, width / size_of<Lane>>([](u32 i) {
  constexpr u32 lanes = width / sizeof(Lane);
  return Zip ? Half * lanes / 2 + i / 2 + i % 2 * lanes : 2 * i + Half;
});

template <bool Zip, u32 Half, class V>
FP4_SIMD V shuffle(V a, V b) noexcept {
  constexpr int size = sizeof(a[0]);
  const auto order = read<__m512i>(&shuffle_order<uint_t<8 * size>, Zip, Half>);
  if constexpr (size == 1) {
    return as<V>(_mm512_permutex2var_epi8(raw(a), order, raw(b)));
  } else if constexpr (size == 2) {
    return as<V>(_mm512_permutex2var_epi16(raw(a), order, raw(b)));
  } else if constexpr (size == 4) {
    return as<V>(_mm512_permutex2var_epi32(raw(a), order, raw(b)));
  } else {
    return as<V>(_mm512_permutex2var_epi64(raw(a), order, raw(b)));
  }
}

/// a0 b0 a1 b1 ...
template <class V>
FP4_SIMD two<V> zip(V a, V b) noexcept {
  return {shuffle<true, 0>(a, b), shuffle<true, 1>(a, b)};
}

/// The even lanes of a and then b, and the odd lanes.
template <class V>
FP4_SIMD two<V> unzip(V a, V b) noexcept {
  return {shuffle<false, 0>(a, b), shuffle<false, 1>(a, b)};
}

// A quad is 128 bits. Shuffles that stay within one run twice as often as those that cross, so hot loops prefer them.

/// Each byte of `order` is below 16, or is 128 for a zero.
FP4_SIMD u8v shuffle_within_quads(u8v x, u8v order) noexcept {
  return as<u8v>(_mm512_shuffle_epi8(raw(x), raw(order)));
}
FP4_SIMD u8v repeat_quad(const void* source) noexcept { return as<u8v>(_mm512_broadcast_i32x4(read<__m128i>(source))); }

/// This set needs it only for 32-bit lanes.
template <class V>
FP4_SIMD two<V> unzip_within_quads(V a, V b) noexcept {
  static_assert(sizeof(a[0]) == 4);
  return {as<V>(_mm512_shuffle_ps(as<__m512>(a), as<__m512>(b), 0x88)),
          as<V>(_mm512_shuffle_ps(as<__m512>(a), as<__m512>(b), 0xDD))};
}

/// `unzip` of 128-bit lanes.
FP4_SIMD two<u32v> unzip_quads(u32v a, u32v b) noexcept {
  return {as<u32v>(_mm512_shuffle_i32x4(raw(a), raw(b), 0x88)), as<u32v>(_mm512_shuffle_i32x4(raw(a), raw(b), 0xDD))};
}

/// The lanes of a quad of a and then those of b, clamped to a signed byte.
FP4_SIMD u8v narrow_within_quads(i16v a, i16v b) noexcept { return as<u8v>(_mm512_packs_epi16(raw(a), raw(b))); }

/// After 2 or 4 vectors were narrowed within quads into one: all the bytes from the first, then from the second, ...
template <int Sources>
FP4_SIMD u8v in_source_order(u8v x) noexcept {
  static constexpr auto order = tabulate<u32, 16>([](u32 i) {
    constexpr u32 per_quad = 4 / Sources;
    return i / per_quad % 4 * 4 + i / per_quad / 4 * per_quad + i % per_quad;
  });
  return as<u8v>(_mm512_permutexvar_epi32(read<__m512i>(&order), raw(x)));
}

/// Packs the codes of a and then b, whose high nibbles are zero.
FP4_SIMD u8v join_nibbles(u8v a, u8v b) noexcept {
  const __m512i by_1_and_16 = _mm512_set1_epi16(0x1001);
  return shuffle<false, 0>(as<u8v>(_mm512_maddubs_epi16(raw(a), by_1_and_16)),
                           as<u8v>(_mm512_maddubs_epi16(raw(b), by_1_and_16)));
}

/// The table's entry for the low nibble of each byte.
FP4_SIMD u8v look_up(const array<u8, 16>& table, u8v x) noexcept {
  return as<u8v>(_mm512_permutexvar_epi8(raw(x), raw(repeat_quad(&table))));
}

FP4_SIMD u8x16 shuffle_16(u8x16 x, u8x16 order) noexcept {
  return as<u8x16>(_mm_shuffle_epi8(as<__m128i>(x), as<__m128i>(order)));
}

/// `float_lanes` codes, each in the low nibble of a lane under arbitrary bits.
FP4_SIMD u32v spread_nibbles(const u8* codes) noexcept {
  const u32v positions = {0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60};
  return as<u32v>(_mm512_multishift_epi64_epi8(raw(positions), _mm512_set1_epi64(read<i64>(codes))));
}

inline constexpr auto float_bits =
    tabulate<u32, 16>([](u32 code) { return decode_e2m1<e8m23>(static_cast<u8>(code)); });

/// The value of the code in the low nibble of each lane.
FP4_SIMD f32v decode_floats(u32v codes) noexcept {
  return _mm512_permutexvar_ps(raw(codes), read<__m512>(&float_bits));
}

inline constexpr auto bfloat16_bits =
    tabulate<u16, 32>([](u32 code) { return decode_e2m1<e8m7>(static_cast<u8>(code)); });

/// The values of the codes in the low nibbles of the two halves of each lane.
FP4_SIMD two<f32v> decode_float_pairs(u16v codes) noexcept {
  const auto pairs = as<u32v>(_mm512_permutexvar_epi16(raw(codes), read<__m512i>(&bfloat16_bits)));
  return {as<f32v>(pairs << 16), as<f32v>(pairs & 0xFFFF0000)};
}

/// Adds to each lane the products of its four bytes. Those of `a` are below 64.
FP4_SIMD i32v dot_bytes(i32v sums, u8v a, i8v b) noexcept {
  return as<i32v>(_mm512_dpbusd_epi32(raw(sums), raw(a), raw(b)));
}

// Only this set looks 128 entries up at once, which halves the work of encoding. See `keys`.
inline constexpr bool has_wide_lookup = true;

FP4_SIMD __m512i look_up_wide(const array<u8, 128>& table, __m512i keys) noexcept {
  return _mm512_permutex2var_epi8(read<__m512i>(&table[0]), keys, read<__m512i>(&table[64]));
}

/// The codes of numbers with these high and low bytes.
template <class Format, class Rounding, bool SignedZero>
FP4_SIMD u8v encode_by_key(u8v high, [[maybe_unused]] u8v low) noexcept {
  constexpr int merge_bits = 0xF8;  // a | (b & c)
  constexpr int keep_bits = 0xE0;   // a & (b | c)
  __m512i key = raw(high);
  if constexpr (Format::width == 16) {
    using k = keys<Format>;
    key = look_up_wide(classes<Format>, key);
    const __mmask64 inexact = _mm512_test_epi8_mask(raw(low), _mm512_set1_epi8(static_cast<char>(0xFF >> k::low_bits)));
    key = _mm512_mask_add_epi8(key, inexact, key, _mm512_set1_epi8(1 << k::class_bits));
    if constexpr (k::low_bits != 0) {
      key = _mm512_ternarylogic_epi32(key, raw(as<u16v>(low) >> 1), _mm512_set1_epi8(0x80 - (2 << k::class_bits)),
                                      merge_bits);
    }
  }
  __m512i codes = look_up_wide(codes_by_key<Format, Rounding, false, SignedZero>, key);
  if constexpr (is_one_of<Rounding, upward_t, downward_t>) {
    codes = _mm512_mask_mov_epi8(codes, _mm512_movepi8_mask(raw(high)),
                                 look_up_wide(codes_by_key<Format, Rounding, true, SignedZero>, key));
  }
  return as<u8v>(_mm512_ternarylogic_epi32(codes, raw(as<u16v>(high) >> 4), _mm512_set1_epi8(7), keep_bits));
}

/// The low halves of the lanes of a and b in turn, and the high halves.
template <u32 HalfSize>
FP4_SIMD two<u8v> split_lanes(u8v a, u8v b) noexcept {
  static constexpr auto swap_halves = tabulate<u8, 64>([](u32 i) { return i % 16 ^ HalfSize; });
  const __m512i order = unseen(read<__m512i>(&swap_halves));
  constexpr __mmask64 low = HalfSize == 1 ? 0x5555555555555555 : 0x3333333333333333;
  return {as<u8v>(_mm512_mask_shuffle_epi8(raw(a), ~low, raw(b), order)),
          as<u8v>(_mm512_mask_shuffle_epi8(raw(b), low, raw(a), order))};
}

template <class Format, class Rounding, bool SignedZero>
FP4_SIMD u8v encode_words_by_key(u16v a, u16v b) noexcept {
  static constexpr auto in_order = tabulate<u8, 64>([](u32 i) { return i % 32 * 2 + i / 32; });
  const two<u8v> bytes = split_lanes<1>(as<u8v>(a), as<u8v>(b));
  return as<u8v>(_mm512_permutexvar_epi8(read<__m512i>(&in_order),
                                         raw(encode_by_key<Format, Rounding, SignedZero>(bytes.second, bytes.first))));
}

template <bool Exact>
FP4_SIMD u8v high_halves_in_turn(f32v a, f32v b) noexcept {
  const two<u8v> halves = split_lanes<2>(as<u8v>(a), as<u8v>(b));
  return Exact ? halves.second : halves.second | as<u8v>(at_most_one(as<u16v>(halves.first)));
}

template <class Rounding, bool SignedZero, bool Exact>
FP4_SIMD u8v encode_floats_by_key(f32v a, f32v b, f32v c, f32v d) noexcept {
  static constexpr auto in_order = tabulate<u8, 64>([](u32 i) { return i % 16 * 4 + i / 16; });
  const two<u8v> bytes = split_lanes<1>(high_halves_in_turn<Exact>(a, c), high_halves_in_turn<Exact>(b, d));
  return as<u8v>(_mm512_permutexvar_epi8(read<__m512i>(&in_order),
                                         raw(encode_by_key<e8m7, Rounding, SignedZero>(bytes.second, bytes.first))));
}

template <class Format, int BlockSize>
FP4_SIMD u16v look_up_multiples(const u8* codes, const u32* multiples) noexcept {
  // A table of 16 values for each half of the lanes.
  static constexpr auto choice = tabulate<u16, 32>([](u32 i) { return multiple_bytes(i, i / BlockSize); });
  static constexpr auto addend = tabulate<u16, 32>(beyond_multiple<Format>);
  constexpr __mmask32 not_zero = 0xFEFEFEFE;  // all but codes 0 and 8
  const __m512i words =
      BlockSize == 16 ? _mm512_set1_epi64(read<i64>(multiples)) : _mm512_set1_epi32(read<i32>(multiples));
  const __m512i table = _mm512_mask_add_epi16(read<__m512i>(&addend), not_zero, read<__m512i>(&addend),
                                              _mm512_shuffle_epi8(words, read<__m512i>(&choice)));

  // Each 64-bit lane picks four nibbles out of the eight bytes of its half.
  static constexpr auto position = tabulate<u16, 32>([](u32 i) { return i % 16 * 4; });
  static constexpr auto own_table = tabulate<u16, 32>([](u32 i) { return i & 16; });
  const __m512i halves = _mm512_mask_set1_epi64(_mm512_set1_epi64(read<i64>(codes)), 0xF0, read<i64>(codes + 8));
  const u16v index =
      (as<u16v>(_mm512_multishift_epi64_epi8(read<__m512i>(&position), halves)) & 0xF) | read<u16v>(&own_table);
  return as<u16v>(_mm512_permutexvar_epi16(raw(index), table));
}

/// The 16-bit values of a step of codes. Each block has a word of `multiples`: its unit, and 1.5 times its unit.
template <class Format, int BlockSize>
FP4_SIMD vectors<u8v, 4> decode_from_multiples(const u8* codes, const u32* multiples) noexcept {
  vectors<u8v, 4> values;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < 4; ++i)
    values.at[i] = as<u8v>(look_up_multiples<Format, BlockSize>(codes + 16 * i, multiples + 32 * i / BlockSize));
  return values;
}

#include "fp4/cpu/simd/loops.inc"

}  // namespace avx512
}  // namespace
}  // namespace FP4_NAMESPACE::detail

#if !defined(__clang__) && __GNUC__ < 13
#pragma GCC diagnostic pop
#endif
#undef FP4_TARGET
#endif
