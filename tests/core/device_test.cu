// The value types in kernels. This file is built with fast math and PyTorch's macros, which must change nothing.
#include <fp4/core.hpp>  // before CUDA's headers, which it only declares

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <numeric>
#include <random>

#include "support/device.cuh"
#include "support/values.hpp"

namespace {

/// One number, or a vec.
template <class T, int N>
using lanes = std::conditional_t<N == 1, T, fp4::vec<T, N == 1 ? 2 : N>>;

template <class To, class From, class Rounding>
__global__ void cast_each(const From* in, To* out, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = fp4::cast<To>(in[i], Rounding{});
}

template <class To, class From, class Random>
__global__ void cast_stochastically(const From* in, const Random* random, To* out, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = fp4::cast<To>(in[i], fp4::stochastic{random[i]});
}

template <int N, class T>
auto lane(const T& x, int index) {
  if constexpr (N == 1) {
    return x;
  } else {
    return x[index];
  }
}

/// The values in shuffled order. The few of a byte format are repeated until each has been in every lane.
template <class T, int N>
std::vector<lanes<T, N>> in_lanes() {
  std::vector<T> values = test_values<T>();
  std::shuffle(values.begin(), values.end(), std::mt19937(N));
  const std::size_t step = sizeof(T) == 1 ? 1 : N;
  std::vector<lanes<T, N>> groups(values.size() / step);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if constexpr (N == 1) {
      groups[i] = values[i];
    } else {
      for (int j = 0; j < N; ++j) groups[i].set(j, values[(i * step + static_cast<std::size_t>(j)) % values.size()]);
    }
  }
  return groups;
}

template <class To, class From, int N, class Rounding = fp4::to_nearest_t>
void expect_model_bits(model::mode mode = model::mode::nearest) {
  const auto inputs = in_lanes<From, N>();
  const auto count = static_cast<unsigned>(inputs.size());
  const device_buffer in(inputs);
  const device_buffer<lanes<To, N>> out(count);
  cast_each<lanes<To, N>, lanes<From, N>, Rounding><<<count / 256 + 1, 256>>>(in.data(), out.data(), count);
  const auto results = out.download();
  for (unsigned i = 0; i < count; ++i) {
    for (int j = 0; j < N; ++j) {
      const From x = lane<N>(inputs[i], j);
      const To result = lane<N>(results[i], j);
      if constexpr (std::is_floating_point_v<To>) {
        ASSERT_TRUE(model::same(result, value_of(x))) << std::hex << bits(x) << " in lane " << j << " of " << N;
        ASSERT_EQ(bits(result), bits(fp4::cast<To>(x))) << "NaN differs from the host's";
      } else {
        ASSERT_EQ(bits(result), format_of<To>().encode(value_of(x), mode))
            << std::hex << bits(x) << " in lane " << j << " of " << N;
      }
    }
  }
}

template <class To, class From>
void expect_model_bits_at_every_width() {
  expect_model_bits<To, From, 1>();
  expect_model_bits<To, From, 2>();
  expect_model_bits<To, From, 4>();
  expect_model_bits<To, From, 8>();
  expect_model_bits<To, From, 16>();
  expect_model_bits<To, From, 32>();
}

template <class T>
class DeviceCast : public DeviceTest {};
using wide_types = testing::Types<float, f16, bf16, e4m3, e5m2, double>;
TYPED_TEST_SUITE(DeviceCast, wide_types, );

TYPED_TEST(DeviceCast, DecodesInEveryLane) { expect_model_bits_at_every_width<TypeParam, f4>(); }

TYPED_TEST(DeviceCast, EncodesInEveryLane) { expect_model_bits_at_every_width<f4, TypeParam>(); }

TYPED_TEST(DeviceCast, HonoursDirectedModes) {
  expect_model_bits<f4, TypeParam, 8, fp4::toward_zero_t>(model::mode::toward_zero);
  expect_model_bits<f4, TypeParam, 2, fp4::upward_t>(model::mode::upward);
  expect_model_bits<f4, TypeParam, 1, fp4::downward_t>(model::mode::downward);
}

template <class From, class Random, int N>
void expect_stochastic_bits() {
  const auto inputs = in_lanes<From, N>();
  const auto count = static_cast<unsigned>(inputs.size());
  std::vector<Random> random(std::size_t{count} * N);
  std::generate(random.begin(), random.end(), std::mt19937(3));
  const device_buffer in(inputs);
  const device_buffer noise(random);
  const device_buffer<lanes<f4, N>> out(count);
  cast_stochastically<<<count / 256 + 1, 256>>>(in.data(), reinterpret_cast<lanes<Random, N>*>(noise.data()),
                                                out.data(), count);
  const auto results = out.download();
  for (unsigned i = 0; i < count * N; ++i) {
    const double x = value_of(lane<N>(inputs[i / N], static_cast<int>(i % N)));
    ASSERT_EQ(bits(lane<N>(results[i / N], static_cast<int>(i % N))),
              model::e2m1.encode_stochastic(x, random[i], 8 * sizeof(Random)))
        << x;
  }
}

