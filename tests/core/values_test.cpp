// What minifloat and vec offer besides cast.
#include <fp4/ostream.hpp>
#include <functional>
#include <random>
#include <ranges>
#include <sstream>
#if __has_include(<format>)
#include <fp4/format.hpp>
#endif

#include "support/fpu_modes.hpp"
#include "support/values.hpp"

namespace {

static_assert(sizeof(f4) == 1 && sizeof(f4x2) == 1 && sizeof(fp4::float4_e2m1fn_x4) == 2 && sizeof(f4x8) == 4);
static_assert(sizeof(fp4::float4_e2m1fn_x16) == 8 && sizeof(fp4::float4_e2m1fn_x32) == 16 &&
              sizeof(fp4::vec<bf16, 3>) == 6);
static_assert(std::is_trivially_copyable_v<f4> && std::is_trivially_copyable_v<fp4::vec<f16, 8>>);
static_assert(!std::is_convertible_v<float, f4> && !std::is_convertible_v<f4, float> &&
              !std::is_convertible_v<int, f4x2>);
static_assert(!std::is_assignable_v<decltype(f4x2{}[0]), f4>);
static_assert(f4(4) + f4(4) == 8.0F && f4(1.5) * f4(-3) == -4.5F && f4(1) - f4(6) == -5.0F && f4(3) / f4(2) == 1.5F);
static_assert(static_cast<int>(f4(bf16(5.5F))) == 6 && fp4::vec<float, 2>(f4x2{1, 2}) == fp4::vec<float, 2>{1, 2});
static_assert(f4x2{1, 2} * f4x2{6, -6} == fp4::vec<float, 2>{6, -12});

static_assert(f4(3) < 3.5F && 3.5F > f4(3) && f4(3) == 3 && f4(3) != 3.0000000001 && f4(3) <= f16(3) &&
              e4m3(448) > f4(6));
static_assert(std::is_gt(f4(3) <=> f4(2)) && std::is_eq(f4(0) <=> -0.0) &&
              (f4(1) <=> std::numeric_limits<f16>::quiet_NaN()) == std::partial_ordering::unordered);
static_assert(bf16(0x1p62) < (1LL << 62) + 1 && bf16(0x1p62) > (1LL << 62) - 1 && f4(-1) < 0U && f4(0) < 1e-300 &&
              f16(1e9) > 1e300);
static_assert(f4x2{1, -3} * 2.0F == fp4::vec<float, 2>{2, -6} && 6 / f4x2{1, -3} == fp4::vec<float, 2>{6, -2} &&
              f4(3) * 0.5F == 1.5F);
static_assert(std::ranges::forward_range<f4x8> && std::ranges::contiguous_range<fp4::vec<f16, 4>>);

template <class A, class B>
concept adds_in_place = requires(A a, B b) { a += b; };
static_assert(adds_in_place<fp4::vec<float, 2>, f4x2> && !adds_in_place<f4x2, f4x2> && !adds_in_place<f16, f16>);

using limits = std::numeric_limits<f4>;
static_assert(limits::max() == f4(6) && limits::lowest() == f4(-6) && limits::min() == f4(1));
static_assert(limits::denorm_min() == f4(0.5) && limits::epsilon() == f4(0.5) && limits::round_error() == f4(0.5));
static_assert(limits::digits == 2 && limits::min_exponent == 1 && limits::max_exponent == 3);
static_assert(!limits::has_infinity && !limits::has_quiet_NaN);
using half_limits = std::numeric_limits<f16>;
static_assert(fp4::cast<int>(half_limits::max()) == 65504 && half_limits::digits10 == 3 &&
              half_limits::max_digits10 == 5);
static_assert(half_limits::min_exponent10 == -4 && half_limits::max_exponent10 == 4);
static_assert(fp4::cast<int>(std::numeric_limits<e4m3>::max()) == 448 &&
              fp4::isnan(std::numeric_limits<e4m3>::quiet_NaN()));

template <class T>
class EachByteFormat : public testing::Test {};
using byte_formats = testing::Types<f4, e2m3, e3m2, e4m3, e5m2>;
TYPED_TEST_SUITE(EachByteFormat, byte_formats, );

TYPED_TEST(EachByteFormat, ComparesAndComputesAsFloatDoes) {
  const unsigned codes = 2 * format_of<TypeParam>().sign_bit;
  for (const TypeParam a : test_values<TypeParam>()) {
    const auto x = static_cast<float>(value_of(a));
    ASSERT_TRUE(model::same(value_of(-a), -x) && model::same(value_of(fp4::abs(a)), std::abs(x))) << x;
    ASSERT_TRUE(model::same(value_of(fp4::trunc(a)), std::trunc(x))) << x;
    ASSERT_TRUE(fp4::signbit(a) == std::signbit(x) && fp4::isnan(a) == std::isnan(x) &&
                fp4::isfinite(a) == std::isfinite(x))
        << x;
    for (const TypeParam b : test_values<TypeParam>()) {
      const auto y = static_cast<float>(value_of(b));
      const std::array actual{a == b, a != b, (a < b), a <= b, (a > b), a >= b, fp4::same_bits(a, b)};
      ASSERT_EQ(actual,
                (std::array{x == y, x != y, (x < y), x <= y, (x > y), x >= y, bits(a) % codes == bits(b) % codes}))
          << x << ' ' << y;
      ASSERT_TRUE((a <=> y) == (x <=> y) && (double{x} <=> b) == (x <=> y)) << x << ' ' << y;
      ASSERT_TRUE(model::same(a + b, x + y) && model::same(a - b, x - y) && model::same(a * b, x * y) &&
                  model::same(a / b, x / y))
          << x << ' ' << y;
      ASSERT_TRUE(model::same(value_of(fp4::copysign(a, b)), std::copysign(x, y))) << x << ' ' << y;
      ASSERT_TRUE(x == y || (model::same(value_of(fp4::min(a, b)), std::fmin(x, y)) &&
                             model::same(value_of(fp4::max(a, b)), std::fmax(x, y))))
          << x << ' ' << y;
      ASSERT_TRUE(a != b || std::hash<TypeParam>{}(a) == std::hash<TypeParam>{}(b)) << x;
    }
  }
}

TEST(Arithmetic, IgnoresTheFpuModes) {
  std::mt19937 random(7);
  const auto draw = [&] { return with_bits<float>(random() >> (random() % 2 == 0 ? 0 : random() % 32)); };
  for (int i = 0; i < 100000; ++i) {
    const float x = draw();
    const float y = i % 7 == 0 ? x : i % 11 == 0 ? -x : draw();
    const fp4::vec<float, 1> a{x};
    const fp4::vec<float, 1> b{y};
    const auto results = with_fpu_modes(i, [&] { return std::array{(a + b)[0], (a - b)[0], (a * b)[0], (a / b)[0]}; });
    ASSERT_TRUE(model::same(results[0], x + y) && model::same(results[1], x - y) && model::same(results[2], x * y) &&
                model::same(results[3], x / y))
        << x << ' ' << y;
  }
}

TEST(Vec, WordOperationsActOnEveryLane) {
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    const auto a = with_bits<fp4::float4_e2m1fn_x16>(std::uint64_t{random()} << 32 | random());
    const auto b = with_bits<fp4::float4_e2m1fn_x16>(std::uint64_t{random()} << 32 | random());
    for (int lane = 0; lane < 16; ++lane) {
      const double x = model::e2m1.decode(bits(a) >> 4 * lane & 15U);
      const double y = model::e2m1.decode(bits(b) >> 4 * lane & 15U);
      ASSERT_TRUE(model::same(value_of(fp4::trunc(a)[lane]), std::trunc(x)) && model::same(value_of((-a)[lane]), -x));
      ASSERT_TRUE(model::same(value_of(fp4::abs(a)[lane]), std::abs(x)) &&
                  model::same(value_of(fp4::copysign(a, b)[lane]), std::copysign(x, y)));
      ASSERT_TRUE(value_of(fp4::min(a, b)[lane]) == std::min(x, y) && value_of(fp4::max(a, b)[lane]) == std::max(x, y));
    }
  }
}

