// GGUF blocks, against ggml's own files and its documented order.
#include <fp4/interop/gguf.hpp>

#include "support/reference.hpp"
#include "support/tensors.hpp"

namespace {

class Gguf : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Gguf);

fp4::view<const std::uint8_t, 1> all_of(const bytes& data) { return {data.data(), {data.size()}}; }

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
  ASSERT_OK(fp4::from_gguf(all_of(blocks.content), w.view()));
  bytes again(blocks.content.size());
  ASSERT_OK(fp4::to_gguf(w.view(), {again.data(), {again.size()}}));
  EXPECT_TRUE(same_bytes(again, blocks.content));
  if (own.count("dequant") == 0) return;
  const auto values = fp4::dequantize<float>(w.view());
  const std::vector<float> expected = own.at("dequant").as<float>();
  for (index_t i = 0; i < values.size(); ++i) {
    // ggml gives its own meaning to bytes that are no valid scale.
    if (bits(w.scales()[i / Scheme::block_size]) >= (Scheme::has_tensor_scale ? 0x7FU : 0xFFU)) continue;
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
    for (auto& byte : blocks) byte = static_cast<std::uint8_t>(random.below(256));
    std::fill(expected.scales.begin(), expected.scales.end(), 0);
    for (index_t i = 0; i < expected.codes.size(); ++i) {
      const std::uint8_t* block = &blocks[as_size(i / (scales * size) * (scales + scales * size / 2))];
      const index_t group = i / size % scales;
      expected.codes.set(
          i, with_bits<f4>(block[scales + group * size / 2 + i % (size / 2)] >> (i % size / (size / 2) * 4) & 15U));
      expected.scale(i / shape[2], i % shape[2] / size) = block[group];
    }
    ASSERT_OK(fp4::from_gguf(all_of(blocks), actual.view));
    ASSERT_TRUE(actual.equals(expected)) << expected.codes.describe();
    bytes again(blocks.size());
    ASSERT_OK(fp4::to_gguf(actual.view, {again.data(), {again.size()}}));
    ASSERT_TRUE(same_bytes(again, blocks));
  }
}

TEST_P(Gguf, TakesAnyShapeAndLayout) {
  expect_any_layout<fp4::nvfp4>();
  expect_any_layout<fp4::mxfp4>();
}

TEST_P(Gguf, NamesBadInput) {
  EXPECT_FAILURE("whole blocks", fp4::from_gguf(all_of(bytes(36)), fp4::nvfp4_tensor({2, 32}).view()));
  EXPECT_FAILURE("wrong size", fp4::from_gguf(all_of(bytes(16)), fp4::mxfp4_tensor({1, 32}).view()));
}

}  // namespace
