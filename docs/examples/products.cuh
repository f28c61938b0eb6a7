// What the two examples of matrix products share: their operands, and the check of every result against the host.
#pragma once

#include <cmath>
#include <fp4/fp4.hpp>

#include "example.cuh"
#include "weights.hpp"

/// A matrix of random numbers, as NVFP4 in managed memory.
inline fp4::nvfp4_view generated_matrix(fp4::index_t rows, fp4::index_t cols) {
  const fp4::index_t scale_count = fp4::scale_count<fp4::nvfp4>(rows, cols);
  const fp4::nvfp4_view matrix({managed<std::uint8_t>((rows * cols + 1) / 2), {rows, cols}},
                               {managed<std::uint8_t>(scale_count), {scale_count}}, managed<fp4::tensor_scale>(1));
  const std::vector<float> source = generated_weights(static_cast<std::size_t>(rows * cols));
  check(fp4::quantize(fp4::view<const float, 2>(source.data(), {rows, cols}), matrix));
  return matrix;
}

/// The exit code: 0 if `result(v, r)` is vector v times row r, to a millionth of the terms' sizes.
template <class T>
int compare_with_host(const fp4::nvfp4_view& weights, const fp4::view<T, 2>& vectors,
                      const fp4::view<float, 2>& result) {
  const auto w = fp4::dequantize<float>(weights);
  fp4::index_t wrong = 0;
  for (fp4::index_t v = 0; v < result.extent(0); ++v) {
    for (fp4::index_t row = 0; row < result.extent(1); ++row) {
      double sum = 0;
      double size = 0;
      for (fp4::index_t col = 0; col < weights.cols(); ++col) {
        const double term = w(row, col) * fp4::cast<double>(vectors(v, col));
        sum += term;
        size += std::abs(term);
      }
      wrong += std::abs(result(v, row) - sum) <= 1e-6 * size ? 0 : 1;
    }
  }
  std::printf("%ld of %ld results differ from the host's\n", long{wrong}, long{result.size()});
  return wrong == 0 ? 0 : 1;
}
