// Grouped rows and routed products, on whichever backend includes this.
#pragma once

#include "engines/engines.hpp"

namespace {

/// Rows in groups, as a backend holds them and as the host expects them.
struct grouped_rows {
  window<bf16> x;
  window<f4> codes;
  scale_layout layout;
  std::vector<int> bounds;
  bytes scales;
  std::vector<fp4::tensor_scale> globals;
  buffer<std::uint8_t> in;
  buffer<std::uint8_t> stored_codes;
  buffer<std::uint8_t> stored_scales;
  buffer<fp4::tensor_scale> stored_globals;
  buffer<int> offsets;

  grouped_rows(index_t rows, index_t cols, const std::vector<int>& ends, scale_layout order, random_source& random,
               placement how)
      : x(random_vectors<bf16>(rows, cols, 1, random, how)),
        codes(x.extents, random, how),
        layout(order),
        bounds(ends),
        scales(as_size(fp4::grouped_scale_count<fp4::nvfp4>(rows, cols, std::ssize(ends) - 1, order)), 0x55),
        globals(ends.size() - 1),
        in(x.memory),
        stored_codes(codes.memory),
        stored_scales(scales),
        stored_globals(globals),
        offsets(ends) {}

  [[nodiscard]] fp4::grouped_view<fp4::nvfp4> view() const {
    return {codes.in(stored_codes)[0],
            {stored_scales.data(), {scales.size()}},
            {stored_globals.data(), {globals.size()}},
            fp4::view<const int, 1>(offsets.data(), {bounds.size()}),
            layout};
  }

  void expect_quantized(random_source& random) {
    const index_t cols = x.extents[2];
    auto next = scales.begin();
    for (std::size_t i = 0; i < globals.size(); ++i) {
      tensor<fp4::nvfp4> group({1, bounds[i + 1] - bounds[i], cols}, layout, random, placement::dense);
      std::ranges::fill(group.scales, 0);
      quantize_by_blocks(x, bounds[i], group, 0);
      ASSERT_LE(std::ssize(group.scales), scales.end() - next);
      next = std::ranges::copy(group.scales, next).out;
      for (index_t j = 0; j < group.codes.size(); ++j) codes.set(bounds[i] * cols + j, group.codes.get(j));
      ASSERT_EQ(stored_globals.download()[i].multiplier(), group.globals[0].multiplier()) << i;
    }
    ASSERT_TRUE(same_bytes(stored_scales.download(), scales));
    ASSERT_TRUE(same_bytes(stored_codes.download(), codes.memory)) << codes.describe();
  }
};

TEST_P(Engines, QuantizesEachGroupAsAMatrix) {
  random_source random(1);
  for (int round = 0; round < 18; ++round) {
    const index_t cols = round == 1 ? 2500 : round % 2 == 0 ? 32 * random.below(6) : 1 + random.below(100);
    const index_t rows = round == 3 ? 0 : 1 + random.below(round == 1 ? 9 : 300);
    // Some groups are empty, and some rows at both ends have none.
    std::vector<int> bounds(as_size(2 + random.below(round % 5 == 0 ? 70 : 6)));
    for (int& bound : bounds) bound = static_cast<int>(random.below(rows + 1));
    bounds.back() = bounds.front();
    if (round % 4 == 0) bounds.insert(bounds.end(), {0, static_cast<int>(rows)});
    std::ranges::sort(bounds);
    grouped_rows test(rows, cols, bounds, all_layouts[as_size(round % 3)], random,
                      round % 2 == 0 ? placement::dense : placement::random);
    if (round % 6 < 3) {
      ASSERT_OK(ops::quantize(test.x.in(test.in)[0], test.view()));
    } else {
      ASSERT_OK(ops::find_tensor_scale(test.x.in(test.in)[0], test.view()));
      ASSERT_OK(ops::quantize_with_scale(test.x.in(test.in)[0], test.view()));
    }
    test.expect_quantized(random);
  }
}

TEST_P(Engines, OffsetsOutOfRangeAreRefusedOrGiveNan) {
  random_source random(2);
  for (const auto& bounds :
       {std::vector{0, 5, 4, 9}, std::vector{-1, 5, 9}, std::vector{0, 5, 10}, std::vector{0, 1 << 30, 9}}) {
    const grouped_rows test(9, 40, bounds, scale_layout::swizzled, random, placement::dense);
    const fp4::status outcome = ops::quantize(test.x.in(test.in)[0], test.view());
    EXPECT_FAILURE(on_gpu ? "ok" : "offsets out of range", outcome);
    EXPECT_TRUE(same_bytes(test.stored_scales.download(), bytes(test.scales.size(), on_gpu ? 0x7F : 0x55)));
    EXPECT_TRUE(same_bytes(test.stored_codes.download(), test.codes.memory));
    EXPECT_EQ(std::isnan(test.stored_globals.download()[0].multiplier()), on_gpu);
  }
}

TEST(Groups, AreMatricesOfTheirOwn) {
  bytes codes(5 * 16);
  bytes scales(3 * 512);
  const std::int64_t offsets[] = {0, 2, 2, 5};
  const auto with = [&](index_t scale_count, index_t offset_count) {
    return fp4::grouped_view<fp4::mxfp4>({codes.data(), {5, 32}}, {scales.data(), {scale_count}},
                                         fp4::view<const std::int64_t, 1>(offsets, {offset_count}),
                                         scale_layout::swizzled);
  };
  const fp4::mxfp4_view last = with(3 * 512, 4).group(2);
  EXPECT_EQ(last.rows(), 3);
  EXPECT_EQ(static_cast<const void*>(last.qdata().const_data_ptr()), &codes[32]);
  EXPECT_EQ(static_cast<const void*>(last.scales().const_data_ptr()), &scales[512]);
  EXPECT_EQ(last.scales().size(), 512);
  EXPECT_FAILURE("index out of range", with(3 * 512, 4).group(3).validity());
  EXPECT_FAILURE("grouped_scale_count", with(2 * 512, 4).validity());
  EXPECT_FAILURE("an offset for each group", with(3 * 512, 1).validity());
}

/// Tokens that each go to some experts.
struct routed_tokens {
  tensor<fp4::nvfp4> weights;
  window<bf16> x;
  window<float> y;
  std::vector<std::int64_t> choices;

