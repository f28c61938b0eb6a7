// Presents any part of a block-scaled matrix, and of its wide twin, as the contiguous runs that the loops take.
#pragma once

#include "fp4/cpu/parallel.hpp"
#include "fp4/cpu/planes.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// One matrix of a stack, or a matrix itself.
template <class View>
FP4_INLINE decltype(auto) matrix_of(const View& stack, [[maybe_unused]] i64 index) noexcept {
  if constexpr (View::rank() == 2) {
    return stack;
  } else {
    return stack[index];
  }
}

/// The elements of a tile, padding included.
inline constexpr i64 tile_capacity = 8192;

/// A rectangle of blocks. As a run, its rows follow each other, each padded to whole blocks.
template <class Scheme>
struct block_tile {
  i64 top;
  i64 rows;
  i64 left;  // in elements
  i64 cols;

  [[nodiscard]] i64 first_block() const noexcept { return left / Scheme::block_size; }
  [[nodiscard]] i64 blocks() const noexcept { return block_count<Scheme>(cols); }
  [[nodiscard]] i64 pitch() const noexcept { return blocks() * Scheme::block_size; }
  [[nodiscard]] i64 count() const noexcept { return (rows - 1) * pitch() + cols; }
};

/// The elements of one tile of a matrix, as a run: where they lie if they are one there, and otherwise on the stack.
template <class T>
class element_run {
  using lane = opaque_t<T>;
  using byte = const_like<T, u8>;

 public:
  template <class Element, class Scheme>
  element_run(const view<Element, 2>& matrix, const block_tile<Scheme>& tile) noexcept
      : home_(start_of<const_like<T, lane>>(matrix) + (tile.top * matrix.stride(0) + tile.left * matrix.stride(1))),
        inner_{tile.cols, {matrix.stride(1), 1, 0}},
        outer_{tile.rows, {matrix.stride(0), tile.pitch(), 0}} {
    const bool in_order = (tile.cols == 1 || matrix.stride(1) == 1) &&
                          (tile.rows == 1 || (matrix.stride(0) == tile.cols && tile.cols == tile.pitch()));
    const bool whole_bytes = !home_.is_mid_byte() && (is_const<T> || !(home_ + tile.cols).is_mid_byte());
    direct_ = in_order && whole_bytes;
    // Between its first and last row, a contiguous matrix shares bytes only with itself.
    if (home_.shares_bytes && tile.top != 0 && tile.top + tile.rows != matrix.extent(0) && matrix.is_contiguous())
      home_.shares_bytes = false;
    if constexpr (is_const<T>) {
      if (direct_) return;
      if (tile.cols != tile.pitch())
        std::memset(staged_.bytes, 0, static_cast<u64>(bytes_of<T>(tile.rows * tile.pitch())));
      copy_plane(home_, staged_.template start<lane>(), inner_, outer_);
    }
  }

  byte* bytes() noexcept { return direct_ ? home_.bytes : staged_.bytes; }
  [[nodiscard]] bool is_direct() const noexcept { return direct_; }

  /// Brings what a loop wrote home.
  void commit() noexcept {
    if (direct_) return;
    copy_plane(staged_.template start<const lane>(), home_, {inner_.extent, {1, inner_.step.source, 0}},
               {outer_.extent, {outer_.step.target, outer_.step.source, 0}});
  }

 private:
  stage<bytes_of<T>(tile_capacity)> staged_;
  place<const_like<T, lane>> home_;
  axis inner_;
  axis outer_;
  bool direct_;
};

/// Moves the scales of part of a row between a grid and contiguous bytes. Swizzled scales lie together in fours.
template <bool ToGrid, class Scale, class Byte>
FP4_INLINE void move_scales(const scale_grid<Scale>& grid, i64 row, i64 first, i64 count, Byte* bytes) noexcept {
  const auto move = [&](auto* in_grid, i64 i, u64 size) {
    if constexpr (ToGrid) {
      memcpy(static_cast<void*>(in_grid), bytes + i, size);
    } else {
      memcpy(bytes + i, in_grid, size);
    }
  };
  if (grid.layout == scale_layout::row_major) return move(&grid(row, first), 0, static_cast<u64>(count));
  const i64 head = smaller(count, -(grid.first_block + first) & 3);
  for (i64 i = 0; i < head; ++i) move(&grid(row, first + i), i, 1);
  if (head == count) return;
  Scale* fours = &grid(row, first + head);
  i64 i = head;
  for (; i + 16 <= count; i += 16, fours += 4 * swizzled_scale_step) {
    FP4_ALWAYS_UNROLL
    for (i64 j = 0; j < 4; ++j) move(fours + j * swizzled_scale_step, i + 4 * j, 4);
  }
  for (; i + 4 <= count; i += 4, fours += swizzled_scale_step) move(fours, i, 4);
  for (i64 j = 0; i + j < count; ++j) move(fours + j, i + j, 1);
}

