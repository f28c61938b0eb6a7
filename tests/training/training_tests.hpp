// Hadamard transforms, square blocks, both directions at once and fast stochastic rounding, on whichever backend
// includes this.
#pragma once

#include <bit>

#include "support/reference.hpp"
#include "support/tensors.hpp"

namespace {

class Training : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Training);

/// Float butterflies in the host's own arithmetic.
std::vector<float> model_hadamard(std::vector<float> x, unsigned signs, bool inverse = false) {
  const auto negate = [&] {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = (signs >> i & 1) != 0 ? -x[i] : x[i];
  };
  if (!inverse) negate();
  for (std::size_t distance = 1; distance < x.size(); distance *= 2) {
    const std::vector<float> before = x;
    for (std::size_t i = 0; i < x.size(); ++i)
      x[i] = (i & distance) == 0 ? before[i] + before[i + distance] : before[i - distance] - before[i];
  }
  for (float& value : x) value *= static_cast<float>(1 / std::sqrt(static_cast<double>(x.size())));
  if (inverse) negate();
  return x;
}

template <class T>
std::vector<float> floats_of(const window<T>& x, index_t first, index_t count) {
  std::vector<float> values;
  for (index_t i = first; i < first + count; ++i) values.push_back(static_cast<float>(value_of(x.get(i))));
  return values;
}

template <int Size, class From, class To, bool Inverse>
void expect_rotation() {
  random_source random(Size);
  for (int round = 0; round < 10; ++round) {
    const fp4::dims<3> shape{1 + random.below(2), random.below(round == 1 ? 4 : 90),
                             Size * (1 + random.below(round == 1 ? 600 : 9))};
    window<From> x(shape, random, round % 3 == 0 ? placement::dense : placement::random);
    fill_awkwardly(x, random);
    const bool in_place = std::is_same_v<From, To> && round % 2 == 0;
    window<To> y(shape, random, round % 3 == 0 ? placement::dense : placement::random);
    if constexpr (std::is_same_v<From, To>) y = in_place ? x : y;
    const auto signs = static_cast<unsigned>(random.engine()());
    const buffer<std::uint8_t> in(x.memory);
    const buffer<std::uint8_t> out(y.memory);
    ASSERT_OK(ops::rotate<Size>(x.in(in_place ? out : in), y.in(out), fp4::basic_hadamard<Inverse>{signs}));
    for (index_t i = 0; i < x.size(); i += Size) {
      const std::vector<float> block = model_hadamard(floats_of(x, i, Size), signs, Inverse);
      for (int j = 0; j < Size; ++j) {
        const float value = block[as_size(j)];
        y.set(i + j, std::isnan(value) ? with_bits<To>((1U << (8 * sizeof(To) - 1)) - 1) : nearest<To>(value));
      }
    }
    ASSERT_TRUE(same_bytes(out.download(), y.memory)) << x.describe() << " to " << y.describe();
  }
}

TEST_P(Training, RotatesByButterflies) {
  expect_rotation<16, bf16, bf16, false>();
  expect_rotation<16, float, f16, true>();
  expect_rotation<32, f16, float, false>();
}

TEST(Hadamard, IsTheOrthonormalMatrixAndHasAnInverse) {
  constexpr fp4::hadamard transform{0xD7E8};
  for (unsigned col = 0; col < 16; ++col) {
    fp4::vec<float, 16> unit{};
    unit[static_cast<int>(col)] = 4;
    const auto column = transform(unit);
    for (unsigned row = 0; row < 16; ++row) {
      EXPECT_EQ(column[static_cast<int>(row)], (std::popcount(row & col) + (0xD7E8 >> col & 1)) % 2 == 0 ? 1 : -1);
      EXPECT_EQ(transform.inverse()(column)[static_cast<int>(row)], unit[static_cast<int>(row)]);
    }
  }
  static_assert(fp4::hadamard{0}(fp4::vec<f16, 16>::filled(f16(60000.0F)))[0] == 240000);
}

