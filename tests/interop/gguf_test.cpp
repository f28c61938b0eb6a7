// GGUF blocks, against ggml's own files and its documented order.
#include <fp4/interop/gguf.hpp>

#include "support/reference.hpp"
#include "support/tensors.hpp"

namespace {

class Gguf : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Gguf);

fp4::view<const std::uint8_t, 1> all_of(const bytes& data) { return {data.data(), {data.size()}}; }

constexpr auto one = fp4::tensor_scale::from_multiplier(1);

/// Either scheme, with NVFP4 under tensor scales of 1.
template <class Tensor>
fp4::status read(const bytes& blocks, const Tensor& target) {
  if constexpr (Tensor::scheme::has_tensor_scale) {
    return fp4::from_gguf(all_of(blocks), {&one, {target.matrix_count()}, {0}}, target);
  } else {
    return fp4::from_gguf(all_of(blocks), target);
  }
}

template <class Tensor>
fp4::status write(const Tensor& source, bytes& blocks) {
  if constexpr (Tensor::scheme::has_tensor_scale) {
    std::vector<fp4::tensor_scale> scales(as_size(source.matrix_count()));
    return fp4::to_gguf(source, {blocks.data(), {blocks.size()}}, {scales.data(), {scales.size()}});
  } else {
    return fp4::to_gguf(source, {blocks.data(), {blocks.size()}});
  }
}

TEST_P(Gguf, KeepsHalvesOfABlockInOneByte) {
  bytes block(17, 0);
  block[0] = 127;
  block[1] = 0x71;
  fp4::mxfp4_tensor w({1, 32});
  ASSERT_OK(fp4::from_gguf(all_of(block), w.view()));
  const auto values = fp4::dequantize<float>(w.view());
  EXPECT_TRUE(values(0, 0) == 0.5F && values(0, 16) == 6 && values(0, 1) == 0);
}

template <class Scheme>
void expect_ggml_values(const reference::file& blocks, const reference::files& own) {
  constexpr index_t width = Scheme::has_tensor_scale ? 64 : 32;
  fp4::scaled_tensor<Scheme, 2> w({blocks.rows, width});
  ASSERT_OK(read(blocks.content, w.view()));
  if (!own.contains("dequant")) return;
  const auto values = fp4::dequantize<float>(w.view());
  const std::vector<float> expected = own.at("dequant").as<float>();
  for (index_t i = 0; i < values.size(); ++i) {
    // ggml reads the byte 0xFF as a number that no scale can be.
    const auto stored = as_size(i / width * blocks.cols + i % width / Scheme::block_size);
    ASSERT_EQ(std::isnan(values.const_data_ptr()[i]), blocks.content[stored] == 0xFF) << i;
    if (blocks.content[stored] == 0xFF) continue;
    ASSERT_EQ(values.const_data_ptr()[i], expected[as_size(i)]) << i;
  }
}

TEST_P(Gguf, DecodesAsGgmlDoes) {
  reference::for_each_case("ggml_mxfp4", [](const auto&, const auto&, const auto& own) {
    expect_ggml_values<fp4::mxfp4>(own.at("blocks"), own);
  });
  reference::for_each_case("ggml_nvfp4", [](const auto&, const auto&, const auto& own) {
    expect_ggml_values<fp4::nvfp4>(own.at("blocks"), own);
  });
  reference::for_each_case("ggml", [](const std::string& input, const auto& source, const auto& own) {
    (input == "decode_ggml_mxfp4" ? expect_ggml_values<fp4::mxfp4>
                                  : expect_ggml_values<fp4::nvfp4>)(source.at("blocks"), own);
  });
}

