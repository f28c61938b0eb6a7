// The example of SiLU times gate, beside the same written by hand in the order of vLLM's kernel: two threads to a
// block, cuda_fp4.h's conversions and approximate reciprocals. blocks.py counts both.
#include <cuda_bf16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "../../docs/examples/silu_nvfp4.cuh"

extern "C" __global__ void by_hand(const uint4* x, const uint4* gate, unsigned halves, float divisor, float inverse,
                                   unsigned* codes, __nv_fp8_storage_t* scales) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= halves) return;
  const auto in = fp4::reinterpret<fp4::vec<unsigned, 4>>(x[k]);
  const auto gates = fp4::reinterpret<fp4::vec<unsigned, 4>>(gate[k]);
  const auto widened = [](unsigned pair) {
    return float2{__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  };
  const auto silu = [](float value) { return __fdividef(value, 1 + __expf(-value)); };
  float2 values[4];
  float largest = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    values[i] = {silu(widened(in[i]).x) * widened(gates[i]).x, silu(widened(in[i]).y) * widened(gates[i]).y};
    largest = fmaxf(largest, fmaxf(fabsf(values[i].x), fabsf(values[i].y)));
  }
  largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 1));
  const __nv_fp8_storage_t scale = __nv_cvt_float_to_fp8(divisor * (largest * (1.0F / 6)), __NV_SATFINITE, __NV_E4M3);
  const float factor =
      scale != 0 ? __fdividef(1, __half2float(__nv_cvt_fp8_to_halfraw(scale, __NV_E4M3)) * inverse) : 0;
  unsigned word = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    word |=
        unsigned{__nv_cvt_float2_to_fp4x2({values[i].x * factor, values[i].y * factor}, __NV_E2M1, cudaRoundNearest)}
        << 8 * i;
  codes[k] = word;
  if (k % 2 == 0) scales[k / 2] = scale;
}