  routed_tokens(const fp4::dims<3>& stack, index_t tokens, index_t each, random_source& random, placement how)
      : weights(random_stack<fp4::nvfp4>(stack, random_layout(random), random, how)),
        x(random_vectors<bf16>(tokens, stack[2], 1, random, how)),
        y({tokens, each, stack[1]}, random, how),
        choices(as_size(tokens * each)) {
    x.extents = {tokens, each, stack[2]};
    x.strides = {x.strides[1], 0, x.strides[2]};
    for (auto& choice : choices) choice = std::min(random.below(stack[0]), random.below(stack[0]));
  }

  /// `multiply(stack, in, out, routing)` makes the call.
  template <class Multiply>
  void expect_right(Multiply multiply) {
    const tensor<fp4::nvfp4>::placed stored(weights);
    const buffer<std::uint8_t> in(x.memory);
    const buffer<std::uint8_t> out(y.memory);
    const buffer<std::int64_t> experts(choices);
    ASSERT_OK(multiply(stored.view, x.in(in), y.in(out),
                       fp4::routing{fp4::view<std::int64_t, 2>(experts.data(), {y.extents[0], y.extents[1]})}));
    window<float> actual = y;
    actual.memory = out.download();
    expect_products(weights, x, actual, [&](index_t vector) { return choices[as_size(vector)]; });
    window<float> only_results = y;
    for (index_t i = 0; i < y.size(); ++i) only_results.set(i, actual.get(i));
    ASSERT_TRUE(same_bytes(actual.memory, only_results.memory)) << "written outside the result";
  }
};

inline constexpr auto plain_matvec = [](const auto&... arguments) { return ops::matvec(arguments...); };

TEST_P(Engines, RoutesEachVectorToItsExpert) {
  random_source random(3);
  for (const auto& [experts, tokens, each] :
       {std::tuple{8, 1, 2}, {40, 5, 4}, {3, 9, 2}, {2, 70, 1}, {1, 3, 1}, {3, 0, 2}}) {
    routed_tokens({experts, 40, 288}, tokens, each, random, placement::dense).expect_right(plain_matvec);
    routed_tokens({experts, 1 + random.below(30), random.below(200)}, tokens, each, random, placement::random)
        .expect_right(plain_matvec);
  }
  routed_tokens({5, 3, 32}, 530, 2, random, placement::dense).expect_right(plain_matvec);  // beyond one window
}

TEST_P(Engines, AnIndexOutOfRangeIsRefusedOrGivesNan) {
  random_source random(4);
  for (const index_t tokens : {2, 6}) {
    routed_tokens test({5, 20, 64}, tokens, 2, random, placement::dense);
    test.choices[0] = -1;
    test.choices[2] = 5;
    test.choices[3] = std::int64_t{1} << 32;
    if (on_gpu) test.expect_right(plain_matvec);
    const tensor<fp4::nvfp4>::placed stored(test.weights);
    const buffer<std::uint8_t> in(test.x.memory);
    const buffer<std::uint8_t> out(test.y.memory);
    const buffer<std::int64_t> experts(test.choices);
    const auto with = [&](index_t rows) {
      return ops::matvec(stored.view, test.x.in(in), test.y.in(out),
                         fp4::routing{fp4::view<std::int64_t, 2>(experts.data(), {rows, 2})});
    };
    EXPECT_FAILURE("an index for each vector", with(tokens - 1));
    if (!on_gpu) {
      EXPECT_FAILURE("expert index out of range", with(tokens));
    }
    EXPECT_TRUE(same_bytes(out.download(), test.y.memory));
  }
}

}  // namespace
