// The loops of cpu/loops.hpp, over the primitives of the instruction set that includes this. Each file builds on
// those before it.

// clang-format off
#include "fp4/cpu/simd/memory.inc"
#include "fp4/cpu/simd/reorder.inc"
#include "fp4/cpu/simd/formats.inc"
#include "fp4/cpu/simd/encode.inc"
#include "fp4/cpu/simd/elementwise.inc"
#include "fp4/cpu/simd/reals.inc"
#include "fp4/cpu/simd/quantize.inc"
#include "fp4/cpu/simd/training.inc"
#include "fp4/cpu/simd/dequantize.inc"
#include "fp4/cpu/simd/columns.inc"
#include "fp4/cpu/simd/matvec.inc"
// clang-format on
