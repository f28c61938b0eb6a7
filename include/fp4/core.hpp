// fp4's value types: minifloat and vec, with cast, reinterpret, trunc, load and store.
//
// All of it is noexcept, needs no CUDA header, and gives the same bits at compile time, on the host, on every GPU and
// under NVRTC.
#pragma once

#include "fp4/core/arithmetic.hpp"
#include "fp4/core/cast.hpp"
#include "fp4/core/compare.hpp"
#include "fp4/core/limits.hpp"
#include "fp4/core/math.hpp"
#include "fp4/core/memory.hpp"
#include "fp4/core/noise.hpp"
#include "fp4/core/spread.hpp"
#include "fp4/core/standard.hpp"
