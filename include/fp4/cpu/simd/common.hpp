// What comes before the primitives of every instruction set.
//
// The loops are written once, in the .inc files, and are included in each set's namespace under its target attribute,
// so no -m flag is needed. GNU vector extensions supply the ordinary operators; a set adds only what they lack.
#pragma once

#include "fp4/cpu/contract.hpp"
#include "fp4/cpu/isa.hpp"
#include "fp4/cpu/portable.hpp"
#include "fp4/cpu/simd/tables.hpp"

// FP4_TARGET is the attribute of the set being included.
#define FP4_SIMD FP4_TARGET FP4_INLINE
/// A function of cpu/contract.hpp.
#define FP4_SIMD_ENTRY FP4_TARGET FP4_NOINLINE __attribute__((flatten))

/// Precedes a loop over vectors, which stay in registers only if it is unrolled.
#if defined(__clang__)
#define FP4_SIMD_UNROLL _Pragma("unroll")
#elif defined(__NVCC__)
#define FP4_SIMD_UNROLL _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 32") _Pragma("nv_diag_default 1675")
#else
#define FP4_SIMD_UNROLL _Pragma("GCC unroll 32")
#endif
