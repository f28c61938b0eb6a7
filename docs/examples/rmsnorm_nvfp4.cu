// RMSNorm fused with NVFP4 quantization, writing the swizzled scales that Blackwell's matrix products read.
#include <cmath>
#include <fp4/fp4.hpp>

#include "example.cuh"
#include "weights.hpp"

using block_of_input = fp4::vec<fp4::bfloat16, 16>;

/// One warp for each row, whose length is a multiple of 16.
__global__ void rmsnorm_to_nvfp4(const block_of_input* x, const block_of_input* gain, fp4::nvfp4_view out) {
  const fp4::index_t row = blockIdx.x;
  const fp4::index_t blocks = out.blocks_per_row();
  x += row * blocks;

  float squares = 0;
  for (fp4::index_t k = threadIdx.x; k < blocks; k += 32) {
    const auto values = fp4::cast<fp4::vec<float, 16>>(fp4::load_aligned<block_of_input>(x + k));
    for (int i = 0; i < 16; ++i) squares += values[i] * values[i];
  }
  for (int distance = 16; distance > 0; distance /= 2) squares += __shfl_xor_sync(~0U, squares, distance);
  const auto factor = fp4::vec<float, 16>::filled(rsqrtf(squares / static_cast<float>(out.cols()) + 1e-6F));

  const fp4::block_quantizer<fp4::nvfp4> quantize(out.tensor_scale());
  for (fp4::index_t k = threadIdx.x; k < blocks; k += 32) {
    const auto block =
        quantize(fp4::load_aligned<block_of_input>(x + k) * fp4::load_aligned<block_of_input>(gain + k) * factor);
    fp4::store_aligned(out.qdata()[row].mutable_data_ptr() + 8 * k, block.codes);
    out.grid()(row, k) = block.scale;
  }
  out.zero_padding(row * 32 + threadIdx.x, out.rows() * 32);
}

int main() {
  require_gpu();
  constexpr fp4::index_t rows = 5;
  constexpr fp4::index_t cols = 2880;
  constexpr auto layout = fp4::scale_layout::swizzled;
  constexpr fp4::index_t scale_count = fp4::scale_count<fp4::nvfp4>(rows, cols, layout);
  auto* x = managed<block_of_input>(rows * cols / 16);
  auto* gain = managed<block_of_input>(cols / 16);
  const std::vector<float> source = generated_weights(rows * cols);
  for (fp4::index_t k = 0; k < rows * cols / 16; ++k)
    x[k] = fp4::cast<block_of_input>(fp4::load<fp4::vec<float, 16>>(source.data() + 16 * k));
  std::fill_n(gain, cols / 16, block_of_input::filled(fp4::bfloat16(2)));
  auto* global = managed<fp4::tensor_scale>(1);
  *global = fp4::tensor_scale::from_amax(12);  // from calibration
  const fp4::nvfp4_view out({managed<std::uint8_t>(rows * cols / 2), {rows, cols}},
                            {managed<std::uint8_t>(scale_count), {scale_count}}, global, layout);

  rmsnorm_to_nvfp4<<<rows, 32>>>(x, gain, out);
  finish();

  // The inputs have a deviation of 0.02 and the gain is 2, so the outputs are 100 times the inputs, to NVFP4's 9.5%.
  std::vector<float> decoded(source.size());
  if (!fp4::dequantize(out, fp4::view<float, 2>(decoded.data(), {rows, cols})).ok()) return 1;
  double error = 0;
  for (std::size_t i = 0; i < source.size(); ++i) error += std::pow(decoded[i] - 100 * source[i], 2);
  error = std::sqrt(error / (rows * cols)) / 2;
  std::printf("relative error %.1f%%\n", 100 * error);
  return error < 0.1 ? 0 : 1;
}
