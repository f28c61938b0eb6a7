// cast on the host and at compile time.
#include <climits>
#include <random>

#if __has_include(<stdfloat>)
#include <stdfloat>
#endif

#include "support/values.hpp"

struct users_half {
  std::uint16_t storage;
};
template <>
struct fp4::float_traits<users_half> : fp4::float_layout<fp4::e5m10> {};

namespace {

constexpr auto three = fp4::cast<f4>(2.9F);
constexpr auto pair = fp4::reinterpret<f4x2>(std::uint8_t{0xF1});
static_assert(fp4::reinterpret<std::uint8_t>(three) == 0x05);
static_assert(fp4::cast<float>(fp4::cast<f4>(2.9F, fp4::toward_zero)) == 2.0F);
static_assert(fp4::cast<float>(pair[1]) == -6.0F);
static_assert(fp4::reinterpret<std::uint8_t>(fp4::trunc(pair)) == 0xF0);
static_assert(fp4::reinterpret<std::uint32_t>(fp4::cast<fp4::vec<bf16, 2>>(pair)) == 0xC0C03F00);
static_assert(fp4::cast<float>(fp4::cast<f4>(2.25F, fp4::stochastic{0xC0000000U})) == 3.0F);
static_assert(fp4::cast<users_half>(three).storage == 0x4200);

template <class To, class From>
void expect_correctly_rounded() {
  const std::vector<From> inputs = test_values<From>();
  for_each_rounding([&](auto rounding, model::mode mode) {
    for (const From x : inputs) {
      const To result = fp4::cast<To>(x, rounding);
      if (std::is_same_v<To, From> && std::isnan(value_of(x))) continue;
      ASSERT_EQ(bits(result), format_of<To>().encode(value_of(x), mode))
          << std::hex << bits(x) << " mode " << static_cast<int>(mode);
    }
  });
}

template <class T>
class FromEachType : public testing::Test {};
using source_types = testing::Types<double, float, f16, bf16, e4m3, e5m2, e2m3, e3m2, f4>;
TYPED_TEST_SUITE(FromEachType, source_types, );

TYPED_TEST(FromEachType, RoundsOnceInEveryMode) {
  expect_correctly_rounded<f4, TypeParam>();
  expect_correctly_rounded<e4m3, TypeParam>();
  expect_correctly_rounded<e5m2, TypeParam>();
  expect_correctly_rounded<f16, TypeParam>();
  expect_correctly_rounded<bf16, TypeParam>();
}

TYPED_TEST(FromEachType, RoundsVecsAsNumbers) {
  const std::vector<TypeParam> inputs = test_values<TypeParam>();
  constexpr int lanes = 24;  // a whole vector of 8-bit lanes, and a half
  for_each_rounding([&](auto rounding, model::mode mode) {
    for (std::size_t i = 0; i < inputs.size(); i += lanes - 1) {
      fp4::vec<TypeParam, lanes> x{};
      for (int lane = 0; lane < lanes; ++lane) x.set(lane, inputs[(i + static_cast<unsigned>(lane)) % inputs.size()]);
      const auto codes = fp4::cast<fp4::vec<f4, lanes>>(x, rounding);
      for (int lane = 0; lane < lanes; ++lane)
        ASSERT_EQ(bits(codes[lane]), model::e2m1.encode(value_of(x[lane]), mode)) << std::hex << bits(x[lane]);
    }
  });
}

TYPED_TEST(FromEachType, GivesTheSameFloatAndDoubleAsTheHardware) {
  for (const TypeParam x : test_values<TypeParam>()) {
    ASSERT_TRUE(model::same(fp4::cast<double>(x), value_of(x))) << std::hex << bits(x);
    ASSERT_TRUE(model::same(fp4::cast<float>(x), static_cast<float>(value_of(x)))) << std::hex << bits(x);
  }
}

TYPED_TEST(FromEachType, TruncatesToIntegersUnlessToldOtherwise) {
  for (const TypeParam x : test_values<TypeParam>()) {
    const double value = value_of(x);
    ASSERT_EQ(fp4::cast<int>(x), model::round_to_integer<int>(value, model::mode::toward_zero)) << value;
    ASSERT_EQ(fp4::cast<std::uint8_t>(x), model::round_to_integer<std::uint8_t>(value, model::mode::toward_zero))
        << value;
    ASSERT_EQ(fp4::cast<std::int64_t>(x, fp4::to_nearest),
              model::round_to_integer<std::int64_t>(value, model::mode::nearest))
        << value;
    ASSERT_EQ(fp4::cast<std::uint64_t>(x, fp4::upward),
              model::round_to_integer<std::uint64_t>(value, model::mode::upward))
        << value;
    ASSERT_EQ(fp4::cast<std::int16_t>(x, fp4::downward),
              model::round_to_integer<std::int16_t>(value, model::mode::downward))
        << value;
    ASSERT_EQ(fp4::cast<bool>(x), value != 0) << value;
  }
}

TYPED_TEST(FromEachType, RoundsStochasticallyByTheSuppliedBits) {
  std::mt19937 random(1);
  for (const TypeParam x : test_values<TypeParam>()) {
    const auto r = static_cast<std::uint32_t>(random());
    ASSERT_EQ(bits(fp4::cast<f4>(x, fp4::stochastic{r})), model::e2m1.encode_stochastic(value_of(x), r, 32))
        << value_of(x);
    const auto byte = static_cast<std::uint8_t>(r);
    ASSERT_EQ(bits(fp4::cast<f4>(x, fp4::stochastic{byte})), model::e2m1.encode_stochastic(value_of(x), byte, 8))
        << value_of(x);
  }
}

TEST(Cast, BreaksTiesToEven) {
  const auto codes = fp4::cast<f4x8>(fp4::vec<float, 8>{0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F, -0.25F});
  EXPECT_EQ(bits(codes), 0x86644220U);
}

TEST(Cast, DoesNotRoundADoubleTwice) { EXPECT_EQ(bits(fp4::cast<f4>(0.25 + 1e-12)), 1U); }

TEST(Cast, HonoursTowardZero) {
  const auto result = fp4::cast<fp4::float4_e2m1fn_x4>(fp4::vec<float, 4>{2.9F, 5.9F, 0.9F, -0.4F}, fp4::toward_zero);
  EXPECT_EQ(bits(result), 0x8164U);
}

TEST(Cast, IsUnbiasedOverAllRandomInputs) {
  for (const float x : {2.25F, -0.125F, 5.5F, 0x1p-17F, 1.0F}) {
    double sum = 0;
    for (unsigned r = 0; r <= 0xFFFF; ++r)
      sum += fp4::cast<double>(fp4::cast<f4>(x, fp4::stochastic{static_cast<std::uint16_t>(r)}));
    EXPECT_EQ(sum / 65536, x);
  }
  EXPECT_EQ(bits(fp4::cast<f4>(0x1p-33F, fp4::stochastic{0xFFFFFFFFU})), 1U);
  EXPECT_EQ(bits(fp4::cast<f4>(0x1p-33F, fp4::stochastic{0xFFFFFFFEU})), 0U);
}

TEST(Cast, SharesRandomBitsAmongLanesLowestFirst) {
  const auto x = fp4::vec<float, 4>::filled(2.25F);
  EXPECT_EQ(bits(fp4::cast<fp4::float4_e2m1fn_x4>(x, fp4::stochastic{0x00FFBFC0U})), 0x4545U);
  const fp4::vec<std::uint16_t, 4> own{std::uint16_t{0}, std::uint16_t{0xC000}, std::uint16_t{0xBFFF},
                                       std::uint16_t{0}};
  EXPECT_EQ(bits(fp4::cast<fp4::float4_e2m1fn_x4>(x, fp4::stochastic{own})), 0x4454U);
}

TEST(Cast, RoundsIntegersOnce) {
  for (int i = -70000; i <= 70000; ++i) {
    ASSERT_EQ(bits(fp4::cast<f4>(i)), model::e2m1.encode(i)) << i;
    ASSERT_EQ(bits(fp4::cast<f16>(i, fp4::upward)), model::half.encode(i, model::mode::upward)) << i;
  }
  EXPECT_EQ(bits(fp4::cast<f4>(INT_MIN)), 0xFU);
  EXPECT_EQ(bits(fp4::cast<f4>(ULLONG_MAX)), 0x7U);
  const long long tie = (1LL << 62) + (1LL << 54);  // between two bfloat16s
  EXPECT_EQ(bits(fp4::cast<bf16>(tie)), 0x5E80U);
  EXPECT_EQ(bits(fp4::cast<bf16>(tie + 1)), 0x5E81U);
  EXPECT_EQ(bits(fp4::cast<bf16>(-tie - 1)), 0xDE81U);
  EXPECT_EQ(fp4::cast<double>((1LL << 53) + 1), 0x1p53);
  EXPECT_EQ(fp4::cast<double>((1LL << 53) + 3), 0x1p53 + 4);
  EXPECT_EQ(fp4::cast<double>(ULLONG_MAX, fp4::toward_zero), 0x1p64 - 2048);
}

TEST(Cast, TreatsE8m0AsAnUnsignedPowerOfTwo) {
  for (unsigned byte = 0; byte < 255; ++byte) {
    const float value = std::ldexp(1.0F, static_cast<int>(byte) - 127);
    ASSERT_EQ(fp4::cast<float>(with_bits<e8m0>(byte)), value);
    ASSERT_EQ(bits(fp4::cast<e8m0>(-value)), byte);
    ASSERT_EQ(bits(fp4::cast<e8m0>(value * 1.25F, fp4::upward)), std::min(byte + 1, 254U));
    ASSERT_EQ(bits(fp4::cast<e8m0>(value * 1.75F, fp4::toward_zero)), byte);
  }
  EXPECT_TRUE(std::isnan(fp4::cast<float>(with_bits<e8m0>(255))));
  EXPECT_EQ(bits(fp4::cast<e8m0>(0.0F)), 0U);
}

template <class T, int N>
void expect_lanes_in_order() {
  std::mt19937 random(N);
  for (int round = 0; round < 200; ++round) {
    std::array<std::uint8_t, N / 2> bytes{};
    for (auto& byte : bytes) byte = static_cast<std::uint8_t>(random());
    const auto wide = fp4::cast<fp4::vec<T, N>>(fp4::reinterpret<fp4::vec<f4, N>>(bytes));
    for (unsigned lane = 0; lane < N; ++lane) {
      ASSERT_TRUE(model::same(value_of(wide[static_cast<int>(lane)]),
                              model::e2m1.decode(bytes[lane / 2] >> lane % 2 * 4 & 15U)));
    }
    ASSERT_EQ(fp4::reinterpret<decltype(bytes)>(fp4::cast<fp4::vec<f4, N>>(wide)), bytes);
  }
}

TEST(Cast, KeepsLaneOrderAtEveryWidth) {
  expect_lanes_in_order<bf16, 2>();
  expect_lanes_in_order<double, 4>();
  expect_lanes_in_order<f16, 8>();
  expect_lanes_in_order<e4m3, 16>();
  expect_lanes_in_order<float, 32>();
}

#if defined(__STDCPP_FLOAT16_T__) && defined(__STDCPP_BFLOAT16_T__)
TEST(Cast, TakesTheStandardsTypes) {
  EXPECT_EQ(bits(fp4::cast<f4>(static_cast<std::float16_t>(-1.5F))), 0xBU);
  EXPECT_EQ(static_cast<float>(fp4::cast<std::float16_t>(three)), 3.0F);
  EXPECT_EQ(bits(fp4::cast<fp4::vec<std::bfloat16_t, 2>>(pair)), 0xC0C03F00U);
  EXPECT_EQ(fp4::cast<std::float32_t>(three), 3);
}
#endif

TEST(Cast, TakesArrays) {
  constexpr float built_in[4] = {0.5F, -6, 1, 2};
  static_assert(fp4::reinterpret<std::uint16_t>(fp4::cast<fp4::float4_e2m1fn_x4>(built_in)) == 0x42F1);
  static_assert(fp4::cast<std::array<float, 2>>(pair) == std::array{0.5F, -6.0F});
  const std::array<fp4::vec<f16, 2>, 2> pairs{{{0.5, -6}, {1, 2}}};
  EXPECT_EQ(bits(fp4::cast<fp4::float4_e2m1fn_x4>(pairs)), 0x42F1U);
}

/// Any format has the model's values, alone and in vecs, whether or not it fills its integer.
template <int Exponent, int Mantissa, fp4::specials Specials>
void expect_own_format() {
  using own = fp4::minifloat<fp4::float_format<Exponent, Mantissa, Specials>>;
  constexpr unsigned patterns = 1U << (Exponent + Mantissa);
  constexpr bool ieee = Specials == fp4::specials::ieee;
  const model::format format(Exponent, Mantissa,
                             patterns - (ieee                             ? 1U << Mantissa
                                         : Specials == fp4::specials::nan ? 1
                                                                          : 0),
                             ieee);
  SCOPED_TRACE(testing::Message() << 'e' << Exponent << 'm' << Mantissa);
  for (unsigned code = 0; code < 2 * patterns; ++code) {
    const auto x = with_bits<own>(code);
    const double value = format.decode(code);
    ASSERT_TRUE(model::same(fp4::cast<double>(x), value)) << code;
    ASSERT_EQ(bits(fp4::cast<f4>(x)), model::e2m1.encode(value)) << code;
    ASSERT_EQ(bits(fp4::cast<f16>(x)), model::half.encode(value)) << code;
    ASSERT_EQ(fp4::cast<int>(x), model::round_to_integer<int>(value, model::mode::toward_zero)) << code;
    ASSERT_TRUE((x < 1) == (value < 1) && (x == -x) == (value == 0)) << code;
    const auto many = fp4::vec<own, 8>::filled(x);
    const auto sizes = fp4::cast<fp4::vec<double, 8>>(fp4::abs(-many));
    const auto wholes = fp4::cast<fp4::vec<double, 8>>(fp4::trunc(-many));
    for (int lane = 0; lane < 8; ++lane)
      ASSERT_TRUE(model::same(sizes[lane], std::abs(value)) && model::same(wholes[lane], std::trunc(-value))) << code;
  }
  for (const f4 code : test_values<f4>()) {
    ASSERT_EQ(bits(fp4::cast<own>(code)), format.encode(value_of(code)));
    ASSERT_EQ(bits(fp4::cast<fp4::vec<own, 8>>(f4x8::filled(code))[7]), format.encode(value_of(code)));
  }
  for (const float x : model::boundary_floats()) ASSERT_EQ(bits(fp4::cast<own>(x)), format.encode(x)) << x;
}

TEST(Cast, TakesFormatsOfTheUsersOwn) {
  using enum fp4::specials;
  expect_own_format<2, 1, none>();
  expect_own_format<2, 2, ieee>();
  expect_own_format<2, 3, none>();
  expect_own_format<3, 3, nan>();
  expect_own_format<2, 5, none>();
  expect_own_format<6, 1, ieee>();
  expect_own_format<4, 7, nan>();
  expect_own_format<8, 3, none>();
  expect_own_format<11, 4, ieee>();
  expect_own_format<8, 10, ieee>();
}

}  // namespace
