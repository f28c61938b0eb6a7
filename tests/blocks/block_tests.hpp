// Bulk quantize, dequantize and copy, on whichever backend includes this.
#pragma once

#include "blocks/block_checks.hpp"

namespace {

TEST_P(Blocks, Nvfp4EqualsSingleBlocks) {
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, f16>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::torchao);
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::transformer_engine);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::vllm);
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::min_error);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::standard, fp4::stochastic_seed(9));
}

TEST_P(Blocks, Mxfp4EqualsSingleBlocks) {
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::standard);
  expect_same_as_blocks<fp4::mxfp4, f16>(recipe::standard);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::even);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::ceil);
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::rceil);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::min_error);
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::ceil, fp4::stochastic_seed(9));
}

TEST_P(Blocks, FindsTheLargestFiniteMagnitude) {
  random_source random(14);
  const buffer<float> result(1);
  for (int round = 0; round < 40; ++round) {
    window<bf16> x(random_shape(random), random, round % 2 == 0 ? placement::dense : placement::random);
    fill_awkwardly(x, random);
    double largest = 0;
    for (index_t i = 0; i < x.size(); ++i)
      largest = std::isfinite(value_of(x.get(i))) ? std::max(largest, std::abs(value_of(x.get(i)))) : largest;
    const buffer<std::uint8_t> in(x.memory);
    ASSERT_OK(ops::amax(x.in(in), result.data()));
    ASSERT_EQ(result.download()[0], largest) << x.describe();
  }
  const fp4::view<float, 2> itself(result.data(), {1, 1});
  EXPECT_FAILURE("overlaps", ops::amax(itself, result.data()));
  EXPECT_FAILURE("null", ops::amax(itself, nullptr));
}

TEST_P(Blocks, DequantizesByTheFormula) {
  expect_defined_values<fp4::nvfp4, float>();
  expect_defined_values<fp4::nvfp4, f16>();
  expect_defined_values<fp4::nvfp4, bf16>();
  expect_defined_values<fp4::mxfp4, float>();
  expect_defined_values<fp4::mxfp4, f16>();
  expect_defined_values<fp4::mxfp4, bf16>();
}

TEST_P(Blocks, GivesTheProducersBytes) {
  expect_producers_bytes<fp4::nvfp4, bf16>("modelopt_nvfp4", recipe::standard);
  expect_producers_bytes<fp4::nvfp4, bf16>("modelopt_nvfp4_given", recipe::standard);
  for (const char* producer : {"torchao_nvfp4", "torchao_nvfp4_single", "torchao_nvfp4_given"})
    expect_producers_bytes<fp4::nvfp4, bf16>(producer, recipe::torchao);
  expect_producers_bytes<fp4::nvfp4, float>("te_nvfp4", recipe::transformer_engine);
  expect_producers_bytes<fp4::mxfp4, float>("torchao_mxfp4_floor", recipe::standard);
  expect_producers_bytes<fp4::mxfp4, bf16>("torchao_mxfp4_even", recipe::even);
  expect_producers_bytes<fp4::mxfp4, bf16>("torchao_mxfp4_ceil", recipe::ceil);
  expect_producers_bytes<fp4::mxfp4, float>("torchao_mxfp4_rceil", recipe::rceil);
}

TEST_P(Blocks, IsSafeAtTheEdges) {
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::standard);
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::transformer_engine);
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::min_error);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::standard);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::rceil);
#if !defined(__CUDACC__)
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::torchao);
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::vllm);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::even);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::ceil);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::min_error);
#endif
}

TEST_P(Blocks, KeepsTheRulesApart) {
  std::vector<float> x(32);
  x[0] = 7;
  const round_trip<fp4::mxfp4> floor(x, 1, recipe::standard);
  const round_trip<fp4::mxfp4> rceil(x, 1, recipe::rceil);
  EXPECT_TRUE(floor.scales[0] == 127 && floor.values[0] == 6 && rceil.scales[0] == 128 && rceil.values[0] == 8);

  // A reciprocal in place of the division would give code 4.
  const round_trip<fp4::nvfp4> divided(std::vector<float>{6 * 7 * 0x1p-9F, 0.02392577938735485F}, 1, recipe::standard,
                                       scale_layout::swizzled, 1);
  EXPECT_EQ(divided.codes, bytes{0x37});
  bytes padded(512, 0);
  padded[0] = 0x07;
  EXPECT_EQ(divided.scales, padded);
}

