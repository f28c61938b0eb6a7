// Bulk quantize, dequantize and copy, on whichever backend includes this.
#pragma once

#include <cfloat>

#include "support/fpu_modes.hpp"
#include "support/reference.hpp"
#include "support/tensors.hpp"

namespace {

class Blocks : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Blocks);

/// A matrix whose blocks run down the columns of memory, over several tiles each way.
template <class T>
window<T> transposed_window(random_source& random) {
  window<T> x({1, 1 + random.below(on_gpu ? 150 : 700), 1 + random.below(200)}, random, placement::dense);
  x.strides = {0, 1, x.extents[1]};
  return x;
}

/// Fills `expected` one block at a time, with the host's `block_quantizer`.
template <class Recipe, class Scheme, class T, class Rounding>
void quantize_by_blocks(const window<T>& x, tensor<Scheme>& expected, bool finds_scale, const Rounding& rounding) {
  using quantizer = fp4::block_quantizer<Scheme, Recipe>;
  constexpr int size = Scheme::block_size;
  const index_t rows = x.extents[1];
  const index_t cols = x.extents[2];
  std::ranges::fill(expected.scales, 0);
  for (index_t m = 0; m < x.extents[0]; ++m) {
    const quantizer quantize = [&] {
      if constexpr (Scheme::has_tensor_scale) {
        double amax = 0;
        for (index_t i = m * rows * cols; i < (m + 1) * rows * cols; ++i)
          amax = std::isfinite(value_of(x.get(i))) ? std::max(amax, std::abs(value_of(x.get(i)))) : amax;
        const quantizer chosen =
            finds_scale ? quantizer::from_amax(static_cast<float>(amax)) : quantizer(expected.globals[as_size(m)]);
        expected.globals[as_size(m)] = chosen.scale();
        return chosen;
      } else {
        return quantizer();
      }
    }();
    for (index_t row = m * rows; row < (m + 1) * rows; ++row) {
      for (index_t col = 0; col < cols; col += size) {
        fp4::vec<T, size> values{};
        for (int i = 0; i < size && col + i < cols; ++i) values[i] = x.get(row * cols + col + i);
        const auto result = quantize(values, fp4::detail::rounding_at<size>(rounding, row * cols + col));
        for (int i = 0; i < size && col + i < cols; ++i) expected.codes.set(row * cols + col + i, result.codes[i]);
        expected.scale(row, col / size) = static_cast<std::uint8_t>(bits(result.scale));
      }
    }
  }
}

template <class Scheme, class T, class Recipe, class Rounding = fp4::to_nearest_t>
void expect_same_as_blocks(Recipe recipe, Rounding rounding = {}) {
  random_source random(sizeof(T) + Scheme::block_size);
  for (int round = 0; round < (std::is_same_v<Recipe, recipe::min_error_t> ? 12 : 40); ++round) {
    const placement how = random.one_in(2) ? placement::dense : placement::random;
    window<T> x(random_shape(random), random, how);
    if (round % 10 == 0) x = transposed_window<T>(random);
    fill_awkwardly(x, random);
    tensor<Scheme> expected(x.extents, random_layout(random), random, how);
    const bool finds_scale = !Scheme::has_tensor_scale || !random.one_in(3);
    for (auto& global : expected.globals) {
      if (!finds_scale)
        global = fp4::tensor_scale::from_multiplier(
            random.one_in(2) ? 3e-5F : std::ldexp(1.37F, static_cast<int>(random.below(276) - 149)));
    }
    const buffer<std::uint8_t> in(x.memory);
    const typename tensor<Scheme>::placed actual(expected);
    const fp4::view<const T, 3> source = x.in(in);
    const auto run = [&] {
      if constexpr (std::is_same_v<Recipe, recipe::standard_t> && std::is_same_v<Rounding, fp4::stochastic_seed>) {
        if (round % 2 == 0)
          return finds_scale ? ops::quantize(source, actual.view, rounding)
                             : ops::quantize_with_scale(source, actual.view, rounding);
      }
      return finds_scale ? ops::quantize(source, actual.view, recipe, rounding)
                         : ops::quantize_with_scale(source, actual.view, recipe, rounding);
    };
    ASSERT_OK(on_gpu ? run() : with_fpu_modes(round, run));
    quantize_by_blocks<Recipe>(x, expected, finds_scale, rounding);
    ASSERT_TRUE(actual.equals(expected)) << "round " << round << ": " << x.describe() << " to "
                                         << expected.codes.describe();
  }
}