template <class... Options>
void expect_transformer_engines_bytes(const std::string& name, Options... options) {
  reference::for_each_case(
      name, [&](const std::string& /*input*/, const reference::files& source, const reference::files& own) {
        const reference::file& input = source.at("input");
        random_source random(1);
        const buffer<bf16> x(input.as<bf16>());
        const tensor<fp4::nvfp4>::placed rows(
            tensor<fp4::nvfp4>({1, input.rows, input.cols}, scale_layout::row_major, random, placement::dense));
        const tensor<fp4::nvfp4>::placed columns(
            tensor<fp4::nvfp4>({1, input.cols, input.rows}, scale_layout::row_major, random, placement::dense));
        ASSERT_OK(ops::quantize_both(fp4::view<bf16, 3>(x.data(), {1, input.rows, input.cols}), rows.view, columns.view,
                                     recipe::transformer_engine, options...));
        for (const auto& [stored, suffix] : {std::pair{&rows, std::string()}, {&columns, "_t"}}) {
          EXPECT_TRUE(same_bytes(stored->codes.download(), own.at("qdata" + suffix).content));
          EXPECT_TRUE(same_bytes(stored->scales.download(), own.at("scales" + suffix).content));
          EXPECT_EQ(stored->globals.download()[0].multiplier(), own.at("amax" + suffix).template as<float>()[0] / 2688);
        }
      });
}

TEST_P(Training, GivesTransformerEnginesBytes) {
  expect_transformer_engines_bytes("te_nvfp4_hadamard", fp4::hadamard{0xD7E8});
  expect_transformer_engines_bytes("te_nvfp4_square", fp4::square_blocks);
}

template <class T>
window<T> transposed(window<T> x) {
  std::swap(x.extents[1], x.extents[2]);
  std::swap(x.strides[1], x.strides[2]);
  return x;
}

