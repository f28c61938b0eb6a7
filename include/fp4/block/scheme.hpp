// The two block-scaled schemes, NVFP4's tensor scale, and the layouts of block scales.
#pragma once

#include "fp4/core/exact.hpp"

FP4_BEGIN_NAMESPACE

/// value = code * (block scale * tensor scale), with an e4m3 scale for every 16 elements of a row.
struct nvfp4 {
  using scale_type = float8_e4m3fn;
  static constexpr int block_size = 16;
  static constexpr bool has_tensor_scale = true;
};

/// value = code * block scale, with a power of two for every 32 elements of a row.
struct mxfp4 {
  using scale_type = float8_e8m0fnu;
  static constexpr int block_size = 32;
  static constexpr bool has_tensor_scale = false;
};

namespace detail {

template <class T>
concept block_scheme = is_one_of<T, nvfp4, mxfp4>;

template <class Scheme>
FP4_ANY_TARGET consteval bool check_scheme() noexcept {
  static_assert(block_scheme<Scheme>, "the schemes are fp4::nvfp4 and fp4::mxfp4");
  return true;
}

inline constexpr float largest_code = 6.0F;
inline constexpr float largest_e4m3 = 448.0F;
inline constexpr float largest_float = 0x1.FFFFFEp127F;

FP4_HOST_DEVICE constexpr float times(float a, float b) noexcept { return exactly<operation::multiply>(a, b); }
FP4_HOST_DEVICE constexpr float over(float a, float b) noexcept { return exactly<operation::divide>(a, b); }

}  // namespace detail

/// NVFP4's scale for a whole tensor. In memory it is one float, the multiplier. Checkpoints disagree on which number
/// they store, so it is made only by naming that. By default it is zero, which means
/// that it is not set: `quantize` can fill it in, and what would read it fails as for any invalid one.
class tensor_scale {
 public:
  FP4_INLINE constexpr tensor_scale() noexcept = default;

  /// ModelOpt's `weight_scale_2`, torchao's `per_tensor_scale`.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_multiplier(float multiplier) noexcept {
    tensor_scale result;
    result.multiplier_ = multiplier;
    return result;
  }

  /// compressed-tensors' `weight_global_scale`, and what vLLM's and FlashInfer's quantizers take.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_divisor(float divisor) noexcept {
    return from_multiplier(detail::over(1.0F, divisor));
  }

  /// The tensor's largest magnitude, which TransformerEngine stores. It gets the largest code under the largest
  /// block scale. A tensor of zeros gets a multiplier of 1.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_amax(float amax) noexcept {
    const float multiplier = detail::over(amax, detail::largest_code * detail::largest_e4m3);
    return from_multiplier(detail::magnitude_of<e8m23>(detail::exact_bits(multiplier)) == 0 ? 1.0F : multiplier);
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr float multiplier() const noexcept { return multiplier_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr float divisor() const noexcept { return detail::over(1.0F, multiplier_); }

  /// Whether it is positive and finite.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_valid() const noexcept {
    return detail::exact_bits(multiplier_) - 1 < e8m23::max_finite;
  }

 private:
  float multiplier_ = 0.0F;
};

namespace detail {

/// Stands in where a scheme has none.
FP4_HOST_DEVICE constexpr tensor_scale unit_tensor_scale() noexcept { return tensor_scale::from_multiplier(1.0F); }

FP4_HOST_DEVICE constexpr bool is_unset(tensor_scale scale) noexcept { return exact_bits(scale.multiplier()) == 0; }

}  // namespace detail

enum class scale_layout {
  row_major,
  /// Tiles of 128 rows by 4 blocks, padded with zeros, as cuBLAS and CUTLASS read them.
  swizzled,
};

/// The number of blocks in a row. The last may be short.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t block_count(index_t cols) noexcept {
  return detail::divide_up(cols, Scheme::block_size);
}

/// The rows and blocks that have a scale byte, padding included.
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t padded_rows(index_t rows, scale_layout layout) noexcept {
  return layout == scale_layout::swizzled ? detail::divide_up(rows, 128) * 128 : rows;
}
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t padded_blocks(index_t blocks, scale_layout layout) noexcept {
  return layout == scale_layout::swizzled ? detail::divide_up(blocks, 4) * 4 : blocks;
}

/// The size of a matrix's scale buffer.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t scale_count(index_t rows, index_t cols,
                                                            scale_layout layout = scale_layout::row_major) noexcept {
  return padded_rows(rows, layout) * padded_blocks(block_count<Scheme>(cols), layout);
}

namespace detail {
/// The distance between the fours of scales in one swizzled row: a tile's size.
inline constexpr int swizzled_scale_step = 512;
}  // namespace detail

/// Where the scale of a block lies, in a matrix with `blocks_per_row` blocks in each row.
///
/// A swizzled tile is 32 lines of 16 bytes. Line i has the four scales of rows i, i + 32, i + 64 and i + 96.
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t scale_offset(index_t row, index_t block, index_t blocks_per_row,
                                                             scale_layout layout) noexcept {
  if (layout == scale_layout::row_major) return row * blocks_per_row + block;
  const index_t tile = (row >> 7) * ((blocks_per_row + 3) >> 2) + (block >> 2);
  const auto in_tile = static_cast<int>(row);
  return tile * detail::swizzled_scale_step +
         ((in_tile & 31) * 16 + (in_tile >> 5 & 3) * 4 + static_cast<int>(block & 3));
}

FP4_END_NAMESPACE
