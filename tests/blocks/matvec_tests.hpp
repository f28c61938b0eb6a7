// matvec against sums of doubles, on whichever backend includes this.
#pragma once

#include "support/weights.hpp"

namespace {

class Matvec : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Matvec);

/// Expects the product with the columns from `left` on to be within `tolerance` times the sum of the terms' sizes.
/// With int8 activations, each activation counts as the largest.
template <class Scheme, class In, class Out, class... Form>
void expect_product(tensor<Scheme>& weights, const window<In>& x, window<Out> y, index_t left, double tolerance,
                    Form... form) {
  const index_t rows = weights.codes.extents[1];
  const index_t cols = weights.codes.extents[2];
  const typename tensor<Scheme>::placed stored(weights);
  const buffer<std::uint8_t> in(x.memory);
  const buffer<std::uint8_t> out(y.memory);
  ASSERT_OK(ops::matvec(stored.view[0].slice(1, left, cols), x.in(in)[0].slice(1, left, cols), y.in(out)[0], form...));
  double largest = 0;
  for (index_t i = 0; i < x.size(); ++i) largest = std::max(largest, std::abs(value_of(x.get(i))));
  window<Out> actual = y;
  actual.memory = out.download();
  for (index_t i = 0; i < y.size(); ++i) {
    double sum = 0;
    double size = 0;
    for (index_t col = left; col < cols; ++col) {
      const double term = weights.value(i % rows * cols + col) * value_of(x.get(i / rows * cols + col));
      sum += term;
      size += sizeof...(form) == 0 ? std::abs(term) : std::abs(weights.value(i % rows * cols + col)) * largest;
    }
    const double result = value_of(actual.get(i));
    ASSERT_TRUE(std::isnan(sum) ? std::isnan(result) : std::abs(result - sum) <= tolerance * size)
        << result << " for " << sum << " at " << i << ": " << weights.codes.describe();
    y.set(i, actual.get(i));
  }
  ASSERT_TRUE(same_bytes(actual.memory, y.memory)) << "written outside the result";
}

template <class Scheme, class In, class Out = float, class... Form>
void expect_any_shape(double tolerance, Form... form) {
  random_source random(sizeof(In) + Scheme::block_size);
  for (int round = 0; round < (on_gpu ? 16 : 40); ++round) {
    const placement how = round % 2 == 0 ? placement::dense : placement::random;
    const index_t cols = round == 1       ? 0
                         : round % 4 == 0 ? 32 * (1 + random.below(round == 4 ? 700 : 90))
                                          : 1 + random.below(random.one_in(4) ? 9000 : 700);
    const index_t rows = round == 2 ? 1100 : 1 + random.below(cols > 3000 ? 20 : 50);
    const index_t batch = random.one_in(2) ? 1 : 1 + random.below(10);
    auto weights = random_weights<Scheme>(rows, cols, random, how);
    if (cols != 0 && random.one_in(3))
      weights.scale(random.below(rows), random.below(weights.blocks)) = Scheme::has_tensor_scale ? 0x7F : 0xFF;
    const index_t left = random.one_in(3) ? std::min(random.below(9), cols / 32) * 32 : 0;
    expect_product(weights, random_vectors<In>(batch, cols, 1, random, how), window<Out>({1, batch, rows}, random, how),
                   left, tolerance, form...);
  }
}

TEST_P(Matvec, MatchesDoublesForAnyShape) {
  expect_any_shape<fp4::nvfp4, float>(5e-7);
  expect_any_shape<fp4::nvfp4, bf16>(5e-7);
  expect_any_shape<fp4::mxfp4, float>(5e-7);
  expect_any_shape<fp4::mxfp4, f16>(5e-7);
  expect_any_shape<fp4::nvfp4, f16, bf16>(0x1p-8);
}

TEST_P(Matvec, TakesTheOtherSchemes) {
  expect_any_shape<fp4::mxfp8, bf16>(1e-6);  // a few of its random weights outweigh all others
  expect_any_shape<fp4_e4m3_32, bf16>(5e-7);
  expect_any_shape<fp4_e8m0_16, bf16>(5e-7);
}

TEST_P(Matvec, DoesNotOverflowOrUnderflowOnTheWay) {
  random_source random(2);
  for (const auto& [sigma, global] : {std::pair{3e37, 1e-30F}, std::pair{1e-30, 1e28F}, std::pair{1e30, 1e-33F}}) {
    for (const index_t cols : {1024, 1000}) {
      auto weights = random_weights<fp4::nvfp4>(20, cols, random, placement::dense);
      weights.globals[0] = fp4::tensor_scale::from_multiplier(global);
      expect_product(weights, random_vectors<float>(1, cols, sigma, random), window<float>({1, 1, 20}, random), 0,
                     5e-7);
    }
  }
}

TEST_P(Matvec, StaysAccurateOverLongRowsOfOneSign) {
  random_source random(3);
  constexpr index_t cols = 300'032;
  auto weights = random_weights<fp4::nvfp4>(2, cols, random, placement::dense);
  for (auto& byte : weights.codes.memory) byte &= 0x77;
  window<float> x({1, 1, cols}, random, placement::dense);
  for (index_t i = 0; i < cols; ++i) x.set(i, static_cast<float>(std::abs(random.normal())));
  expect_product(weights, x, window<float>({1, 1, 2}, random), 0, 5e-6);
}

