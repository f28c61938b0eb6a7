// SiLU times gate, fused with NVFP4 quantization, as between the two products of a feed-forward layer.
#pragma once

#include <fp4/kernel.hpp>

using activations = fp4::vec<fp4::bfloat16, 16>;

/// A thread for each block. `quantize` is made on the host, from the calibrated scale.
__global__ void silu_times_gate(const activations* x, const activations* gate, unsigned blocks,
                                const fp4::block_quantizer<fp4::nvfp4, fp4::recipe::vllm_t> quantize,
                                fp4::float4_e2m1fn_x16* codes, fp4::float8_e4m3fn* scales) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  if (k >= blocks) return;
  auto values = fp4::cast<fp4::vec<float, 16>>(fp4::load_aligned<activations>(x + k));
  const auto gates = fp4::cast<fp4::vec<float, 16>>(fp4::load_aligned<activations>(gate + k));
#pragma unroll
  for (int i = 0; i < 16; ++i) values[i] = __fdividef(values[i], 1 + __expf(-values[i])) * gates[i];
  const auto block = quantize(values);
  fp4::store_aligned(codes + k, block.codes);
  scales[k] = block.scale;
}
