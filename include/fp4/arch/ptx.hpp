// The GPU's instructions for registers and memory, as inline PTX.
#pragma once

#include "fp4/arch/ptx_cvt.hpp"

namespace FP4_NAMESPACE::detail {

/// One function per instruction. Register algorithms take this struct as their `Ops` parameter, so that host tests can
/// run them on a model of it. Inline PTX is also the only arithmetic that --use_fast_math leaves alone.
///
/// A `u32` that holds two 16-bit floats has the first in its low half.
struct ptx : ptx_cvt {
#if FP4_ARCH
#define FP4_PTX_FLOAT(name, text) FP4_PTX(float, "=f", name, (float a, float b), text " %0, %1, %2;", "f"(a), "f"(b))
#define FP4_PTX_PAIR(name, text) FP4_PTX(u32, "=r", name, (u32 a, u32 b), text, "r"(a), "r"(b))
#define FP4_PTX_WORD(name, text) \
  FP4_PTX(u32, "=r", name, (u32 a, u32 b, u32 c), text " %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))

  /// Byte i of the result is byte `(c >> 4 * i) & 7` of the eight bytes {a, b}.
  FP4_PTX_WORD(permute, "prmt.b32")
  /// The high word of {a, b} shifted left by c.
  FP4_PTX_WORD(funnel_left, "shf.l.clamp.b32")
  /// The low word of a * b + c. Written out, the compiler would use shifts and crowd the ALU pipe.
  FP4_PTX_WORD(multiply_add, "mad.lo.u32")
  /// The halves of a times the low two bytes of b, plus c.
  FP4_PTX_WORD(dot_halves, "dp2a.lo.u32.u32")
  /// c plus the products of the signed bytes of a and b.
  FP4_PTX_WORD(dot_bytes, "dp4a.s32.s32")
  FP4_PTX_PAIR(add_halves, "add.rn.f16x2 %0, %1, %2;")
  FP4_PTX_PAIR(multiply_halves, "mul.rn.f16x2 %0, %1, %2;")
#if FP4_ARCH >= 90
  FP4_PTX_PAIR(add_bfloats, "add.rn.bf16x2 %0, %1, %2;")
  FP4_PTX_PAIR(multiply_bfloats, "mul.rn.bf16x2 %0, %1, %2;")
#else
  FP4_PTX_PAIR(add_bfloats, "{.reg .b32 one; mov.b32 one, 0x3F803F80; fma.rn.bf16x2 %0, %1, one, %2;}")
  FP4_PTX_PAIR(multiply_bfloats, "{.reg .b32 zero; mov.b32 zero, 0x80008000; fma.rn.bf16x2 %0, %1, %2, zero;}")
#endif
  FP4_PTX(u32, "=r", reverse, (u32 a), "brev.b32 %0, %1;", "r"(a))
  /// Four floats to FP4, stochastically, with a lowest.
  FP4_PTX(u16, "=h", round_four, (float a, float b, float c, float d, u32 random),
          "cvt.rs.satfinite.e2m1x4.f32 %0, {%4, %3, %2, %1}, %5;", "f"(a), "f"(b), "f"(c), "f"(d), "r"(random))
  /// Bits of a where c is set, else bits of b.
  FP4_PTX(u32, "=r", blend, (u32 a, u32 b, u32 c), "lop3.b32 %0, %1, %2, %3, 0xE4;", "r"(a), "r"(b), "r"(c))
  /// min(|a|, b), which is b for a NaN.
  FP4_PTX_PAIR(min_abs_halves, "{.reg .b32 m; abs.f16x2 m, %1; min.f16x2 %0, m, %2;}")
  /// max(|a|, |b|) with an arbitrary sign, or NaN if either is.
  FP4_PTX_PAIR(max_abs_halves, "{.reg .b32 x, y; abs.f16x2 x, %1; abs.f16x2 y, %2; max.NaN.f16x2 %0, x, y;}")
#if FP4_ARCH >= 86
  FP4_PTX_PAIR(max_abs_bfloats, "max.NaN.xorsign.abs.bf16x2 %0, %1, %2;")
#else
  FP4_PTX_PAIR(max_abs_bfloats, "{.reg .b32 x, y; abs.bf16x2 x, %1; abs.bf16x2 y, %2; max.NaN.bf16x2 %0, x, y;}")
#endif

  FP4_PTX_FLOAT(add, "add.rn.f32")
  FP4_PTX_FLOAT(add_toward_zero, "add.rz.f32")
  FP4_PTX_FLOAT(add_upward, "add.rp.f32")
  FP4_PTX_FLOAT(add_downward, "add.rm.f32")
  FP4_PTX_FLOAT(subtract, "sub.rn.f32")
  FP4_PTX_FLOAT(multiply, "mul.rn.f32")
  FP4_PTX_FLOAT(multiply_upward, "mul.rp.f32")
  FP4_PTX_FLOAT(divide, "div.rn.f32")
  /// The other operand if one is NaN.
  FP4_PTX_FLOAT(min, "min.f32")
  FP4_PTX_FLOAT(max, "max.f32")
  FP4_PTX(float, "=f", abs, (float a), "abs.f32 %0, %1;", "f"(a))
  /// max(|a|, |b|), or NaN if either is.
  FP4_PTX(float, "=f", max_abs, (float a, float b),
          "{.reg .f32 x, y; abs.f32 x, %1; abs.f32 y, %2; max.NaN.f32 %0, x, y;}", "f"(a), "f"(b))
  /// Within an ulp of 1 / a, if both are normal numbers.
  FP4_PTX(float, "=f", estimate_reciprocal, (float a), "rcp.approx.ftz.f32 %0, %1;", "f"(a))
  /// Unlike `-`, it keeps subnormals under fast math.
  FP4_PTX(float, "=f", negate, (float a), "neg.f32 %0, %1;", "f"(a))
  FP4_PTX(float, "=f", fma, (float a, float b, float c), "fma.rn.f32 %0, %1, %2, %3;", "f"(a), "f"(b), "f"(c))

  /// c plus the products of the low halves and then of the high halves of a and b, in float.
#define FP4_PTX_MIXED(name, type)                                                            \
  FP4_PTX(float, "=f", name, (u32 a, u32 b, float c),                                        \
          "{.reg .b16 a<2>, b<2>; .reg .f32 s; mov.b32 {a0, a1}, %1; mov.b32 {b0, b1}, %2; " \
          "fma.rn.f32." type " s, a0, b0, %3; fma.rn.f32." type " %0, a1, b1, s;}",          \
          "r"(a), "r"(b), "f"(c))
  FP4_PTX_MIXED(add_products_of_halves, "f16")
  FP4_PTX_MIXED(add_products_of_bfloats, "bf16")
  FP4_PTX(u64, "=l", join_floats, (float low, float high), "mov.b64 %0, {%1, %2};", "f"(low), "f"(high))
  FP4_PTX(float, "=f", low_float, (u64 a), "{.reg .f32 h; mov.b64 {%0, h}, %1;}", "l"(a))
  FP4_PTX(float, "=f", high_float, (u64 a), "{.reg .f32 l; mov.b64 {l, %0}, %1;}", "l"(a))
  /// `fma` in each of two floats.
  FP4_PTX(u64, "=l", fma_pairs, (u64 a, u64 b, u64 c), "fma.rn.f32x2 %0, %1, %2, %3;", "l"(a), "l"(b), "l"(c))

  // Arithmetic on the lanes of a word, by format. A NaN loses in `min` and `max`, and -0 is below 0.
  // clang-format off
#define FP4_PTX_LANES(name, Format, text) FP4_PTX(u32, "=r", name, (const Format&, u32 a, u32 b), text, "r"(a), "r"(b))
  FP4_PTX_LANES(min, e8m23, "min.f32 %0, %1, %2;")
  FP4_PTX_LANES(min, e5m10, "min.f16x2 %0, %1, %2;")
  FP4_PTX_LANES(min, e8m7, "min.bf16x2 %0, %1, %2;")
  FP4_PTX_LANES(max, e8m23, "max.f32 %0, %1, %2;")
  FP4_PTX_LANES(max, e5m10, "max.f16x2 %0, %1, %2;")
  FP4_PTX_LANES(max, e8m7, "max.bf16x2 %0, %1, %2;")
  /// min(|a|, b), but NaN for a NaN.
  FP4_PTX_LANES(limit_magnitude, e5m10, "{.reg .b32 m; abs.f16x2 m, %1; min.NaN.f16x2 %0, m, %2;}")
  FP4_PTX_LANES(limit_magnitude, e8m7, "{.reg .b32 m; abs.bf16x2 m, %1; min.NaN.bf16x2 %0, m, %2;}")
#if FP4_ARCH >= 80
  FP4_PTX_LANES(limit_magnitude, e8m23, "{.reg .b32 m; abs.f32 m, %1; min.NaN.f32 %0, m, %2;}")
#else
  FP4_PTX_LANES(limit_magnitude, e8m23, "{.reg .b32 m; .reg .pred p; abs.f32 m, %1; setp.gt.f32 p, m, %2; selp.b32 %0, %2, m, p;}")
#endif
  /// All ones in the lanes where |a| >= b.
  FP4_PTX_LANES(reaches, e5m10, "{.reg .b32 m; abs.f16x2 m, %1; set.ge.u32.f16x2 %0, m, %2;}")
  FP4_PTX_LANES(reaches, e8m7, "{.reg .b32 m; abs.bf16x2 m, %1; set.ge.u32.bf16x2 %0, m, %2;}")
  /// a * b + c. A NaN result is the positive pattern of all ones.
#define FP4_PTX_FMA(Format, Rounding, text) FP4_PTX(u32, "=r", fma, (const Format&, const Rounding&, u32 a, u32 b, u32 c), "fma." text " %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
  FP4_PTX_FMA(e8m23, to_nearest_t, "rn.f32")
  FP4_PTX_FMA(e8m23, toward_zero_t, "rz.f32")
  FP4_PTX_FMA(e5m10, to_nearest_t, "rn.f16x2")
  FP4_PTX_FMA(e8m7, to_nearest_t, "rn.bf16x2")

  // Two 32-bit integers, saturated to a narrower type, in the low bits. Bytes get `above` shifted in over them.
  FP4_PTX(u32, "=r", pack_saturated, (i8, u32 a, u32 b, u32 above), "cvt.pack.sat.s8.s32.b32 %0, %2, %1, %3;", "r"(a), "r"(b), "r"(above))
  FP4_PTX(u32, "=r", pack_saturated, (u8, u32 a, u32 b, u32 above), "cvt.pack.sat.u8.s32.b32 %0, %2, %1, %3;", "r"(a), "r"(b), "r"(above))
  FP4_PTX_LANES(pack_saturated, i16, "cvt.pack.sat.s16.s32 %0, %2, %1;")
  FP4_PTX_LANES(pack_saturated, u16, "cvt.pack.sat.u16.s32 %0, %2, %1;")

  // ptxas folds these into the conversion beside them, where shifts and masks would stay.
  FP4_PTX(u16, "=h", low_half, (u32 a), "{.reg .b16 h; mov.b32 {%0, h}, %1;}", "r"(a))
  FP4_PTX(u16, "=h", high_half, (u32 a), "{.reg .b16 l; mov.b32 {l, %0}, %1;}", "r"(a))
  FP4_PTX(u32, "=r", high_half_twice, (float a), "{.reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {h, h};}", "f"(a))
  FP4_PTX(u32, "=r", join_halves, (u16 low, u16 high), "mov.b32 %0, {%1, %2};", "h"(low), "h"(high))

  /// Reads `Bytes` of global memory through the non-coherent cache.
  template <int Bytes, class Word>
  __device__ FP4_INLINE static void load_read_only(Word* to, const void* from) noexcept {
    u32 word = 0;
    if constexpr (Bytes == 16) asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(word), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "l"(from));
    if constexpr (Bytes == 8) asm volatile("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(word), "=r"(to[1]) : "l"(from));
    if constexpr (Bytes <= 4) asm volatile("ld.global.nc.u%2 %0, [%1];" : "=r"(word) : "l"(from), "n"(8 * Bytes));
    to[0] = static_cast<Word>(word);
  }
  // clang-format on

  /// `a`, of which nvcc forgets where it came from. It then neither works it out again, nor takes bytes out of it with
  /// 64-bit shifts.
  FP4_PTX(u32, "=r", opaque, (u32 a), "mov.b32 %0, %1;", "r"(a))
  FP4_PTX(i64, "=l", opaque, (i64 a), "mov.b64 %0, %1;", "l"(a))

  /// `constant`, in a register. ptxas would copy a known constant into a fresh register before each `prmt`; no lane
  /// is above lane 31, so the top bit of this mask is always 0, which ptxas cannot see.
  FP4_PTX(u32, "=r", pin, (u32 constant),
          "{.reg .b32 m; mov.u32 m, %%lanemask_lt; shr.u32 m, m, 31; add.u32 %0, m, %1;}", "r"(constant))

  /// c + a * b for a 16x16 tile a and a 16x8 tile b, spread over the warp. Every lane must call it.
#define FP4_PTX_MMA(tags, text, operands, ...)                                                                        \
  __device__ FP4_INLINE static array<float, 4> mma tags noexcept {                                                    \
    array<float, 4> d;                                                                                                \
    asm volatile("mma.sync.aligned." text                                                                             \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13}" operands ";"                   \
                 : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "f"(c[0]), "f"(c[1]), "f"(c[2]), \
                   __VA_ARGS__);                                                                                      \
    return d;                                                                                                         \
  }
#define FP4_PTX_MMA_OPERANDS const array<u32, 4>&a, const array<u32, 2>&b, const array<float, 4>&c
  // clang-format off
  FP4_PTX_MMA((const e8m7&, FP4_PTX_MMA_OPERANDS), "m16n8k16.row.col.f32.bf16.bf16.f32", "", "f"(c[3]))
  FP4_PTX_MMA((const e5m10&, FP4_PTX_MMA_OPERANDS), "m16n8k16.row.col.f32.f16.f16.f32", "", "f"(c[3]))
  // The same for 64 columns of FP4, by the format of their scales: four of e4m3 or two of e8m0, in a word. Lane 4 * i has
  // those of row i of a and of b, and the next lane those of row i + 8.
  FP4_PTX_MMA((const e4m3fn&, FP4_PTX_MMA_OPERANDS, u32 of_a, u32 of_b), "m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", ", %14, {0, 0}, %15, {0, 0}", "f"(c[3]), "r"(of_a), "r"(of_b))
  FP4_PTX_MMA((const e8m0fnu&, FP4_PTX_MMA_OPERANDS, u32 of_a, u32 of_b), "m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", ", %14, {0, 0}, %15, {0, 0}", "f"(c[3]), "r"(of_a), "r"(of_b))
  // clang-format on

#undef FP4_PTX_MMA_OPERANDS
#undef FP4_PTX_MMA
#undef FP4_PTX_FMA
#undef FP4_PTX_LANES
#undef FP4_PTX_MIXED
#undef FP4_PTX_WORD
#undef FP4_PTX_PAIR
#undef FP4_PTX_FLOAT
#endif
};

}  // namespace FP4_NAMESPACE::detail

#undef FP4_PTX
