// The GPU's register algorithms for FP4, run on a model of their instructions, so that they can be changed without a
// GPU.
#include <bit>
#include <cfenv>

#include "support/values.hpp"

namespace {

using u32 = std::uint32_t;

/// An sm_80 or sm_90 as the PTX ISA describes it. Arithmetic gives a NaN with its sign clear.
struct model_ops {
  static constexpr bool has_e2m1_cvt = false;
  static constexpr bool has_mixed_fma = false;
  static constexpr bool has_bfloat16 = true;

  static u32 pin(u32 constant) { return constant; }
  static u32 blend(u32 a, u32 b, u32 mask) { return (a & mask) | (b & ~mask); }
  static u32 funnel_left(u32 low, u32 high, u32 shift) { return high << shift | low >> (32 - shift); }
  static u32 multiply_add(u32 a, u32 b, u32 c) { return a * b + c; }
  static u32 dot_halves(u32 a, u32 b, u32 c) { return (a & 0xFFFF) * (b & 0xFF) + (a >> 16) * (b >> 8 & 0xFF) + c; }
  static u32 permute(u32 a, u32 b, u32 selectors) {
    u32 result = 0;
    for (u32 i = 0; i < 4; ++i) {
      const u32 selector = selectors >> 4 * i;
      const u32 byte = (std::uint64_t{b} << 32 | a) >> 8 * (selector & 7) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  }

  template <class Operation>
  static u32 on_pairs(const model::format& format, u32 a, u32 b, Operation operation) {
    const auto lane = [&](int shift) {
      return format.encode(operation(format.decode(a >> shift & 0xFFFF), format.decode(b >> shift & 0xFFFF))) << shift;
    };
    return lane(0) | lane(16);
  }
  static u32 add_halves(u32 a, u32 b) { return on_pairs(model::half, a, b, std::plus{}); }
  static u32 add_bfloats(u32 a, u32 b) { return on_pairs(model::bf16, a, b, std::plus{}); }
  static u32 multiply_halves(u32 a, u32 b) { return on_pairs(model::half, a, b, std::multiplies{}); }
  static u32 multiply_bfloats(u32 a, u32 b) { return on_pairs(model::bf16, a, b, std::multiplies{}); }
  static u32 min_abs_halves(u32 a, u32 b) {
    return on_pairs(model::half, a, b, [](double x, double y) { return std::fmin(std::abs(x), y); });
  }
  static std::uint16_t low_half(u32 a) { return static_cast<std::uint16_t>(a); }
  static std::uint16_t high_half(u32 a) { return low_half(a >> 16); }
  static u32 cvt(fp4::e8m23, fp4::e5m10, fp4::to_nearest_t, std::uint16_t a) {
    return std::bit_cast<u32>(canonical(static_cast<float>(model::half.decode(a))));
  }
  static u32 fma(fp4::e5m10, fp4::to_nearest_t, u32 a, u32 b, u32 negative_zeros) {
    return add_halves(multiply_halves(a, b), negative_zeros);
  }

  static float canonical(float x) { return std::isnan(x) ? with_bits<float>(0x7FFFFFFF) : x; }
  static float add_in_mode(float a, float b, int mode) {
    const volatile float first = a;
    std::fesetround(mode);
    const volatile float sum = first + b;
    std::fesetround(FE_TONEAREST);
    return canonical(sum);
  }
  static float add(float a, float b) { return canonical(a + b); }
  static float add_toward_zero(float a, float b) { return add_in_mode(a, b, FE_TOWARDZERO); }
  static float add_upward(float a, float b) { return add_in_mode(a, b, FE_UPWARD); }
  static float add_downward(float a, float b) { return add_in_mode(a, b, FE_DOWNWARD); }
  static float multiply(float a, float b) { return canonical(a * b); }
  static float fma(float a, float b, float c) { return canonical(std::fma(a, b, c)); }
  static float abs(float a) { return std::abs(a); }
  // These ignore any NaN, where AArch64's own instructions ignore only a quiet one.
  static float min(float a, float b) { return std::fmin(canonical(a), canonical(b)); }
  static float max(float a, float b) { return std::fmax(canonical(a), canonical(b)); }
};

template <class To, int N, class From, class Rounding>
void expect_model_bits(const std::vector<From>& inputs, Rounding rounding, model::mode mode) {
  for (std::size_t start = 0; start < inputs.size(); start += inputs.size() > 256 ? N - 1 : 1) {
    fp4::vec<From, N> x{};
    for (int lane = 0; lane < N; ++lane)
      x.set(lane, inputs[(start + static_cast<std::size_t>(lane)) * 40503 % inputs.size()]);
    const auto result = fp4::detail::convert_on_device<model_ops, fp4::vec<To, N>>(x, rounding);
    for (int lane = 0; lane < N; ++lane) {
      const double expected =
          std::is_same_v<To, f4> ? model::e2m1.decode(model::e2m1.encode(value_of(x[lane]), mode)) : value_of(x[lane]);
      ASSERT_TRUE(model::same(value_of(result[lane]), expected))
          << std::hex << bits(x[lane]) << " in lane " << lane << " of " << N;
    }
  }
}

template <class T>
class RegisterModel : public testing::Test {};
using wide_types = testing::Types<float, f16, bf16, e4m3, e5m2>;
TYPED_TEST_SUITE(RegisterModel, wide_types, );

TYPED_TEST(RegisterModel, Decodes) {
  expect_model_bits<TypeParam, 2>(test_values<f4>(), fp4::to_nearest, model::mode::nearest);
  expect_model_bits<TypeParam, 16>(test_values<f4>(), fp4::to_nearest, model::mode::nearest);
}

TYPED_TEST(RegisterModel, Encodes) {
  const auto inputs = test_values<TypeParam>();
  expect_model_bits<f4, 2>(inputs, fp4::to_nearest, model::mode::nearest);
  expect_model_bits<f4, 4>(inputs, fp4::to_nearest, model::mode::nearest);
  for_each_rounding([&](auto rounding, model::mode mode) { expect_model_bits<f4, 8>(inputs, rounding, mode); });
}

}  // namespace
