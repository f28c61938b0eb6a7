// Strided scales, swapped nibbles, other storage types and a tensor scale for each token, on whichever backend includes
// this.
#pragma once

#include "engines/engines.hpp"

namespace {

fp4::nvfp4_stack_view with_scales(const tensor<fp4::nvfp4>::placed& stored, const fp4::view<e4m3, 3>& scales) {
  return {stored.view.qdata(), scales, stored.view.tensor_scales()};
}

void expect_values(const fp4::nvfp4_stack_view& view, tensor<fp4::nvfp4>& expected, random_source& random) {
  window<bf16> values(view.extents(), random);
  const buffer<std::uint8_t> out(values.memory);
  ASSERT_OK(ops::dequantize(view, values.in(out)));
  for (index_t i = 0; i < values.size(); ++i) values.set(i, nearest<bf16>(expected.value(i)));
  ASSERT_TRUE(same_bytes(out.download(), values.memory)) << values.describe();
}

void expect_matvec(const fp4::nvfp4_view& view, tensor<fp4::nvfp4>& expected, index_t matrix, random_source& random) {
  const auto x = random_vectors<bf16>(3, view.cols(), 1, random);
  window<float> y({1, 3, view.rows()}, random);
  const buffer<std::uint8_t> in(x.memory);
  const buffer<std::uint8_t> out(y.memory);
  ASSERT_OK(ops::matvec(view, x.in(in)[0], y.in(out)[0]));
  y.memory = out.download();
  expect_products(expected, x, y, [&](index_t /*vector*/) { return matrix; });
}

/// Every third stack has one-row matrices, and so a tensor scale for each token.
TEST_P(Engines, ScalesTakeAnyStrides) {
  random_source random(1);
  for (int round = 0; round < (on_gpu ? 30 : 90); ++round) {
    const placement how = round % 2 == 0 ? placement::dense : placement::random;
    const index_t cols = round % 4 == 0 ? 128 * (1 + random.below(3)) : 1 + random.below(round == 3 ? 9000 : 300);
    const fp4::dims<3> shape{1 + random.below(round % 3 == 0 ? (cols > 400 ? 5 : 200) : 3),
                             round % 3 == 0 ? 1 : 1 + random.below(150), cols};
    window<bf16> x(shape, random, how);
    for (index_t i = 0; i < x.size(); ++i)
      x.set(i, nearest<bf16>(std::ldexp(random.normal(), static_cast<int>(i / cols % 24))));
    tensor<fp4::nvfp4> expected(shape, scale_layout::row_major, random, how);
    window<e4m3> scales({shape[0], shape[1], expected.blocks}, random);
    SCOPED_TRACE(scales.describe());
    const tensor<fp4::nvfp4>::placed stored(expected);
    const buffer<std::uint8_t> in(x.memory);
    const buffer<std::uint8_t> strided(scales.memory);
    const auto view = with_scales(stored, scales.in(strided));
    ASSERT_OK(ops::quantize(x.in(in), view));

    for (index_t i = 0; i < shape[0]; ++i) quantize_by_blocks(x, i * shape[1], expected, i);
    for (index_t i = 0; i < scales.size(); ++i) scales.set(i, with_bits<e4m3>(expected.scales[as_size(i)]));
    ASSERT_TRUE(same_bytes(strided.download(), scales.memory));
    ASSERT_OK(ops::copy(view, stored.view));
    ASSERT_TRUE(stored.equals(expected));
    expect_values(view, expected, random);
    expect_matvec(view[shape[0] - 1], expected, shape[0] - 1, random);
  }
}

TEST_P(Engines, ScalesMayLieInsideRecords) {
  const buffer<std::uint8_t> records(bytes(3 * 72, 0xEE));
  const buffer<fp4::tensor_scale> global(std::vector{fp4::tensor_scale::from_multiplier(1)});
  const fp4::nvfp4_stack_view cache(fp4::view<f4, 3>(records.data(), {1, 3, 128}, {0, 144, 1}),
                                    fp4::view<e4m3, 3>(records.data() + 64, {1, 3, 8}, {0, 72, 1}),
                                    {global.data(), {1}});
  const buffer<bf16> token(std::vector<bf16>(128, bf16(12.0F)));
  ASSERT_OK(ops::quantize_with_scale(fp4::view<bf16, 3>(token.data(), {1, 1, 128}), cache.slice(1, 1, 2)));
  bytes expected(3 * 72, 0xEE);
  std::fill_n(&expected[72], 64, 0x77);      // 6
  std::fill_n(&expected[72 + 64], 8, 0x40);  // 2
  EXPECT_TRUE(same_bytes(records.download(), expected));
  EXPECT_FAILURE("not a buffer", cache.scales().validity());

  const auto with = [&](const fp4::view<e4m3, 3>& scales, scale_layout layout = scale_layout::row_major) {
    return ops::quantize_with_scale(fp4::view<bf16, 3>(token.data(), {1, 3, 128}, {0, 0, 1}),
                                    fp4::nvfp4_stack_view(cache.qdata(), scales, cache.tensor_scales(), layout));
  };
  EXPECT_FAILURE("overlaps", with({records.data() + 63, {1, 3, 8}, {0, 72, 1}}));
  EXPECT_FAILURE("share a scale", with({records.data() + 64, {1, 3, 8}, {0, 0, 1}}));
  EXPECT_FAILURE("R x B", with({records.data() + 64, {1, 8, 3}, {0, 1, 72}}));
  EXPECT_FAILURE("only row-major", with({records.data() + 64, {1, 8, 8}, {0, 9, 1}}, scale_layout::swizzled_8x4));
  EXPECT_TRUE(same_bytes(records.download(), expected));
}

TEST_P(Engines, OneScaleMayServeASquare) {
  random_source random(2);
  for (const fp4::dims<3> shape : {fp4::dims<3>{1, 160, 256}, fp4::dims<3>{2, 37, 50}}) {
    auto expected = random_stack<fp4::nvfp4>(shape, scale_layout::swizzled, random, placement::dense);
    const tensor<fp4::nvfp4>::placed stored(expected);
    window<e4m3> squares({shape[0], (shape[1] + 15) / 16, expected.blocks}, random, placement::dense);
    for (auto& byte : squares.memory) byte %= 0x7F;
    std::ranges::fill(expected.scales, 0);
    for (index_t row = 0; row < shape[0] * shape[1]; ++row) {
      for (index_t k = 0; k < expected.blocks; ++k)
        expected.scale(row, k) =
            squares.memory[as_size((row / shape[1] * squares.extents[1] + row % shape[1] / 16) * expected.blocks + k)];
    }
    const buffer<std::uint8_t> scales(squares.memory);
    const auto view = with_scales(stored, squares.in(scales));
    expect_values(view, expected, random);
    expect_matvec(view[0], expected, 0, random);
    // In two shards, which cut through a square.
    ASSERT_OK(ops::copy(view.slice(1, 0, 21), stored.view.slice(1, 0, 21)));
    ASSERT_OK(ops::copy(view.slice(1, 21, shape[1]), stored.view.slice(1, 21, shape[1])));
    EXPECT_TRUE(stored.equals(expected));
    EXPECT_FAILURE("can only be read", ops::copy(stored.view, view));
  }
}

TEST_P(Engines, SwapsNibbles) {
  random_source random(3);
  for (int round = 0; round < 24; ++round) {
    const window<std::uint8_t> source(random_shape(random), random);
    window<std::uint8_t> expected = round % 2 == 0 ? source : window<std::uint8_t>(source.extents, random);
    const buffer<std::uint8_t> in(source.memory);
    const buffer<std::uint8_t> out(expected.memory);
    ASSERT_OK(ops::swap_nibbles(round % 2 == 0 ? source.in(out) : source.in(in), expected.in(out)));
    for (index_t i = 0; i < source.size(); ++i)
      expected.set(i, static_cast<std::uint8_t>(source.get(i) % 16 * 16 + source.get(i) / 16));
    ASSERT_TRUE(same_bytes(out.download(), expected.memory)) << expected.describe();
  }

  const buffer<std::uint8_t> memory(bytes{0x1F, 0x23, 0x45, 0x67, 0x89, 0xAB});
  const fp4::view<f4, 3> codes(memory.data(), {1, 2, 6});
  for (const auto& part : {codes.slice(2, 1, 3), codes.slice(2, 0, 3), codes.slice(2, 0, 4, 2)})
    EXPECT_FAILURE("whole bytes", ops::swap_nibbles(part, part));
  ASSERT_OK(ops::swap_nibbles(codes.slice(2, 0, 4).transpose(1, 2), codes.slice(2, 0, 4).transpose(1, 2)));
  EXPECT_EQ(memory.download(), (bytes{0xF1, 0x32, 0x45, 0x76, 0x98, 0xAB}));  // first 0.5, then -6
  ASSERT_OK(ops::swap_nibbles(codes.reshape({1, 4, 3}), codes.reshape({1, 4, 3})));
  EXPECT_EQ(memory.download(), (bytes{0x1F, 0x23, 0x54, 0x67, 0x89, 0xBA}));
}

TEST(Storage, CodesMayLieBehindAnyIntegerType) {
  const std::uint32_t words[] = {0x76543210, 0xFEDCBA98};
  const std::int8_t signed_bytes[] = {-15};
  char letters[] = {0x21};
  EXPECT_EQ(bits(fp4::view<const f4, 2>(words, {2, 8})(1, 3)), 0xB);
  EXPECT_EQ(bits(fp4::view<const e4m3, 1>(words, {8})(5)), 0xBA);
  EXPECT_EQ(value_of(fp4::view<const f4, 1>(signed_bytes, {2})(1)), -6);
  fp4::view<f4, 1>(letters, {2})(1) = f4(6);
  EXPECT_EQ(letters[0], 0x71);
  static_assert(!std::is_constructible_v<fp4::view<f4, 1>, const int*, fp4::dims<1>>);
  static_assert(!std::is_constructible_v<fp4::view<std::uint8_t, 1>, int*, fp4::dims<1>>);
}

}  // namespace
