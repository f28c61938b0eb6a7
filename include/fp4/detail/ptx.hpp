// The architecture gate, and every line of inline PTX.
#pragma once

#include "fp4/detail/traits.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// What the code being compiled may use. On the host `arch` is 0.
struct target {
#if defined(__CUDA_ARCH__)
  static constexpr int arch = __CUDA_ARCH__ / 10;
#else
  static constexpr int arch = 0;
#endif

#if defined(__CUDACC_VER_MAJOR__)
  static constexpr int toolkit = __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__;
#else
  static constexpr int toolkit = 0;
#endif

  // Only `a` and `f` targets have the FP4 `cvt`, not plain sm_100 or sm_120. Toolkit 12.8 has just the FEAT macros.
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || \
    defined(__CUDA_ARCH_FEAT_SM101_ALL) || defined(__CUDA_ARCH_FEAT_SM103_ALL) ||    \
    defined(__CUDA_ARCH_FEAT_SM110_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL) || defined(__CUDA_ARCH_FEAT_SM121_ALL)
  static constexpr bool has_e2m1_cvt = arch >= 100;
#else
  static constexpr bool has_e2m1_cvt = false;
#endif

  static constexpr bool is_device = arch != 0;
  static constexpr bool has_bfloat16 = arch >= 80;  // also min.f16x2, packed cvt and mma.m16n8k16
  static constexpr bool has_e4m3_cvt = arch >= 89;
  // fma of 16-bit factors into a float, and of two floats at once. The gate also ensures a new enough PTX version.
  static constexpr bool has_mixed_fma = has_e2m1_cvt;
  static constexpr bool has_e2m1_from_16_bit = has_e2m1_cvt && toolkit >= 1301;
  static constexpr bool has_e2m1_to_bfloat16 = has_e2m1_cvt && toolkit >= 1302;
};

/// One function per instruction. Register algorithms take this struct as their `Ops` parameter, so that host tests can
/// run them on a model of it. Inline PTX is also the only arithmetic that --use_fast_math leaves alone.
///
/// A `u32` that holds two 16-bit floats has the first in its low half.
struct ptx : target {
#if defined(__CUDA_ARCH__)

// Defines `name` as one asm statement that writes %0.
#define FP4_PTX(Result, constraint, name, parameters, text, ...) \
  __device__ FP4_INLINE static Result name parameters noexcept { \
    Result result;                                               \
    asm(text : constraint(result) : __VA_ARGS__);                \
    return result;                                               \
  }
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
  FP4_PTX_PAIR(add_halves, "add.rn.f16x2 %0, %1, %2;")
  FP4_PTX_PAIR(multiply_halves, "mul.rn.f16x2 %0, %1, %2;")
#if __CUDA_ARCH__ >= 900
  FP4_PTX_PAIR(add_bfloats, "add.rn.bf16x2 %0, %1, %2;")
  FP4_PTX_PAIR(multiply_bfloats, "mul.rn.bf16x2 %0, %1, %2;")
#else
  FP4_PTX_PAIR(add_bfloats, "{.reg .b32 one; mov.b32 one, 0x3F803F80; fma.rn.bf16x2 %0, %1, one, %2;}")
  FP4_PTX_PAIR(multiply_bfloats, "{.reg .b32 zero; mov.b32 zero, 0x80008000; fma.rn.bf16x2 %0, %1, %2, zero;}")
#endif
  /// Bits of a where c is set, else bits of b.
  FP4_PTX(u32, "=r", blend, (u32 a, u32 b, u32 c), "lop3.b32 %0, %1, %2, %3, 0xE4;", "r"(a), "r"(b), "r"(c))
  /// min(|a|, b), which is b for a NaN.
  FP4_PTX_PAIR(min_abs_halves, "{.reg .b32 m; abs.f16x2 m, %1; min.f16x2 %0, m, %2;}")
  /// max(|a|, |b|) with an arbitrary sign, or NaN if either is.
  FP4_PTX_PAIR(max_abs_halves, "{.reg .b32 x, y; abs.f16x2 x, %1; abs.f16x2 y, %2; max.NaN.f16x2 %0, x, y;}")
#if __CUDA_ARCH__ >= 860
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
  FP4_PTX_FLOAT(divide, "div.rn.f32")
  /// The other operand if one is NaN.
  FP4_PTX_FLOAT(min, "min.f32")
  FP4_PTX_FLOAT(max, "max.f32")
  FP4_PTX(float, "=f", abs, (float a), "abs.f32 %0, %1;", "f"(a))
  /// 1 / a, correctly rounded if both are normal numbers: what ptxas makes of `rcp.rn`, less its test for the others.
  FP4_PTX(float, "=f", reciprocal, (float a),
          "{.reg .f32 r, n, e; rcp.approx.ftz.f32 r, %1; neg.f32 n, %1; "
          "fma.rn.f32 e, n, r, 0f3F800000; fma.rn.f32 %0, r, e, r;}",
          "f"(a))
  FP4_PTX(float, "=f", fma, (float a, float b, float c), "fma.rn.f32 %0, %1, %2, %3;", "f"(a), "f"(b), "f"(c))

