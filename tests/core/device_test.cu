// The value types in kernels. This file is built with fast math and PyTorch's macros, which must change nothing.
#include <fp4/kernel.hpp>  // before CUDA's headers, which it only declares

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <array>
#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <numeric>
#include <random>

#include "support/device.cuh"
#include "support/values.hpp"

namespace {

using DeviceValues = DeviceTest;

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
template <class... Option>
__global__ void copy_at_every_offset(const std::uint8_t* in, std::uint8_t* out) {
  using x32 = fp4::float4_e2m1fn_x32;
  const unsigned i = threadIdx.x;
  fp4::store(out + 64 * i + i, fp4::load<x32>(in + i, Option{}...));
  fp4::store_partial(out + 64 * i + 32, fp4::load_partial<x32>(in, i, Option{}...), i);
  fp4::store_aligned(out + 64 * i + 48, fp4::load_aligned<x32>(in + 16, Option{}...));
}

TEST_F(DeviceValues, LoadsAndStoresAtAnyAlignment) {
  std::vector<std::uint8_t> source(32);
  std::iota(source.begin(), source.end(), 0x11);
  std::vector<std::uint8_t> expected(64 * 16, 0xFF);
  const device_buffer in(source);
  const device_buffer out(expected);
  const device_buffer read_only_out(expected);
  copy_at_every_offset<<<1, 16>>>(in.data(), out.data());
  copy_at_every_offset<fp4::read_only_t><<<1, 16>>>(in.data(), read_only_out.data());
  for (unsigned i = 0; i < 16; ++i) {
    std::copy_n(&source[i], 16, &expected[64 * i + i]);
    std::copy_n(source.data(), i / 2, &expected[64 * i + 32]);
    if (i % 2 == 1) expected[64 * i + 32 + i / 2] = source[i / 2] | 0xF0;
    std::copy_n(&source[16], 16, &expected[64 * i + 48]);
  }
  EXPECT_EQ(out.download(), expected);
  EXPECT_EQ(read_only_out.download(), expected);
}

// Byte lanes lie in a union on the device, which a constant expression cannot bit-cast.
static_assert(fp4::reinterpret<unsigned>(fp4::cast<fp4::vec<e4m3, 4>>(fp4::vec<float, 4>{1, 2, -1, 0})) == 0x00B84038);
static_assert(fp4::part<2>(fp4::concat(fp4::spread_codes(f4x2{1, 2}), fp4::spread_codes(f4x2{3, 4})), 1)[1] == 6);

/// Bit i is set if the i-th thing that people type first gives a wrong result.
__global__ void type_first(unsigned* wrong, float* floats) {
  const f4x2 pair{floats[0], floats[1]};  // 0.5 and -6
  const auto [a, b] = pair;
  float sum = 0;
  for (auto x : pair) sum += x;
  auto v = fp4::cast<fp4::vec<float, 2>>(pair) * 2.0F;
  v += pair;
  const auto h = fp4::cast<__half2>(pair);
  const __half2 built_in[4] = {h, h, h, h};
  const std::array<__half2, 4> standard{h, h, h, h};
  const cuda::std::array<float, 2> of_cuda{a * 2, b / 2};
  const fp4::view matrix(cuda::std::mdspan(floats, 2, 2));
  f4x2 stored = pair;
  const fp4::view<f4, 1> q(&stored, {2});
  auto copy = q[0];
  copy = q[1];
  const bool results[] = {
      fp4::cast<float>(q[0]) == 0.5F && copy < q[0] && copy * q[0] == -3,
      a < 0.75F && a > 0.4999999999 && b == -6 && h.x == a && b != a,
      sum == -5.5F,
      v == fp4::vec<float, 2>{1.5F, -18},
      fp4::reinterpret<unsigned>(fp4::cast<f4x8>(built_in)) == 0xF1F1F1F1,
      fp4::reinterpret<unsigned>(fp4::cast<f4x8>(standard)) == 0xF1F1F1F1,
      fp4::cast<f4x2>(of_cuda) == f4x2{1, -3},
      matrix(1, 0) == 3 && fp4::view(cuda::std::span(floats, 4))[3] == 4,
      fp4::cast<__nv_fp6x2_e2m3>(pair).__x == 0x3C04,
  };
  for (unsigned i = 0; i < sizeof results; ++i) *wrong |= results[i] ? 0 : 1U << i;
}

TEST_F(DeviceValues, TakesWhatPeopleTypeFirst) {
  const device_buffer wrong(std::vector<unsigned>{0});
  const device_buffer floats(std::vector<float>{0.5F, -6, 3, 4});
  type_first<<<1, 1>>>(wrong.data(), floats.data());
  EXPECT_EQ(wrong.download()[0], 0U);
}

template <class T>
__global__ void shuffle_each(const T* in, T* out) {
  const T own = in[threadIdx.x];
  out[threadIdx.x] = fp4::warp::shuffle(own, 5);
  out[threadIdx.x + 32] = fp4::warp::shuffle_xor(own, 1);
  out[threadIdx.x + 64] = fp4::warp::shuffle_down(own, 3, 8);
  out[threadIdx.x + 96] = fp4::warp::shuffle_up(own, 2);
}

template <class T>
void expect_shuffled() {
  std::vector<std::uint8_t> bytes(32 * sizeof(T));
  std::ranges::generate(bytes, std::mt19937(5));
  const device_buffer in(bytes);
  const device_buffer<std::uint8_t> out(4 * bytes.size());
  shuffle_each<<<1, 32>>>(reinterpret_cast<const T*>(in.data()), reinterpret_cast<T*>(out.data()));
  const auto results = out.download();
  for (std::size_t i = 0; i < 128; ++i) {
    const std::size_t lane = i % 32;
    const std::size_t sources[] = {5, lane ^ 1, lane % 8 < 5 ? lane + 3 : lane, lane >= 2 ? lane - 2 : lane};
    EXPECT_EQ(std::memcmp(&results[i * sizeof(T)], &bytes[sources[i / 32] * sizeof(T)], sizeof(T)), 0) << i;
  }
}

TEST_F(DeviceValues, ShufflesAnyOfOurTypes) {
  expect_shuffled<f4x2>();
  expect_shuffled<fp4::float4_e2m1fn_x32>();
  expect_shuffled<fp4::vec<bf16, 3>>();
  expect_shuffled<fp4::vec<e4m3, 8>>();
  expect_shuffled<fp4::tensor_scale>();
  expect_shuffled<__half2>();
}

template <class V>
__global__ void extremes(const V* x, V* out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[3 * i] = fp4::min(x[2 * i], x[2 * i + 1]);
  out[3 * i + 1] = fp4::max(x[2 * i], x[2 * i + 1]);
  out[3 * i + 2] = fp4::abs(x[2 * i]);
}

/// All pairs of the numbers that e5m2 has, among them zeros, infinities and NaNs of both signs.
template <class T, int N>
void expect_extremes() {
  const auto special = [](unsigned byte) {
    const unsigned nan = (sizeof(T) == 2 ? 0x7FC0U : 0x7F800001U) | (byte & 3) | (byte >> 7) << (8 * sizeof(T) - 1);
    return std::isnan(model::e5m2.decode(byte)) ? with_bits<T>(nan) : nearest<T>(model::e5m2.decode(byte));
  };
  constexpr unsigned count = 65536 / N;
  std::vector<fp4::vec<T, N>> x(2 * count);
  for (unsigned i = 0; i < 2 * 65536; ++i) x[i / 2 / N * 2 + i % 2][i / 2 % N] = special(i / 2 >> i % 2 * 8 & 255);
  const device_buffer in(x);
  const device_buffer<fp4::vec<T, N>> out(3 * count);
  extremes<<<count / 256, 256>>>(in.data(), out.data());
  const auto results = out.download();
  for (unsigned i = 0; i < 65536; ++i) {
    const T a = special(i & 255);
    const T b = special(i >> 8);
    const double p = value_of(a);
    const double q = value_of(b);
    const bool a_is_less = p == q ? std::signbit(p) : p < q;
    const std::uint64_t all_ones = (1ULL << (8 * sizeof(T) - 1)) - 1;
    for (const unsigned largest : {0U, 1U}) {
      const T expected = std::isnan(p) || (!std::isnan(q) && a_is_less == (largest == 1)) ? b : a;
      ASSERT_EQ(bits(results[i / N * 3 + largest][i % N]), std::isnan(value_of(expected)) ? all_ones : bits(expected))
          << p << ' ' << q;
    }
    ASSERT_EQ(bits(results[i / N * 3 + 2][i % N]), bits(a) & all_ones);
  }
}

TEST_F(DeviceValues, FindsExtremesAsTheHostDoes) {
  expect_extremes<f16, 8>();
  expect_extremes<bf16, 2>();
  expect_extremes<bf16, 1>();
  expect_extremes<float, 2>();
}

}  // namespace