TEST_P(Blocks, Nvfp4EqualsSingleBlocks) {
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, f16>(recipe::standard);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::torchao);
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::transformer_engine);
  expect_same_as_blocks<fp4::nvfp4, float>(recipe::min_error);
  expect_same_as_blocks<fp4::nvfp4, bf16>(recipe::standard, fp4::stochastic_seed(9));
}

TEST_P(Blocks, Mxfp4EqualsSingleBlocks) {
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::standard);
  expect_same_as_blocks<fp4::mxfp4, f16>(recipe::standard);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::even);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::ceil);
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::rceil);
  expect_same_as_blocks<fp4::mxfp4, bf16>(recipe::min_error);
  expect_same_as_blocks<fp4::mxfp4, float>(recipe::ceil, fp4::stochastic_seed(9));
}

/// A tensor of random codes whose scales are ordinary, or any byte at all.
template <class Scheme>
tensor<Scheme> random_tensor(const fp4::dims<3>& shape, random_source& random, placement how) {
  tensor<Scheme> result(shape, random_layout(random), random, how);
  const bool any_byte = random.one_in(3);
  for (auto& byte : result.scales)
    byte = static_cast<std::uint8_t>(any_byte ? random.below(256) : 100 + random.below(27));
  for (auto& global : result.globals) {
    if (Scheme::has_tensor_scale)
      global = fp4::tensor_scale::from_multiplier(
          std::ldexp(1.37F, static_cast<int>(any_byte ? random.below(276) - 149 : -random.below(30))));
  }
  return result;
}

template <class Scheme, class T>
void expect_defined_values() {
  random_source random(sizeof(T));
  for (int round = 0; round < 40; ++round) {
    const placement how = random.one_in(2) ? placement::dense : placement::random;
    window<T> expected(random_shape(random), random, how);
    if (round % 5 == 0) expected = transposed_window<T>(random);
    auto source = random_tensor<Scheme>(expected.extents, random, how);
    const typename tensor<Scheme>::placed in(source);
    const buffer<std::uint8_t> out(expected.memory);
    const auto run = [&] { return ops::dequantize(in.view, expected.in(out)); };
    ASSERT_OK(on_gpu ? run() : with_fpu_modes(round, run));
    for (index_t i = 0; i < expected.size(); ++i) {
      const double value = source.value(i);
      if constexpr (std::is_same_v<T, float>) {
        expected.set(i, std::isnan(value) ? with_bits<float>(0x7FFFFFFF) : source.value(i));
      } else {
        // It stops at the largest number if that one would round to its code, or to a higher one.
        const double top = format_of<T>().magnitudes.back();
        const auto code = static_cast<unsigned>(bits(source.codes.get(i)) % 8);
        const double share = code == 0 ? 0 : (1 + model::e2m1.decode(code - 1) / model::e2m1.decode(code)) / 2;
        expected.set(i, nearest<T>(std::abs(value) * share <= top ? std::clamp(value, -top, top) : value));
      }
    }
    ASSERT_TRUE(same_bytes(out.download(), expected.memory))
        << "round " << round << ": " << source.codes.describe() << " to " << expected.describe();
  }
}

TEST_P(Blocks, DequantizesByTheFormula) {
  expect_defined_values<fp4::nvfp4, float>();
  expect_defined_values<fp4::nvfp4, f16>();
  expect_defined_values<fp4::nvfp4, bf16>();
  expect_defined_values<fp4::mxfp4, float>();
  expect_defined_values<fp4::mxfp4, f16>();
  expect_defined_values<fp4::mxfp4, bf16>();
}

template <class Scheme>
struct round_trip {
  bytes codes;
  bytes scales;
  fp4::tensor_scale global;
  std::vector<float> values;

