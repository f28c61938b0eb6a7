// How every CPU operation goes through a matrix: each thread gets a part of it, and cuts that into tiles.
#pragma once

#include "fp4/arch/fpu.hpp"
#include "fp4/cpu/caches.hpp"
#include "fp4/cpu/parallel.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Calls `body(index, part)` for parts that cover `count` matrices, from several threads if they are large. Parts are
/// cut at multiples of `RowGranule` rows, or of 128 columns, so that they seldom share a byte and never a block.
template <int RowGranule = 2, class Body>
FP4_INLINE void for_each_part(i64 count, i64 rows, i64 cols, const Body& body) noexcept {
  // The cut goes through the outermost dimension that is long enough, or else the longest.
  const auto suits = [](i64 extent, i64 inner) { return extent >= smaller<i64>(inner, 1024); };
  const bool by_matrices = suits(count, larger(rows, cols));
  const bool by_rows = !by_matrices && suits(rows, cols);
  const bool by_cols = !by_matrices && !by_rows;
  const i64 extent = by_matrices ? count : by_rows ? rows : cols;
  split_among_threads(extent, by_cols || extent >= 4096 ? 128 : RowGranule, count * rows * cols,
                      [&](i64 begin, i64 end) {
                        const tile part{by_rows ? begin : 0, by_cols ? begin : 0, by_rows ? end - begin : rows,
                                        by_cols ? end - begin : cols};
                        for (i64 index = by_matrices ? begin : 0; index < (by_matrices ? end : count); ++index)
                          body(index, part);
                      });
}

struct tile_shape {
  i64 rows;
  i64 cols;
};

/// Calls `body(tile)` for tiles that cover `rows` by `cols` elements, in row-major order. The last ones may be smaller.
template <class Body>
FP4_INLINE void for_each_tile(i64 rows, i64 cols, tile_shape shape, const Body& body) noexcept {
  for (i64 top = 0; top < rows; top += shape.rows) {
    for (i64 left = 0; left < cols; left += shape.cols)
      body(tile{top, left, smaller(shape.rows, rows - top), smaller(shape.cols, cols - left)});
  }
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
