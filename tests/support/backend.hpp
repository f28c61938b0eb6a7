// The bulk operations under one set of names, so that each test is written once: a .cpp file runs it on every
// instruction set, and a .cu file on the GPU.
#pragma once

#include <fp4/fp4.hpp>
#include <memory>
#include <random>
#include <string>

#include "support/values.hpp"

using index_t = fp4::index_t;

inline std::size_t as_size(index_t count) { return static_cast<std::size_t>(count); }

#define ASSERT_OK(...) ASSERT_STREQ((__VA_ARGS__).message(), "ok")
#define EXPECT_FAILURE(cause, ...) EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, (__VA_ARGS__).message())

#if defined(__CUDACC__)
#include "support/device.cuh"

template <class T>
using buffer = device_buffer<T>;

class BackendTest : public DeviceTest, public testing::WithParamInterface<int> {};
#define INSTANTIATE_FOR_BACKENDS(Suite) INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::Values(0))

namespace ops {
using fp4::gpu::amax;
using fp4::gpu::convert;
using fp4::gpu::copy;
using fp4::gpu::dequantize;
using fp4::gpu::fill;
using fp4::gpu::find_tensor_scale;
using fp4::gpu::matvec;
using fp4::gpu::quantize;
using fp4::gpu::quantize_both;
using fp4::gpu::quantize_both_with_scale;
using fp4::gpu::quantize_with_scale;
using fp4::gpu::rotate;
using fp4::gpu::swap_nibbles;
using fp4::gpu::trunc;

template <bool ByValue, class A, class B>
bool compare(const A& a, const B& b) {
  const buffer<std::uint8_t> result(1);
  auto* answer = reinterpret_cast<bool*>(result.data());
  EXPECT_STREQ((ByValue ? fp4::gpu::equal(a, b, answer) : fp4::gpu::same_bits(a, b, answer)).message(), "ok");
  return result.download()[0] != 0;
}
}  // namespace ops

inline constexpr bool on_gpu = true;
#else

/// An allocation of exactly the size asked for, so that a sanitizer sees any access beyond it.
template <class T>
class buffer {
 public:
  explicit buffer(std::size_t count) : values_(count) {}
  explicit buffer(std::vector<T> values) : values_(std::move(values)) {}
  [[nodiscard]] T* data() const { return values_.data(); }
  [[nodiscard]] std::vector<T> download() const { return values_; }

 private:
  mutable std::vector<T> values_;
};

class BackendTest : public testing::TestWithParam<fp4::cpu::isa> {
 protected:
  void SetUp() override { ASSERT_OK(fp4::cpu::use_isa(GetParam())); }
  void TearDown() override { ASSERT_OK(fp4::cpu::use_isa(fp4::cpu::best_isa())); }
};

inline std::vector<fp4::cpu::isa> supported_isas() {
  std::vector<fp4::cpu::isa> sets;
  std::ranges::copy_if(fp4::cpu::all_isas, std::back_inserter(sets), fp4::cpu::supports);
  return sets;
}
#define INSTANTIATE_FOR_BACKENDS(Suite)                                     \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(supported_isas()), \
                           [](const auto& set) { return fp4::cpu::name(set.param); })

namespace ops {
using fp4::amax;
using fp4::convert;
using fp4::copy;
using fp4::dequantize;
using fp4::fill;
using fp4::find_tensor_scale;
using fp4::matvec;
using fp4::quantize;
using fp4::quantize_both;
using fp4::quantize_both_with_scale;
using fp4::quantize_with_scale;
using fp4::rotate;
using fp4::swap_nibbles;
using fp4::trunc;

template <bool ByValue, class A, class B>
bool compare(const A& a, const B& b) {
  const fp4::comparison answer = ByValue ? fp4::equal(a, b) : fp4::same_bits(a, b);
  EXPECT_NE(answer.ok(), answer.differ()) << answer.message();
  return static_cast<bool>(answer);
}
}  // namespace ops

inline constexpr bool on_gpu = false;
#endif

using bytes = std::vector<std::uint8_t>;
