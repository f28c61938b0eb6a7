// Where block scales lie. Each layout is a line in `tile_of`, and all else is derived from that.
#pragma once

#include "fp4/block/scheme.hpp"

namespace FP4_NAMESPACE {

enum class scale_layout {
  row_major,
  /// Tiles of 128 rows by 4 blocks, padded with zeros, as cuBLAS and CUTLASS read them.
  swizzled,
  /// Tiles of 8 rows by 4 blocks, padded with zeros, as TensorRT-LLM and FlashInfer have them.
  swizzled_8x4,
};

namespace detail {

/// Unless they have a stride, the scales of four consecutive blocks of a row lie together, as a "group".
inline constexpr int scale_group = 4;

/// The rows after which every layout repeats. No scale tile has more.
inline constexpr int period_rows = 128;

/// A scale tile has a group from each of `rows` rows. Tiles follow each other in row-major order, and a matrix is
/// padded to whole ones, unless they have only one row. A tile is stored as `lines` lines, of which line i has the
/// groups of rows i, i + lines, i + 2 * lines and so on. Both numbers are powers of two, and `lines` equals `rows` if
/// the rows lie in their own order.
class scale_tile {
 public:
  FP4_HOST_DEVICE constexpr scale_tile(int rows, int lines) noexcept
      : row_bits_(floor_log2(rows)), line_bits_(floor_log2(lines)) {}

  [[nodiscard]] FP4_HOST_DEVICE constexpr int rows() const noexcept { return 1 << row_bits_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr int lines() const noexcept { return 1 << line_bits_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_padded() const noexcept { return row_bits_ != 0; }
  /// The distance from a row's group to its next one, and to that of the next row in the same `lines` rows.
  [[nodiscard]] FP4_HOST_DEVICE constexpr int group_step() const noexcept { return scale_group << row_bits_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr int line_step() const noexcept { return group_step() >> line_bits_; }

  /// A scale's offset is the sum of these two. `pitch` is the number of blocks in a padded row.
  [[nodiscard]] FP4_HOST_DEVICE constexpr i64 row_offset(i64 row, i64 pitch) const noexcept {
    const int in_tile = static_cast<int>(row) & (rows() - 1);
    return (row - in_tile) * pitch + ((in_tile & (lines() - 1)) * line_step() + (in_tile >> line_bits_) * scale_group);
  }
  [[nodiscard]] FP4_HOST_DEVICE constexpr i64 block_offset(i64 block) const noexcept {
    return ((block & -scale_group) << row_bits_) + (block & (scale_group - 1));
  }

 private:
  int row_bits_;
  int line_bits_;
};

FP4_HOST_DEVICE constexpr scale_tile tile_of(scale_layout layout) noexcept {
  if (layout == scale_layout::swizzled) return {128, 32};
  if (layout == scale_layout::swizzled_8x4) return {8, 8};
  return {1, 1};
}

/// False for a number that was cast to the enum.
FP4_HOST_DEVICE constexpr bool is_known(scale_layout layout) noexcept {
  return layout == scale_layout::row_major || tile_of(layout).is_padded();
}

/// `count` rounded up to a multiple of a power of two.
FP4_HOST_DEVICE constexpr i64 pad_to(i64 count, int multiple) noexcept { return (count + multiple - 1) & -multiple; }

}  // namespace detail

/// The rows and blocks that have a scale byte, padding included.
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t padded_rows(index_t rows, scale_layout layout) noexcept {
  return detail::pad_to(rows, detail::tile_of(layout).rows());
}
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t padded_blocks(index_t blocks, scale_layout layout) noexcept {
  return detail::tile_of(layout).is_padded() ? detail::pad_to(blocks, detail::scale_group) : blocks;
}

/// The size of a matrix's scale buffer.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t scale_count(index_t rows, index_t cols,
                                                            scale_layout layout = scale_layout::row_major) noexcept {
  return padded_rows(rows, layout) * padded_blocks(block_count<Scheme>(cols), layout);
}

/// Where the scale of a block lies, in a matrix with `blocks_per_row` blocks in each row.
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t scale_offset(index_t row, index_t block, index_t blocks_per_row,
                                                             scale_layout layout) noexcept {
  const detail::scale_tile tile = detail::tile_of(layout);
  if (!tile.is_padded()) return row * blocks_per_row + block;
  return tile.row_offset(row, padded_blocks(blocks_per_row, layout)) + tile.block_offset(block);
}

/// The block scales of one matrix, or of a window of one.
template <class Scale>
struct scale_grid {
  Scale* data;
  scale_layout layout;
  index_t pitch;  ///< Row-major: the distance between rows. Tiled: the blocks in a row of the whole matrix.
  index_t first_row;
  index_t first_block;
  /// The rows and blocks to write: those of the window, and the padding beyond it if it reaches the matrix's edge.
  index_t padded_rows;
  index_t padded_blocks;
  // Only row-major scales have other values here.
  index_t block_stride = 1;
  int sharing_bits = 0;  ///< 2^this rows of codes share a row of scales.

  FP4_HOST_DEVICE constexpr Scale& operator()(index_t row, index_t block) const noexcept {
    return data[offset_of(first_row + row, first_block + block)];
  }

  /// Where the scale of a block of the whole matrix lies.
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t offset_of(index_t row, index_t block) const noexcept {
    if (detail::tile_of(layout).is_padded()) return scale_offset(row, block, pitch, layout);
    return (row >> sharing_bits) * pitch + block * block_stride;
  }

  /// Whether the scales of `rows` by `blocks` follow each other in row-major order.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_run(index_t rows, index_t blocks) const noexcept {
    return !detail::tile_of(layout).is_padded() && block_stride == 1 &&
           (rows == 1 || (pitch == blocks && sharing_bits == 0));
  }
};

}  // namespace FP4_NAMESPACE