TYPED_TEST(DeviceCast, RoundsStochastically) {
  expect_stochastic_bits<TypeParam, std::uint8_t, 1>();
  expect_stochastic_bits<TypeParam, std::uint16_t, 8>();
  expect_stochastic_bits<TypeParam, std::uint32_t, 2>();
}

using DeviceValues = DeviceTest;

TEST_F(DeviceValues, ConvertsAmongTheWiderFormats) {
  expect_model_bits<f16, float, 2>();
  expect_model_bits<bf16, float, 4>();
  expect_model_bits<e4m3, float, 1>();
  expect_model_bits<float, f16, 2>();
  expect_model_bits<float, bf16, 1>();
  expect_model_bits<float, e4m3, 4>();
}

/// Counts the bytes for which a conversion to or from one of CUDA's types differs from cuda_fp4.h's own.
__global__ void compare_with_cuda(unsigned* differences) {
  const auto byte = static_cast<unsigned char>(threadIdx.x);
  const auto pair = fp4::reinterpret<f4x2>(byte);
  const auto theirs = fp4::reinterpret<__nv_fp4x2_e2m1>(pair);
  const auto halves = fp4::cast<__half2>(pair);
  const auto floats = fp4::cast<float2>(theirs);
  const auto four = fp4::cast<float4>(fp4::concat(pair, -pair));
  const bool same =
      fp4::reinterpret<unsigned>(halves) == fp4::reinterpret<unsigned>(__nv_cvt_fp4x2_to_halfraw2(byte, __NV_E2M1)) &&
      __nv_cvt_float2_to_fp4x2(floats, __NV_E2M1, cudaRoundNearest) == byte &&
      fp4::cast<__nv_fp4x2_e2m1>(halves).__x == byte &&
      fp4::same_bits(fp4::cast<f4x2>(fp4::cast<__nv_bfloat162>(pair)), pair) &&
      fp4::cast<__nv_fp4x4_e2m1>(fp4::cast<__nv_fp8x4_e4m3>(four)).__x == (byte | (byte ^ 0x88) << 8) &&
      fp4::cast<__nv_fp4_e2m1>(fp4::cast<fp4::vec<__half, 2>>(pair)[1]).__x == byte >> 4 &&
      fp4::cast<int>(pair[0]) == static_cast<int>(floats.x) && pair[0] * pair[1] == floats.x * floats.y;
  if (!same) atomicAdd(differences, 1);
}

TEST_F(DeviceValues, WorksWithCudasTypes) {
  const device_buffer differences(std::vector<unsigned>{0});
  compare_with_cuda<<<1, 256>>>(differences.data());
  EXPECT_EQ(differences.download()[0], 0U);
}

/// Thread i copies 16 bytes from offset i to its own row, at offset i too, then the first i lanes after them.
__global__ void copy_at_every_offset(const std::uint8_t* in, std::uint8_t* out) {
  using x32 = fp4::float4_e2m1fn_x32;
  const unsigned i = threadIdx.x;
  fp4::store(out + 64 * i + i, fp4::load<x32>(in + i));
  fp4::store_partial(out + 64 * i + 32, fp4::load_partial<x32>(in, i), i);
  fp4::store_aligned(out + 64 * i + 48, fp4::load_aligned<x32>(in + 16));
}

TEST_F(DeviceValues, LoadsAndStoresAtAnyAlignment) {
  std::vector<std::uint8_t> source(32);
  std::iota(source.begin(), source.end(), 0x11);
  std::vector<std::uint8_t> expected(64 * 16, 0xFF);
  const device_buffer in(source);
  const device_buffer out(expected);
  copy_at_every_offset<<<1, 16>>>(in.data(), out.data());
  for (unsigned i = 0; i < 16; ++i) {
    std::copy_n(&source[i], 16, &expected[64 * i + i]);
    std::copy_n(source.data(), i / 2, &expected[64 * i + 32]);
    if (i % 2 == 1) expected[64 * i + 32 + i / 2] = source[i / 2] | 0xF0;
    std::copy_n(&source[16], 16, &expected[64 * i + 48]);
  }
  EXPECT_EQ(out.download(), expected);
}

}  // namespace
