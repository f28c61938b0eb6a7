// The primitives for AVX2. avx512.hpp says what each does.
#pragma once

#include "fp4/cpu/simd/common.hpp"

#if defined(FP4_SIMD_X86)
#define FP4_TARGET __attribute__((target("avx2,fma,f16c")))

namespace FP4_NAMESPACE::detail {
namespace {
namespace avx2 {

inline constexpr int width = 32;
#include "fp4/cpu/simd/vectors.inc"

template <class V>
FP4_SIMD __m256i raw(V x) noexcept {
  return as<__m256i>(x);
}

FP4_X86_EXACT(add, "vaddps")
FP4_X86_EXACT(subtract, "vsubps")
FP4_X86_EXACT(multiply, "vmulps")
FP4_X86_EXACT(divide, "vdivps")
FP4_SIMD f32v multiply_add(f32v a, f32v b, f32v c) noexcept { return _mm256_fmadd_ps(a, b, c); }
FP4_SIMD f32v to_floats(i32v x) noexcept { return _mm256_cvtepi32_ps(raw(x)); }
FP4_SIMD i32v truncate_floats(f32v x) noexcept { return as<i32v>(_mm256_cvttps_epi32(x)); }
FP4_SIMD f32v halves_to_floats(narrow_u16v x) noexcept { return _mm256_cvtph_ps(as<__m128i>(x)); }
FP4_SIMD narrow_u16v floats_to_halves(f32v x) noexcept { return as<narrow_u16v>(_mm256_cvtps_ph(x, 0)); }

FP4_SIMD bool any(u32v x) noexcept { return _mm256_testz_si256(raw(x), raw(x)) == 0; }
FP4_SIMD u16v subtract_saturated(u16v a, u16v b) noexcept { return as<u16v>(_mm256_subs_epu16(raw(a), raw(b))); }
FP4_SIMD u8v subtract_saturated(u8v a, u8v b) noexcept { return as<u8v>(_mm256_subs_epu8(raw(a), raw(b))); }
FP4_SIMD u16v nibbles_down(u16v x, int count) noexcept {
  return count == 0 ? x
                    : as<u16v>(_mm256_mulhi_epu16(raw(x), _mm256_set1_epi16(static_cast<i16>(0x10000 >> 4 * count))));
}
FP4_SIMD narrow_u16v widen_bytes(u8x16 x) noexcept { return as<narrow_u16v>(_mm_cvtepi8_epi16(as<__m128i>(x))); }
FP4_SIMD u32v widen_words(narrow_u16v x) noexcept { return as<u32v>(_mm256_cvtepu16_epi32(as<__m128i>(x))); }
FP4_SIMD u16v join_halves(narrow_u16v a, narrow_u16v b) noexcept {
  return as<u16v>(_mm256_set_m128i(as<__m128i>(b), as<__m128i>(a)));
}
FP4_SIMD void stream(u8* target, u8v x) noexcept { _mm256_stream_si256(reinterpret_cast<__m256i*>(target), raw(x)); }

/// Most instructions work on each 128-bit half alone. This exchange before or after makes them work on the whole.
FP4_SIMD __m256i swap_middle_quarters(__m256i x) noexcept { return _mm256_permute4x64_epi64(x, 0xD8); }

template <class V>
FP4_SIMD two<V> zip(V a, V b) noexcept {
  const __m256i x = swap_middle_quarters(raw(a));
  const __m256i y = swap_middle_quarters(raw(b));
  if constexpr (sizeof(a[0]) == 1) {
    return {as<V>(_mm256_unpacklo_epi8(x, y)), as<V>(_mm256_unpackhi_epi8(x, y))};
  } else if constexpr (sizeof(a[0]) == 2) {
    return {as<V>(_mm256_unpacklo_epi16(x, y)), as<V>(_mm256_unpackhi_epi16(x, y))};
  } else if constexpr (sizeof(a[0]) == 4) {
    return {as<V>(_mm256_unpacklo_epi32(x, y)), as<V>(_mm256_unpackhi_epi32(x, y))};
  } else {
    return {as<V>(_mm256_unpacklo_epi64(x, y)), as<V>(_mm256_unpackhi_epi64(x, y))};
  }
}

/// The bytes of the even lanes of a half, then those of the odd lanes.
template <u32 LaneSize>
constexpr auto evens_first =
    tabulate<u8, 32>([](u32 i) { return i % 8 / LaneSize * 2 * LaneSize + i / 8 % 2 * LaneSize + i % LaneSize; });

FP4_SIMD u8v shuffle_within_quads(u8v x, u8v order) noexcept {
  return as<u8v>(_mm256_shuffle_epi8(raw(x), raw(order)));
}
FP4_SIMD u8v repeat_quad(const void* source) noexcept {
  return as<u8v>(_mm256_broadcastsi128_si256(read<__m128i>(source)));
}

template <class V>
FP4_SIMD two<V> unzip_within_quads(V a, V b) noexcept {
  if constexpr (sizeof(a[0]) == 4) {
    return {as<V>(_mm256_shuffle_ps(as<__m256>(a), as<__m256>(b), 0x88)),
            as<V>(_mm256_shuffle_ps(as<__m256>(a), as<__m256>(b), 0xDD))};
  } else {
    const auto order = unseen(read<u8v>(&evens_first<sizeof(a[0])>));
    const __m256i x = raw(shuffle_within_quads(as<u8v>(a), order));
    const __m256i y = raw(shuffle_within_quads(as<u8v>(b), order));
    return {as<V>(_mm256_unpacklo_epi64(x, y)), as<V>(_mm256_unpackhi_epi64(x, y))};
  }
}

FP4_SIMD two<u32v> unzip_quads(u32v a, u32v b) noexcept {
  return {as<u32v>(_mm256_permute2x128_si256(raw(a), raw(b), 0x20)),
          as<u32v>(_mm256_permute2x128_si256(raw(a), raw(b), 0x31))};
}

template <class V>
FP4_SIMD two<V> unzip(V a, V b) noexcept {
  const two<V> halves = unzip_within_quads(a, b);
  return {as<V>(swap_middle_quarters(raw(halves.first))), as<V>(swap_middle_quarters(raw(halves.second)))};
}

FP4_SIMD u8v narrow_within_quads(i16v a, i16v b) noexcept { return as<u8v>(_mm256_packs_epi16(raw(a), raw(b))); }

template <int Sources>
FP4_SIMD u8v in_source_order(u8v x) noexcept {
  return as<u8v>(Sources == 2 ? swap_middle_quarters(raw(x))
                              : _mm256_permutevar8x32_epi32(raw(x), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

FP4_SIMD u8v join_nibbles(u8v a, u8v b) noexcept {
  const __m256i by_1_and_16 = _mm256_set1_epi16(0x1001);
  return as<u8v>(swap_middle_quarters(
      _mm256_packus_epi16(_mm256_maddubs_epi16(raw(a), by_1_and_16), _mm256_maddubs_epi16(raw(b), by_1_and_16))));
}

FP4_SIMD u8x16 shuffle_16(u8x16 x, u8x16 order) noexcept {
  return as<u8x16>(_mm_shuffle_epi8(as<__m128i>(x), as<__m128i>(order)));
}

FP4_SIMD u32v spread_nibbles(const u8* codes) noexcept {
  return (u32v{} + read<u32>(codes)) >> u32v{0, 4, 8, 12, 16, 20, 24, 28};
}

/// The permute has 8 entries. Each holds its index XORed into its top bits, so XORing the whole code back sets the
/// sign.
inline constexpr auto marked_float_bits =
    tabulate<u32, 8>([](u32 code) { return decode_e2m1<e8m23>(static_cast<u8>(code)) ^ code << 28; });

FP4_SIMD f32v decode_floats(u32v codes) noexcept {
  return as<f32v>(as<u32v>(_mm256_permutevar8x32_epi32(read<__m256i>(&marked_float_bits), raw(codes))) ^ codes << 28);
}

FP4_SIMD i32v dot_bytes(i32v sums, u8v a, i8v b) noexcept {
  return sums + as<i32v>(_mm256_madd_epi16(_mm256_maddubs_epi16(raw(a), raw(b)), _mm256_set1_epi16(1)));
}

#include "fp4/cpu/simd/unmasked.inc"

#include "fp4/cpu/simd/loops.inc"

}  // namespace avx2
}  // namespace
}  // namespace FP4_NAMESPACE::detail

#undef FP4_TARGET
#endif
