// What a kernel does with one block in registers: tensor-core operands and dot products, on whichever backend includes
// this.
#pragma once

#include "support/tensors.hpp"

namespace {

class Registers : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Registers);

#if defined(__CUDACC__)
template <class Operation, class In, class Out>
__global__ void apply_to_each(const In* in, Out* out) {
  out[blockIdx.x] = Operation()(in[blockIdx.x]);
}
#endif

template <class Operation, class In>
auto results_of(const std::vector<In>& inputs) {
  using result = decltype(Operation()(inputs[0]));
  const buffer<In> in(inputs);
  const buffer<result> out(inputs.size());
#if defined(__CUDACC__)
  apply_to_each<Operation><<<static_cast<unsigned>(inputs.size()), 1>>>(in.data(), out.data());
#else
  std::transform(in.data(), in.data() + inputs.size(), out.data(), Operation());
#endif
  return out.download();
}

using codes_x8 = fp4::float4_e2m1fn_x8;

static_assert(sizeof(fp4::mma_codes<bf16>) == 4);
static_assert(fp4::mma_decoder<fp4::nvfp4, bf16>(e4m3(2))(fp4::cast<fp4::mma_codes<bf16>>(
                  codes_x8::filled(f4(-3))))[5] == -6 * fp4::mma_decoder<fp4::nvfp4, bf16>::factor);

template <class T>
struct there_and_back {
  FP4_HOST_DEVICE codes_x8 operator()(codes_x8 codes) const {
    return fp4::cast<codes_x8>(fp4::cast<fp4::mma_codes<T>>(codes));
  }
};

/// Each pair of lanes has every pair of codes, beside random ones.
std::vector<codes_x8> every_pair_of_codes() {
  random_source random(1);
  std::vector<codes_x8> words;
  for (int i = 0; i < 8 * 8 * 256; ++i) {
    words.push_back(with_bits<codes_x8>(static_cast<std::uint64_t>(random.below(index_t{1} << 32))));
    words.back().set(i / 256 % 8, with_bits<f4>(as_size(i % 16)));
    words.back().set(i / 2048, with_bits<f4>(as_size(i / 16 % 16)));
  }
  return words;
}

struct decode_to_e4m3 {
  FP4_HOST_DEVICE fp4::vec<e4m3, 8> operator()(codes_x8 codes) const {
    return fp4::mma_decoder<fp4::mxfp4, e4m3>()(fp4::cast<fp4::mma_codes<e4m3>>(codes));
  }
};

TEST_P(Registers, PlacedCodesLoseNothing) {
  const auto words = every_pair_of_codes();
  for (const auto& back : {results_of<there_and_back<bf16>>(words), results_of<there_and_back<f16>>(words),
                           results_of<there_and_back<e4m3>>(words)}) {
    for (std::size_t i = 0; i < words.size(); ++i) ASSERT_EQ(bits(back[i]), bits(words[i]));
  }
  const auto bytes = results_of<decode_to_e4m3>(words);
  for (std::size_t i = 0; i < words.size(); ++i) {
    for (int lane = 0; lane < 8; ++lane)
      ASSERT_TRUE(
          model::same(value_of(bytes[i][lane]), value_of(words[i][lane]) * fp4::mma_decoder<fp4::mxfp4, e4m3>::factor));
  }
}

template <class Scheme, class T>
struct decode_both_ways {
  FP4_HOST_DEVICE fp4::vec<T, 16> operator()(const fp4::block<Scheme, 8>& stored) const {
    const fp4::mma_decoder<Scheme, T> decode(stored.scale);
    return fp4::concat(decode(fp4::cast<fp4::mma_codes<T>>(stored.codes)), decode(stored.codes));
  }
};

template <class Scheme, class T>
void expect_exact_operands() {
  std::vector<fp4::block<Scheme, 8>> blocks(256 * 16);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    blocks[i].scale = with_bits<typename Scheme::scale_type>(i / 16);
    for (int lane = 0; lane < 8; ++lane) blocks[i].codes.set(lane, with_bits<f4>((i + 3 * as_size(lane)) % 16));
  }
  const auto operands = results_of<decode_both_ways<Scheme, T>>(blocks);
  int held = 0;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (int lane = 0; lane < 16; ++lane) {
      const double exact = value_of(blocks[i].codes[lane % 8]) *
                           scale_value<Scheme>(static_cast<std::uint8_t>(i / 16)) * fp4::mma_decoder<Scheme, T>::factor;
      if (!model::same(value_of(nearest<T>(exact)), exact)) continue;
      ++held;
      ASSERT_TRUE(model::same(value_of(operands[i][lane]), exact))
          << "scale " << i / 16 << ", lane " << lane << ": " << exact;
    }
  }
  EXPECT_GE(held, Scheme::has_tensor_scale ? 65536 : 16000);
}

TEST_P(Registers, OperandsAreExactForEveryCodeAndScale) {
  expect_exact_operands<fp4::nvfp4, bf16>();
  expect_exact_operands<fp4::nvfp4, f16>();
  expect_exact_operands<fp4::mxfp4, bf16>();
  expect_exact_operands<fp4::mxfp4, f16>();
}

template <class Scheme>
struct dot_operands {
  fp4::block<Scheme> weights;
  fp4::block<Scheme> other;
  fp4::vec<f16, Scheme::block_size> halves;
  fp4::vec<std::int8_t, Scheme::block_size> bytes;
};

