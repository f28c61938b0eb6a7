// Runs the kernel in silu_nvfp4.cuh, and checks it against the host.
#include "silu_nvfp4.cuh"

#include <cmath>
#include <fp4/fp4.hpp>

#include "example.cuh"
#include "weights.hpp"

int main() {
  require_gpu();
  constexpr unsigned blocks = 1000;
  auto* x = managed<activations>(2 * blocks);
  auto* codes = managed<fp4::float4_e2m1fn_x16>(blocks);
  auto* scales = managed<fp4::float8_e4m3fn>(blocks);
  const std::vector<float> source = generated_weights(2 * blocks * 16);
  for (unsigned i = 0; i < source.size(); ++i) x[i / 16][static_cast<int>(i % 16)] = fp4::bfloat16(50 * source[i]);
  const auto quantize = fp4::block_quantizer<fp4::nvfp4, fp4::recipe::vllm_t>::from_divisor(200);

  silu_times_gate<<<(blocks + 255) / 256, 256>>>(x, x + blocks, blocks, quantize, codes, scales);
  finish();

  double error = 0;
  double total = 0;
  for (unsigned k = 0; k < blocks; ++k) {
    const auto decoded = fp4::dequantize<float>(fp4::block<fp4::nvfp4>{codes[k], scales[k]}, quantize.scale());
    for (int i = 0; i < 16; ++i) {
      const auto value = fp4::cast<double>(x[k][i]);
      const double exact = value / (1 + std::exp(-value)) * fp4::cast<double>(x[blocks + k][i]);
      error += std::pow(decoded[i] - exact, 2);
      total += exact * exact;
    }
  }
  std::printf("relative error %.1f%%\n", 100 * std::sqrt(error / total));
  return std::sqrt(error / total) < 0.1 ? 0 : 1;  // NVFP4's own
}
