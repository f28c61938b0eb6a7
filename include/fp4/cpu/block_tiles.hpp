// The tiles of a block-scaled matrix and of its values.
//
// The loops follow the values, which are several times the size of the codes. Usually a tile is then one run, in which
// each row is padded to whole blocks. If the values are transposed, the loops take a `column_tile` instead, and
// go down its columns.
#pragma once

#include "fp4/cpu/scales.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// The elements of a tile that is a run, padding included.
inline constexpr i64 run_capacity = 8192;

/// One matrix of a stack, or a matrix itself.
template <class Scaled>
FP4_INLINE decltype(auto) matrix_in(const Scaled& stack, [[maybe_unused]] i64 index) noexcept {
  if constexpr (Scaled::rank() == 2) {
    return stack;
  } else {
    return stack[index];
  }
}

template <class Scheme>
struct block_tile : tile {
  bool by_columns;

  [[nodiscard]] tile in_blocks() const noexcept {
    return {top, left / Scheme::block_size, rows, block_count<Scheme>(cols)};
  }
  /// As a run: the distance between its rows, and its length.
  [[nodiscard]] i64 pitch() const noexcept { return pad_to(cols, Scheme::block_size); }
  [[nodiscard]] i64 count() const noexcept { return (rows - 1) * pitch() + cols; }

  /// Whether this tile of a matrix is that run as it lies. A loop may not write a half byte at its end.
  template <class T>
  [[nodiscard]] bool is_run_in(const matrix_ref<T>& own) const noexcept {
    return own.is_dense() && (rows == 1 || cols == pitch()) && !own.start.is_mid_byte() &&
           (is_const<T> || !own.at(0, cols).is_mid_byte());
  }
};

/// A tile of the values, or of any matrix that is not to be transposed.
template <class T>
struct staged_values : staged_tile<T, run_capacity> {
  template <class Scheme>
  FP4_INLINE staged_values(const matrix_ref<T>& matrix, const block_tile<Scheme>& area) noexcept
      : staged_tile<T, run_capacity>(matrix.part(area), area.pitch(),
                                     area.by_columns || area.is_run_in(matrix.part(area))) {}
};

/// A tile's codes and scales. `Code` is const for reading.
template <class Scheme, class Code>
struct staged_blocks {
  using scale_type = const_like<Code, typename Scheme::scale_type>;
  static constexpr i64 capacity = column_tile_rows * column_tile_cols<Scheme>;

  staged_tile<Code, capacity> codes;
  staged_scales<scale_type, capacity / Scheme::block_size> scales;

  FP4_INLINE staged_blocks(const matrix_ref<Code>& own_codes, const scale_grid<scale_type>& grid,
                           const block_tile<Scheme>& area) noexcept
      : codes(area.by_columns ? own_codes.transposed() : own_codes, area.by_columns ? column_tile_rows : area.pitch(),
              !area.by_columns && area.is_run_in(own_codes)),
        scales(grid, area.in_blocks(), area.by_columns ? column_tile_blocks<Scheme> : area.in_blocks().cols,
               !area.by_columns) {}
};

template <class T>
FP4_INLINE bool is_transposed(const matrix_ref<T>& values) noexcept {
  return values.row_stride == 1 && values.col_stride != 1;
}

template <class T>
FP4_INLINE bool suits_columns(const matrix_ref<T>& values) noexcept {
  return is_transposed(values) && values.rows >= 16;
}

/// What a traversal has to keep to.
struct tile_rules {
  bool takes_columns = false;  ///< Whether the operation has a loop for a `column_tile`.
  bool needs_indices = false;  ///< Stochastic rounding needs positions in a run to advance as row-major indices do.
};

template <class Scheme, class T>
FP4_INLINE tile_shape shape_of_runs(const matrix_ref<T>& values, bool needs_indices) noexcept {
  const i64 pitch = pad_to(values.cols, Scheme::block_size);
  const bool unpadded = values.cols == pitch;
  // Rows go together if they are dense, or so short that copying beats a call for each.
  const bool joins_rows = (unpadded && pitch <= run_capacity && values.row_stride == pitch) ||
                          (values.cols < 512 && (unpadded || !needs_indices));
  return joins_rows && values.rows > 1 ? tile_shape{run_capacity / pitch, pitch} : tile_shape{1, run_capacity};
}

/// Calls `body(area, blocks)` for tiles that cover a matrix which is not empty, from several threads if it is large.
/// Their shape suits the strides of `values`. If the matrix is mutable, `body` fills `blocks`, and this stores them.
template <class Scheme, class Code, class T, class Body>
FP4_INLINE void for_each_block_tile(const scaled_view<Scheme, Code, 2>& matrix, const matrix_ref<T>& values,
                                    tile_rules rules, const Body& body) noexcept {
  const auto grid = matrix.grid();
  if constexpr (!is_const<Code>) {
    if (grid.padded_rows != values.rows || grid.padded_blocks != matrix.blocks_per_row()) clear_padding<Scheme>(matrix);
  }
  const bool by_columns = rules.takes_columns && suits_columns(values);
  const tile_shape shape = by_columns ? tile_shape{column_tile_rows, column_tile_cols<Scheme>}
                                      : shape_of_runs<Scheme>(values, rules.needs_indices);
  for_each_part(1, values.rows, values.cols, [&](i64 /*index*/, const tile& part) {
    auto codes = matrix_of<Code>(matrix.qdata()).part(part);
    if constexpr (!is_const<Code>) codes = codes.claimed();
    // A part that has only some columns cannot join its rows and keep their indices.
    const i64 rows = by_columns || part.cols == values.cols ? shape.rows : 1;
    for_each_tile(part.rows, part.cols, {rows, shape.cols}, [&](const tile& own) {
      const block_tile<Scheme> area{{part.top + own.top, part.left + own.left, own.rows, own.cols}, by_columns};
      staged_blocks<Scheme, Code> blocks(codes.part(own), grid, area);
      body(area, blocks);
      if constexpr (!is_const<Code>) {
        blocks.codes.commit();
        blocks.scales.commit();
      }
    });
    if constexpr (is_const<Code>) finish_streaming();
  });
}

/// Calls `body(blocks, bytes)` with the scales of tiles that cover a matrix which is not empty. `blocks` counts in
/// blocks, and its rows follow each other in `bytes`.
template <class Scheme, class Body>
void for_each_scale_tile(const const_tensor_view<Scheme>& matrix, const Body& body) noexcept {
  constexpr i64 capacity = 4096;
  const auto grid = matrix.grid();
  const i64 cols = smaller(matrix.blocks_per_row(), capacity);
  for_each_tile(matrix.rows(), matrix.blocks_per_row(), {capacity / cols, cols}, [&](const tile& blocks) {
    staged_scales<const typename Scheme::scale_type, capacity> scales(grid, blocks, blocks.cols);
    body(blocks, scales.bytes());
  });
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