  /// With `given`, that is the tensor scale.
  template <class T, class Recipe>
  round_trip(const std::vector<T>& x, index_t rows, Recipe recipe, scale_layout layout = scale_layout::row_major,
             float given = 0) {
    random_source random(0);
    const fp4::dims<3> shape{1, rows, static_cast<index_t>(x.size()) / rows};
    tensor<Scheme> host(shape, layout, random, placement::dense);
    host.codes.memory.back() = 0;
    if (given != 0) host.globals[0] = fp4::tensor_scale::from_multiplier(given);
    const typename tensor<Scheme>::placed stored(host);
    const buffer<T> in(x);
    const buffer<float> out(x.size());
    const fp4::view<const T, 3> source(in.data(), shape);
    EXPECT_TRUE((given != 0 ? ops::quantize_with_scale(source, stored.view, recipe)
                            : ops::quantize(source, stored.view, recipe))
                    .ok());
    EXPECT_TRUE(ops::dequantize(stored.view, fp4::view<float, 3>(out.data(), shape)).ok());
    codes = stored.codes.download();
    scales = stored.scales.download();
    global = stored.globals.download()[0];
    values = out.download();
  }
};

/// `Other` is the type that bfloat16 inputs come in as. It is float where that saves a GPU test compiling more kernels.
template <class Scheme, class Other, class Recipe>
void expect_producers_bytes(const std::string& producer, Recipe recipe) {
  constexpr std::size_t size = Scheme::block_size;
  reference::for_each_case(producer, [&](const std::string& input, const reference::files& source,
                                         const reference::files& own) {
    const reference::file& data = source.at("input");
    std::vector<float> x = data.as<float>();
    if (data.type == "bf16") {
      x.clear();
      for (const bf16 value : data.as<bf16>()) x.push_back(static_cast<float>(value_of(value)));
    }
    const bool single = producer == "torchao_nvfp4_single";
    const float given = single ? 1 : producer.ends_with("given") ? own.at("decode_scale").as<float>()[0] : 0;
    // Where the producer breaks down: a tensor scale of zero or NaN, or a reciprocal of it that overflows.
    const bool finite = std::ranges::all_of(x, [](float value) { return std::isfinite(value); });
    if (Scheme::has_tensor_scale && given == 0 && (!finite || input.starts_with("allzero"))) return;
    if (input.starts_with("subnormal") && std::is_same_v<Recipe, recipe::torchao_t> && given == 0) return;

    const auto run = [&](scale_layout layout) {
      if constexpr (std::is_same_v<Other, bf16>) {
        if (data.type == "bf16") return round_trip<Scheme>(data.as<bf16>(), data.rows, recipe, layout, given);
      }
      return round_trip<Scheme>(x, data.rows, recipe, layout, given);
    };
    const round_trip<Scheme> ours = run(scale_layout::row_major);
    const bool compares_values = own.contains("dequant") && !std::is_same_v<Recipe, recipe::transformer_engine_t>;
    const std::vector<float> decoded = compares_values ? own.at("dequant").as<float>() : ours.values;
    bool all_blocks = true;
    for (std::size_t k = 0; k < x.size() / size; ++k) {
      const auto block_is = [&](const std::vector<float>& values, auto test) {
        return std::all_of(&values[k * size], &values[k * size] + size, test);
      };
      const auto is_finite = [](float value) { return std::isfinite(value); };
      const bool overflows = !Scheme::has_tensor_scale && !std::is_same_v<Recipe, recipe::standard_t> &&
                             !block_is(x, [](float value) { return std::abs(value) < 0x1.Cp127F; });
      if (!block_is(x, is_finite) || overflows) {
        ASSERT_EQ(block_is(ours.values, is_finite), block_is(x, is_finite)) << "block " << k;
        all_blocks = false;
        continue;
      }
      ASSERT_EQ(ours.scales[k], own.at("scales").content[k]) << "block " << k;
      ASSERT_EQ(std::memcmp(&ours.codes[k * size / 2], &own.at("qdata").content[k * size / 2], size / 2), 0)
          << "block " << k;
      ASSERT_TRUE(std::equal(&decoded[k * size], &decoded[k * size] + size, &ours.values[k * size])) << "block " << k;
    }
    if (own.contains("decode_scale")) {
      EXPECT_EQ(ours.global.multiplier(), own.at("decode_scale").as<float>()[0]);
    }
    if (own.contains("swizzled") && all_blocks) {
      EXPECT_TRUE(same_bytes(run(scale_layout::swizzled).scales, own.at("swizzled").content));
    }
  });
}