TEST(Vec, UnpacksAndIterates) {
  const auto [a, b] = f4x2{0.5F, -6.0F};
  EXPECT_TRUE(a == 0.5 && b == -6);
  std::vector<float> seen;
  for (auto x : with_bits<f4x8>(0x76543210)) seen.push_back(fp4::cast<float>(x));
  EXPECT_EQ(seen, (std::vector<float>{0, 0.5, 1, 1.5, 2, 3, 4, 6}));

  fp4::vec<float, 2> v{1, 2};
  auto& [first, second] = v;
  first = second;
  for (float& x : v) x += 1;
  v *= f4x2{2, -1};
  v -= 1;
  EXPECT_EQ(v, (fp4::vec<float, 2>{5, -4}));
}

TEST(Vec, PacksLaneZeroLowest) {
  f4x2 pair{0.5F, -6.0F};
  EXPECT_EQ(bits(pair), 0xF1U);
  pair.set(1, f4(1));
  EXPECT_EQ(bits(pair), 0x21U);
  EXPECT_EQ(bits(fp4::concat(pair, f4x2{3, 4})), 0x6521U);
  EXPECT_EQ(bits(fp4::part<2>(with_bits<f4x8>(0x87654321), 2)), 0x65U);
}

TEST(Vec, ComparesValuesAndBitsSeparately) {
  const auto zeros = with_bits<f4x2>(0x00);
  const auto negative_zeros = with_bits<f4x2>(0x88);
  EXPECT_TRUE(zeros == negative_zeros);
  EXPECT_TRUE(zeros != with_bits<f4x2>(0x10));
  EXPECT_FALSE(fp4::same_bits(zeros, negative_zeros));
  EXPECT_EQ(std::hash<f4x2>{}(zeros), std::hash<f4x2>{}(negative_zeros));
  EXPECT_NE(std::hash<f4x2>{}(f4x2{1, 2}), std::hash<f4x2>{}(f4x2{2, 1}));

  using floats = fp4::vec<float, 2>;
  const volatile std::uint32_t subnormal = 1;
  EXPECT_FALSE(with_fpu_modes(FE_TONEAREST, true, [&] { return with_bits<floats>(subnormal) == floats{}; }));
  EXPECT_TRUE(floats(-0.0F, 1) == floats(0, 1) && floats(NAN, 1) != floats(NAN, 1));
  EXPECT_TRUE((fp4::vec<int, 2>{INT32_MIN, 0} != fp4::vec<int, 2>{0, 0}));
  EXPECT_TRUE(fp4::isinf(f16(1e6F)) && !fp4::isinf(f16(NAN)) && !fp4::isinf(f4(INFINITY)));
}