TEST_P(Blocks, WritesShardsThatMakeUpTheWhole) {
  random_source random(8);
  for (const scale_layout layout : all_layouts) {
    window<float> x({2, 150, 200}, random, placement::dense);
    fill_awkwardly(x, random);
    tensor<fp4::nvfp4> expected(x.extents, layout, random, placement::dense);
    const tensor<fp4::nvfp4>::placed actual(expected);
    const buffer<std::uint8_t> in(x.memory);
    // The last shard is whole swizzled tiles, and the others share some.
    for (const auto& [top, bottom] : {std::pair{0, 37}, std::pair{37, 128}, std::pair{128, 150}}) {
      for (const auto& [left, right] : {std::pair{0, 48}, std::pair{48, 128}, std::pair{128, 200}}) {
        const auto shard = [&, t = top, b = bottom, l = left, r = right](const auto& whole) {
          return whole.slice(1, t, b).slice(2, l, r);
        };
        ASSERT_OK(
            ops::quantize_with_scale(shard(fp4::view<const float, 3>(x.in(in))), shard(actual.view), recipe::standard));
      }
    }
    quantize_by_blocks<recipe::standard_t>(x, expected, false, fp4::to_nearest);
    ASSERT_TRUE(actual.equals(expected));

    for (const scale_layout other_layout : all_layouts) {
      tensor<fp4::nvfp4> other(x.extents, other_layout, random);
      const tensor<fp4::nvfp4>::placed copied(other);
      ASSERT_OK(ops::copy(actual.view, copied.view));
      quantize_by_blocks<recipe::standard_t>(x, other, false, fp4::to_nearest);
      ASSERT_TRUE(copied.equals(other));
    }

    const buffer<float> out(113 * 152);
    ASSERT_OK(ops::dequantize(actual.view.slice(0, 1, 2).slice(1, 37, 150).slice(2, 48, 200),
                              fp4::view<float, 3>(out.data(), {1, 113, 152})));
    const std::vector<float> values = out.download();
    for (index_t i = 0; i < 113 * 152; ++i)
      ASSERT_TRUE(model::same(values[as_size(i)], expected.value((150 + 37 + i / 152) * 200 + 48 + i % 152))) << i;
  }
}

TEST_P(Blocks, TakesOptionsInAnyOrder) {
  random_source random(17);
  window<bf16> x({1, 5, 70}, random, placement::dense);
  fill_awkwardly(x, random);
  const fp4::stochastic_seed seed(4);
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  const fp4::view<const bf16, 3> source = x.in(in);
#if defined(__CUDACC__)
  EXPECT_FAILURE("stochastic_seed", ops::quantize(source, actual.view, 7));
  ASSERT_OK(ops::quantize(source, actual.view, nullptr));
  ASSERT_OK(ops::quantize(source, actual.view, cudaStreamLegacy));
  ASSERT_OK(ops::quantize(source, actual.view, seed, recipe::standard, 0));
#else
  ASSERT_OK(ops::quantize(source, actual.view, seed, recipe::standard));
#endif
  quantize_by_blocks<recipe::standard_t>(x, expected, true, seed);
  EXPECT_TRUE(actual.equals(expected));
}