/// Fills `expected` one block at a time, from values that the model has transformed.
template <class Scheme, class T, class Recipe, class Rounding, class Transform>
void quantize_by_model(const window<T>& x, tensor<Scheme>& expected, Recipe /*recipe*/,
                       [[maybe_unused]] Rounding rounding, [[maybe_unused]] Transform transform) {
  constexpr int size = Scheme::block_size;
  const index_t rows = x.extents[1];
  const index_t cols = x.extents[2];
  std::ranges::fill(expected.scales, 0);
  for (index_t matrix = 0; matrix < x.extents[0]; ++matrix) {
    std::vector<float> values = floats_of(x, matrix * rows * cols, rows * cols);
    if constexpr (std::is_same_v<Transform, fp4::hadamard>) {
      for (auto at = values.begin(); at != values.end(); at += size) {
        std::ranges::transform(model_hadamard({at, at + size}, transform.signs), at, [](float value) {
          return std::is_same_v<T, bf16> ? static_cast<float>(value_of(nearest<bf16>(value))) : value;
        });
      }
    }
    const auto quantizer = [&] {
      float largest = 0;
      for (const float value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
      if constexpr (Scheme::has_tensor_scale) {
        expected.globals[as_size(matrix)] = fp4::block_quantizer<Scheme, Recipe>::from_amax(largest).scale();
        return fp4::block_quantizer<Scheme, Recipe>::from_amax(largest);
      } else {
        return fp4::block_quantizer<Scheme, Recipe>();
      }
    }();
    const auto block_at = [&](index_t row, index_t k) {
      fp4::vec<float, size> own{};
      for (int i = 0; i < size && k * size + i < cols; ++i) own[i] = values[as_size(row * cols + k * size + i)];
      return own;
    };
    for (index_t i = 0; i < rows * expected.blocks; ++i) {
      const index_t row = i / expected.blocks;
      const index_t k = i % expected.blocks;
      const index_t first = (matrix * rows + row) * cols + k * size;
      fp4::block<Scheme> block{};
      if constexpr (std::is_same_v<Transform, fp4::square_blocks_t>) {
        float amax = 0;
        for (index_t other = row / size * size; other < std::min(row / size * size + size, rows); ++other)
          amax = fp4::combine_amax(amax, fp4::amax(block_at(other, k)));
        block = quantizer(block_at(row, k), amax);
      } else if constexpr (std::is_same_v<Rounding, fp4::to_nearest_t>) {
        block = quantizer(block_at(row, k));
      } else {
        block = quantizer(block_at(row, k), rounding.template bits<size>(first));
      }
      expected.scale(matrix * rows + row, k) = static_cast<std::uint8_t>(bits(block.scale));
      for (int j = 0; j < size && k * size + j < cols; ++j) expected.codes.set(first + j, block.codes[j]);
    }
  }
}

/// `quantize_both`, or with `Alone` only `quantize` of the transpose, for any layouts and strides.
template <class Scheme, class T, bool Alone = false, class Recipe, class Rounding, class Transform>
void expect_models_bytes(Recipe chosen, Rounding rounding, Transform transform) {
  constexpr bool rotates = std::is_same_v<Transform, fp4::hadamard>;
  random_source random(Scheme::block_size + sizeof(T));
  for (int round = 0; round < (on_gpu ? 9 : 18); ++round) {
    const placement how = round % 3 == 0 ? placement::dense : placement::random;
    const index_t granule = rotates || round % 4 == 0 ? Scheme::block_size : 1;
    const fp4::dims<3> shape{round == 2 ? 5 : 1 + random.below(2),
                             round == 6 ? 256 : random.below((round == 1 ? 700 : 170) / granule) * granule,
                             round == 6   ? 384
                             : round == 2 ? 1
                                          : 1 + random.below(round == 1   ? 20
                                                             : round == 4 ? 600
                                                                          : 150)};
    window<T> x(shape, random, how);
    if (round == 3) x = transposed(window<T>({shape[0], shape[2], shape[1]}, random, placement::dense));
    fill_awkwardly(x, random);
    tensor<Scheme> rows(shape, random_layout(random), random, how);
    tensor<Scheme> columns(transposed(x).extents, round == 2 ? scale_layout::row_major : random_layout(random), random,
                           how);
    const buffer<std::uint8_t> in(x.memory);
    const typename tensor<Scheme>::placed by_rows(rows);
    const typename tensor<Scheme>::placed by_columns(columns);
    SCOPED_TRACE(x.describe());
    if constexpr (Alone) {
      ASSERT_OK(ops::quantize(x.in(in).transpose(1, 2), by_columns.view, transform, rounding, chosen));
    } else {
      ASSERT_OK(ops::quantize_both(x.in(in), by_rows.view, by_columns.view, transform, rounding, chosen));
      quantize_by_model(x, rows, chosen, rounding, std::conditional_t<rotates, int, Transform>{});
      ASSERT_TRUE(by_rows.equals(rows));
    }
    quantize_by_model(transposed(x), columns, chosen, rounding, transform);
    ASSERT_TRUE(by_columns.equals(columns));
    for (index_t i = 0; !Alone && !rotates && i < x.size(); ++i) {
      const index_t mirror = (i / shape[2] / shape[1] * shape[2] + i % shape[2]) * shape[1] + i / shape[2] % shape[1];
      ASSERT_TRUE(model::same(rows.value(i), columns.value(mirror))) << i;
    }
  }
}

TEST_P(Training, OptionsCombineWithAnyLayout) {
  expect_models_bytes<fp4::nvfp4, bf16>(recipe::transformer_engine, fp4::fast_stochastic_seed(1),
                                        fp4::hadamard{0xD7E8});
  expect_models_bytes<fp4::nvfp4, bf16>(recipe::transformer_engine, fp4::to_nearest, fp4::square_blocks);
  expect_models_bytes<fp4::nvfp4, bf16, true>(recipe::transformer_engine, fp4::to_nearest, fp4::square_blocks);
  expect_models_bytes<fp4::nvfp4, f16, true>(recipe::standard, fp4::fast_stochastic_seed(2), fp4::hadamard{0x1234});
  expect_models_bytes<fp4::mxfp4, float>(recipe::standard, fp4::stochastic_seed(3), fp4::hadamard{0x9E3779B9});
  expect_models_bytes<fp4::mxfp8, float>(recipe::rceil, fp4::to_nearest, fp4::square_blocks);
}

TEST_P(Training, ReadsGivenScalesAndNamesBadInput) {
  random_source random(1);
  window<bf16> x({1, 48, 40}, random, placement::dense);
  fill_awkwardly(x, random);
  const buffer<std::uint8_t> in(x.memory);
  tensor<fp4::nvfp4> rows(x.extents, scale_layout::swizzled, random, placement::dense);
  tensor<fp4::nvfp4> columns({1, 40, 48}, scale_layout::swizzled, random, placement::dense);
  const tensor<fp4::nvfp4>::placed by_rows(rows);
  const tensor<fp4::nvfp4>::placed by_columns(columns);
  const fp4::hadamard transform{0xD7E8};
  const auto both = [&](const auto& source, const auto& first, const auto& second) {
    return ops::quantize_both_with_scale(source, first, second, recipe::transformer_engine, transform);
  };
  EXPECT_FAILURE("whole blocks", both(x.in(in).transpose(1, 2), by_columns.view, by_rows.view));
  EXPECT_FAILURE("whole blocks", ops::rotate<16>(x.in(in), x.in(in), transform));
  EXPECT_FAILURE("overlaps", ops::rotate<16>(x.in(in).slice(2, 0, 32), x.in(in).slice(2, 8, 40), transform));
  EXPECT_FAILURE("shapes", both(x.in(in), by_rows.view, by_rows.view));
  const auto square = by_rows.view.slice(1, 0, 32).slice(2, 0, 32);
  EXPECT_FAILURE("two targets", both(x.in(in).slice(1, 0, 32).slice(2, 0, 32), square, square));
  ASSERT_TRUE(by_rows.equals(rows));
  ASSERT_TRUE(by_columns.equals(columns));

  ASSERT_OK(ops::find_tensor_scale(x.in(in), by_rows.view));
  ASSERT_OK(ops::find_tensor_scale(x.in(in).transpose(1, 2), by_columns.view, transform));
  ASSERT_OK(ops::quantize_both_with_scale(x.in(in), by_rows.view, by_columns.view, transform));
  quantize_by_model(x, rows, recipe::standard, fp4::to_nearest, 0);
  quantize_by_model(transposed(x), columns, recipe::standard, fp4::to_nearest, transform);
  EXPECT_TRUE(by_rows.equals(rows));
  EXPECT_TRUE(by_columns.equals(columns));
}

/// Each of a word's four lanes, over many seeds' worth of words. A block's first element sets its scale to 1.
TEST_P(Training, FastStochasticRoundingIsUnbiased) {
  constexpr index_t blocks = 8192;
  const std::array<float, 16> sizes{6,     0.01F, -0.3F, 0.77F, 1.1F,  -1.7F, 2.2F,  2.9F,
                                    -3.5F, 4.1F,  5.9F,  -5,    0.25F, 0.49F, 1.26F, 3};
  random_source random(2);
  window<f16> x({1, blocks, 16}, random, placement::dense);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, nearest<f16>(sizes[as_size(i % 16)]));
  tensor<fp4::nvfp4> result(x.extents, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed stored(result);
  const buffer<std::uint8_t> in(x.memory);
  ASSERT_OK(ops::quantize_with_scale(x.in(in), stored.view, fp4::fast_stochastic_seed(7)));
  result.codes.memory = stored.codes.download();
  for (index_t lane = 0; lane < 16; ++lane) {
    const double exact = value_of(x.get(lane));
    const double step = std::abs(exact) > 4 ? 2 : std::abs(exact) > 2 ? 1 : 0.5;
    double sum = 0;
    for (index_t i = lane; i < x.size(); i += 16) {
      ASSERT_LT(std::abs(value_of(result.codes.get(i)) - exact), step);
      sum += value_of(result.codes.get(i));
    }
    const double fraction = std::fmod(std::abs(exact), step) / step;
    EXPECT_NEAR(sum / blocks, exact, 4.5 * step * std::sqrt(fraction * (1 - fraction) / blocks)) << lane;
  }
}

/// What `cvt.rs` is measured to do: a lane rounds away from zero if its 16 bits carry out of the dropped fraction.
inline unsigned model_fast_stochastic(float x, unsigned word, unsigned lane) {
  const unsigned shared = (word >> lane / 2 * 8 & 0xFF) | (word >> (16 + lane / 2 * 8) & 0xFF) << 8;
  unsigned own = 0;
  for (unsigned i = 0; i < 16; ++i) own |= (shared >> i & 1) << (lane % 2 == 0 ? i : 15 - i);
  if (std::isnan(x)) return 7;
  const auto& sizes = model::e2m1.magnitudes;
  unsigned code = 0;
  while (code < 7 && sizes[code + 1] <= std::abs(x)) ++code;
  if (code < 7 && std::floor((std::abs(x) - sizes[code]) / (sizes[code + 1] - sizes[code]) * 65536) + own >= 65536)
    ++code;
  return code | (std::signbit(x) ? 8 : 0);
}

struct rounding_case {
  fp4::vec<float, 8> values;
  fp4::vec<unsigned, 2> words;
};

inline std::vector<rounding_case> rounding_cases() {
  random_source random(3);
  std::vector<rounding_case> cases(4096);
  for (auto& own : cases) {
    for (int i = 0; i < 8; ++i)
      own.values[i] =
          random.one_in(9) ? with_bits<float>(random.engine()()) : static_cast<float>(2.5 * random.normal());
    own.words = {static_cast<unsigned>(random.engine()()), static_cast<unsigned>(random.engine()())};
  }
  return cases;
}

inline void expect_models_codes(const rounding_case& given, f4x8 codes) {
  for (int i = 0; i < 8; ++i)
    ASSERT_EQ(bits(codes[i]), model_fast_stochastic(given.values[i], given.words[i / 4], static_cast<unsigned>(i % 4)))
        << given.values[i];
}

TEST(FastStochastic, DrawsOnTheWordAsTheInstructionDoes) {
  for (const auto& own : rounding_cases())
    expect_models_codes(own, fp4::cast<f4x8>(own.values, fp4::fast_stochastic{own.words}));
}

}  // namespace
