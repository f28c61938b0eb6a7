// The primitives for NEON, as every AArch64 CPU has it. avx512.hpp says what each does.
#pragma once

#include "fp4/cpu/simd/common.hpp"

#if defined(FP4_SIMD_NEON)
#include <arm_neon.h>

#define FP4_TARGET

// Defines a float operation that fast math cannot fuse or approximate.
#define FP4_NEON_EXACT(name, instruction)                                    \
  FP4_SIMD f32v name(f32v a, f32v b) noexcept {                              \
    f32v result;                                                             \
    asm(instruction " %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(a), "w"(b)); \
    return result;                                                           \
  }

namespace FP4_NAMESPACE::detail {
namespace {

namespace neon {

inline constexpr int width = 16;
#include "fp4/cpu/simd/vectors.inc"

FP4_NEON_EXACT(add, "fadd")
FP4_NEON_EXACT(subtract, "fsub")
FP4_NEON_EXACT(multiply, "fmul")
FP4_NEON_EXACT(divide, "fdiv")
FP4_SIMD f32v multiply_add(f32v a, f32v b, f32v c) noexcept {
  return as<f32v>(vfmaq_f32(as<float32x4_t>(c), as<float32x4_t>(a), as<float32x4_t>(b)));
}
FP4_SIMD f32v to_floats(i32v x) noexcept { return as<f32v>(vcvtq_f32_s32(as<int32x4_t>(x))); }
FP4_SIMD i32v truncate_floats(f32v x) noexcept { return as<i32v>(vcvtq_s32_f32(as<float32x4_t>(x))); }
FP4_SIMD f32v halves_to_floats(narrow_u16v x) noexcept { return as<f32v>(vcvt_f32_f16(as<float16x4_t>(x))); }
FP4_SIMD narrow_u16v floats_to_halves(f32v x) noexcept { return as<narrow_u16v>(vcvt_f16_f32(as<float32x4_t>(x))); }

FP4_SIMD bool any(u32v x) noexcept { return vmaxvq_u32(as<uint32x4_t>(x)) != 0; }
FP4_SIMD u16v subtract_saturated(u16v a, u16v b) noexcept {
  return as<u16v>(vqsubq_u16(as<uint16x8_t>(a), as<uint16x8_t>(b)));
}
FP4_SIMD u8v subtract_saturated(u8v a, u8v b) noexcept {
  return as<u8v>(vqsubq_u8(as<uint8x16_t>(a), as<uint8x16_t>(b)));
}
FP4_SIMD u16v nibbles_down(u16v x, int count) noexcept { return x >> 4 * count; }
FP4_SIMD narrow_u16v widen_bytes(u8x16 x) noexcept {
  return as<narrow_u16v>(vget_low_s16(vmovl_s8(vget_low_s8(as<int8x16_t>(x)))));
}
FP4_SIMD u32v widen_words(narrow_u16v x) noexcept { return as<u32v>(vmovl_u16(as<uint16x4_t>(x))); }
FP4_SIMD u16v join_halves(narrow_u16v a, narrow_u16v b) noexcept {
  return as<u16v>(vcombine_u16(as<uint16x4_t>(a), as<uint16x4_t>(b)));
}
/// Arm cores notice a run of stores and bypass the caches by themselves.
FP4_SIMD void stream(u8* target, u8v x) noexcept { write(target, x); }

#define FP4_NEON_BOTH(operation, Native, type)                    \
  two<V> {                                                        \
    as<V>(operation##1q_##type(as<Native>(a), as<Native>(b))),    \
        as<V>(operation##2q_##type(as<Native>(a), as<Native>(b))) \
  }

template <class V>
FP4_SIMD two<V> zip(V a, V b) noexcept {
  if constexpr (sizeof(a[0]) == 1) return FP4_NEON_BOTH(vzip, uint8x16_t, u8);
  if constexpr (sizeof(a[0]) == 2) return FP4_NEON_BOTH(vzip, uint16x8_t, u16);
  if constexpr (sizeof(a[0]) == 4) return FP4_NEON_BOTH(vzip, uint32x4_t, u32);
  return FP4_NEON_BOTH(vzip, uint64x2_t, u64);
}

template <class V>
FP4_SIMD two<V> unzip(V a, V b) noexcept {
  if constexpr (sizeof(a[0]) == 1) return FP4_NEON_BOTH(vuzp, uint8x16_t, u8);
  if constexpr (sizeof(a[0]) == 2) return FP4_NEON_BOTH(vuzp, uint16x8_t, u16);
  return FP4_NEON_BOTH(vuzp, uint32x4_t, u32);
}

template <class V>
FP4_SIMD two<V> unzip_within_quads(V a, V b) noexcept {
  return unzip(a, b);
}
FP4_SIMD two<u32v> unzip_quads(u32v a, u32v b) noexcept { return {a, b}; }

FP4_SIMD u8v narrow_within_quads(i16v a, i16v b) noexcept {
  return as<u8v>(vqmovn_high_s16(vqmovn_s16(as<int16x8_t>(a)), as<int16x8_t>(b)));
}

template <int Sources>
FP4_SIMD u8v in_source_order(u8v x) noexcept {
  return x;
}

FP4_SIMD u8v join_nibbles(u8v a, u8v b) noexcept {
  const two<u8v> codes = unzip(a, b);
  return as<u8v>(vsliq_n_u8(as<uint8x16_t>(codes.first), as<uint8x16_t>(codes.second), 4));
}

FP4_SIMD u8x16 shuffle_16(u8x16 x, u8x16 order) noexcept {
  return as<u8x16>(vqtbl1q_u8(as<uint8x16_t>(x), as<uint8x16_t>(order)));
}
FP4_SIMD u8v shuffle_within_quads(u8v x, u8v order) noexcept { return shuffle_16(x, order); }
FP4_SIMD u8v repeat_quad(const void* source) noexcept { return read<u8v>(source); }

FP4_SIMD u32v spread_nibbles(const u8* codes) noexcept { return (u32v{} + read<u16>(codes)) >> u32v{0, 4, 8, 12}; }

/// Byte 3 of a lane comes from the first table and byte 2 from the second. Indices beyond both give zero. So for code c
/// the indices, from the top, are c, 16 + c, 255 and 255.
FP4_SIMD f32v decode_floats(u32v codes) noexcept {
  const uint8x16x2_t tables{{read<uint8x16_t>(&value_bytes<e8m23, 0>), read<uint8x16_t>(&value_bytes<e8m23, 1>)}};
  return as<f32v>(vqtbl2q_u8(tables, as<uint8x16_t>((codes & 0xF) * 0x01010000U + 0x0010FFFFU)));
}

FP4_SIMD i32v dot_bytes(i32v sums, u8v a, i8v b) noexcept {
  const auto x = as<int8x16_t>(a);
  const auto y = as<int8x16_t>(b);
#if defined(__ARM_FEATURE_DOTPROD)
  return as<i32v>(vdotq_s32(as<int32x4_t>(sums), x, y));
#else
  return as<i32v>(
      vpadalq_s16(as<int32x4_t>(sums), vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y))));
#endif
}

#include "fp4/cpu/simd/unmasked.inc"

#include "fp4/cpu/simd/loops.inc"

}  // namespace neon
}  // namespace
}  // namespace FP4_NAMESPACE::detail

#undef FP4_NEON_BOTH
#undef FP4_NEON_EXACT
#undef FP4_TARGET
#endif
