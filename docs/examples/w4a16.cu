// Prepacked NVFP4 weights times bfloat16 activations, on the tensor cores.
#include "products.cuh"

using mma = fp4::warp::mma<fp4::nvfp4, fp4::bfloat16>;
constexpr int groups = 4;

/// A warp takes 16 rows and 32 vectors, so that it decodes each weight once for all of them.
__global__ void w4a16(fp4::prepacked_view<fp4::nvfp4, const fp4::bfloat16> w, fp4::view<const fp4::bfloat16, 2> x,
                      fp4::view<float, 2> y) {
  const fp4::index_t top = fp4::index_t{blockIdx.x} * mma::rows;
  const fp4::index_t first = fp4::index_t{blockIdx.y} * groups * mma::vectors;
  mma::sums sums[groups];
  for (fp4::index_t col = 0; col < w.cols(); col += mma::cols) {
    const mma::a_fragment a = mma::load_a(w, top, col);
#pragma unroll
    for (int i = 0; i < groups; ++i) mma::multiply(sums[i], a, mma::load_b(x, first + i * mma::vectors, col));
  }
#pragma unroll
  for (int i = 0; i < groups; ++i) mma::store(sums[i], y, first + i * mma::vectors, top, w.tensor_scale().multiplier());
}

int main() try {
  require_gpu();
  constexpr fp4::index_t rows = 70;
  constexpr fp4::index_t cols = 1000;
  constexpr fp4::index_t batch = 37;
  const fp4::nvfp4_view w = generated_matrix(rows, cols);
  const fp4::view<fp4::bfloat16, 2> x(managed<fp4::bfloat16>(batch * cols), {batch, cols});
  const fp4::view<float, 2> y(managed<float>(batch * rows), {batch, rows});
  const std::vector<float> source = generated_weights(batch * cols);
  std::ranges::transform(source, x.mutable_data_ptr(), [](float value) { return fp4::bfloat16(value); });

  constexpr fp4::index_t size = fp4::prepacked_byte_count<fp4::nvfp4>(rows, cols);
  const fp4::prepacked_view<fp4::nvfp4, fp4::bfloat16> prepacked({managed<std::uint8_t>(size), {size}}, {rows, cols},
                                                                 managed<fp4::tensor_scale>(1));
  check(fp4::gpu::copy(w, prepacked));
  w4a16<<<dim3((rows + 15) / 16, (batch + 31) / 32), 32>>>(prepacked, x, y);
  finish();
  return compare_with_host(w, x, y);
} catch (const fp4::error& failure) {
  std::fprintf(stderr, "fp4: %s\n", failure.what());
  return 1;
}
