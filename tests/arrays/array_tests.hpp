// convert, copy, fill, trunc and comparison, on whichever backend includes this.
#pragma once

#include "support/reference.hpp"
#include "support/window.hpp"

namespace {

class Arrays : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Arrays);

constexpr int window_count = on_gpu ? 40 : 120;

/// Runs `operation(source, target)` on random windows, and expects each target element to be `model(element, index)`
/// and every other nibble to stay.
template <class To, class From, class Operation, class Model>
void expect_model_result(Operation operation, Model model) {
  random_source random(sizeof(To) + 16 * sizeof(From));
  for (int round = 0; round < window_count; ++round) {
    const auto shape = round == 0 ? fp4::dims<3>{1, 512, 256} : random_shape(random);
    window<From> source(shape, random, round == 0 ? placement::dense : placement::random);
    window<To> target(shape, random, round == 0 ? placement::dense : placement::random);
    if (round == 0) target.strides = {0, 1, 512};  // whole, aligned tiles
    if constexpr (sizeof(From) > 1 && !std::is_integral_v<From>) {
      for (index_t i = 0; i < source.size(); ++i) {
        if (!random.one_in(8))
          source.set(i, nearest<From>(std::round(random.normal() * 24) / (random.one_in(2) ? 8 : 7)));
      }
    }
    const buffer<std::uint8_t> in(source.memory);
    const buffer<std::uint8_t> out(target.memory);
    ASSERT_OK(operation(fp4::view<const From, 3>(source.in(in)), target.in(out)));
    for (index_t i = 0; i < source.size(); ++i) target.set(i, model(source.get(i), i));
    ASSERT_TRUE(same_bytes(out.download(), target.memory)) << source.describe() << " to " << target.describe();
  }
}

/// Every test value in one run.
template <class T, class Rounding>
void expect_all_values_rounded(Rounding rounding, model::mode mode) {
  const std::vector<T> values = test_values<T>();
  const buffer<T> in(values);
  const buffer<std::uint8_t> out(values.size() / 2);
  ASSERT_OK(ops::convert(fp4::view<const T, 3>(in.data(), {1, 1, values.size()}),
                         fp4::view<f4, 3>(out.data(), {1, 1, values.size()}), rounding));
  const bytes codes = out.download();
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(codes[i / 2] >> i % 2 * 4 & 15U, model::e2m1.encode(value_of(values[i]), mode))
        << std::hex << bits(values[i]) << " mode " << static_cast<int>(mode);
  }
}

template <class T>
void expect_conversions() {
  const auto convert = [](auto source, auto target) { return ops::convert(source, target); };
  expect_model_result<f4, T>(convert, [](T x, index_t) { return nearest<f4>(value_of(x)); });
  expect_model_result<T, f4>(convert, [](f4 x, index_t) { return nearest<T>(value_of(x)); });
  const fp4::stochastic_seed seed(2024);
  expect_model_result<f4, T>(
      [&](auto source, auto target) { return ops::convert(source, target, seed); },
      [&](T x, index_t i) {
        return with_bits<f4>(model::e2m1.encode_stochastic(value_of(x), seed.bits<1>(i).bits[0], 16));
      });
  for_each_rounding([](auto rounding, model::mode mode) {
    // On a GPU the modes are `cast`'s, which has its own tests, and each costs three kernels to compile.
    if constexpr (!on_gpu || std::is_same_v<T, bf16> || std::is_same_v<decltype(rounding), fp4::to_nearest_t>)
      expect_all_values_rounded<T>(rounding, mode);
  });
}

TEST_P(Arrays, ConvertsFloat) { expect_conversions<float>(); }
TEST_P(Arrays, ConvertsDouble) { expect_conversions<double>(); }
TEST_P(Arrays, ConvertsHalf) { expect_conversions<f16>(); }
TEST_P(Arrays, ConvertsBfloat16) { expect_conversions<bf16>(); }
TEST_P(Arrays, ConvertsE4m3) { expect_conversions<e4m3>(); }
TEST_P(Arrays, ConvertsE5m2) { expect_conversions<e5m2>(); }

TEST_P(Arrays, SpreadsAndPacksCodes) {
  const auto convert = [](auto source, auto target) { return ops::convert(source, target); };
  expect_model_result<f4, std::uint8_t>(convert, [](std::uint8_t x, index_t) { return with_bits<f4>(x & 15U); });
  expect_model_result<std::uint8_t, f4>(convert, [](f4 x, index_t) { return static_cast<std::uint8_t>(bits(x)); });
}

template <class T>
void expect_copy_and_fill() {
  expect_model_result<T, T>([](auto source, auto target) { return ops::copy(source, target); },
                            [](T x, index_t) { return x; });
  expect_model_result<T, T>([](auto, auto target) { return ops::fill(target, with_bits<T>(11)); },
                            [](T, index_t) { return with_bits<T>(11); });
}

