// What comes before the primitives of every instruction set.
//
// The loops are written once, in the .inc files, and are included in each set's namespace under its target attribute,
// so no -m flag is needed. GNU vector extensions supply the ordinary operators; a set adds only what they lack.
#pragma once

#include <utility>

#include "fp4/cpu/isa.hpp"
#include "fp4/cpu/loops.hpp"
#include "fp4/cpu/portable.hpp"
#include "fp4/cpu/simd/tables.hpp"

// FP4_TARGET is the attribute of the set being included.
#define FP4_SIMD FP4_TARGET FP4_INLINE
/// A function of cpu/loops.hpp.
#define FP4_SIMD_ENTRY FP4_TARGET FP4_NOINLINE __attribute__((flatten))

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