TEST_P(Blocks, GivesTheProducersBytes) {
  expect_producers_bytes<fp4::nvfp4, bf16>("modelopt_nvfp4", recipe::standard);
  expect_producers_bytes<fp4::nvfp4, bf16>("modelopt_nvfp4_given", recipe::standard);
  for (const char* producer : {"torchao_nvfp4", "torchao_nvfp4_single", "torchao_nvfp4_given"})
    expect_producers_bytes<fp4::nvfp4, bf16>(producer, recipe::torchao);
  expect_producers_bytes<fp4::nvfp4, float>("te_nvfp4", recipe::transformer_engine);
  expect_producers_bytes<fp4::mxfp4, float>("torchao_mxfp4_floor", recipe::standard);
  expect_producers_bytes<fp4::mxfp4, bf16>("torchao_mxfp4_even", recipe::even);
  expect_producers_bytes<fp4::mxfp4, bf16>("torchao_mxfp4_ceil", recipe::ceil);
  expect_producers_bytes<fp4::mxfp4, float>("torchao_mxfp4_rceil", recipe::rceil);
}

template <class Scheme, class Recipe>
void expect_safe_at_the_edges(Recipe recipe) {
  constexpr std::size_t size = Scheme::block_size;
  const round_trip<Scheme> zeros(std::vector<float>(3 * size), 1, recipe);
  EXPECT_TRUE(zeros.global.is_valid());
  EXPECT_EQ(zeros.values, std::vector<float>(3 * size));

  const round_trip<Scheme> clean(std::vector<float>(3 * size, 1.5F), 1, recipe);
  for (std::size_t lane = 0; lane < size; ++lane) {
    std::vector<float> x(3 * size, 1.5F);
    x[size + lane] = std::array{NAN, -NAN, INFINITY, -INFINITY}[lane % 4];
    const round_trip<Scheme> marked(x, 1, recipe);
    ASSERT_EQ(marked.scales, (bytes{clean.scales[0], Scheme::has_tensor_scale ? 0x7F : 0xFF, clean.scales[2]})) << lane;
    for (std::size_t i = 0; i < x.size(); ++i)
      ASSERT_TRUE(i / size == 1 ? std::isnan(marked.values[i]) : marked.values[i] == clean.values[i]) << i;
  }

  for (const float given : {0.0F, 0x1p-149F, 1.0F, 0x1.3p117F, 0x1.7p121F, FLT_MAX}) {
    for (const float top : {FLT_MAX, 0x1.Cp127F, 0x1.9p127F, 0x1p-126F, 0x1p-140F, 0x1p-149F}) {
      std::vector<float> x(2 * size);
      for (std::size_t i = 0; i < size + 1; ++i)
        x[i] = top / static_cast<float>(i % size + 1) * (i % 2 == 0 ? 1.0F : -1.0F);
      const round_trip<Scheme> extreme(x, 1, recipe, scale_layout::row_major, Scheme::has_tensor_scale ? given : 0);
      for (std::size_t i = 0; i < x.size(); ++i)
        ASSERT_TRUE(x[i] == 0 ? extreme.values[i] == 0 : std::isfinite(extreme.values[i])) << top << " under " << given;
    }
  }
}

TEST_P(Blocks, IsSafeAtTheEdges) {
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::standard);
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::transformer_engine);
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::min_error);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::standard);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::rceil);
#if !defined(__CUDACC__)
  expect_safe_at_the_edges<fp4::nvfp4>(recipe::torchao);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::even);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::ceil);
  expect_safe_at_the_edges<fp4::mxfp4>(recipe::min_error);