/// The same for a tile, whose rows follow each other in `bytes`. The copies are ones that its stores cannot alias.
template <bool ToGrid, class Scale, class Scheme, class Byte>
void move_tile_scales(const scale_grid<Scale> grid, const block_tile<Scheme> tile, Byte* bytes) noexcept {
  const i64 first = tile.first_block();
  const i64 blocks = tile.blocks();
  const auto move = [&](i64 row, i64 block, i64 pitch, i64 rows, i64 count) {
    auto* const in_grid = reinterpret_cast<const_like<Scale, u8>*>(&grid(tile.top + row, first + block));
    if constexpr (ToGrid) {
      copy_rows<u8>({bytes + row * blocks + block, 0}, blocks, {in_grid, 0}, pitch, rows, count);
    } else {
      copy_rows<u8>({in_grid, 0}, pitch, {bytes + row * blocks + block, 0}, blocks, rows, count);
    }
  };
  if (grid.layout == scale_layout::row_major) return move(0, 0, grid.pitch, tile.rows, blocks);
  if (tile.rows < blocks * 2) {
    for (i64 row = 0; row < tile.rows; ++row)
      move_scales<ToGrid>(grid, tile.top + row, first, blocks, bytes + row * blocks);
    return;
  }
  // Narrow tiles go by columns, where up to 32 rows have their fours in successive 16-byte lines.
  for (i64 row = 0, rows = 0; row < tile.rows; row += rows) {
    rows = smaller(tile.rows - row, 32 - (grid.first_row + tile.top + row) % 32);
    for (i64 block = 0, count = 0; block < blocks; block += count) {
      count = smaller(blocks - block, 4 - (grid.first_block + first + block) % 4);
      move(row, block, 16, rows, count);
    }
  }
}

/// Zeroes the padding of swizzled scales, and maybe other scales of the matrix, so it comes before they are written.
template <class Scheme>
void clear_padding(const scaled_view<Scheme, float4_e2m1fn, 2>& matrix) noexcept {
  const auto grid = matrix.grid();
  if (grid.layout == scale_layout::row_major || matrix.qdata().empty()) return;
  // A shard that has only part of a tile must leave the rest of it alone.
  if ((grid.first_row | grid.padded_rows) % 128 != 0 || (grid.first_block | grid.padded_blocks) % 4 != 0)
    return matrix.zero_padding();
  for (i64 top = 0; top < grid.padded_rows; top += 128) {
    const i64 first = top + 128 > matrix.rows() ? 0 : matrix.blocks_per_row() / 4 * 4;
    if (first != grid.padded_blocks)
      std::memset(static_cast<void*>(&grid(top, first)), 0, static_cast<u64>(128 * (grid.padded_blocks - first)));
  }
}

/// The scales of one tile, as `element_run` has its elements.
template <class Scale, class Scheme>
class scale_run {
 public:
  scale_run(const scale_grid<Scale>& grid, const block_tile<Scheme>& tile) noexcept
      : grid_(grid),
        tile_(tile),
        direct_(grid.layout == scale_layout::row_major && (tile.rows == 1 || grid.pitch == tile.blocks())) {
    if constexpr (is_const<Scale>) move<false>();
  }

  const_like<Scale, u8>* bytes() noexcept {
    return direct_ ? reinterpret_cast<const_like<Scale, u8>*>(&grid_(tile_.top, tile_.first_block())) : staged_.bytes;
  }

  void commit() noexcept { move<true>(); }

 private:
  template <bool ToGrid>
  void move() noexcept {
    if (!direct_) move_tile_scales<ToGrid>(grid_, tile_, staged_.bytes);
  }

  stage<tile_capacity / Scheme::block_size> staged_;
  const scale_grid<Scale> grid_;
  const block_tile<Scheme> tile_;
  bool direct_;
};

/// Calls `body(tile)` for tiles that cover a matrix, from several threads if it is large. Their shape suits the
/// strides of `wide`. With `linear`, positions in a tile's run advance as row-major indices do.
template <class Scheme, class T, class Body>
void for_each_tile(const view<T, 2>& wide, bool may_split, bool linear, Body body) noexcept {
  if (wide.empty()) return;
  const i64 rows = wide.extent(0);
  const i64 cols = wide.extent(1);
  const i64 pitch = block_count<Scheme>(cols) * Scheme::block_size;
  // Rows go together if they are dense, or so short that copying beats a call for each.
  const bool dense = cols == pitch && pitch <= tile_capacity && wide.stride(0) == cols;
  const i64 tile_rows = dense || (cols < 512 && (cols == pitch || !linear)) ? tile_capacity / pitch : 1;
  const i64 tile_cols = tile_capacity / tile_rows / Scheme::block_size * Scheme::block_size;
  const i64 across = divide_up(cols, tile_cols);

  split_among_threads(
      divide_up(rows, tile_rows) * across, 1, may_split ? wide.size() : 0, ranges::share_bytes,
      [&](i64 begin, i64 end) {
        i64 top = begin / across * tile_rows;
        i64 left = begin % across * tile_cols;
        for (i64 i = begin; i < end; ++i) {
          body(block_tile<Scheme>{top, smaller(tile_rows, rows - top), left, smaller(tile_cols, cols - left)});
          left += tile_cols;
          if (left < cols) continue;
          left = 0;
          top += tile_rows;
        }
        finish_streaming();
      });
}

/// Whether threads may write different tiles of these codes at once: no byte holds elements of two rows, or the rows
/// are dense and so only tiles that follow each other meet.
inline bool tiles_keep_apart(const view<float4_e2m1fn, 2>& codes) noexcept {
  if (codes.stride(1) != 1) return false;
  const bool rows_share_bytes =
      (codes.offset() != 0 || codes.stride(0) % 2 != 0) && absolute(codes.stride(0)) <= codes.extent(1);
  return !rows_share_bytes || codes.stride(0) > 0;
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
