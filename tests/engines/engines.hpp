// The suite for tensors as engines hold them.
#pragma once

#include "support/weights.hpp"

namespace {

class Engines : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Engines);

/// Gives a matrix of `expected` the scale and the blocks of some rows of `x`, one block at a time. `first` counts
/// through all rows of `x`.
template <class T>
void quantize_by_blocks(const window<T>& x, index_t first, tensor<fp4::nvfp4>& expected, index_t matrix) {
  const index_t rows = expected.codes.extents[1];
  const index_t cols = x.extents[2];
  float largest = 0;
  for (index_t i = first * cols; i < (first + rows) * cols; ++i) {
    const auto size = static_cast<float>(std::abs(value_of(x.get(i))));
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  const auto quantizer = fp4::block_quantizer<fp4::nvfp4>::from_amax(largest);
  expected.globals[as_size(matrix)] = quantizer.scale();
  for (index_t row = 0; row < rows; ++row) {
    for (index_t k = 0; k < expected.blocks; ++k) {
      const auto count = static_cast<int>(std::min<index_t>(cols - 16 * k, 16));
      fp4::vec<T, 16> values{};
      for (int i = 0; i < count; ++i) values[i] = x.get((first + row) * cols + 16 * k + i);
      const auto block = quantizer(values);
      expected.scale(matrix * rows + row, k) = static_cast<std::uint8_t>(bits(block.scale));
      for (int i = 0; i < count; ++i) expected.codes.set((matrix * rows + row) * cols + 16 * k + i, block.codes[i]);
    }
  }
}

/// Expects row `i` of `y` to be matrix `matrix_of(i)` times row `i` of `x`, or NaN if there is no such matrix.
template <class Scheme, class MatrixOf>
void expect_products(tensor<Scheme>& weights, const window<bf16>& x, const window<float>& y, MatrixOf matrix_of) {
  const index_t rows = weights.codes.extents[1];
  const index_t cols = weights.codes.extents[2];
  for (index_t i = 0; i < y.size(); ++i) {
    const index_t matrix = matrix_of(i / rows);
    if (matrix < 0 || matrix >= weights.codes.extents[0]) {
      ASSERT_TRUE(std::isnan(y.get(i))) << i;
      continue;
    }
    double sum = 0;
    double size = 0;
    for (index_t col = 0; col < cols; ++col) {
      const double term =
          weights.value((matrix * rows + i % rows) * cols + col) * value_of(x.get(i / rows * cols + col));
      sum += term;
      size += std::abs(term);
    }
    ASSERT_NEAR(y.get(i), sum, 1e-6 * size) << i << ": " << weights.codes.describe();
  }
}

/// Random codes, under finite scales and a tensor scale for each matrix.
template <class Scheme>
tensor<Scheme> random_stack(const fp4::dims<3>& shape, scale_layout layout, random_source& random, placement how) {
  tensor<Scheme> stack(shape, layout, random, how);
  for (index_t i = 0; i < shape[0] * shape[1] * stack.blocks; ++i) {
    stack.scale(i / stack.blocks, i % stack.blocks) =
        static_cast<std::uint8_t>(Scheme::has_tensor_scale ? random.below(0x7F) : 120 + random.below(10));
  }
  if (!stack.codes.packed)
    std::ranges::replace_if(stack.codes.memory, [](int byte) { return byte % 128 == 127; }, 0x7E);
  for (auto& global : stack.globals) {
    if (Scheme::has_tensor_scale)
      global = fp4::tensor_scale::from_multiplier(1e-4F * static_cast<float>(1 + random.below(99)));
  }
  return stack;
}

}  // namespace
