// All of fp4 that the compiler in use can take: under NVRTC what a kernel can call, with a C++ compiler also the CPU
// operations and the owning types, and with a CUDA compiler also the launchers in fp4::gpu.
#pragma once

#include "fp4/kernel.hpp"

#if !defined(__CUDACC_RTC__)
#include "fp4/cpu/compare.hpp"
#include "fp4/cpu/matvec.hpp"
#include "fp4/cpu/quantize_both.hpp"
#include "fp4/cpu/rotate.hpp"
#include "fp4/gpu/compare.hpp"
#include "fp4/gpu/copy.hpp"
#include "fp4/gpu/dequantize.hpp"
#include "fp4/gpu/matvec.hpp"
#include "fp4/gpu/quantize.hpp"
#include "fp4/gpu/rotate.hpp"
#include "fp4/tensor/scaled_tensor.hpp"
#endif
