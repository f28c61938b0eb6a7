// quantize from one tensor to another, on whichever backend includes this.
#pragma once

#include "engines/engines.hpp"

namespace {

/// Quantizes `source` into `target`, and reads that back.
template <bool FindsScale, class From, class To>
void requantize(const tensor<From>& source, tensor<To>& target) {
  const typename tensor<From>::placed from(source);
  const typename tensor<To>::placed to(target);
  if constexpr (FindsScale) {
    ASSERT_OK(ops::quantize(from.view, to.view));
  } else {
    ASSERT_OK(ops::quantize_with_scale(from.view, to.view));
  }
  window<typename To::element_type> written = target.codes;
  written.memory = to.codes.download();
  for (index_t i = 0; i < written.size(); ++i) target.codes.set(i, written.get(i));
  ASSERT_TRUE(same_bytes(written.memory, target.codes.memory)) << "written outside the target";
  target.scales = to.scales.download();
  target.globals = to.globals.download();
}

/// Whether any scale byte and codes give exactly these values.
template <class To>
bool can_hold(const std::vector<double>& values, double global) {
  const model::format& format = format_of<typename To::element_type>();
  for (int byte = 0; byte < (To::has_tensor_scale ? 0x7F : 0xFF); ++byte) {
    const double unit = scale_value<To>(static_cast<std::uint8_t>(byte)) * global;
    const auto fits = [&](double x) {
      return x == 0 || (unit != 0 && format.decode(format.encode(x / unit)) * unit == x);
    };
    if (std::ranges::all_of(values, fits)) return true;
  }
  return false;
}

/// Tensor scales are short enough that no float product rounds, so exact means equal.
template <class From, class To, bool FindsScale = false>
void expect_exact_or_no_worse() {
  random_source random(From::block_size + 2 * To::block_size);
  const float mantissas[] = {1, 1.5F, 1.25F};
  const unsigned code_masks[] = {0xFF, 0xFE, 0x7B, 0x7A, 0x79};
  constexpr bool source_is_fp4 = std::is_same_v<typename From::element_type, f4>;
  int exact_blocks = 0;
  for (int round = 0; round < 12; ++round) {
    const placement how = round % 2 == 0 ? placement::dense : placement::random;
    const fp4::dims<3> shape{1 + random.below(2), 1 + random.below(round == 5 ? 3 : 24),
                             round % 4 == 0 ? 128 : 1 + random.below(round == 5 ? 9000 : 150)};
    const index_t cols = shape[2];
    auto source = random_stack<From>(shape, random_layout(random), random, how);
    tensor<To> target(shape, random_layout(random), random, how);
    // Rows with few different codes can be held in more ways.
    for (index_t i = 0; i < source.codes.size(); ++i)
      source.codes.set(
          i, with_bits<typename From::element_type>(bits(source.codes.get(i)) & code_masks[as_size(i / cols % 5)]));
    for (index_t i = 0; i < shape[0]; ++i) {
      const auto any_scale = [&] {
        return fp4::tensor_scale::from_multiplier(
            std::ldexp(mantissas[as_size(random.below(3))], static_cast<int>(random.below(12)) - 6));
      };
      if (From::has_tensor_scale) source.globals[as_size(i)] = any_scale();
      if (To::has_tensor_scale) target.globals[as_size(i)] = any_scale();
    }
    requantize<FindsScale>(source, target);

    for (index_t row = 0; row < shape[0] * shape[1]; ++row) {
      const double from_global = source.globals[as_size(row / shape[1])].multiplier();
      const double global = target.globals[as_size(row / shape[1])].multiplier();
      for (index_t left = 0; left < cols; left += To::block_size) {
        const double unit = scale_value<From>(source.scale(row, left / From::block_size)) * from_global;
        const double rounded = model::e4m3.decode(model::e4m3.encode(std::min(unit / global, 448.0))) * global;
        std::vector<double> values;
        double error = 0;
        double error_of_kept_codes = 0;
        double size = 0;
        for (index_t i = row * cols + left; i < row * cols + std::min(left + To::block_size, cols); ++i) {
          values.push_back(source.value(i));
          error += std::pow(target.value(i) - values.back(), 2);
          error_of_kept_codes += std::pow(value_of(source.codes.get(i)) * rounded - values.back(), 2);
          size += std::pow(values.back(), 2);
        }
        const bool holds = can_hold<To>(values, global);
        exact_blocks += holds ? 1 : 0;
        ASSERT_TRUE(!holds || error == 0) << "row " << row << ", column " << left << ": " << source.codes.describe();
        if (To::has_tensor_scale && source_is_fp4) {
          ASSERT_LE(error, error_of_kept_codes * (1 + 1e-5)) << "row " << row << ", column " << left;
        } else {
          ASSERT_LE(error, 0.12 * size) << "row " << row << ", column " << left;
        }
      }
    }
  }
  EXPECT_GT(exact_blocks, source_is_fp4 ? 10 : 0);
}

TEST_P(Engines, RequantizingIsExactOrNoWorseThanKeepingTheCodes) {
  expect_exact_or_no_worse<fp4::nvfp4, fp4::nvfp4>();
  expect_exact_or_no_worse<fp4::mxfp4, fp4::nvfp4>();
  expect_exact_or_no_worse<fp4::nvfp4, fp4::mxfp4>();
  expect_exact_or_no_worse<fp4::mxfp8, fp4::nvfp4, true>();
}

TEST_P(Engines, FusedProjectionsGetOneTensorScale) {
  random_source random(1);
  tensor<fp4::nvfp4> part({1, 1, 16}, scale_layout::row_major, random, placement::dense);
  part.codes.memory = bytes(8, 0x77);
  part.scales = {0x7E};
  part.globals = {fp4::tensor_scale::from_multiplier(0.5F)};
  tensor<fp4::nvfp4> fused({1, 3, 16}, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed from(part);
  const tensor<fp4::nvfp4>::placed to(fused);
  EXPECT_FAILURE("shares its tensor scale", ops::quantize(from.view, to.view.slice(1, 1, 2)));
  EXPECT_FAILURE("overlaps", ops::quantize_with_scale(to.view, to.view));
  EXPECT_FAILURE("shapes", ops::quantize_with_scale(from.view, to.view));
  ASSERT_OK(ops::quantize_with_scale(from.view, to.view.slice(1, 1, 2)));
  std::fill_n(&fused.codes.memory[8], 8, 0x77);
  fused.scales[1] = 0x76;
  EXPECT_TRUE(to.equals(fused));
}

TEST_P(Engines, Mxfp4BecomesNvfp4Exactly) {
  random_source random(2);
  for (const int least : {0, 120, 230}) {
    tensor<fp4::mxfp4> source({2, 20, 100}, scale_layout::row_major, random);
    for (auto& byte : source.scales) byte = static_cast<std::uint8_t>(least + random.below(18));
    // Neither a block of zeros nor NaN counts for the tensor scale, whatever its own.
    for (index_t i = 0; i < 32; ++i) source.codes.set(i, f4(0));
    source.scale(0, 0) = 250;
    source.scale(1, 1) = 0xFF;
    tensor<fp4::nvfp4> target(source.codes.extents, scale_layout::swizzled, random);
    requantize<true>(source, target);
    for (index_t i = 0; i < source.codes.size(); ++i)
      ASSERT_TRUE(target.value(i) == source.value(i) || (std::isnan(target.value(i)) && std::isnan(source.value(i))))
          << i << " from " << least;
    EXPECT_EQ(target.scales.back(), 0) << "padding";
  }
}

}  // namespace
