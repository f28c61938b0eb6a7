// The operands of products, for tests.
#pragma once

#include <optional>

#include "support/tensors.hpp"

template <class Scheme>
tensor<Scheme> random_weights(index_t rows, index_t cols, random_source& random, placement how,
                              std::optional<scale_layout> order = {}) {
  tensor<Scheme> weights({1, rows, cols}, order ? *order : random_layout(random), random, how);
  for (index_t i = 0; i < rows * weights.blocks; ++i) {  // the padding stays NaN
    weights.scale(i / weights.blocks, i % weights.blocks) =
        static_cast<std::uint8_t>(Scheme::has_tensor_scale ? random.below(0x7F) : 120 + random.below(10));
  }
  if (!weights.codes.packed)
    std::ranges::replace_if(weights.codes.memory, [](int byte) { return byte % 128 == 127; }, 0x7E);  // no NaN
  if (Scheme::has_tensor_scale) weights.globals[0] = fp4::tensor_scale::from_multiplier(3.3e-4F);
  return weights;
}

template <class T>
window<T> random_vectors(index_t batch, index_t cols, double sigma, random_source& random,
                         placement how = placement::dense) {
  window<T> x({1, batch, cols}, random, how);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, nearest<T>(random.normal() * sigma));
  return x;
}

#if defined(__CUDACC__)
/// A prepacked copy of a matrix, with a tensor scale of its own.
template <class Scheme, class T>
struct prepacked {
  buffer<std::uint8_t> memory;
  buffer<fp4::tensor_scale> global{1};
  fp4::prepacked_view<Scheme, T> view;

  explicit prepacked(const fp4::const_tensor_view<Scheme>& source)
      : memory(as_size(fp4::prepacked_byte_count<Scheme>(source.rows(), source.cols()))) {
    const fp4::view<std::uint8_t, 1> all(memory.data(),
                                         {fp4::prepacked_byte_count<Scheme>(source.rows(), source.cols())});
    if constexpr (Scheme::has_tensor_scale) {
      view = {all, source.extents(), global.data()};
    } else {
      view = {all, source.extents()};
    }
    EXPECT_STREQ(fp4::gpu::copy(source, view).message(), "ok");
  }
};
#endif