TEST_P(Matvec, GivesAShardOfRowsTheSameBits) {
  random_source random(9);
  const tensor<fp4::nvfp4>::placed stored(random_weights<fp4::nvfp4>(1100, 1024, random, placement::dense));
  for (const index_t batch : {1, 12}) {
    const auto x = random_vectors<bf16>(batch, 1024, 1, random);
    const buffer<std::uint8_t> in(x.memory);
    const buffer<float> whole(as_size(batch * 1100));
    const buffer<float> in_shards(as_size(batch * 1100));
    ASSERT_OK(ops::matvec(stored.view[0], x.in(in)[0], fp4::view<float, 2>(whole.data(), {batch, 1100})));
    for (const auto& [first, last] : {std::pair{0, 7}, {7, 1100}})
      ASSERT_OK(ops::matvec(stored.view[0].slice(0, first, last), x.in(in)[0],
                            fp4::view<float, 2>(in_shards.data(), {batch, 1100}).slice(1, first, last)));
    EXPECT_EQ(in_shards.download(), whole.download());
  }
}

TEST_P(Matvec, NamesBadInput) {
  random_source random(4);
  const tensor<fp4::nvfp4>::placed stored(random_weights<fp4::nvfp4>(3, 32, random, placement::dense));
  const buffer<float> memory(std::vector<float>(40, 1));
  const fp4::view<float, 1> floats(memory.data(), {40});
  EXPECT_FAILURE("shapes", ops::matvec(stored.view[0], floats.slice(0, 0, 31), floats.slice(0, 32, 35)));
  EXPECT_FAILURE("shapes", ops::matvec(stored.view[0], floats.slice(0, 0, 32), floats.slice(0, 32, 36)));
  EXPECT_FAILURE("overlaps", ops::matvec(stored.view[0], floats.slice(0, 0, 32), floats.slice(0, 31, 34)));
  EXPECT_EQ(memory.download(), std::vector<float>(40, 1));
}

/// One row of MXFP4 with a value and a scale byte for each block, times `x`.
template <class... Form>
double row_product(const std::vector<std::pair<float, int>>& blocks, const std::vector<float>& x, Form... form) {
  random_source random(7);
  const auto cols = static_cast<index_t>(x.size());
  tensor<fp4::mxfp4> weights({1, 1, cols}, scale_layout::row_major, random, placement::dense);
  for (index_t col = 0; col < cols; ++col) {
    const auto& [value, byte] = blocks[as_size(col / 32) % blocks.size()];
    weights.codes.set(col, f4(value));
    weights.scale(0, col / 32) = static_cast<std::uint8_t>(byte);
  }
  const tensor<fp4::mxfp4>::placed stored(weights);
  const buffer<float> in(x);
  const buffer<float> out(1);
  EXPECT_STREQ(ops::matvec(stored.view[0], fp4::view<float, 2>(in.data(), {1, cols}),
                           fp4::view<float, 2>(out.data(), {1, 1}), form...)
                   .message(),
               "ok");
  return out.download()[0];
}

TEST_P(Matvec, KeepsSmallActivationsBesideAHugeOne) {
  std::vector<float> x(64, 1.2345e-26F);
  for (const float huge : {1e30F, 3e38F}) {
    x[0] = huge;
    EXPECT_NEAR(row_product({{0, 127}, {6, 224}}, x) / (32 * 6 * 0x1p97 * double{x[1]}), 1, 1e-6);
  }
}

/// Sums that round the same way at every step, and tiny activations, against the bound that docs/blocks.md derives.
TEST_P(Matvec, KeepsItsErrorBound) {
  const auto expect_bounded = [](const std::vector<float>& x) {
    double sum = 0;
    double size = 0;
    for (const float activation : x) {
      sum += 0x1p20 * activation;
      size += 0x1p20 * std::max<double>(activation, on_gpu ? 0x1p-100 : 0);
    }
    const auto n = static_cast<double>(x.size());
    EXPECT_NEAR(row_product({{1, 147}}, x), sum, (256 + n / (on_gpu ? 128 : 512)) * 0x1p-24 * size + n * 0x1p-149)
        << x[1];
  };
  for (const float activation : {1.51289558F, 1.2e-38F, 3e-45F, 0x1.FFFFFEp0F})
    expect_bounded(std::vector<float>(8192, activation));
  std::vector<float> outlier(8192, 0x1.FEp-25F);
  for (std::size_t i = 0; i < outlier.size(); i += 256) outlier[i] = 1;
  expect_bounded(outlier);
}

TEST_P(Matvec, TakesLeadingDimensionsAsTheBatch) {
  random_source random(8);
  auto weights = random_weights<fp4::nvfp4>(5, 40, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(weights);
  const window<float> x = random_vectors<float>(6, 40, 1, random);
  const buffer<std::uint8_t> in(x.memory);
  const fp4::view<float, 3> batch = x.in(in).reshape({2, 3, 40});
  for (const bool joins : {true, false}) {
    const buffer<float> out(30);
    const fp4::view<float, 3> y(out.data(), {2, 3, 5}, joins ? fp4::dims<3>{15, 5, 1} : fp4::dims<3>{5, 10, 1});
    ASSERT_OK(ops::matvec(stored.view[0], batch, y));
    const std::vector<float> results = out.download();
    for (index_t i = 0; i < 30; ++i) {
      double sum = 0;
      for (index_t col = 0; col < 40; ++col) sum += double{weights.value(i % 5 * 40 + col)} * x.get(i / 5 * 40 + col);
      EXPECT_NEAR(results[as_size(i / 15 * y.stride(0) + i / 5 % 3 * y.stride(1) + i % 5)], sum, 1e-5) << i;
    }
    EXPECT_FAILURE("shapes", ops::matvec(stored.view[0], batch, y.slice(1, 0, 2)));
  }
}

}  // namespace