template <class Scheme>
void expect_any_layout() {
  constexpr index_t size = Scheme::block_size;
  constexpr index_t scales = Scheme::has_tensor_scale ? 4 : 1;
  random_source random(size);
  for (int round = 0; round < 30; ++round) {
    const fp4::dims<3> shape{1 + random.below(2), random.below(round < 5 ? 3 : 140),
                             64 * (1 + random.below(round < 5 ? 300 : 6))};
    tensor<Scheme> expected(shape, random_layout(random), random);
    const typename tensor<Scheme>::placed actual(expected);
    bytes blocks(as_size(fp4::gguf_byte_count<Scheme>(expected.codes.size())));
    for (std::size_t i = 0; i < blocks.size(); ++i)
      blocks[i] = static_cast<std::uint8_t>(random.below(i % (scales + scales * size / 2) < scales ? 0x7F : 256));
    std::ranges::fill(expected.scales, 0);
    for (index_t i = 0; i < expected.codes.size(); ++i) {
      const std::uint8_t* block = &blocks[as_size(i / (scales * size) * (scales + scales * size / 2))];
      const index_t group = i / size % scales;
      expected.codes.set(
          i, with_bits<f4>(block[scales + group * size / 2 + i % (size / 2)] >> (i % size / (size / 2) * 4) & 15U));
      expected.scale(i / shape[2], i % shape[2] / size) = block[group];
    }
    ASSERT_OK(read(blocks, actual.view));
    ASSERT_TRUE(actual.equals(expected)) << expected.codes.describe();
    bytes again(blocks.size());
    ASSERT_OK(write(actual.view, again));
    ASSERT_TRUE(same_bytes(again, blocks));
  }
}

TEST_P(Gguf, TakesAnyShapeAndLayout) {
  expect_any_layout<fp4::nvfp4>();
  expect_any_layout<fp4::mxfp4>();
}

TEST_P(Gguf, CarriesTheTensorScale) {
  const std::vector<float> x(2 * 64, 0.127F);
  const auto w = fp4::quantize<fp4::nvfp4>(fp4::view<const float, 2>(x.data(), {2, 64}));
  bytes blocks(2 * 36);
  fp4::tensor_scale scale;
  ASSERT_OK(fp4::to_gguf(w.view(), {blocks.data(), {blocks.size()}}, scale));
  fp4::nvfp4_tensor back({2, 64});
  const auto row = [&](index_t i) { return all_of(blocks).slice(0, 36 * i, 36 * i + 36); };
  ASSERT_OK(fp4::from_gguf(row(0), scale, back.view().slice(0, 0, 1)));
  EXPECT_FAILURE("has another", fp4::from_gguf(row(1), one, back.view().slice(0, 1, 2)));
  ASSERT_OK(fp4::from_gguf(row(1), scale, back.view().slice(0, 1, 2)));
  EXPECT_FLOAT_EQ(fp4::dequantize<float>(back.view())(1, 63), 0.127F);
  EXPECT_FAILURE("not set", fp4::from_gguf(all_of(blocks), fp4::tensor_scale{}, back.view()));
}

TEST_P(Gguf, MovesTheSignOfAScaleToItsCodes) {
  fp4::nvfp4_tensor w({1, 64});
  w.tensor_scales()[0] = one;
  w.qdata()(0, 16) = f4(0.5);
  w.scales()[1] = with_bits<e4m3>(0xB8);
  bytes blocks(36);
  ASSERT_OK(write(w.view(), blocks));
  EXPECT_TRUE(blocks[1] == 0x38 && blocks[4 + 8] == 0x89 && blocks[4] == 0);
}

TEST_P(Gguf, NamesBadInput) {
  fp4::nvfp4_tensor narrow({2, 32});
  fp4::mxfp4_tensor w({40, 32});
  EXPECT_FAILURE("whole blocks", read(bytes(36), narrow.view()));
  EXPECT_FAILURE("wrong size", read(bytes(16), w.view()));
  for (const index_t row : {3, 39}) {
    w.scales()[row] = with_bits<e8m0>(0xFF);
    bytes blocks(40 * 17, 0xEE);
    EXPECT_FAILURE("NaN", write(w.view(), blocks));
    EXPECT_EQ(blocks, bytes(40 * 17, 0xEE));
    w.scales()[row] = {};
  }
}

}  // namespace
