// Casts of vecs between all pairs of types. Their routes depend on -march, so this file is built for several.
#include "support/every_cast.hpp"

namespace {

template <class To, class From, class Rounding>
void cast_each(const void* in, void* out, unsigned count) {
  for (unsigned i = 0; i < count; ++i) {
    const auto x = fp4::load<From>(static_cast<const std::uint8_t*>(in) + i * sizeof(From));
    fp4::store(static_cast<std::uint8_t*>(out) + i * sizeof(To), fp4::cast<To>(x, Rounding{}));
  }
}

template <class To, class From, int N, class Rounding = fp4::to_nearest_t>
constexpr cast_case at{N, mode_of<Rounding>, cast_each<fp4::vec<To, N>, fp4::vec<From, N>, Rounding>};

void on_host(cast_loop loop, const std::vector<std::uint8_t>& in, std::vector<std::uint8_t>& out, unsigned count) {
  loop(in.data(), out.data(), count);
}

template <class T>
class VecCast : public testing::Test {};
using vec_types = testing::Types<float, f16, bf16, e4m3, e5m2, e3m2, e8m0, std::int8_t>;
TYPED_TEST_SUITE(VecCast, vec_types, );

TYPED_TEST(VecCast, GivesTheModelsBits) {
  using From = TypeParam;
  for_each_target<From>([]<class To>(To) { expect_model_bits<To, From>({at<To, From, 2>, at<To, From, 16>}, on_host); },
                        testing::Types<float, f16, bf16, e4m3, e5m2, e2m3, std::int8_t>{});
}

TYPED_TEST(VecCast, TakesFp4AtEveryWidth) {
  using T = TypeParam;
  expect_model_bits<f4, T>({at<f4, T, 2>, at<f4, T, 8>, at<f4, T, 32, fp4::downward_t>, at<f4, T, 32>}, on_host);
  expect_model_bits<T, f4>({at<T, f4, 2>, at<T, f4, 4>, at<T, f4, 24, fp4::upward_t>, at<T, f4, 32>}, on_host);
}

TEST(VecCasts, HonourDirectedModes) {
  for_each_target<float>(
      []<class To>(To) {
        expect_model_bits<To, float>(
            {at<To, float, 8, fp4::toward_zero_t>, at<To, float, 4, fp4::upward_t>, at<To, float, 8, fp4::downward_t>},
            on_host);
      },
      testing::Types<f16, bf16, e4m3, std::uint8_t, std::int16_t, std::uint16_t>{});
  expect_model_bits<f16, std::int16_t>({at<f16, std::int16_t, 8, fp4::upward_t>}, on_host);
  expect_model_bits<double, f4>({at<double, f4, 8>}, on_host);
}

}  // namespace
