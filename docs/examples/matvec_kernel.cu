// A weight-times-vector kernel of one's own, built on fp4::dot.
#include <cmath>
#include <fp4/fp4.hpp>

#include "example.cuh"
#include "weights.hpp"

/// One warp for each row.
__global__ void weights_times_vector(fp4::nvfp4_const_view w, const fp4::bfloat16* x, float* y) {
  const fp4::tensor_scale global = w.tensor_scale();
  float sum = 0;
  for (fp4::index_t k = threadIdx.x; k < w.blocks_per_row(); k += 32) {
    sum += fp4::dot(w.load_block(blockIdx.x, k), global,
                    fp4::load_partial<fp4::vec<fp4::bfloat16, 16>>(x + 16 * k, w.cols() - 16 * k));
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x == 0) y[blockIdx.x] = sum;
}

int main() {
  require_gpu();
  constexpr fp4::index_t rows = 33;
  constexpr fp4::index_t cols = 1001;
  constexpr fp4::index_t scale_count = fp4::scale_count<fp4::nvfp4>(rows, cols);
  const std::vector<float> source = generated_weights(rows * cols);
  const fp4::nvfp4_view w({managed<std::uint8_t>(rows * cols / 2 + 1), {rows, cols}},
                          {managed<std::uint8_t>(scale_count), {scale_count}}, managed<fp4::tensor_scale>(1));
  if (!fp4::quantize(fp4::view<const float, 2>(source.data(), {rows, cols}), w).ok()) return 1;
  auto* x = managed<fp4::bfloat16>(cols);
  auto* y = managed<float>(rows);
  std::transform(source.data(), source.data() + cols, x, [](float value) { return fp4::bfloat16(50 * value); });

  weights_times_vector<<<rows, 32>>>(w, x, y);
  finish();

  std::vector<float> expected(rows);
  if (!fp4::matvec(w, fp4::view<fp4::bfloat16, 1>(x, {cols}), fp4::view<float, 1>(expected.data(), {rows})).ok())
    return 1;
  const bool close =
      std::equal(y, y + rows, expected.begin(), [](float a, float b) { return std::abs(a - b) < 2e-5F; });
  std::printf("y[0] = %g, %s the CPU's\n", y[0], close ? "and all match" : "but not all match");
  return close ? 0 : 1;
}