struct every_dot {
  template <class Scheme>
  FP4_HOST_DEVICE fp4::vec<float, 4> operator()(const dot_operands<Scheme>& in) const {
    if constexpr (Scheme::has_tensor_scale) {
      const auto g = fp4::tensor_scale::from_multiplier(0.25F);
      return {fp4::dot(in.weights, g, in.halves), fp4::dot(in.weights, g, in.halves, fp4::half_precision),
              fp4::dot(in.weights, g, in.bytes),
              fp4::dot(in.weights, g, in.other, fp4::tensor_scale::from_multiplier(8))};
    } else {
      return {fp4::dot(in.weights, in.halves), fp4::dot(in.weights, in.halves, fp4::half_precision),
              fp4::dot(in.weights, in.bytes), fp4::dot(in.weights, in.other)};
    }
  }
};

template <class Scheme>
void expect_dots() {
  constexpr int size = Scheme::block_size;
  using scale = Scheme::scale_type;
  random_source random(size);
  std::vector<dot_operands<Scheme>> cases(500);
  for (auto& in : cases) {
    // Under e8m0 a huge scale meets a tiny one.
    const auto byte = as_size(Scheme::has_tensor_scale ? random.below(256) : 30 + random.below(200));
    in.weights.scale = with_bits<scale>(byte);
    in.other.scale = with_bits<scale>(Scheme::has_tensor_scale ? as_size(random.below(256)) : 254 - byte);
    for (int lane = 0; lane < size; ++lane) {
      in.weights.codes.set(lane, with_bits<f4>(as_size(random.below(16))));
      in.other.codes.set(lane, with_bits<f4>(as_size(random.below(16))));
      in.halves[lane] = nearest<f16>(random.normal());
      in.bytes[lane] = static_cast<std::int8_t>(random.below(256) - 128);
    }
  }
  const auto results = results_of<every_dot>(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& in = cases[i];
    const double unit =
        scale_value<Scheme>(static_cast<std::uint8_t>(bits(in.weights.scale))) * (Scheme::has_tensor_scale ? 0.25 : 1);
    const double other_unit =
        scale_value<Scheme>(static_cast<std::uint8_t>(bits(in.other.scale))) * (Scheme::has_tensor_scale ? 8 : 1);
    std::array<double, 4> sums{};
    double magnitude = 0;
    for (int lane = 0; lane < size; ++lane) {
      const double weight = value_of(in.weights.codes[lane]) * unit;
      sums[0] = sums[1] += weight * value_of(in.halves[lane]);
      sums[2] += weight * in.bytes[lane];
      sums[3] += weight * value_of(in.other.codes[lane]) * other_unit;
      magnitude += std::abs(weight * value_of(in.halves[lane]));
    }
    const std::array<double, 4> tolerance{size * 0x1p-24 * magnitude, size * 0x1p-12 * magnitude, 0, 0};
    for (std::size_t k = 0; k < 4; ++k) {
      const double actual = results[i][static_cast<int>(k)];
      ASSERT_TRUE(std::isnan(sums[k]) ? std::isnan(actual) : std::abs(actual - sums[k]) <= tolerance[k])
          << i << ", kind " << k << ": " << actual << " for " << sums[k];
    }
  }
}

TEST_P(Registers, DotTakesHalvesBytesAndBlocks) {
  expect_dots<fp4::nvfp4>();
  expect_dots<fp4::mxfp4>();
}

struct vllm_operands {
  fp4::vec<bf16, 16> values;
  float divisor;
};

struct quantize_as_vllm {
  FP4_HOST_DEVICE fp4::block<fp4::nvfp4> operator()(const vllm_operands& in) const {
    return fp4::block_quantizer<fp4::nvfp4, recipe::vllm_t>::from_divisor(in.divisor)(in.values);
  }
};

/// vLLM's steps, each rounded to float. A double holds every product exactly, and quotients closely enough.
TEST_P(Registers, VllmRecipeFollowsItsFormula) {
  random_source random(3);
  std::vector<vllm_operands> cases(4000);
  for (auto& in : cases) {
    in.divisor = static_cast<float>(std::exp2(random.normal() * 8));
    const double sigma = random.one_in(20) ? 0 : std::exp2(random.normal() * 6) / in.divisor;
    for (bf16& value : in.values) value = nearest<bf16>(random.normal() * sigma);
  }
  const auto blocks = results_of<quantize_as_vllm>(cases);
  const auto rounded = [](double x) -> double { return static_cast<float>(x); };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [values, divisor] = cases[i];
    double amax = 0;
    for (const bf16 value : values) amax = std::max(amax, std::abs(value_of(value)));
    const unsigned byte = model::e4m3.encode(std::min(rounded(divisor * rounded(amax * rounded(1.0 / 6))), 448.0));
    ASSERT_EQ(bits(blocks[i].scale), byte) << i;
    const double factor = byte == 0 ? 0 : rounded(1 / rounded(model::e4m3.decode(byte) * rounded(1.0 / divisor)));
    for (int lane = 0; lane < 16; ++lane)
      ASSERT_EQ(bits(blocks[i].codes[lane]), model::e2m1.encode(rounded(value_of(values[lane]) * factor)))
          << i << ", lane " << lane;
  }
}

}  // namespace
