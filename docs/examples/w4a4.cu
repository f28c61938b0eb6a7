// NVFP4 weights times NVFP4 activations: by the block-scaled instruction on sm_120a, and elsewhere through bfloat16.
#include "products.cuh"

using mma = fp4::warp::mma<fp4::nvfp4, fp4::nvfp4>;

/// A warp takes 16 rows and 8 vectors.
__global__ void w4a4(fp4::nvfp4_const_view w, fp4::nvfp4_const_view x, fp4::view<float, 2> y) {
  const fp4::index_t top = fp4::index_t{blockIdx.x} * mma::rows;
  const fp4::index_t first = fp4::index_t{blockIdx.y} * mma::vectors;
  mma::sums sums;
  for (fp4::index_t col = 0; col < w.cols(); col += mma::cols)
    mma::multiply(sums, mma::load_a(w, top, col), mma::load_b(x, first, col));
  mma::store(sums, y, first, top, w.tensor_scale().multiplier() * x.tensor_scale().multiplier());
}

int main() try {
  require_gpu();
  constexpr fp4::index_t rows = 70;
  constexpr fp4::index_t cols = 1000;
  constexpr fp4::index_t batch = 37;
  const fp4::nvfp4_view w = generated_matrix(rows, cols);
  const fp4::nvfp4_view x = generated_matrix(batch, cols);
  const fp4::view<float, 2> y(managed<float>(batch * rows), {batch, rows});

  w4a4<<<dim3((rows + 15) / 16, (batch + 7) / 8), 32>>>(w, x, y);
  finish();
  const auto activations = fp4::dequantize<float>(x);
  return compare_with_host(w, activations.view(), y);
} catch (const fp4::error& failure) {
  std::fprintf(stderr, "fp4: %s\n", failure.what());
  return 1;
}