TEST_P(Arrays, CopiesAndFillsCodes) { expect_copy_and_fill<f4>(); }
TEST_P(Arrays, CopiesAndFillsPairs) { expect_copy_and_fill<f4x2>(); }
TEST_P(Arrays, CopiesAndFillsWideElements) {
  expect_copy_and_fill<std::uint16_t>();
  expect_copy_and_fill<std::uint32_t>();
  expect_copy_and_fill<std::uint64_t>();
}

TEST_P(Arrays, Truncates) {
  const auto model = [](f4 x, index_t) { return nearest<f4>(std::trunc(value_of(x))); };
  expect_model_result<f4, f4>([](auto source, auto target) { return ops::trunc(source, target); }, model);
  expect_model_result<f4, f4>(
      [](auto source, auto target) {
        return ops::copy(source, target).ok() ? ops::trunc(target, target) : fp4::status::failure("copy");
      },
      model);
}

TEST_P(Arrays, ComparesByValueAndByBits) {
  random_source random(5);
  for (int round = 0; round < 2 * window_count; ++round) {
    window<f4> a(random_shape(random), random);
    window<f4> b(a.extents, random);
    for (index_t i = 0; i < a.size(); ++i) b.set(i, a.get(i));
    const auto change = a.size() == 0 ? 0 : round % 3;
    const index_t at = change == 0 || random.one_in(3) ? a.size() - 1 : random.below(a.size());
    if (change == 1) a.set(at, with_bits<f4>(0));
    if (change == 1) b.set(at, with_bits<f4>(8));
    if (change == 2)
      b.set(at, with_bits<f4>(bits(a.get(at)) ^ (bits(a.get(at)) % 8 == 0 ? 1U : 1U << random.below(4))));
    const buffer<std::uint8_t> x(a.memory);
    const buffer<std::uint8_t> y(b.memory);
    ASSERT_EQ(ops::compare<true>(a.in(x), b.in(y)), change != 2) << a.describe() << " with " << b.describe();
    ASSERT_EQ(ops::compare<false>(a.in(x), b.in(y)), change == 0) << a.describe() << " with " << b.describe();
  }
}

TEST_P(Arrays, MovesElementsRatherThanBytes) {
  const buffer<std::uint8_t> memory(bytes{0x21, 0x43, 0x65, 0x97});
  const fp4::view<f4, 2> a(memory.data(), {2, 4});
  const buffer<std::uint8_t> part(2);
  ASSERT_OK(ops::copy(a.slice(1, 1, 3), fp4::view<f4, 2>(part.data(), {2, 2})));
  EXPECT_EQ(part.download(), (bytes{0x32, 0x76}));
  const buffer<std::uint8_t> flipped(4);
  ASSERT_OK(ops::copy(a.transpose(0, 1), fp4::view<f4, 2>(flipped.data(), {4, 2})));
  EXPECT_EQ(flipped.download(), (bytes{0x51, 0x62, 0x73, 0x94}));
  ASSERT_OK(ops::copy(a.slice(1, 0, 4, 2), a.slice(1, 1, 4, 2)));  // interleaved in the same bytes, yet apart
  EXPECT_EQ(memory.download(), (bytes{0x11, 0x33, 0x55, 0x77}));
}

TEST_P(Arrays, BroadcastsASourceWithStrideZero) {
  const buffer<std::uint8_t> row(bytes{0x21, 0x03});
  const buffer<std::uint8_t> out(3);
  ASSERT_OK(ops::copy(fp4::view<f4, 2>(row.data(), {2, 3}, {0, 1}), fp4::view<f4, 2>(out.data(), {2, 3})));
  EXPECT_EQ(out.download(), (bytes{0x21, 0x13, 0x32}));
}

TEST_P(Arrays, TouchesOnlyTheBytesOfAnOddLength) {
  const buffer<float> in(std::vector<float>{1, 2, 3});
  for (const auto& [count, expected] :
       {std::pair{3, bytes{0x42, 0x05}}, std::pair{1, bytes{0x02}}, std::pair{0, bytes{}}}) {
    const buffer<std::uint8_t> out(bytes(expected.size(), 0));
    ASSERT_OK(ops::convert(fp4::view<float, 3>(in.data(), {1, 1, count}), fp4::view<f4, 3>(out.data(), {1, 1, count})));
    EXPECT_EQ(out.download(), expected);
  }
}

TEST_P(Arrays, TakesElementsAtAnOddAddress) {
  bytes memory(1 + 4 * 300);
  for (unsigned i = 0; i < 300; ++i) {
    const auto value = static_cast<float>(model::e2m1.decode(i % 16));
    std::memcpy(&memory[1 + 4 * i], &value, 4);
  }
  const buffer<std::uint8_t> in(memory);
  const buffer<std::uint8_t> codes(150);
  const buffer<std::uint8_t> out(bytes(memory.size(), 0));
  const fp4::view<f4, 3> packed(codes.data(), {1, 1, 300});
  ASSERT_OK(ops::convert(fp4::view<const float, 3>(reinterpret_cast<float*>(in.data() + 1), {1, 1, 300}), packed));
  ASSERT_OK(ops::convert(fp4::view<const f4, 3>(packed),
                         fp4::view<float, 3>(reinterpret_cast<float*>(out.data() + 1), {1, 1, 300})));
  EXPECT_TRUE(same_bytes(out.download(), memory));
}

