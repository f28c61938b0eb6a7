// What AVX2 and AVX-512 share.
#pragma once

#include "fp4/cpu/simd/common.hpp"

#if defined(FP4_SIMD_X86)
#include <immintrin.h>

// Defines a float operation that fast math cannot fuse or approximate.
#define FP4_X86_EXACT(name, instruction)                                         \
  FP4_SIMD f32v name(f32v a, f32v b) noexcept {                                  \
    f32v result;                                                                 \
    asm(instruction " {%2, %1, %0|%0, %1, %2}" : "=v"(result) : "v"(a), "v"(b)); \
    return result;                                                               \
  }
#endif
