// Windows with chosen strides, for the tests that aim at one path of a kernel.
#pragma once

#include "support/window.hpp"

/// How a stack of matrices lies in memory. `gap` elements follow each row, or each column if it is transposed.
struct layout {
  index_t offset = 0;
  index_t gap = 0;
  bool transposed = false;
  index_t step = 1;
};

inline layout transposed(index_t offset = 0, index_t gap = 0) { return {offset, gap, true}; }
inline layout every_other() { return {0, 0, false, 2}; }

/// Random bytes, in a buffer that ends with the last element.
template <class T>
window<T> laid_out(const fp4::dims<3>& shape, const layout& how, random_source& random) {
  const int inner = how.transposed ? 1 : 2;
  const index_t pitch = shape[inner] * how.step + how.gap;
  const index_t count = how.offset + shape[0] * shape[3 - inner] * pitch - how.gap - (how.step - 1);
  window<T> result({1, 1, count}, random, placement::dense);
  result.extents = shape;
  result.offset = how.offset;
  result.strides[0] = shape[3 - inner] * pitch;
  result.strides[3 - inner] = pitch;
  result.strides[inner] = how.step;
  return result;
}
