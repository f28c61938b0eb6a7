// What the machine that is being compiled for can do.
#pragma once

#include "fp4/detail/traits.hpp"

// The compute capability, such as 90, or 0 on the host.
#if defined(__CUDA_ARCH__)
#define FP4_ARCH (__CUDA_ARCH__ / 10)
#else
#define FP4_ARCH 0
#endif

// Only the `a` and `f` targets from sm_100 on convert FP4, FP6 and e8m0; plain sm_100 and sm_120 do not. On those
// targets this is the toolkit's version, such as 1302, since later ones added instructions. Elsewhere it is 0.
#if FP4_ARCH >= 100 && defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && defined(__CUDACC_VER_MAJOR__)
#define FP4_FAMILY_TOOLKIT (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__)
#elif defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM103_ALL) || \
    defined(__CUDA_ARCH_FEAT_SM110_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL) || defined(__CUDA_ARCH_FEAT_SM121_ALL)
#define FP4_FAMILY_TOOLKIT 1300  // clang has only these macros
#else
#define FP4_FAMILY_TOOLKIT 0
#endif

// A GPU's compiler pass also defines the macros of its host, so host code asks this first.
#if defined(__GNUC__) && !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
#define FP4_GNU_HOST
#endif

namespace FP4_NAMESPACE::detail {

struct target {
  static constexpr bool is_device = FP4_ARCH != 0;
  static constexpr bool has_bfloat16 = FP4_ARCH >= 80;  // also min.f16x2 and mma.m16n8k16
  static constexpr bool has_e4m3_cvt = FP4_ARCH >= 89;
  static constexpr bool has_e2m1_cvt = FP4_FAMILY_TOOLKIT != 0;
  // fma of 16-bit factors into a float, and of two floats at once. The gate also ensures a new enough PTX version.
  static constexpr bool has_mixed_fma = has_e2m1_cvt;
  static constexpr bool has_float_pairs = has_e2m1_cvt && FP4_ARCH < 120;  // elsewhere ptxas splits them again
#if defined(__CUDA_ARCH_SPECIFIC__)                                        // the `a` targets
  static constexpr bool has_cvt_rs = FP4_ARCH / 10 == 10;
#else
  static constexpr bool has_cvt_rs = false;
#endif
  static constexpr bool has_block_scaled_mma = has_e2m1_cvt && FP4_ARCH / 10 == 12;
  /// Whether a NaN that arithmetic makes is positive with all other bits set. PTX leaves that open, but NVIDIA's GPUs
  /// do it, and the register sequences count on it.
  static constexpr bool computes_canonical_nan = is_device;
};

}  // namespace FP4_NAMESPACE::detail