TEST_P(Arrays, NamesBadInputAndWritesNothing) {
  const bytes before(64, 0xAB);
  const buffer<std::uint8_t> memory(before);
  const fp4::view<f4, 2> q(memory.data(), {4, 8});
  const fp4::view<f4, 2> other(memory.data() + 32, {4, 8});
  constexpr index_t huge = index_t{1} << 40;
  EXPECT_FAILURE("shapes", ops::copy(q, other.transpose(0, 1)));
  EXPECT_FAILURE("null", ops::copy(fp4::view<f4, 2>(nullptr, {4, 8}), q));
  EXPECT_FAILURE("negative", ops::fill(fp4::view<f4, 2>(memory.data(), {-4, -8}), f4(1)));
  EXPECT_FAILURE("overflow", ops::fill(fp4::view<f4, 2>(memory.data(), {huge, huge}), f4(1)));
  EXPECT_FAILURE("overflow", ops::fill(fp4::view<f4, 2>(memory.data(), {2, 2}, {INT64_MIN, 1}), f4(1)));
  EXPECT_FAILURE("slice", ops::fill(q.slice(1, 2, 9).slice(0, 0, 1), f4(1)));
  EXPECT_FAILURE("dimension", ops::fill(q.transpose(0, 2), f4(1)));
  EXPECT_FAILURE("overlaps its source", ops::copy(q.slice(1, 0, 4), q.slice(1, 3, 7)));
  EXPECT_FAILURE("overlaps itself", ops::copy(other, fp4::view<f4, 2>(memory.data(), {4, 8}, {7, 1})));
  EXPECT_FAILURE("overlaps itself", ops::fill(fp4::view<f4, 2>(memory.data(), {4, 8}, {0, 1}), f4(1)));
  ASSERT_OK(ops::copy(fp4::view<f4, 2>(nullptr, {0, 8}), fp4::view<f4, 2>(nullptr, {0, 8})));
#if defined(__CUDACC__)
  EXPECT_FAILURE("shapes", fp4::gpu::equal(q, other.transpose(0, 1), reinterpret_cast<bool*>(memory.data() + 63)));
#else
  EXPECT_FAILURE("shapes", fp4::equal(q, other.transpose(0, 1)));
#endif
  EXPECT_EQ(memory.download(), before);
}

template <class T>
bytes packed_by_convert(const reference::file& input) {
  const buffer<T> in(input.as<T>());
  const buffer<std::uint8_t> out(bytes(as_size((input.cols + 1) / 2), 0));
  EXPECT_TRUE(ops::convert(fp4::view<const T, 3>(in.data(), {1, 1, input.cols}),
                           fp4::view<f4, 3>(out.data(), {1, 1, input.cols}))
                  .ok());
  return out.download();
}

inline bytes packed_by_convert(const reference::file& input) {
  if (input.type == "f64") return packed_by_convert<double>(input);
  if (input.type == "f32") return packed_by_convert<float>(input);
  return input.type == "f16" ? packed_by_convert<f16>(input) : packed_by_convert<bf16>(input);
}

TEST_P(Arrays, GivesTheBytesOfCudaAndOnnx) {
  reference::for_each_case("cuda", [](const std::string& input, const auto& source, const auto& own) {
    if (!input.starts_with("cast")) return;
    const bytes packed = packed_by_convert(source.at("input"));
    const bytes& codes = own.at("codes").content;
    for (std::size_t i = 0; i < codes.size(); ++i) ASSERT_EQ(packed[i / 2] >> i % 2 * 4 & 15, codes[i]) << i;
  });
  reference::for_each_case("onnx", [](const std::string& input, const auto& source, const auto& own) {
    // ONNX's evaluator rounds doubles twice, and its NaN is not the one that its documentation gives.
    if (input.starts_with("cast_") && input != "cast_f64") {
      EXPECT_TRUE(same_bytes(packed_by_convert(source.at("input")), own.at("packed").content));
    }
    const reference::file& expected = own.at("dequant");
    const buffer<std::uint8_t> in(own.at("packed").content);
    const buffer<std::uint8_t> out(expected.content.size());
    ASSERT_OK(ops::convert(fp4::view<const f4, 3>(in.data(), {1, 1, expected.cols}),
                           fp4::view<float, 3>(reinterpret_cast<float*>(out.data()), {1, 1, expected.cols})));
    EXPECT_TRUE(same_bytes(out.download(), expected.content));
  });
}

}  // namespace
