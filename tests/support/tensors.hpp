// Block-scaled tensors for tests: awkward data, and buffers on whichever backend is in use.
#pragma once

#include "support/window.hpp"

using fp4::scale_layout;
namespace recipe = fp4::recipe;

/// The offset of a scale, as torchao's and cuBLAS's documentation give it, or in TensorRT-LLM's 8 by 4 tiles.
inline std::size_t model_offset(index_t r, index_t k, index_t blocks, scale_layout layout) {
  if (layout == scale_layout::row_major) return as_size(r * blocks + k);
  if (layout == scale_layout::swizzled_8x4)
    return as_size(((r / 8) * ((blocks + 3) / 4) + k / 4) * 32 + (r % 8) * 4 + k % 4);
  return as_size(((r / 128) * ((blocks + 3) / 4) + k / 4) * 512 + (r % 32) * 16 + ((r % 128) / 32) * 4 + k % 4);
}

inline std::size_t model_scale_count(index_t rows, index_t blocks, scale_layout layout) {
  if (layout == scale_layout::swizzled_8x4) return as_size((rows + 7) / 8 * ((blocks + 3) / 4) * 32);
  return as_size(layout == scale_layout::row_major ? rows * blocks : (rows + 127) / 128 * ((blocks + 3) / 4) * 512);
}

template <class Scheme>
double scale_value(std::uint8_t byte) {
  if (std::is_same_v<typename Scheme::scale_type, e4m3>) return model::e4m3.decode(byte);
  return byte == 255 ? std::nan("") : std::ldexp(1.0, byte - 127);
}

using fp4_e4m3_32 = fp4::scheme<f4, e4m3, 32>;
using fp4_e8m0_16 = fp4::scheme<f4, e8m0, 16>;

/// A stack of matrices, as the host expects it and as a backend holds it.
template <class Scheme>
struct tensor {
  window<typename Scheme::element_type> codes;
  scale_layout layout;
  index_t blocks;
  bytes scales;
  std::vector<fp4::tensor_scale> globals;

  tensor(const fp4::dims<3>& shape, scale_layout order, random_source& random, placement how = placement::random)
      : codes(shape, random, how),
        layout(order),
        blocks((shape[2] + Scheme::block_size - 1) / Scheme::block_size),
        scales(as_size(shape[0]) * model_scale_count(shape[1], blocks, order), 0x7F),
        globals(as_size(shape[0]), fp4::tensor_scale::from_multiplier(1)) {}

  /// `row` counts through all matrices.
  std::uint8_t& scale(index_t row, index_t block) {
    const index_t rows = codes.extents[1];
    return scales[as_size(row / rows) * model_scale_count(rows, blocks, layout) +
                  model_offset(row % rows, block, blocks, layout)];
  }

  /// Element `i`, in float arithmetic as the formats define it.
  float value(index_t i) {
    const index_t row = i / codes.extents[2];
    const double block_scale = scale_value<Scheme>(scale(row, i % codes.extents[2] / Scheme::block_size));
    const auto unit = static_cast<float>(block_scale * globals[as_size(row / codes.extents[1])].multiplier());
    return static_cast<float>(value_of(codes.get(i)) * unit);
  }

  struct placed {
    buffer<std::uint8_t> codes;
    buffer<std::uint8_t> scales;
    buffer<fp4::tensor_scale> globals;
    fp4::tensor_view<Scheme, 3> view;

    explicit placed(const tensor& host) : codes(host.codes.memory), scales(host.scales), globals(host.globals) {
      const fp4::view<typename Scheme::scale_type, 1> all_scales(scales.data(), {host.scales.size()});
      if constexpr (Scheme::has_tensor_scale) {
        view = {host.codes.in(codes), all_scales, {globals.data(), {host.globals.size()}}, host.layout};
      } else {
        view = {host.codes.in(codes), all_scales, host.layout};
      }
    }

    [[nodiscard]] testing::AssertionResult equals(const tensor& host) const {
      const auto actual = globals.download();
      for (std::size_t i = 0; i < actual.size(); ++i) {
        if (bits(actual[i]) != bits(host.globals[i]))
          return testing::AssertionFailure() << "tensor scale " << actual[i].multiplier();
      }
      if (auto same = same_bytes(scales.download(), host.scales); !same) return same << " in the scales";
      return same_bytes(codes.download(), host.codes.memory) << " in the codes";
    }
  };
};

inline constexpr std::array all_layouts{scale_layout::row_major, scale_layout::swizzled, scale_layout::swizzled_8x4};

inline scale_layout random_layout(random_source& random) {
  return all_layouts[as_size(random.below(all_layouts.size()))];
}

/// Normal data of any magnitude, with ties, zeros of both signs, outliers, tiny blocks and the odd NaN or infinity.
template <class T>
void fill_awkwardly(window<T>& x, random_source& random) {
  const int range = std::is_same_v<T, f16> ? 22 : 145;
  const double sigma = random.one_in(2)
                           ? 0.02
                           : std::ldexp(1.0, static_cast<int>(random.below(range + std::min(range - 8, 127)) - range));
  const bool hostile = random.one_in(2);
  double local = sigma;
  for (index_t i = 0; i < x.size(); ++i) {
    if (random.one_in(40))
      local = random.one_in(4)   ? sigma * std::ldexp(1.0, -static_cast<int>(random.below(26)))
              : random.one_in(9) ? 0
                                 : sigma;
    double value = random.one_in(4) ? std::round(random.normal() * 8) / 4 * local : random.normal() * local;
    if (hostile && random.one_in(700))
      value =
          std::array{HUGE_VAL, -HUGE_VAL, std::nan(""), -0x1p-149, -0x1p-133, 300 * sigma}[as_size(random.below(6))];
    x.set(i, nearest<T>(value));
  }
}

inline double relative_error(const std::vector<float>& actual, const std::vector<float>& exact) {
  double error = 0;
  double total = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(double{actual[i]} - exact[i], 2);
    total += std::pow(exact[i], 2);
  }
  return std::sqrt(error / total);
}
