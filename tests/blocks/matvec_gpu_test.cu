// matvec on the GPU: the shared tests, and each way in which a kernel reads its weights.
#include "blocks/matvec_tests.hpp"
#include "support/layouts.cuh"

namespace {

/// The product with the columns from block `first` on.
template <class Scheme>
void expect_product_of(index_t cols, const layout& of_codes, index_t first) {
  random_source random(static_cast<unsigned>(cols + first));
  constexpr index_t rows = 35;
  for (const scale_layout order : all_layouts) {
    auto weights = random_weights<Scheme>(rows, cols, random, placement::dense, order);
    weights.codes = laid_out<f4>({1, rows, cols}, of_codes, random);
    expect_product(weights, random_vectors<float>(1, cols, 1, random), window<float>({1, 1, rows}, random),
                   first * Scheme::block_size, 5e-7);
  }
}

TEST_P(Matvec, TakesRowsOfAnyLengthAndAlignment) {
  for (const index_t cols : {15, 16, 17, 999, 2064, 4099}) {
    expect_product_of<fp4::nvfp4>(cols, {}, 0);
    expect_product_of<fp4::mxfp4>(cols, {1, 0}, 0);
  }
  expect_product_of<fp4::nvfp4>(2100, transposed(), 0);
}

TEST_P(Matvec, TakesAShardFromAnyBlockOn) {
  for (index_t first = 1; first < 5; ++first) {
    expect_product_of<fp4::nvfp4>(2304, {}, first);
    expect_product_of<fp4::mxfp4>(2304, {}, first);
    // Aligned codes, under scales that are not in pairs if `first` is odd.
    expect_product_of<fp4::nvfp4>(2304 + 16 * first, {16 * first, 16 * first}, first);
  }
}

TEST_P(Matvec, KeepsAnInfiniteActivation) {
  random_source random(5);
  for (const index_t cols : {64, 41}) {
    auto weights = random_weights<fp4::mxfp4>(2, cols, random, placement::dense);
    weights.codes.set(7, f4(2));
    weights.codes.set(cols + 7, f4(-2));
    std::vector<float> x(as_size(cols), 1);
    x[7] = INFINITY;
    const tensor<fp4::mxfp4>::placed stored(weights);
    const buffer<float> in(x);
    const buffer<float> out(2);
    ASSERT_OK(fp4::gpu::matvec(stored.view[0], fp4::view<float, 2>(in.data(), {1, cols}),
                               fp4::view<float, 2>(out.data(), {1, 2})));
    EXPECT_EQ(out.download(), (std::vector<float>{INFINITY, -INFINITY}));
  }
}

}  // namespace
