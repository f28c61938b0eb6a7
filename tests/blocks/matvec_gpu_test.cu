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

/// The product, which is the same on a second run. A workspace of `spare` bytes starts at an odd address.
template <class Weights, class In>
std::vector<float> product_of(const Weights& weights, const window<In>& x, std::size_t spare) {
  const buffer<std::uint8_t> in(x.memory);
  const buffer<std::uint8_t> scratch(spare + 1);
  std::array<std::vector<float>, 2> runs;
  for (auto& results : runs) {
    const buffer<float> out(as_size(x.extents[1] * weights.rows()));
    EXPECT_STREQ(fp4::gpu::matvec(weights, x.in(in)[0], fp4::view<float, 2>(out.data(), {x.extents[1], weights.rows()}),
                                  fp4::workspace{{scratch.data() + 1, {spare}}})
                     .message(),
                 "ok");
    results = out.download();
  }
  EXPECT_EQ(runs[0], runs[1]);
  return runs[0];
}

template <class Scheme, class Operand, class In>
void expect_any_batch() {
  random_source random(sizeof(In) + Scheme::block_size);
  for (const auto& [rows, cols, batch] : {std::array<index_t, 3>{20, 0, 3},
                                          {1, 1, 1},
                                          {17, 20000, 2},
                                          {40, 9001, 5},
                                          {530, 416, 16},
                                          {1000, 96, 27},
                                          {1030, 160, 64},
                                          {33, 2880, 70},
                                          {8500, 64, 130}}) {
    auto weights = random_weights<Scheme>(rows, cols, random, placement::dense);
    const auto x = random_vectors<In>(batch, cols, 1, random);
    const typename tensor<Scheme>::placed stored(weights);
    const prepacked<Scheme, Operand> repacked(stored.view[0]);
    const std::array products{product_of(stored.view[0], x, 0), product_of(repacked.view, x, 0),
                              product_of(repacked.view, x, 1 << 20), product_of(repacked.view, x, 600)};
    std::vector<double> w(as_size(cols));
    std::vector<double> activations(as_size(x.size()));
    for (index_t i = 0; i < x.size(); ++i) activations[as_size(i)] = value_of(x.get(i));
    for (index_t row = 0; row < rows; ++row) {
      for (index_t col = 0; col < cols; ++col) w[as_size(col)] = weights.value(row * cols + col);
      for (index_t v = 0; v < batch; ++v) {
        double sum = 0;
        double size = 0;
        for (std::size_t col = 0; col < w.size(); ++col) {
          sum += w[col] * activations[as_size(v * cols) + col];
          size += std::abs(w[col] * activations[as_size(v * cols) + col]);
        }
        for (const auto& product : products)
          ASSERT_NEAR(product[as_size(v * rows + row)], sum, 1e-6 * size)
              << rows << " by " << cols << ", vector " << v << ", row " << row << ", form "
              << &product - products.data();
      }
    }
  }
}

TEST_P(Matvec, TakesAnyBatchPrepackedOrNotAndAWorkspace) {
  expect_any_batch<fp4::nvfp4, bf16, bf16>();
  expect_any_batch<fp4::nvfp4, f16, f16>();
  expect_any_batch<fp4::mxfp4, bf16, float>();
}

template <class Scheme>
void expect_prepacking_to_lose_nothing() {
  random_source random(6);
  for (int round = 0; round < 12; ++round) {
    const fp4::dims<3> shape{1, random.below(40), random.below(400)};
    auto source = random_weights<Scheme>(shape[1], shape[2], random, placement::random);
    for (auto& byte : source.scales) byte = static_cast<std::uint8_t>(random.below(256));
    tensor<Scheme> expected(shape, random_layout(random), random,
                            round % 2 == 0 ? placement::dense : placement::random);
    const typename tensor<Scheme>::placed stored(source);
    const typename tensor<Scheme>::placed actual(expected);
    ASSERT_OK(fp4::gpu::copy(prepacked<Scheme, bf16>(stored.view[0]).view, actual.view[0]));
    std::ranges::fill(expected.scales, 0);
    expected.globals = source.globals;
    for (index_t i = 0; i < source.codes.size(); ++i) {
      expected.codes.set(i, source.codes.get(i));
      expected.scale(i / shape[2], i % shape[2] / Scheme::block_size) =
          source.scale(i / shape[2], i % shape[2] / Scheme::block_size);
    }
    ASSERT_TRUE(actual.equals(expected)) << expected.codes.describe();
  }
}

TEST_P(Matvec, PrepackingLosesNothing) {
  expect_prepacking_to_lose_nothing<fp4::nvfp4>();
  expect_prepacking_to_lose_nothing<fp4::mxfp4>();
}

TEST_P(Matvec, NamesBadPrepackedWeightsAndWorkspaces) {
  using view = fp4::prepacked_view<fp4::nvfp4, bf16>;
  random_source random(7);
  const tensor<fp4::nvfp4>::placed stored(random_weights<fp4::nvfp4>(3, 32, random, placement::dense));
  const buffer<std::uint8_t> memory(bytes(2000, 1));
  std::uint8_t* const start = memory.data();
  fp4::tensor_scale* const global = stored.globals.data();
  const view good({start, {1152}}, {3, 32}, global);
  EXPECT_FAILURE("prepacked_byte_count", fp4::gpu::copy(stored.view[0], view({start, {1151}}, {3, 32}, global)));
  EXPECT_FAILURE("aligned", fp4::gpu::copy(stored.view[0], view({start + 8, {1152}}, {3, 32}, global)));
  EXPECT_FAILURE("tensor scale", fp4::gpu::copy(stored.view[0], view({start, {1152}}, {3, 32}, nullptr)));
  EXPECT_FAILURE("shapes", fp4::gpu::copy(stored.view[0], view({start, {1152}}, {4, 32}, global)));
  const fp4::view<bf16, 1> x(reinterpret_cast<bf16*>(start + 1200), {32});
  const fp4::view<float, 1> y(reinterpret_cast<float*>(start + 1300), {3});
  EXPECT_FAILURE("workspace overlaps", fp4::gpu::matvec(good, x, y, fp4::workspace{{start + 1310, {100}}}));
  EXPECT_FAILURE("overlaps", fp4::gpu::matvec(good, x, fp4::view<float, 1>(reinterpret_cast<float*>(start), {3})));
  EXPECT_EQ(memory.download(), bytes(2000, 1));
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