TEST(Reinterpret, IgnoresTheHighNibbleOfALoneNumber) {
  EXPECT_EQ(bits(fp4::reinterpret<f4>(std::uint8_t{0xF5})), 0x05U);
  EXPECT_EQ(fp4::cast<float>(with_bits<f4>(0xF5)), 3.0F);
  EXPECT_TRUE(fp4::same_bits(with_bits<f4>(0xF5), f4(3)));
}

TEST(Spread, GivesOneCodePerByteAndBack) {
  EXPECT_EQ(bits(fp4::spread_codes(with_bits<f4x8>(0xF7654321))), 0x0F07060504030201U);
  EXPECT_EQ(bits(fp4::spread_codes(with_bits<f4x2>(0xA1))), 0x0A01U);
  EXPECT_EQ(bits(fp4::pack_codes(with_bits<fp4::vec<std::uint8_t, 8>>(0xFFE7D6C5B4A39281))), 0xF7654321U);
  EXPECT_EQ(bits(fp4::pack_codes(with_bits<fp4::vec<std::uint8_t, 4>>(0xF4F3F2F1))), 0x4321U);
}

TEST(Memory, LoadsAndStoresAtAnyAddress) {
  alignas(16) std::array<std::uint8_t, 8> bytes{0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE};
  EXPECT_EQ(bits(fp4::load<f4x8>(bytes.data() + 1)), 0x98765432U);
  EXPECT_EQ(bits(fp4::load_aligned<f4x8>(bytes.data() + 4)), 0xFEDCBA98U);
  fp4::store(bytes.data() + 3, with_bits<fp4::float4_e2m1fn_x4>(0x1122));
  EXPECT_EQ(bits(bytes), 0xFEDCBA1122543210U);
}

TEST(Memory, PartialFormsTouchOnlyTheirLanes) {
  for (unsigned count = 0; count <= 8; ++count) {
    const std::uint64_t mask = (std::uint64_t{1} << 4 * count) - 1;
    const std::vector<std::uint8_t> exact((count + 1) / 2, 0x77);
    EXPECT_EQ(bits(fp4::load_partial<f4x8>(exact.data(), count)), 0x77777777 & mask);
    std::uint32_t word = 0xFFFFFFFF;
    fp4::store_partial(&word, with_bits<f4x8>(0x76543210), count);
    EXPECT_EQ(word, (0x76543210 & mask) | (0xFFFFFFFF & ~mask));
  }
  std::array<float, 3> floats{1, 2, 3};
  EXPECT_EQ((fp4::load_partial<fp4::vec<float, 4>>(floats.data(), 3)), (fp4::vec<float, 4>{1, 2, 3, 0}));
  fp4::store_partial(floats.data(), fp4::vec<float, 4>::filled(9), 2);
  EXPECT_EQ(floats, (std::array<float, 3>{9, 9, 3}));
}

TEST(Stream, ShowsValues) {
  std::ostringstream out;
  out << with_bits<f4x2>(0x21) << ' ' << f4(-6) << ' ' << fp4::vec<std::uint8_t, 2>{f4(1), f4(3)};
  EXPECT_EQ(out.str(), "[0.5, 1] -6 [1, 3]");
}

#if __has_include(<format>)
TEST(Format, AppliesItsSpecificationToEachNumber) {
  EXPECT_EQ(std::format("{:.1f} {}", f4(3), f4x2{0.5, -6}), "3.0 [0.5, -6]");
  EXPECT_EQ(std::format("{:02x}", fp4::spread_codes(f4x2{1, -6})), "[02, 0f]");
  EXPECT_EQ(std::format("{}", fp4::tensor_scale::from_divisor(4)), "0.25");
  std::array<std::uint8_t, 2> bytes{0x21, 0xF3};
  const fp4::view<f4, 2> q(bytes.data(), {2, 2});
  EXPECT_EQ(std::format("{:{}} {} {}", q, 4, q[1], q(1, 1)), "[[ 0.5,    1], [ 1.5,   -6]] [1.5, -6] -6");
  EXPECT_EQ(std::format("{}", q[2]), "<index out of range in select>");
}
#endif

}  // namespace