TEST_P(Blocks, TakesScalesInTheirStoredShape) {
  random_source random(9);
  window<float> x({2, 3, 96}, random, placement::dense);
  fill_awkwardly(x, random);
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
  const auto with_scales = [&](std::uint8_t* data, index_t rows, index_t blocks) {
    return fp4::nvfp4_stack_view(actual.view.qdata(), {data, {2, rows, blocks}}, actual.view.tensor_scales());
  };
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x.in(in)), with_scales(actual.scales.data(), 3, 6)));
  ASSERT_TRUE(actual.equals(expected));

  bytes padded(2 * 128 * 8, 0x7F);  // as TransformerEngine has them
  const buffer<std::uint8_t> stored(padded);
  for (index_t i = 0; i < 2 * 3 * 6; ++i)
    padded[as_size((i / 18 * 128 + i / 6 % 3) * 8 + i % 6)] = expected.scales[as_size(i)];
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x.in(in)), with_scales(stored.data(), 128, 8)));
  EXPECT_TRUE(same_bytes(stored.download(), padded));
  const buffer<float> out(as_size(x.size()));
  ASSERT_OK(ops::dequantize(with_scales(stored.data(), 128, 8), fp4::view<float, 3>(out.data(), x.extents)));
  const std::vector<float> values = out.download();
  for (index_t i = 0; i < x.size(); ++i) ASSERT_TRUE(model::same(values[as_size(i)], expected.value(i))) << i;

  EXPECT_FAILURE("wrong size", with_scales(stored.data(), 6, 3).validity());
  EXPECT_FAILURE("wrong size", with_scales(stored.data(), 3, 8).validity());
}

TEST_P(Blocks, NamesBadInputAndWritesNothing) {
  random_source random(1);
  const tensor<fp4::nvfp4> before({1, 4, 40}, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(before);
  const buffer<float> floats(std::vector<float>(160, 1));
  const fp4::view<float, 2> x(floats.data(), {4, 40});
  const fp4::nvfp4_view nv = stored.view[0];
  fp4::tensor_scale* global = stored.globals.data();
  EXPECT_FAILURE("wrong size", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales().slice(0, 0, 11), global)));
  EXPECT_FAILURE("wrong size",
                 ops::dequantize(fp4::nvfp4_view(nv.qdata(), nv.scales(), global, scale_layout::swizzled), x));
  EXPECT_FAILURE("missing tensor scale", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales(), nullptr)));
  EXPECT_FAILURE("shapes", ops::quantize(x.slice(0, 0, 3), nv));
  EXPECT_FAILURE("splits a block", ops::dequantize(nv.slice(1, 8, 40), x.slice(1, 8, 40)));
  EXPECT_FAILURE("splits a block", ops::dequantize(nv.slice(1, 0, 20), x.slice(1, 0, 20)));
  EXPECT_FAILURE("quantize_with_scale", ops::quantize(x.slice(0, 0, 2), nv.slice(0, 0, 2)));
  EXPECT_FAILURE("overlaps itself", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), {stored.codes.data(), {12}}, global)));
  EXPECT_FAILURE(
      "overlaps its source",
      ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales(), reinterpret_cast<fp4::tensor_scale*>(floats.data()))));
  EXPECT_TRUE(stored.equals(before));
  EXPECT_EQ(floats.download(), std::vector<float>(160, 1));
}

TEST_P(Blocks, RefusesOrMarksABadTensorScale) {
  random_source random(1);
  for (const float bad : {0.0F, -1.0F, INFINITY, NAN}) {
    tensor<fp4::nvfp4> host({1, 2, 32}, scale_layout::row_major, random, placement::dense);
    host.globals[0] = fp4::tensor_scale::from_multiplier(bad);
    host.scales.assign(4, 0x38);
    const tensor<fp4::nvfp4>::placed stored(host);
    const buffer<float> ones(std::vector<float>(64, 1));
    const buffer<float> out(std::vector<float>(64, 1));
    const fp4::status decoded = ops::dequantize(stored.view, fp4::view<float, 3>(out.data(), {1, 2, 32}));
    const fp4::status encoded =
        ops::quantize_with_scale(fp4::view<const float, 3>(ones.data(), {1, 2, 32}), stored.view);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", decoded);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", encoded);
    const tensor<fp4::nvfp4>::placed other(host);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", ops::copy(stored.view, other.view));
    EXPECT_EQ(stored.scales.download(), bytes(4, on_gpu ? 0x7F : 0x38));
    for (const float value : out.download()) EXPECT_EQ(std::isnan(value), on_gpu);
  }
}

