// Block-scaled tensors on the CPU: the shared tests, accuracy, single blocks and the owning types.
#include "blocks/block_tests.hpp"

namespace {

constexpr auto ramp = fp4::vec<float, 16>{0, 1, 2, 3, 4, 6, 8, 12, -0.0, -1, -2, -3, -4, -6, -8, -12};
constexpr auto ramp_block = fp4::block_quantizer<fp4::nvfp4>(fp4::tensor_scale::from_divisor(4))(ramp);
static_assert(fp4::reinterpret<std::uint64_t>(ramp_block.codes) == 0xFEDCBA9076543210 && ramp_block.scale == e4m3(8));
static_assert(fp4::dequantize<float>(ramp_block, fp4::tensor_scale::from_multiplier(0.25F)) == ramp);
static_assert(fp4::dot(ramp_block, fp4::tensor_scale::from_multiplier(0.25F), ramp) == 548);
static_assert(fp4::block_quantizer<fp4::mxfp4, recipe::min_error_t>()(fp4::concat(ramp, ramp)).scale == e8m0(2));
static_assert(fp4::block_quantizer<fp4::mxfp4>()(fp4::part<4>(ramp, 0), 12.0F).codes ==
              fp4::float4_e2m1fn_x4{0, 0.5, 1, 1.5});
static_assert(fp4::tensor_scale::from_amax(2688).multiplier() == 1 && fp4::tensor_scale::from_amax(0).is_valid());
static_assert(!std::is_constructible_v<fp4::tensor_scale, float> && sizeof(fp4::tensor_scale) == sizeof(float));
static_assert(fp4::scale_count<fp4::nvfp4>(129, 65, scale_layout::swizzled) == 2048 &&
              fp4::scale_count<fp4::mxfp4>(3, 33) == 6);
static_assert(fp4::scale_count<fp4::nvfp4>(10, 80, scale_layout::swizzled_8x4) == 128 &&
              fp4::scale_offset(9, 4, 5, scale_layout::swizzled_8x4) == 100);

std::vector<float> normal_data(std::size_t count, double sigma) {
  random_source random(12);
  std::vector<float> x(count);
  for (float& value : x) value = static_cast<float>(random.normal() * sigma);
  return x;
}

template <class Scheme, class Recipe>
double error_of(Recipe recipe, std::size_t count, double sigma) {
  const std::vector<float> x = normal_data(count, sigma);
  return 100 * relative_error(round_trip<Scheme>(x, 64, recipe).values, x);
}

TEST(Accuracy, StandardHoldsAtEveryMagnitude) {
  for (int exponent = -36; exponent <= 36; exponent += 6)
    EXPECT_NEAR(error_of<fp4::nvfp4>(recipe::standard, 1 << 16, std::pow(10, exponent)), 9.5, 0.1) << exponent;
}

TEST(Accuracy, MinErrorReachesItsFigures) {
  EXPECT_LE(error_of<fp4::nvfp4>(recipe::min_error, 1 << 22, 1), 8.15);
  EXPECT_LE(error_of<fp4::mxfp4>(recipe::min_error, 1 << 22, 1), 11.19);
  for (const double sigma : {1e-36, 1e36}) {
    EXPECT_NEAR(error_of<fp4::nvfp4>(recipe::min_error, 1 << 16, sigma), 8.14, 0.1);
    EXPECT_NEAR(error_of<fp4::mxfp4>(recipe::min_error, 1 << 16, sigma), 11.18, 0.1);
  }
}

TEST(Accuracy, MinErrorPicksTheBestOfItsCandidates) {
  const std::vector<float> x = normal_data(1 << 14, 0.02);
  const round_trip<fp4::nvfp4> standard(x, 1, recipe::standard);
  const round_trip<fp4::nvfp4> searched(x, 1, recipe::min_error);
  for (std::size_t k = 0; k < x.size() / 16; ++k) {
    const auto error = [&](unsigned byte) {
      const double unit = model::e4m3.decode(std::clamp(byte, 1U, 0x7EU)) * standard.global.multiplier();
      double sum = 0;
      for (std::size_t i = 16 * k; i < 16 * k + 16; ++i)
        sum += std::pow(model::e2m1.decode(model::e2m1.encode(x[i] / unit)) * unit - x[i], 2);
      return sum;
    };
    for (unsigned byte = standard.scales[k] - 1U; byte <= standard.scales[k] + 6U; ++byte)
      ASSERT_LE(error(searched.scales[k]), error(byte) * 1.0001) << k;
  }
}

TEST(Accuracy, StochasticRoundingIsUnbiased) {
  std::vector<float> x(1 << 18, 2.25F);
  for (std::size_t i = 0; i < x.size(); i += 32) x[i] = 6;
  fp4::mxfp4_tensor w({1, x.size()});
  ASSERT_OK(fp4::quantize(fp4::view<float, 2>(x.data(), {1, x.size()}), w.view(), fp4::stochastic_seed(1)));
  const auto values = fp4::dequantize<float>(w.view());
  const double mean =
      std::accumulate(values.view()[0].begin(), values.view()[0].end(), 0.0) / static_cast<double>(x.size());
  EXPECT_NEAR(mean, (6 + 31 * 2.25) / 32, 0.004);
}

TEST(Dequantize, KeepsTheLargestHalfFinite) {
  const auto block = fp4::block_quantizer<fp4::mxfp4, recipe::ceil_t>()(fp4::vec<f16, 32>::filled(f16(65504)));
  EXPECT_EQ(fp4::dequantize<float>(block)[0], 65536);
  EXPECT_EQ(fp4::dequantize<f16>(block)[0], f16(65504));
}

TEST(Dequantize, LetsATrueOverflowBeInfinite) {
  const auto x = fp4::vec<float, 32>::filled(-1e5F);
  EXPECT_EQ(fp4::dequantize<f16>(fp4::block_quantizer<fp4::mxfp4>()(x))[0], -INFINITY);
  const auto quantize = fp4::block_quantizer<fp4::nvfp4>::from_amax(1e5F);
  EXPECT_EQ(fp4::dequantize<f16>(quantize(fp4::part<16>(x, 0)), quantize.scale())[0], -INFINITY);
}

TEST(Accuracy, HasTheDocumentedFloors) {
  const auto round_trip_of = [](auto scheme, float x) {
    return round_trip<decltype(scheme)>(std::vector<float>(32, x), 1, recipe::standard).values[0];
  };
  EXPECT_EQ(round_trip_of(fp4::mxfp4{}, 0x1p-129F), 0);
  EXPECT_EQ(round_trip_of(fp4::mxfp4{}, 0x1.1p-129F), 0x1p-128F);
  EXPECT_EQ(round_trip_of(fp4::nvfp4{}, 1.8e-42F), 0);
  EXPECT_NEAR(round_trip_of(fp4::nvfp4{}, 1.9e-42F) / 1.9e-42, 1, 0.1);
}

TEST(Tensor, RefusesATensorScaleThatIsNotSetOrNotValid) {
  fp4::nvfp4_tensor w({2, 16});
  EXPECT_THROW(static_cast<void>(fp4::dequantize<float>(w.view())), fp4::error);
  EXPECT_EQ(w.clone().rows(), 2);
  w.tensor_scales()[0] = fp4::tensor_scale::from_multiplier(-1);
  EXPECT_THROW(static_cast<void>(w.clone()), fp4::error);
  EXPECT_THROW(static_cast<void>(fp4::clone(w.view())), fp4::error);
}

template <class Owner>
concept lends_a_view =
    requires { std::declval<Owner>().view(); } || requires { std::declval<Owner>().qdata(); } ||
    requires { std::declval<Owner>().scales(); } || requires { std::declval<Owner>().const_data_ptr(); } ||
    requires { std::declval<Owner>().mutable_data_ptr(); } || requires { std::declval<Owner>().tensor_scales(); };
static_assert(lends_a_view<const fp4::nvfp4_tensor&> && !lends_a_view<fp4::nvfp4_tensor> &&
              !lends_a_view<const fp4::mxfp4_stack>);
static_assert(lends_a_view<fp4::host_array<f4, 1>&> && !lends_a_view<fp4::host_array<f4, 1>>);

/// What docs/interop.md says of TransformerEngine's other modes.
TEST(Checkpoints, TransformerEnginesModesDecode) {
  std::array<std::uint8_t, 16> codes{0x07, 0, 0, 0, 0, 0, 0, 0, 0x07};
  std::array<std::uint8_t, 512> scales{};  // padded to 128 by 4
  scales[0] = scales[4] = 0x78;            // 256
  const auto four_over_six = fp4::tensor_scale::from_multiplier(3.0F / (6 * 256));
  const auto matrix =
      fp4::dequantize<float>(fp4::nvfp4_const_view({codes.data(), {2, 16}}, {scales.data(), {128, 4}}, &four_over_six));
  EXPECT_EQ(matrix(0, 0), 3);

  scales[0] = scales[1] = 0x7E;  // 448
  const std::array by_row{fp4::tensor_scale::from_amax(3), fp4::tensor_scale::from_amax(3e7F)};
  const auto rows = fp4::dequantize<float>(
      fp4::nvfp4_const_stack_view({codes.data(), {2, 1, 16}}, {scales.data(), {2}}, {by_row.data(), {2}}));
  EXPECT_FLOAT_EQ(rows(0, 0, 0), 3);
  EXPECT_FLOAT_EQ(rows(1, 0, 0), 3e7F);
}

TEST_P(Blocks, DecodesEveryMxfp4ScaleAsTorchaoDoes) {
  const auto& source = reference::all().at("decode_mxfp4.source");
  const fp4::mxfp4_const_view stored({source.at("qdata").content.data(), {256, 32}},
                                     {source.at("scales").content.data(), {256}});
  const auto values = fp4::dequantize<float>(stored);
  const auto expected = reference::all().at("decode_mxfp4.torchao").at("dequant").as<float>();
  for (std::size_t i = 0; i < expected.size(); ++i)
    ASSERT_TRUE(model::same(values.const_data_ptr()[i], expected[i])) << i;
}

TEST_P(Blocks, SplitsLargeMatricesAmongThreads) {
  random_source random(13);
  for (const fp4::dims<3> shape :
       {fp4::dims<3>{1, 1201, 1001}, fp4::dims<3>{1, 1100, 1024}, fp4::dims<3>{1, 1301, 999}}) {
    window<bf16> x(shape, random, placement::dense);
    if (shape[1] == 1301) x.strides = {0, 1, shape[1]};
    fill_awkwardly(x, random);
    tensor<fp4::nvfp4> expected(shape, scale_layout::swizzled, random, placement::dense);
    const tensor<fp4::nvfp4>::placed actual(expected);
    const buffer<std::uint8_t> in(x.memory);
    ASSERT_OK(fp4::quantize(fp4::view<const bf16, 3>(x.in(in)), actual.view));
    quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
    ASSERT_TRUE(actual.equals(expected));
  }
}

/// The GPU's shortcut for 16-bit inputs, on the host's arithmetic.
struct host_ops {
  static constexpr bool has_float_pairs = false;
  static float estimate_reciprocal(float a) { return 1 / a; }
  static float negate(float a) { return -a; }
  static float multiply_upward(float a, float b) {
    return a * b < double{a} * b ? std::nextafter(a * b, INFINITY) : a * b;
  }
  static float fma(float a, float b, float c) { return std::fma(a, b, c); }
};

TEST(Reciprocal, RoundsAsADivisionForEveryDivisor) {
  // Only the half nearest to a boundary can be within a few float ulps of it, and every bfloat16 has its mantissa.
  for (std::uint32_t mantissa = 0; mantissa < 1 << 23; ++mantissa) {
    const auto divisor = with_bits<float>(0x3F800000 | mantissa);

    for (const float boundary : {1.0F, 1.25F, 1.5F, 1.75F}) {
      const std::uint64_t near = bits(boundary * divisor) + 16;
      if (near % 8192 > 32) continue;
      const auto x = with_bits<float>(near / 8192 * 8192);
      const float quotient = fp4::detail::divide_by_reciprocal<host_ops>(fp4::vec<float, 1>{x}, divisor)[0];
      ASSERT_TRUE((quotient < boundary) == (x / divisor < boundary) &&
                  (quotient > boundary) == (x / divisor > boundary))
          << x << " / " << divisor;
    }
  }
}

TEST(Tensor, OwnsClonesAndChangesLayout) {
  const std::vector<float> x = normal_data(3 * 40, 1);
  const fp4::view<const float, 2> source(x.data(), {3, 40});
  const fp4::nvfp4_tensor w = fp4::quantize<fp4::nvfp4>(source);
  const fp4::nvfp4_tensor direct = fp4::quantize<fp4::nvfp4>(source, scale_layout::swizzled);
  const fp4::nvfp4_tensor twin = w.clone();
  const fp4::nvfp4_tensor converted = fp4::clone(twin.view(), scale_layout::swizzled);
  EXPECT_TRUE(fp4::same_bits(direct.qdata(), converted.qdata()));
  EXPECT_TRUE(
      std::equal(direct.scales().begin(), direct.scales().end(), converted.scales().begin(), converted.scales().end()));
  EXPECT_EQ(converted.tensor_scale().multiplier(), w.tensor_scale().multiplier());
  const fp4::nvfp4_tensor shard = fp4::clone(w.view().slice(1, 32, 40));
  EXPECT_EQ(fp4::dequantize<float>(w.view().load_block(2, 2), w.tensor_scale())[7],
            fp4::dequantize<float>(shard.view())(2, 7));
  EXPECT_THROW(static_cast<void>(fp4::quantize<fp4::mxfp4>(source.slice(0, 2, 4))), fp4::error);
  EXPECT_EQ(fp4::quantize<fp4::nvfp4>(source.slice(0, 0, 0)).rows(), 0);
  EXPECT_FALSE(w.view().slice(1, 3, 16).tensor_scale().is_valid());
}

TEST(Tensor, ServesWhereverItsViewDoes) {
  fp4::host_array<float, 2> x({3, 40});
  ASSERT_OK(fp4::fill(x, 1.5F));
  const auto w = fp4::quantize<fp4::nvfp4>(x, scale_layout::swizzled, recipe::min_error);
  EXPECT_EQ(w.layout(), scale_layout::swizzled);
  fp4::nvfp4_tensor other({3, 40});
  ASSERT_OK(fp4::find_tensor_scale(x, other));
  ASSERT_OK(fp4::quantize_with_scale(x, other));
  ASSERT_OK(fp4::copy(w, other));
  ASSERT_OK(fp4::fill(x, 0));
  ASSERT_OK(fp4::dequantize(other, x));
  EXPECT_FLOAT_EQ(x(2, 39), 1.5F);
  const fp4::nvfp4_const_view lent = w;
  EXPECT_FLOAT_EQ(fp4::dequantize<float>(fp4::clone(w))(1, 1), fp4::dequantize<float>(lent)(1, 1));
  static_assert(!std::is_convertible_v<fp4::nvfp4_tensor, fp4::nvfp4_const_view> &&
                !std::is_convertible_v<const fp4::nvfp4_tensor&, fp4::nvfp4_view> &&
                std::is_convertible_v<fp4::host_array<float, 2>&, fp4::view<const float, 2>> &&
                !std::is_convertible_v<fp4::host_array<float, 2>, fp4::view<const float, 2>>);
}

TEST(Tensor, StoresSingleBlocks) {
  random_source random(18);
  for (int round = 0; round < 20; ++round) {
    auto expected =
        random_tensor<fp4::nvfp4>({1, 1 + random.below(9), 1 + random.below(70)}, random, placement::random);
    const tensor<fp4::nvfp4>::placed actual(expected);
    const index_t cols = expected.codes.extents[2];
    for (index_t i = 0; i < expected.codes.extents[1] * expected.blocks; i += 2) {
      const fp4::block<fp4::nvfp4> block{with_bits<fp4::float4_e2m1fn_x16>(random.engine()()), e4m3(2)};
      const auto [row, k] = std::div(i, expected.blocks);
      actual.view[0].store_block(row, k, block);
      expected.scale(row, k) = 0x40;
      for (int lane = 0; lane < std::min<index_t>(16, cols - 16 * k); ++lane)
        expected.codes.set(row * cols + 16 * k + lane, block.codes[lane]);
    }
    ASSERT_TRUE(actual.equals(expected)) << expected.codes.describe();
  }
}

TEST(TensorScale, MeansTheSameFromEitherConvention) {
  const fp4::block<fp4::nvfp4, 2> top{{6, 0}, with_bits<e4m3>(0x7E)};
  EXPECT_FLOAT_EQ(fp4::dequantize<float>(top, fp4::tensor_scale::from_divisor(2688))[0], 1);
  EXPECT_FLOAT_EQ(fp4::dequantize<float>(top, fp4::tensor_scale::from_multiplier(1 / 2688.0F))[0], 1);
  EXPECT_FLOAT_EQ(fp4::dequantize<float>(top, fp4::tensor_scale::from_amax(1))[0], 1);
}

}  // namespace