#endif
}

TEST_P(Blocks, KeepsTheRulesApart) {
  std::vector<float> x(32);
  x[0] = 7;
  const round_trip<fp4::mxfp4> floor(x, 1, recipe::standard);
  const round_trip<fp4::mxfp4> rceil(x, 1, recipe::rceil);
  EXPECT_TRUE(floor.scales[0] == 127 && floor.values[0] == 6 && rceil.scales[0] == 128 && rceil.values[0] == 8);

  // A reciprocal in place of the division would give code 4.
  const round_trip<fp4::nvfp4> divided(std::vector<float>{6 * 7 * 0x1p-9F, 0.02392577938735485F}, 1, recipe::standard,
                                       scale_layout::swizzled, 1);
  EXPECT_EQ(divided.codes, bytes{0x37});
  bytes padded(512, 0);
  padded[0] = 0x07;
  EXPECT_EQ(divided.scales, padded);
}

TEST_P(Blocks, WritesShardsThatMakeUpTheWhole) {
  random_source random(8);
  for (const scale_layout layout : {scale_layout::row_major, scale_layout::swizzled}) {
    window<float> x({2, 150, 200}, random, placement::dense);
    fill_awkwardly(x, random);
    tensor<fp4::nvfp4> expected(x.extents, layout, random, placement::dense);
    const tensor<fp4::nvfp4>::placed actual(expected);
    tensor<fp4::nvfp4> other(
        x.extents, layout == scale_layout::swizzled ? scale_layout::row_major : scale_layout::swizzled, random);
    const tensor<fp4::nvfp4>::placed copied(other);
    const buffer<std::uint8_t> in(x.memory);
    // The last shard is whole swizzled tiles, and the others share some.
    for (const auto& [top, bottom] : {std::pair{0, 37}, std::pair{37, 128}, std::pair{128, 150}}) {
      for (const auto& [left, right] : {std::pair{0, 48}, std::pair{48, 128}, std::pair{128, 200}}) {
        const auto shard = [&, t = top, b = bottom, l = left, r = right](const auto& whole) {
          return whole.slice(1, t, b).slice(2, l, r);
        };
        ASSERT_OK(
            ops::quantize_with_scale(shard(fp4::view<const float, 3>(x.in(in))), shard(actual.view), recipe::standard));
      }
    }
    quantize_by_blocks<recipe::standard_t>(x, expected, false, fp4::to_nearest);
    ASSERT_TRUE(actual.equals(expected));

    ASSERT_OK(ops::copy(actual.view, copied.view));
    quantize_by_blocks<recipe::standard_t>(x, other, false, fp4::to_nearest);
    ASSERT_TRUE(copied.equals(other));

    const buffer<float> out(113 * 152);
    ASSERT_OK(ops::dequantize(actual.view.slice(0, 1, 2).slice(1, 37, 150).slice(2, 48, 200),
                              fp4::view<float, 3>(out.data(), {1, 113, 152})));
    const std::vector<float> values = out.download();
    for (index_t i = 0; i < 113 * 152; ++i)
      ASSERT_TRUE(model::same(values[as_size(i)], expected.value((150 + 37 + i / 152) * 200 + 48 + i % 152))) << i;
  }
}

TEST_P(Blocks, TakesScalesInTheirStoredShape) {
  random_source random(9);
  window<float> x({2, 3, 96}, random, placement::dense);
  fill_awkwardly(x, random);
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
  const auto with_scales = [&](std::uint8_t* data, index_t rows, index_t blocks) {
    return fp4::nvfp4_stack_view(actual.view.qdata(), {data, {2, rows, blocks}}, actual.view.tensor_scales());
  };
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x.in(in)), with_scales(actual.scales.data(), 3, 6)));
  ASSERT_TRUE(actual.equals(expected));

  bytes padded(2 * 128 * 8, 0x7F);  // as TransformerEngine has them
  const buffer<std::uint8_t> stored(padded);
  for (index_t i = 0; i < 2 * 3 * 6; ++i)
    padded[as_size((i / 18 * 128 + i / 6 % 3) * 8 + i % 6)] = expected.scales[as_size(i)];
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x.in(in)), with_scales(stored.data(), 128, 8)));
  EXPECT_TRUE(same_bytes(stored.download(), padded));
  const buffer<float> out(as_size(x.size()));
  ASSERT_OK(ops::dequantize(with_scales(stored.data(), 128, 8), fp4::view<float, 3>(out.data(), x.extents)));
  const std::vector<float> values = out.download();
  for (index_t i = 0; i < x.size(); ++i) ASSERT_TRUE(model::same(values[as_size(i)], expected.value(i))) << i;

  EXPECT_FAILURE("wrong size", with_scales(stored.data(), 6, 3).validity());
  EXPECT_FAILURE("wrong size", with_scales(stored.data(), 3, 8).validity());
}