TEST_P(Blocks, FindsTheTensorScaleThatShardsNeed) {
  random_source random(14);
  window<float> x({2, 6, 48}, random, placement::dense);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, static_cast<float>(random.normal() * (i < 6 * 48 ? 1e4 : 1e-4)));
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  expected.globals.assign(2, {});
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  const fp4::view<const float, 3> source = x.in(in);
  const auto write = [&](index_t top) {
    return ops::quantize_with_scale(source.slice(1, top, top + 3), actual.view.slice(1, top, top + 3));
  };
  EXPECT_FAILURE(on_gpu ? "ok" : "find_tensor_scale", write(0));
  EXPECT_EQ(actual.scales.download(), bytes(36, 0x7F));  // NaN, as they began
  EXPECT_FAILURE("on the whole", ops::find_tensor_scale(source.slice(1, 0, 3), actual.view.slice(1, 0, 3)));

  ASSERT_OK(ops::find_tensor_scale(source, actual.view));
  ASSERT_OK(write(0));
  ASSERT_OK(write(3));
  quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
  EXPECT_TRUE(actual.equals(expected));
}

TEST_P(Blocks, NeedsATensorScaleForEachMatrix) {
  static_assert(
      !std::is_constructible_v<fp4::nvfp4_stack_view, fp4::view<f4, 3>, fp4::view<e4m3, 1>, fp4::tensor_scale*>);
  random_source random(15);
  const tensor<fp4::nvfp4> before({4, 2, 16}, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(before);
  const buffer<float> ones(std::vector<float>(128, 1));
  const fp4::nvfp4_stack_view too_few(stored.view.qdata(), stored.view.scales(), {stored.globals.data(), {1}});
  EXPECT_FAILURE("for each matrix", ops::quantize(fp4::view<const float, 3>(ones.data(), {4, 2, 16}), too_few));
  EXPECT_TRUE(stored.equals(before));
}

TEST_P(Blocks, GivesAShardItsOwnScalesOrNone) {
  random_source random(16);
  for (const scale_layout layout : all_layouts) {
    auto host = random_tensor<fp4::nvfp4>({1, 300, 64}, random, placement::dense);
    host.layout = layout;
    host.scales.resize(model_scale_count(300, 4, layout), 0x38);
    const tensor<fp4::nvfp4>::placed stored(host);
    const auto rebuilt = [&](const fp4::nvfp4_view& shard) {
      return fp4::nvfp4_view(shard.qdata(), shard.scales(), shard.tensor_scales(), layout);
    };
    EXPECT_FAILURE("clone the shard", rebuilt(stored.view[0].slice(1, 16, 64)).validity());
    for (const auto& [top, bottom] : {std::pair{4, 16}, std::pair{8, 12}, std::pair{64, 128}, std::pair{0, 64},
                                      std::pair{128, 256}, std::pair{256, 300}}) {
      const buffer<float> out(as_size((bottom - top) * 64));
      const fp4::status outcome = ops::dequantize(rebuilt(stored.view[0].slice(0, top, bottom)).as_stack(),
                                                  fp4::view<float, 3>(out.data(), {1, bottom - top, 64}));
      const bool splits_tile =
          (layout == scale_layout::swizzled && top < 128) || (layout == scale_layout::swizzled_8x4 && bottom < 64);
      EXPECT_FAILURE(splits_tile ? "clone the shard" : "ok", outcome);
      const std::vector<float> values = out.download();
      for (index_t i = 0; outcome.ok() && i < (bottom - top) * 64; ++i)
        ASSERT_TRUE(model::same(values[as_size(i)], host.value(top * 64 + i))) << i;
    }
  }
}

TEST_P(Blocks, ReturnsAtOnceFromAHugeEmptyStack) {
  const fp4::dims<3> shape{index_t{1} << 40, 0, 32};
  const fp4::view<float, 3> x(nullptr, shape);
  const fp4::mxfp4_stack_view stack(fp4::view<f4, 3>(static_cast<f4x2*>(nullptr), shape), fp4::view<e8m0, 1>{});
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x), stack));
  ASSERT_OK(ops::find_tensor_scale(fp4::view<const float, 3>(x), stack));
  ASSERT_OK(ops::dequantize(stack, x));
  ASSERT_OK(ops::copy(stack, stack));
}

}  // namespace
