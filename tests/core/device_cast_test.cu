// cast in kernels, between all pairs of types. This file is built with fast math, which must change nothing.
#include "support/device.cuh"
#include "support/every_cast.hpp"

namespace {

template <class To, class From, class Rounding>
__global__ void cast_each(const From* in, To* out, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = fp4::cast<To>(in[i], Rounding{});
}

template <class To, class From, class Rounding>
void launch_casts(const void* in, void* out, unsigned count) {
  cast_each<To, From, Rounding><<<count / 256 + 1, 256>>>(static_cast<const From*>(in), static_cast<To*>(out), count);
}

template <class To, class From, int N, class Rounding = fp4::to_nearest_t>
constexpr cast_case at{N, mode_of<Rounding>, launch_casts<lanes<To, N>, lanes<From, N>, Rounding>};

void on_device(cast_loop loop, const std::vector<std::uint8_t>& in, std::vector<std::uint8_t>& out, unsigned count) {
  const device_buffer source(in);
  const device_buffer target(out);
  loop(source.data(), target.data(), count);
  out = target.download();
}

template <class T>
class DeviceCast : public DeviceTest {};
TYPED_TEST_SUITE(DeviceCast, cast_types, );

// The routes differ between 2, 4 and more lanes.
TYPED_TEST(DeviceCast, GivesTheModelsBitsInEveryMode) {
  using From = TypeParam;
  for_each_target<From>(
      []<class To>(To) {
        expect_model_bits<To, From>(
            {at<To, From, 1>, at<To, From, 4>, at<To, From, 16>, at<To, From, 8, fp4::toward_zero_t>,
             at<To, From, 2, fp4::upward_t>, at<To, From, 4, fp4::downward_t>},
            on_device);
      },
      cast_types{});
}

TYPED_TEST(DeviceCast, TakesFp4AtEveryWidth) {
  using T = std::conditional_t<std::is_same_v<TypeParam, f4>, std::uint8_t, TypeParam>;
  expect_model_bits<f4, T>({at<f4, T, 2>, at<f4, T, 8>, at<f4, T, 32>, at<f4, T, 1, fp4::downward_t>}, on_device);
  expect_model_bits<T, f4>({at<T, f4, 2>, at<T, f4, 8>, at<T, f4, 32>}, on_device);
}

template <class T>
class DeviceIntegerCast : public DeviceTest {};
using integers = testing::Types<std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t>;
TYPED_TEST_SUITE(DeviceIntegerCast, integers, );

TYPED_TEST(DeviceIntegerCast, GivesTheModelsBits) {
  using Integer = TypeParam;
  for_each_target<Integer>(
      []<class T>(T) {
        expect_model_bits<T, Integer>({at<T, Integer, 6>, at<T, Integer, 1, fp4::upward_t>}, on_device);
        expect_model_bits<Integer, T>({at<Integer, T, 3>, at<Integer, T, 4, fp4::toward_zero_t>}, on_device);
      },
      testing::Types<double, float, f16, bf16, e5m2>{});
}

template <class To, class From, class Random>
__global__ void cast_stochastically(const From* in, const Random* random, To* out, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = fp4::cast<To>(in[i], fp4::stochastic{random[i]});
}

template <class To, class From, class Random, int N>
void expect_stochastic_bits() {
  const std::vector<From>& inputs = cast_inputs<From>();
  const auto count = static_cast<unsigned>(inputs.size()) / N;
  std::vector<Random> random(inputs.size());
  std::ranges::generate(random, std::mt19937(3));
  const device_buffer in(inputs);
  const device_buffer noise(random);
  const device_buffer<lanes<To, N>> out(count);
  cast_stochastically<<<count / 256 + 1, 256>>>(reinterpret_cast<lanes<From, N>*>(in.data()),
                                                reinterpret_cast<lanes<Random, N>*>(noise.data()), out.data(), count);
  const auto results = out.download();
  constexpr unsigned width = std::is_same_v<To, f4> ? 4 : 8;
  for (unsigned i = 0; i < count * N; ++i) {
    const double x = value_of(inputs[i]);
    ASSERT_EQ(bits(results[i / N]) >> i % N * width & ((1U << width) - 1),
              format_of<To>().encode_stochastic(x, random[i], 8 * sizeof(Random)))
        << x;
  }
}

template <class T>
class DeviceStochasticCast : public DeviceTest {};
using wide_types = testing::Types<float, f16, bf16, e4m3, e5m2, double>;
TYPED_TEST_SUITE(DeviceStochasticCast, wide_types, );

TYPED_TEST(DeviceStochasticCast, FollowsTheSuppliedBits) {
  expect_stochastic_bits<f4, TypeParam, std::uint8_t, 1>();
  expect_stochastic_bits<f4, TypeParam, std::uint16_t, 8>();
  expect_stochastic_bits<f4, TypeParam, std::uint32_t, 2>();
  expect_stochastic_bits<e2m3, TypeParam, std::uint16_t, 2>();
}

}  // namespace