TEST_P(Blocks, NamesBadInputAndWritesNothing) {
  random_source random(1);
  const tensor<fp4::nvfp4> before({1, 4, 40}, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(before);
  const buffer<float> floats(std::vector<float>(160, 1));
  const fp4::view<float, 2> x(floats.data(), {4, 40});
  const fp4::nvfp4_view nv = stored.view[0];
  fp4::tensor_scale* global = stored.globals.data();
  EXPECT_FAILURE("wrong size", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales().slice(0, 0, 11), global)));
  EXPECT_FAILURE("wrong size",
                 ops::dequantize(fp4::nvfp4_view(nv.qdata(), nv.scales(), global, scale_layout::swizzled), x));
  EXPECT_FAILURE("missing tensor scale", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales(), nullptr)));
  EXPECT_FAILURE("shapes", ops::quantize(x.slice(0, 0, 3), nv));
  EXPECT_FAILURE("splits a block", ops::dequantize(nv.slice(1, 8, 40), x.slice(1, 8, 40)));
  EXPECT_FAILURE("splits a block", ops::dequantize(nv.slice(1, 0, 20), x.slice(1, 0, 20)));
  EXPECT_FAILURE("quantize_with_scale", ops::quantize(x.slice(0, 0, 2), nv.slice(0, 0, 2)));
  EXPECT_FAILURE("overlaps itself", ops::quantize(x, fp4::nvfp4_view(nv.qdata(), {stored.codes.data(), {12}}, global)));
  EXPECT_FAILURE(
      "overlaps its source",
      ops::quantize(x, fp4::nvfp4_view(nv.qdata(), nv.scales(), reinterpret_cast<fp4::tensor_scale*>(floats.data()))));
  EXPECT_TRUE(stored.equals(before));
  EXPECT_EQ(floats.download(), std::vector<float>(160, 1));
}

TEST_P(Blocks, RefusesOrMarksABadTensorScale) {
  random_source random(1);
  for (const float bad : {0.0F, -1.0F, INFINITY, NAN}) {
    tensor<fp4::nvfp4> host({1, 2, 32}, scale_layout::row_major, random, placement::dense);
    host.globals[0] = fp4::tensor_scale::from_multiplier(bad);
    host.scales.assign(4, 0x38);
    const tensor<fp4::nvfp4>::placed stored(host);
    const buffer<float> ones(std::vector<float>(64, 1));
    const buffer<float> out(std::vector<float>(64, 1));
    const fp4::status decoded = ops::dequantize(stored.view, fp4::view<float, 3>(out.data(), {1, 2, 32}));
    const fp4::status encoded =
        ops::quantize_with_scale(fp4::view<const float, 3>(ones.data(), {1, 2, 32}), stored.view);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", decoded);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", encoded);
    const tensor<fp4::nvfp4>::placed other(host);
    EXPECT_FAILURE(on_gpu ? "ok" : "tensor scale", ops::copy(stored.view, other.view));
    EXPECT_EQ(stored.scales.download(), bytes(4, on_gpu ? 0x7F : 0x38));
    for (const float value : out.download()) EXPECT_EQ(std::isnan(value), on_gpu);
  }
}

