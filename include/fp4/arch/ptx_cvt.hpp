// The table of the GPU's conversion instructions. A row exists only on the targets that have it, so asking whether a
// call compiles is asking the hardware.
#pragma once

#include "fp4/arch/target.hpp"

// Defines the device function `name` as one asm statement that writes %0.
#define FP4_PTX(Result, constraint, name, parameters, text, ...) \
  __device__ FP4_INLINE static Result name parameters noexcept { \
    Result result;                                               \
    asm(text : constraint(result) : __VA_ARGS__);                \
    return result;                                               \
  }

namespace FP4_NAMESPACE {

// Formats and rounding modes only choose among the instructions, so their names suffice.
// clang-format off
struct e2m1fn; struct e2m3fn; struct e3m2fn; struct e4m3fn; struct e5m2; struct e8m0fnu; struct e5m10; struct e8m7;
struct e8m23; struct e11m52; struct to_nearest_t; struct toward_zero_t; struct upward_t; struct downward_t;
// clang-format on

namespace detail {

/// Tells a row of the table how many lanes to convert, or which of a word's pairs.
template <int Value>
struct constant {};

/// `cvt(To{}, From{}, rounding, ...)`. A word holds its lanes with the first lowest. Formats without infinity saturate,
/// and so does e5m2. NaN gives the positive pattern of all ones, or the integer 0.
struct ptx_cvt : target {
#if FP4_ARCH
  // clang-format off

// Two lanes. Floats come as two operands.
#define FP4_CVT_FLOATS(Result, constraint, To, Rounding, text) \
  FP4_PTX(Result, constraint, cvt, (const To&, const e8m23&, const Rounding&, u32 a, u32 b), "cvt." text ".f32 %0, %2, %1;", "r"(a), "r"(b))
#define FP4_CVT_TO_BYTES(To, From, Rounding, text) FP4_PTX(u16, "=h", cvt, (const To&, const From&, const Rounding&, u32 a), "cvt." text " %0, %1;", "r"(a))
#define FP4_CVT_FROM_BYTES(To, From, text) FP4_PTX(u32, "=r", cvt, (const To&, const From&, const to_nearest_t&, u16 a), "cvt.rn." text " %0, %1;", "h"(a))

// FP4 lies in 8-bit registers, which cannot leave an asm statement. So a statement makes 2, 4 or 8 codes from as many
// words as that takes, or reads one pair of a word's codes.
#define FP4_CVT_CODES(From, Rounding, text, a, b, c, d, ...) \
  FP4_PTX(u16, "=h", cvt, (const e2m1fn&, const From&, const Rounding&, const array<u32, 8>& x, constant<2>), "{.reg .b8 a; cvt." text " a, " a "; mov.b16 %0, {a, 0};}", __VA_ARGS__) \
  FP4_PTX(u16, "=h", cvt, (const e2m1fn&, const From&, const Rounding&, const array<u32, 8>& x, constant<4>), "{.reg .b8 a, b; cvt." text " a, " a "; cvt." text " b, " b "; mov.b16 %0, {a, b};}", __VA_ARGS__) \
  FP4_PTX(u32, "=r", cvt, (const e2m1fn&, const From&, const Rounding&, const array<u32, 8>& x, constant<8>), "{.reg .b8 a, b, c, d; cvt." text " a, " a "; cvt." text " b, " b "; cvt." text " c, " c "; cvt." text " d, " d "; mov.b32 %0, {a, b, c, d};}", __VA_ARGS__)
#define FP4_CVT_FROM_CODES(To, text) template <int Pair> \
  FP4_PTX(u32, "=r", cvt, (const To&, const e2m1fn&, const to_nearest_t&, u32 codes, constant<Pair>), "{.reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, %1; cvt.rn." text ".e2m1x2 %0, b%2;}", "r"(codes), "n"(Pair))

// One source format to FP8, and to FP6 and FP4.
#define FP4_CVT_FLOATS_TO_FP8(Rounding, mode) \
  FP4_CVT_FLOATS(u16, "=h", e4m3fn, Rounding, mode ".satfinite.e4m3x2") FP4_CVT_FLOATS(u16, "=h", e5m2, Rounding, mode ".satfinite.e5m2x2")
#define FP4_CVT_FLOATS_BELOW_FP8(Rounding, mode) \
  FP4_CVT_FLOATS(u16, "=h", e2m3fn, Rounding, mode ".satfinite.e2m3x2") FP4_CVT_FLOATS(u16, "=h", e3m2fn, Rounding, mode ".satfinite.e3m2x2") \
  FP4_CVT_CODES(e8m23, Rounding, mode ".satfinite.e2m1x2.f32", "%2, %1", "%4, %3", "%6, %5", "%8, %7", "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(x[4]), "r"(x[5]), "r"(x[6]), "r"(x[7]))
#define FP4_CVT_PAIR_TO_FP8(From, type, Rounding, mode) \
  FP4_CVT_TO_BYTES(e4m3fn, From, Rounding, mode ".satfinite.e4m3x2." type) FP4_CVT_TO_BYTES(e5m2, From, Rounding, mode ".satfinite.e5m2x2." type)
#define FP4_CVT_PAIR_BELOW_FP8(From, type, Rounding, mode) \
  FP4_CVT_TO_BYTES(e2m3fn, From, Rounding, mode ".satfinite.e2m3x2." type) FP4_CVT_TO_BYTES(e3m2fn, From, Rounding, mode ".satfinite.e3m2x2." type) \
  FP4_CVT_CODES(From, Rounding, mode ".satfinite.e2m1x2." type, "%1", "%2", "%3", "%4", "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]))

// One lane, in a mode that has an instruction for each.
#define FP4_CVT_IN_MODE(Rounding, mode) \
  FP4_PTX(u32, "=r", cvt, (i32, const e8m23&, const Rounding&, u32 a), "cvt." mode "i.s32.f32 %0, %1;", "r"(a)) \
  FP4_PTX(u32, "=r", cvt, (i8, const e5m10&, const Rounding&, u16 a), "cvt." mode "i.s8.f16 %0, %1;", "h"(a)) \
  FP4_PTX(u32, "=r", cvt, (u32, const e8m23&, const Rounding&, u32 a), "cvt." mode "i.u32.f32 %0, %1;", "r"(a)) \
  FP4_PTX(u32, "=r", cvt, (const e8m23&, const e11m52&, const Rounding&, u64 a), "cvt." mode ".f32.f64 %0, %1;", "l"(a))
#define FP4_CVT_EACH_FLOAT(To, Rounding, text) \
  FP4_PTX(u32, "=r", cvt, (const To&, const e8m23&, const Rounding&, u32 a, u32 b), "{.reg .b16 l, h; cvt." text ".f32 l, %1; cvt." text ".f32 h, %2; mov.b32 %0, {l, h};}", "r"(a), "r"(b))

  FP4_CVT_IN_MODE(to_nearest_t, "rn")
  FP4_CVT_IN_MODE(toward_zero_t, "rz")
  FP4_CVT_IN_MODE(upward_t, "rp")
  FP4_CVT_IN_MODE(downward_t, "rm")
  FP4_CVT_EACH_FLOAT(e5m10, upward_t, "rp.f16")
  FP4_CVT_EACH_FLOAT(e5m10, downward_t, "rm.f16")
  FP4_PTX(u64, "=l", cvt, (const e11m52&, const e8m23&, const to_nearest_t&, u32 a), "cvt.f64.f32 %0, %1;", "r"(a))
  FP4_PTX(u32, "=r", cvt, (const e8m23&, const e5m10&, const to_nearest_t&, u16 a), "cvt.f32.f16 %0, %1;", "h"(a))
#if FP4_ARCH < 80
  FP4_CVT_EACH_FLOAT(e5m10, to_nearest_t, "rn.f16")
  FP4_CVT_EACH_FLOAT(e5m10, toward_zero_t, "rz.f16")
#else
  FP4_CVT_FLOATS(u32, "=r", e5m10, to_nearest_t, "rn.f16x2")
  FP4_CVT_FLOATS(u32, "=r", e5m10, toward_zero_t, "rz.f16x2")
  FP4_CVT_FLOATS(u32, "=r", e8m7, to_nearest_t, "rn.bf16x2")
  FP4_CVT_FLOATS(u32, "=r", e8m7, toward_zero_t, "rz.bf16x2")
#endif
#if FP4_ARCH >= 89
  FP4_CVT_FLOATS_TO_FP8(to_nearest_t, "rn")
  FP4_CVT_PAIR_TO_FP8(e5m10, "f16x2", to_nearest_t, "rn")
  FP4_CVT_FROM_BYTES(e5m10, e4m3fn, "f16x2.e4m3x2")
  FP4_CVT_FROM_BYTES(e5m10, e5m2, "f16x2.e5m2x2")
#endif
#if FP4_ARCH >= 90
  FP4_CVT_EACH_FLOAT(e8m7, upward_t, "rp.bf16")
  FP4_CVT_EACH_FLOAT(e8m7, downward_t, "rm.bf16")
#endif
#if FP4_FAMILY_TOOLKIT
  FP4_CVT_FLOATS_BELOW_FP8(to_nearest_t, "rn")
  FP4_CVT_FROM_BYTES(e5m10, e2m3fn, "f16x2.e2m3x2")
  FP4_CVT_FROM_BYTES(e5m10, e3m2fn, "f16x2.e3m2x2")
  FP4_CVT_FROM_CODES(e5m10, "f16x2")
  FP4_CVT_FLOATS(u16, "=h", e8m0fnu, toward_zero_t, "rz.satfinite.ue8m0x2")
  FP4_CVT_FLOATS(u16, "=h", e8m0fnu, upward_t, "rp.satfinite.ue8m0x2")
  FP4_CVT_TO_BYTES(e8m0fnu, e8m7, toward_zero_t, "rz.satfinite.ue8m0x2.bf16x2")
  FP4_CVT_TO_BYTES(e8m0fnu, e8m7, upward_t, "rp.satfinite.ue8m0x2.bf16x2")
  FP4_CVT_FROM_BYTES(e8m7, e8m0fnu, "bf16x2.ue8m0x2")
  FP4_PTX(u32, "=r", cvt, (const e8m23&, const e8m7&, const to_nearest_t&, u16 a), "add.rn.f32.bf16 %0, %1, 0f80000000;", "h"(a))
#endif
#if FP4_FAMILY_TOOLKIT >= 1301
  FP4_CVT_PAIR_TO_FP8(e8m7, "bf16x2", to_nearest_t, "rn")
  FP4_CVT_PAIR_BELOW_FP8(e5m10, "f16x2", to_nearest_t, "rn")
  FP4_CVT_PAIR_BELOW_FP8(e8m7, "bf16x2", to_nearest_t, "rn")
#endif
#if FP4_FAMILY_TOOLKIT >= 1302
  FP4_CVT_FROM_BYTES(e8m7, e4m3fn, "bf16x2.e4m3x2")
  FP4_CVT_FROM_BYTES(e8m7, e5m2, "bf16x2.e5m2x2")
  FP4_CVT_FROM_BYTES(e8m7, e2m3fn, "bf16x2.e2m3x2")
  FP4_CVT_FROM_BYTES(e8m7, e3m2fn, "bf16x2.e3m2x2")
  FP4_CVT_FROM_CODES(e8m7, "bf16x2")
#endif
#if FP4_FAMILY_TOOLKIT && FP4_ARCH == 107
  FP4_CVT_FLOATS_TO_FP8(toward_zero_t, "rz")
  FP4_CVT_FLOATS_BELOW_FP8(toward_zero_t, "rz")
  FP4_CVT_PAIR_TO_FP8(e5m10, "f16x2", toward_zero_t, "rz")
  FP4_CVT_PAIR_TO_FP8(e8m7, "bf16x2", toward_zero_t, "rz")
  FP4_CVT_PAIR_BELOW_FP8(e5m10, "f16x2", toward_zero_t, "rz")
  FP4_CVT_PAIR_BELOW_FP8(e8m7, "bf16x2", toward_zero_t, "rz")
#endif

// clang-format on
#undef FP4_CVT_FLOATS
#undef FP4_CVT_TO_BYTES
#undef FP4_CVT_FROM_BYTES
#undef FP4_CVT_CODES
#undef FP4_CVT_FROM_CODES
#undef FP4_CVT_FLOATS_TO_FP8
#undef FP4_CVT_FLOATS_BELOW_FP8
#undef FP4_CVT_PAIR_TO_FP8
#undef FP4_CVT_PAIR_BELOW_FP8
#undef FP4_CVT_IN_MODE
#undef FP4_CVT_EACH_FLOAT
#endif
};

}  // namespace detail
}  // namespace FP4_NAMESPACE
