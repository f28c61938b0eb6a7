// What the tests expect of any block-scaled scheme, on whichever backend includes this.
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

/// A tensor of random codes whose scales are ordinary, or any byte at all.
template <class Scheme>
tensor<Scheme> random_tensor(const fp4::dims<3>& shape, random_source& random, placement how) {
  tensor<Scheme> result(shape, random_layout(random), random, how);
  const bool any_byte = random.one_in(3);
  for (auto& byte : result.scales)
    byte = static_cast<std::uint8_t>(any_byte ? random.below(256) : 100 + random.below(27));
  if (!any_byte && !result.codes.packed)
    std::ranges::replace_if(result.codes.memory, [](int byte) { return byte % 128 == 127; }, 0x7E);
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
        const model::format& format = format_of<typename Scheme::element_type>();
        const auto code = static_cast<unsigned>(bits(source.codes.get(i)) % format.sign_bit);
        const double share = code == 0 ? 0 : (1 + format.decode(code - 1) / format.decode(code)) / 2;
        expected.set(i, nearest<T>(std::abs(value) * share <= top ? std::clamp(value, -top, top) : value));
      }
    }
    ASSERT_TRUE(same_bytes(out.download(), expected.memory))
        << "round " << round << ": " << source.codes.describe() << " to " << expected.describe();
  }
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
      constexpr std::size_t length = sizeof(fp4::block<Scheme>::codes);
      ASSERT_EQ(std::memcmp(&ours.codes[k * length], &own.at("qdata").content[k * length], length), 0) << "block " << k;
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

}  // namespace