TEST_P(Blocks, FindsTheTensorScaleThatShardsNeed) {
  random_source random(14);
  window<float> x({2, 6, 48}, random, placement::dense);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, static_cast<float>(random.normal() * (i < 6 * 48 ? 1e4 : 1e-4)));
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  expected.globals.assign(2, {});
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  const fp4::view<const float, 3> source = x.in(in);
  const auto write = [&](index_t top) {
    return ops::quantize_with_scale(source.slice(1, top, top + 3), actual.view.slice(1, top, top + 3));
  };
  EXPECT_FAILURE(on_gpu ? "ok" : "find_tensor_scale", write(0));
  EXPECT_EQ(actual.scales.download(), bytes(36, 0x7F));  // NaN, as they began
  EXPECT_FAILURE("on the whole", ops::find_tensor_scale(source.slice(1, 0, 3), actual.view.slice(1, 0, 3)));

  ASSERT_OK(ops::find_tensor_scale(source, actual.view));
  ASSERT_OK(write(0));
  ASSERT_OK(write(3));
  quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
  EXPECT_TRUE(actual.equals(expected));
}

TEST_P(Blocks, NeedsATensorScaleForEachMatrix) {
  static_assert(
      !std::is_constructible_v<fp4::nvfp4_stack_view, fp4::view<f4, 3>, fp4::view<e4m3, 1>, fp4::tensor_scale*>);
  random_source random(15);
  const tensor<fp4::nvfp4> before({4, 2, 16}, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(before);
  const buffer<float> ones(std::vector<float>(128, 1));
  const fp4::nvfp4_stack_view too_few(stored.view.qdata(), stored.view.scales(), {stored.globals.data(), {1}});
  EXPECT_FAILURE("for each matrix", ops::quantize(fp4::view<const float, 3>(ones.data(), {4, 2, 16}), too_few));
  EXPECT_TRUE(stored.equals(before));
}

TEST_P(Blocks, GivesAShardItsOwnScalesOrNone) {
  random_source random(16);
  for (const scale_layout layout : {scale_layout::row_major, scale_layout::swizzled}) {
    auto host = random_tensor<fp4::nvfp4>({1, 300, 64}, random, placement::dense);
    host.layout = layout;
    host.scales.resize(model_scale_count(300, 4, layout), 0x38);
    const tensor<fp4::nvfp4>::placed stored(host);
    const auto rebuilt = [&](const fp4::nvfp4_view& shard) {
      return fp4::nvfp4_view(shard.qdata(), shard.scales(), shard.tensor_scales(), layout);
    };
    EXPECT_FAILURE("clone the shard", rebuilt(stored.view[0].slice(1, 16, 64)).validity());
    for (const auto& [top, bottom] : {std::pair{64, 128}, std::pair{0, 64}, std::pair{128, 256}, std::pair{256, 300}}) {
      const buffer<float> out(as_size((bottom - top) * 64));
      const fp4::status outcome = ops::dequantize(rebuilt(stored.view[0].slice(0, top, bottom)).as_stack(),
                                                  fp4::view<float, 3>(out.data(), {1, bottom - top, 64}));
      EXPECT_FAILURE(layout == scale_layout::swizzled && top < 128 ? "clone the shard" : "ok", outcome);
      const std::vector<float> values = out.download();
      for (index_t i = 0; outcome.ok() && i < (bottom - top) * 64; ++i)
        ASSERT_TRUE(model::same(values[as_size(i)], host.value(top * 64 + i))) << i;
    }
  }
}

TEST_P(Blocks, ReturnsAtOnceFromAHugeEmptyStack) {
  const fp4::dims<3> shape{index_t{1} << 40, 0, 32};
  const fp4::view<float, 3> x(nullptr, shape);
  const fp4::mxfp4_stack_view stack(fp4::view<f4, 3>(static_cast<f4x2*>(nullptr), shape), fp4::view<e8m0, 1>{});
  ASSERT_OK(ops::quantize(fp4::view<const float, 3>(x), stack));
  ASSERT_OK(ops::find_tensor_scale(fp4::view<const float, 3>(x), stack));
  ASSERT_OK(ops::dequantize(stack, x));
  ASSERT_OK(ops::copy(stack, stack));
}

}  // namespace