  /// c plus the products of the low halves and then of the high halves of a and b, in float.
#define FP4_PTX_MIXED(name, type)                                                            \
  FP4_PTX(float, "=f", name, (u32 a, u32 b, float c),                                        \
          "{.reg .b16 a<2>, b<2>; .reg .f32 s; mov.b32 {a0, a1}, %1; mov.b32 {b0, b1}, %2; " \
          "fma.rn.f32." type " s, a0, b0, %3; fma.rn.f32." type " %0, a1, b1, s;}",          \
          "r"(a), "r"(b), "f"(c))
  FP4_PTX_MIXED(add_products_of_halves, "f16")
  FP4_PTX_MIXED(add_products_of_bfloats, "bf16")
  /// `fma` in each of two floats.
  FP4_PTX(u64, "=l", fma_pairs, (u64 a, u64 b, u64 c), "fma.rn.f32x2 %0, %1, %2, %3;", "l"(a), "l"(b), "l"(c))

  FP4_PTX(float, "=f", low_half_to_float, (u32 a), "{.reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l;}", "r"(a))
  FP4_PTX(float, "=f", high_half_to_float, (u32 a), "{.reg .b16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h;}", "r"(a))
  FP4_PTX(u32, "=r", floats_to_halves, (float a, float b), "cvt.rn.f16x2.f32 %0, %2, %1;", "f"(a), "f"(b))
  FP4_PTX(u32, "=r", floats_to_bfloats, (float a, float b), "cvt.rn.bf16x2.f32 %0, %2, %1;", "f"(a), "f"(b))
  FP4_PTX(u16, "=h", floats_to_e4m3, (float a, float b), "cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;", "f"(a), "f"(b))
  FP4_PTX(u16, "=h", half_pair_to_e4m3, (u32 a), "cvt.rn.satfinite.e4m3x2.f16x2 %0, %1;", "r"(a))
  FP4_PTX_PAIR(
      halves_to_e4m3,
      "{.reg .b16 l, h; cvt.rn.satfinite.e4m3x2.f16x2 l, %1; cvt.rn.satfinite.e4m3x2.f16x2 h, %2; mov.b32 %0, {l, h};}")
  FP4_PTX(u32, "=r", e4m3_to_halves, (u16 a), "cvt.rn.f16x2.e4m3x2 %0, %1;", "h"(a))

  FP4_PTX(u16, "=h", float_pair_to_e2m1, (float a, float b),
          "{.reg .b8 c; cvt.rn.satfinite.e2m1x2.f32 c, %2, %1; mov.b16 %0, {c, 0};}", "f"(a), "f"(b))

  // One statement per word of codes lets ptxas merge each byte into place as it converts.
#define FP4_PTX_CVT(type, byte, source) "cvt.rn.satfinite.e2m1x2." type " " byte ", " source "; "
#define FP4_PTX_ENCODE(type, a, b, c, d)                                                                 \
  "{.reg .b8 a, b, c, d; " FP4_PTX_CVT(type, "a", a) FP4_PTX_CVT(type, "b", b) FP4_PTX_CVT(type, "c", c) \
      FP4_PTX_CVT(type, "d", d) "mov.b32 %0, {a, b, c, d};}"
  FP4_PTX(u16, "=h", float_quad_to_e2m1, (float a, float b, float c, float d),
          "{.reg .b8 a, b; " FP4_PTX_CVT("f32", "a", "%2, %1") FP4_PTX_CVT("f32", "b", "%4, %3") "mov.b16 %0, {a, b};}",
          "f"(a), "f"(b), "f"(c), "f"(d))
  FP4_PTX(u32, "=r", floats_to_e2m1, (const array<float, 8>& x),
          FP4_PTX_ENCODE("f32", "%2, %1", "%4, %3", "%6, %5", "%8, %7"), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]),
          "f"(x[4]), "f"(x[5]), "f"(x[6]), "f"(x[7]))
  FP4_PTX(u32, "=r", halves_to_e2m1, (const array<u32, 4>& x), FP4_PTX_ENCODE("f16x2", "%1", "%2", "%3", "%4"),
          "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]))
  FP4_PTX(u32, "=r", bfloats_to_e2m1, (const array<u32, 4>& x), FP4_PTX_ENCODE("bf16x2", "%1", "%2", "%3", "%4"),
          "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]))

  /// The pair of codes in byte `Byte` of `codes`.
#define FP4_PTX_DECODE(type) "{.reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, %1; cvt.rn." type ".e2m1x2 %0, b%2;}"
  template <int Byte>
  FP4_PTX(u32, "=r", e2m1_to_halves, (u32 codes), FP4_PTX_DECODE("f16x2"), "r"(codes), "n"(Byte))
  template <int Byte>
  FP4_PTX(u32, "=r", e2m1_to_bfloats, (u32 codes), FP4_PTX_DECODE("bf16x2"), "r"(codes), "n"(Byte))

  /// `constant`, in a register. ptxas would copy a known constant into a fresh register before each `prmt`; no lane
  /// is above lane 31, so the top bit of this mask is always 0, which ptxas cannot see.
  FP4_PTX(u32, "=r", pin, (u32 constant),
          "{.reg .b32 m; mov.u32 m, %%lanemask_lt; shr.u32 m, m, 31; add.u32 %0, m, %1;}", "r"(constant))

  /// sums += a * b for a 16x16 tile a and a 16x8 tile b of bfloat16, spread over the warp. Every lane must call it.
  __device__ FP4_INLINE static void mma_bfloats(array<float, 4>& sums, const array<u32, 4>& a, u32 b0,
                                                u32 b1) noexcept {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, "
        "%2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }

#undef FP4_PTX_DECODE
#undef FP4_PTX_ENCODE
#undef FP4_PTX_CVT
#undef FP4_PTX_MIXED
#undef FP4_PTX_WORD
#undef FP4_PTX_PAIR
#undef FP4_PTX_FLOAT
#undef FP4_PTX
#endif
};

}  // namespace detail
FP4_END_NAMESPACE
