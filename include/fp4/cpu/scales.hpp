// Copying block scales between their layout and row-major bytes.
#pragma once

#include "fp4/cpu/copy_tile.hpp"
#include "fp4/view/scaled_view.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Copies `count` pieces of `Size` scales that lie a step apart.
template <int Size>
FP4_INLINE void copy_spaced(const u8* source, i64 source_step, u8* target, i64 target_step, i64 count) noexcept {
  i64 i = 0;
  for (; i + 4 <= count; i += 4) {
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < 4; ++j) memcpy(target + (i + j) * target_step, source + (i + j) * source_step, Size);
  }
  for (; i < count; ++i) memcpy(target + i * target_step, source + i * source_step, Size);
}

/// Copies the scales of `blocks`, a tile counted in blocks, from a const grid to rows of bytes that start `pitch`
/// apart, or from those to a mutable grid.
template <class Scale, class Byte>
FP4_NOINLINE void copy_scales(const scale_grid<Scale> grid, const tile blocks, Byte* bytes, i64 pitch) noexcept {
  // `count` pieces of `size` bytes, from block `col` of `row` on.
  const auto copy = [&](i64 row, i64 col, i64 grid_step, i64 bytes_step, i64 count, i64 size) {
    auto* const stored = reinterpret_cast<const_like<Scale, u8>*>(&grid(blocks.top + row, blocks.left + col));
    Byte* const plain = bytes + row * pitch + col;
    const auto copy_pieces = [&](const u8* from, i64 from_step, u8* to, i64 to_step) {
      if (size == scale_group) return copy_spaced<scale_group>(from, from_step, to, to_step, count);
      if (size == 1) return copy_spaced<1>(from, from_step, to, to_step, count);
      copy_short_rows(from, from_step, to, to_step, count, size);
    };
    if constexpr (is_const<Scale>) {
      copy_pieces(stored, grid_step, plain, bytes_step);
    } else {
      copy_pieces(plain, bytes_step, stored, grid_step);
    }
  };
  if (grid.block_stride != 1 || grid.sharing_bits != 0) {
    const i64 size = grid.block_stride == 1 ? blocks.cols : 1;
    for (i64 row = 0; row < blocks.rows; ++row)
      copy(row, 0, grid.block_stride, 1, grid.block_stride == 1 ? 1 : blocks.cols, size);
    return;
  }
  const scale_tile layout = tile_of(grid.layout);
  // Rows are evenly spaced, but in a tiled layout only for as long as they take successive lines of a tile.
  for (i64 row = 0, rows = 0; row < blocks.rows; row += rows) {
    const i64 line = (grid.first_row + blocks.top + row) & (layout.lines() - 1);
    rows = layout.is_padded() ? smaller(blocks.rows - row, layout.lines() - line) : blocks.rows;
    for (i64 col = 0, cols = 0; col < blocks.cols; col += cols) {
      const i64 lead = (grid.first_block + blocks.left + col) % scale_group;
      const i64 groups = (blocks.cols - col) / scale_group;
      if (!layout.is_padded()) {
        cols = blocks.cols;
        copy(row, col, grid.pitch, pitch, rows, cols);
      } else if (lead == 0 && groups > rows) {  // a wide tile goes along each row, from group to group
        cols = groups * scale_group;
        for (i64 i = 0; i < rows; ++i) copy(row + i, col, layout.group_step(), scale_group, groups, scale_group);
      } else {  // and any other down the rows, with one group of each
        cols = smaller(blocks.cols - col, scale_group - lead);
        copy(row, col, layout.line_step(), pitch, rows, cols);
      }
    }
  }
}

/// The scales of a tile as the loops take them: where they lie if they are a run there, and otherwise on the stack, in
/// rows that start `pitch` apart. Const ones are read at once. Mutable ones go home with `commit`.
template <class Scale, i64 Capacity>
class staged_scales {
 public:
  /// Without `may_stay`, they go to the stack in any case, and the bytes between the rows are zero.
  FP4_INLINE staged_scales(const scale_grid<Scale>& grid, const tile& blocks, i64 pitch, bool may_stay = true) noexcept
      : grid_(grid), blocks_(blocks), pitch_(pitch), in_place_(may_stay && grid.is_run(blocks.rows, pitch)) {
    if constexpr (is_const<Scale>) {
      if (!may_stay) std::memset(stage_.bytes, 0, Capacity);  // a stray NaN would make a SIMD loop take its slow path
      if (!in_place_) copy_scales(grid_, blocks_, stage_.bytes, pitch_);
    }
  }

  [[nodiscard]] FP4_INLINE const_like<Scale, u8>* bytes() noexcept {
    return in_place_ ? reinterpret_cast<const_like<Scale, u8>*>(&grid_(blocks_.top, blocks_.left)) : stage_.bytes;
  }

  FP4_INLINE void commit() noexcept {
    if (!in_place_) copy_scales(grid_, blocks_, static_cast<const u8*>(stage_.bytes), pitch_);
  }

 private:
  stage<Capacity> stage_;
  const scale_grid<Scale>& grid_;
  tile blocks_;
  i64 pitch_;
  bool in_place_;
};

/// Zeroes the padding of a matrix's scales. It clears whole scale tiles, so call it before writing the scales.
template <class Scheme>
FP4_NOINLINE void clear_padding(const tensor_view<Scheme>& matrix) noexcept {
  const auto grid = matrix.grid();
  const scale_tile layout = tile_of(grid.layout);
  // A shard that has only part of a scale tile must leave the rest of it alone.
  if (((grid.first_row | grid.padded_rows) & (layout.rows() - 1)) != 0 ||
      (grid.first_block | grid.padded_blocks) % scale_group != 0)
    return matrix.zero_padding();
  for (i64 top = 0; top < grid.padded_rows; top += layout.rows()) {
    const i64 first = top + layout.rows() > matrix.rows() ? 0 : matrix.blocks_per_row() & -scale_group;
    if (first != grid.padded_blocks)
      std::memset(static_cast<void*>(&grid(top, first)), 0,
                  static_cast<u64>(layout.rows() * (grid.padded_blocks - first)));
  }
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
