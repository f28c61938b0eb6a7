// quantize and dequantize where the wide matrix is transposed, so that its blocks run down the columns of memory.
//
// The wide side is used as it lies. It is the codes and scales, a few bits for each element, that are transposed.
#pragma once

#include "fp4/cpu/tiles.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class T>
bool has_column_blocks(const view<T, 2>& wide) noexcept {
  return wide.stride(0) == 1 && wide.stride(1) != 1 && wide.extent(0) >= 32 && wide.extent(1) != 0;
}

/// The codes and scales of up to `column_capacity` rows and `side` columns, transposed on the stack.
template <class Scheme>
class column_tile {
  using code = float4_e2m1fn;

 public:
  static constexpr i64 side = tile_side<code>;

  /// A loop reads the scales of whole steps, and stray bytes among them could send it the slow way.
  column_tile() noexcept { std::memset(scales_.bytes, 0, sizeof scales_); }

  /// Fetches a tile from a const matrix, or brings it home to a mutable one.
  template <class Element>
  void exchange(const scaled_view<Scheme, Element, 2>& matrix, const block_tile<Scheme>& tile) noexcept {
    const view<Element, 2> qdata = matrix.qdata();
    const auto home = start_of<Element>(qdata) + (tile.top * qdata.stride(0) + tile.left * qdata.stride(1));
    const auto grid = matrix.grid();
    const i64 blocks = tile.blocks();
    stage<column_capacity * side / Scheme::block_size> by_row;
    if constexpr (is_const<Element>) {
      copy_plane(home, codes_.template start<code>(), {tile.rows, {qdata.stride(0), 1, 0}},
                 {tile.cols, {qdata.stride(1), column_capacity, 0}});
      move_tile_scales<false>(grid, tile, by_row.bytes);
      copy_plane(by_row.template start<const u8>(), scales_.template start<u8>(), {tile.rows, {blocks, 1, 0}},
                 {blocks, {1, column_capacity, 0}});
    } else {
      copy_plane(codes_.template start<const code>(), home, {tile.cols, {column_capacity, qdata.stride(1), 0}},
                 {tile.rows, {1, qdata.stride(0), 0}});
      copy_plane(scales_.template start<const u8>(), by_row.template start<u8>(), {blocks, {column_capacity, 1, 0}},
                 {tile.rows, {1, blocks, 0}});
      move_tile_scales<true>(grid, tile, by_row.bytes);
    }
  }

  /// Calls `body(blocks, column)` for each column of blocks of the tile, where `column` is that of its first element.
  template <class T, class Body>
  void for_each_block_column(const view<T, 2>& wide, const block_tile<Scheme>& tile, Body body) noexcept {
    using lane = const_like<T, opaque_t<T>>;
    for (i64 col = 0; col < tile.cols; col += Scheme::block_size) {
      const auto first = start_of<lane>(wide) + (tile.top + (tile.left + col) * wide.stride(1));
      body(
          column_blocks<const_like<T, u8>, conditional_t<is_const<T>, u8, const u8>>{
              first.bytes, bytes_of<T>(tile.cols > 1 ? wide.stride(1) : 0), codes_.bytes + col * column_capacity / 2,
              scales_.bytes + col / Scheme::block_size * column_capacity,
              smaller<i64>(Scheme::block_size, tile.cols - col), tile.rows},
          tile.left + col);
    }
  }

 private:
  stage<side * column_capacity / 2> codes_;
  stage<side / Scheme::block_size * column_capacity> scales_;
};

/// Calls `body(staged, tile)` for tiles that cover a matrix. A thread gets whole rows.
template <class Scheme, class T, class Body>
void for_each_column_tile(const view<T, 2>& wide, bool may_split, Body body) noexcept {
  constexpr i64 side = column_tile<Scheme>::side;
  split_among_threads(wide.extent(0), side, may_split ? wide.size() : 0, ranges::share_bytes, [&](i64 begin, i64 end) {
    column_tile<Scheme> staged;
    for (i64 top = begin; top < end; top += column_capacity) {
      for (i64 left = 0; left < wide.extent(1); left += side)
        body(staged, {top, smaller(column_capacity, end - top), left, smaller(side, wide.extent(1) - left)});
    }
  });
}

template <class T, class Scheme, class Recipe, class Rounding>
void quantize_transposed(const view<const T, 2>& source, const scaled_view<Scheme, float4_e2m1fn, 2>& target,
                         const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding, i64 first_index,
                         traffic hint) noexcept {
  const i64 cols = source.extent(1);
  for_each_column_tile<Scheme>(
      source, tiles_keep_apart(target.qdata()), [&](column_tile<Scheme>& staged, const block_tile<Scheme>& tile) {
        staged.for_each_block_column(source, tile, [&](const auto& blocks, i64 col) {
          const counter at{first_index + tile.top * cols + col, cols};
          dispatch([&](auto set) { quantize_columns<lane_t<format_of<T>>>(set, rule, rounding, blocks, at, hint); });
        });
        staged.exchange(target, tile);
      });
}

template <class Scheme, class T>
void dequantize_transposed(const scaled_view<Scheme, const float4_e2m1fn, 2>& source, const view<T, 2>& target,
                           traffic hint) noexcept {
  const tensor_scale global = source.tensor_scale();
  for_each_column_tile<Scheme>(target, true, [&](column_tile<Scheme>& staged, const block_tile<Scheme>& tile) {
    staged.exchange(source, tile);
    staged.for_each_block_column(target, tile, [&](const auto& blocks, i64 /*col*/) {
      dispatch([&](auto set) { dequantize_columns<lane_t<format_of<T>>, Scheme>(set, global, blocks, hint); });
    });
  });
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
