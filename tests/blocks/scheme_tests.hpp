// MXFP8, and FP4 under the other scale for each block size, on whichever backend includes this.
#pragma once

#include "blocks/block_checks.hpp"

namespace {

TEST_P(Blocks, OtherSchemesEqualSingleBlocks) {
  expect_same_as_blocks<fp4::mxfp8, float>(recipe::standard);
  expect_same_as_blocks<fp4::mxfp8, bf16>(recipe::rceil);
  expect_same_as_blocks<fp4::mxfp8, f16>(recipe::min_error, fp4::stochastic_seed(9));
  expect_same_as_blocks<fp4_e4m3_32, float>(recipe::standard);
  expect_same_as_blocks<fp4_e8m0_16, float>(recipe::standard);
}

TEST_P(Blocks, OtherSchemesDequantizeByTheFormula) {
  expect_defined_values<fp4::mxfp8, float>();
  expect_defined_values<fp4::mxfp8, f16>();
  expect_defined_values<fp4::mxfp8, bf16>();
  expect_defined_values<fp4_e4m3_32, bf16>();
  expect_defined_values<fp4_e8m0_16, bf16>();
}

TEST_P(Blocks, Mxfp8GivesTorchaosBytes) {
  expect_producers_bytes<fp4::mxfp8, float>("torchao_mxfp8_floor", recipe::standard);
  expect_producers_bytes<fp4::mxfp8, bf16>("torchao_mxfp8_rceil", recipe::rceil);
}

/// The standard recipe in the host's own arithmetic.
template <class Scheme>
void expect_standard_recipe() {
  constexpr std::size_t size = Scheme::block_size;
  const model::format& format = format_of<typename Scheme::element_type>();
  random_source random(3);
  std::vector<float> x(size * 500);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = std::ldexp(static_cast<float>(random.normal()), static_cast<int>(i / size % 12));
  const auto largest = [](const float* first, std::size_t count) {
    return std::abs(*std::ranges::max_element(first, first + count, {}, [](float v) { return std::abs(v); }));
  };
  const float global = Scheme::has_tensor_scale ? largest(x.data(), x.size()) / 2688 : 1;
  const round_trip<Scheme> ours(x, 5, recipe::standard);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const float amax = largest(&x[i - i % size], size);
    const double scale = Scheme::has_tensor_scale
                             ? model::e4m3.decode(model::e4m3.encode(std::max(amax / (6 * global), 0x1p-9F)))
                             : std::ldexp(1, std::ilogb(amax) - std::ilogb(format.magnitudes.back()));
    const float unit = static_cast<float>(scale) * global;
    ASSERT_EQ(scale_value<Scheme>(ours.scales[i / size]), scale) << i;
    ASSERT_EQ(ours.values[i], static_cast<float>(format.decode(format.encode(x[i] / unit))) * unit) << i;
  }
}

TEST_P(Blocks, OtherSchemesFollowTheStandardRecipe) {
  expect_standard_recipe<fp4::mxfp8>();
  expect_standard_recipe<fp4_e4m3_32>();
  expect_standard_recipe<fp4_e8m0_16>();
}

TEST_P(Blocks, OtherSchemesAreSafeAtTheEdges) {
  expect_safe_at_the_edges<fp4::mxfp8>(recipe::standard);
  expect_safe_at_the_edges<fp4_e4m3_32>(recipe::standard);
  expect_safe_at_the_edges<fp4_e8m0_16>(recipe::standard);
#if !defined(__CUDACC__)
  expect_safe_at_the_edges<fp4::mxfp8>(recipe::ceil);
#endif
}

}  // namespace
