// How a warp of matvec loads its fragments of weights, a step ahead of their use.
//
// A reader has the rows from `top` on, and in each step the columns from `offset` on. `fetch(i)` starts the loads of
// step i, for each i in turn, and `take` waits for them. Weights outside the matrix are finite, unless their row has a
// NaN or is outside it too.
#pragma once

#include "fp4/gpu/matvec_plan.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// Whether rows are whole, aligned chunks, and a lane's scales in a row can be read at once.
template <class Scheme>
bool has_plain_chunks(const const_tensor_view<Scheme>& weights) noexcept {
  using code = const element_t<Scheme>;
  const auto& codes = weights.qdata();
  const auto& grid = weights.grid();
  if (codes.empty() || grid.block_stride != 1 || codes.stride(1) != 1 || codes.stride(0) % lane_cols != 0 ||
      weights.cols() % lane_cols != 0)
    return false;
  const bool row_major = !tile_of(grid.layout).is_padded();
  const bool paired = address_of(&grid(0, 0)) % 2 == 0 && (row_major ? grid.pitch : grid.first_block) % 2 == 0;
  return bits_past<widest_chunk>(start_of<code>(codes)) == 0 && (Scheme::block_size == lane_cols || paired);
}

/// A lane's two rows of each of a warp's fragments, which lie below or beside each other.
template <class Scheme, class Codes, warp_shape Shape>
using stored_fragments = array<array<stored_row<Scheme, Codes>, 2>, Shape.height * Shape.width>;

/// `Plain` says that the matrix `has_plain_chunks`.
template <class Weights, warp_shape Shape, bool Plain>
class weight_reader {
  using scheme = Weights::scheme;
  using code = element_t<scheme>;
  using row = stored_row<scheme>;
  using scale_bits = uint_t<8 * size_of<decltype(row::scales)>>;
  static constexpr int rows = 2 * Shape.height;
  static constexpr int scales_per_lane = lane_cols / scheme::block_size;
  static constexpr int pieces = lane_cols / chunk_lanes<code>;

 public:
  using fragments = stored_fragments<scheme, vec<code, 8>, Shape>;

  FP4_DEVICE weight_reader(const Weights& weights, i64 top, int offset, const step_range& steps) noexcept
      : stride_(Plain ? 1 : weights.qdata().stride(1)),
        row_stride_(weights.qdata().stride(0)),
        scale_stride_(Plain ? 1 : weights.grid().block_stride),
        group_step_(tile_of(weights.layout()).group_step()),
        step_bits_(steps.bits),
        offset_(offset + col_in_fragment()),
        cols_(weights.cols()) {
    const i64 col = steps.col_of(steps.first) + offset_;
    FP4_UNROLL
    for (int across = 0; across < Shape.width; ++across)
      ends_[across] = steps.end_for(offset_ + across * fragment_cols, cols_);
    const i64 first_row = top + row_in_fragment();
    rows_left_ = static_cast<int>(smaller<i64>(weights.rows() - first_row, 8 * rows));
    codes_ = start_of<const code>(weights.qdata()) + (first_row * row_stride_ + col * stride_);
    const i64 block = col / scheme::block_size;
    const auto grid = weights.grid();
    to_second_scale_ =
        (grid.first_block + block) % scale_group == scale_group - 1 ? group_step_ - (scale_group - 1) : 1;
    FP4_UNROLL
    for (int r = 0; r < rows; ++r) {
      const i64 own = smaller(first_row + 8 * r, weights.rows() - 1);
      scales_[r] = reinterpret_cast<const u8*>(&grid(own, block));
    }
  }

  FP4_DEVICE void fetch(int step) noexcept {
    const i64 col = (i64{step} << step_bits_) + offset_;
    FP4_UNROLL
    for (int across = 0; across < Shape.width; ++across) {
      const bool inside = Plain ? step < ends_[across] : col + across * fragment_cols < cols_;
      FP4_UNROLL
      for (int r = 0; r < rows; ++r) {
        const u8* const scale = scales_[r] + across * scales_per_lane * group_step_ * scale_stride_;
        const u8* const codes = codes_of(r).bytes + bytes_of<code>(across * fragment_cols);
        const bool has_codes = inside && 8 * r < rows_left_;
        loaded& next = next_[r][across];
        next = {};
        if constexpr (Plain) {
          if constexpr (is_fp4<code>) next.codes = reinterpret<decltype(row::codes)>(stream_in(codes, has_codes));
          if (!is_fp4<code> && has_codes) next.codes = load_aligned<decltype(row::codes)>(codes);
          if (inside) next.scales = *reinterpret_cast<const scale_bits*>(scale);
        } else if (inside) {
          next.scales = *scale;
          if (scales_per_lane == 2 && col + across * fragment_cols + scheme::block_size < cols_)
            next.second_scale = scale[to_second_scale_ * scale_stride_];
        }
      }
    }
    FP4_UNROLL
    for (int r = 0; r < rows; ++r) {
      if constexpr (!Plain) {
        // A stride of 0 keeps the address, which already is that of `col`.
        const bool exists = 8 * r < rows_left_;
        const auto first = row_position<const code>::in_row(codes_of(r), exists ? col : 0, exists ? cols_ : 0, 0);
        FP4_UNROLL
        for (int i = 0; i < pieces; ++i)
          any_codes_[r][i] = {first.ahead(i * chunk_lanes<code>, stride_), fragment_cols, stride_};
      }
      scales_[r] += (1 << step_bits_) / (scheme::block_size * scale_group) * group_step_ * scale_stride_;
    }
    codes_.bytes += bytes_of<code>(1 << step_bits_) * stride_;
  }

  /// Pieces are joined only here, so that `fetch` waits for no load.
  [[nodiscard]] FP4_DEVICE fragments take() const noexcept {
    fragments result;
    FP4_UNROLL
    for (int r = 0; r < rows; ++r) {
      FP4_UNROLL
      for (int across = 0; across < Shape.width; ++across) {
        const loaded& next = next_[r][across];
        row& own = result[r / 2 * Shape.width + across][r % 2];
        own = {next.codes, from_bits<decltype(row::scales)>(next.scales | next.second_scale << 8)};
        if constexpr (!Plain) {
          array<vec<code, chunk_lanes<code>>, pieces> parts;
          FP4_UNROLL
          for (int i = 0; i < pieces; ++i) parts[i] = any_codes_[r][i].pieces()[across];
          own.codes = reinterpret<decltype(row::codes)>(parts);
        }
      }
    }
    return result;
  }

 private:
  [[nodiscard]] FP4_DEVICE place<const code> codes_of(int r) const noexcept {
    return {codes_.bytes + bytes_of<code>(8 * r) * row_stride_, codes_.nibble};
  }

  struct loaded {
    decltype(row::codes) codes;
    u32 scales;
    u32 second_scale;
  };

  i64 stride_;
  i64 row_stride_;
  i64 scale_stride_;
  int group_step_;
  int step_bits_;
  int offset_;
  i64 cols_;
  array<int, Shape.width> ends_;
  int to_second_scale_;
  int rows_left_;
  place<const code> codes_;
  array<const u8*, rows> scales_;
  array<array<loaded, Shape.width>, rows> next_;
  array<array<fetched<code, chunk_lanes<code>, Shape.width>, pieces>, rows> any_codes_;
};

template <class Scheme, class T, warp_shape Shape>
class weight_reader<prepacked_view<Scheme, T>, Shape, true> {
 public:
  using fragments = stored_fragments<Scheme, mma_codes<T>, Shape>;

  FP4_DEVICE weight_reader(const prepacked_view<Scheme, T>& weights, i64 top, int offset,
                           const step_range& steps) noexcept
      : step_bytes_((1 << steps.bits) / fragment_cols * fragment_bytes<Scheme>::all) {
    FP4_UNROLL
    for (int across = 0; across < Shape.width; ++across)
      ends_[across] = steps.end_for(offset + across * fragment_cols, weights.cols());
    FP4_UNROLL
    for (int down = 0; down < Shape.height; ++down)
      addresses_[down] =
          fragment::address::of(weights.fragment_at(smaller(top + down * fragment_rows, weights.rows() - 1),
                                                    steps.col_of(steps.first) + offset),
                                lane_in_warp());
  }

  FP4_DEVICE void fetch(int step) noexcept {
    FP4_UNROLL
    for (int across = 0; across < Shape.width; ++across) {
      FP4_UNROLL
      for (int down = 0; down < Shape.height; ++down)
        next_[down * Shape.width + across] = {addresses_[down].after(across * fragment_bytes<Scheme>::all),
                                              step < ends_[across]};
    }
    FP4_UNROLL
    for (auto& at : addresses_.items) at = at.after(step_bytes_);
  }

  [[nodiscard]] FP4_DEVICE fragments take() const noexcept {
    fragments result;
    FP4_UNROLL
    for (int i = 0; i < Shape.height * Shape.width; ++i) result[i] = next_[i].template rows<mma_codes<T>>();
    return result;
  }

 private:
  using fragment = prepacked_fragment<Scheme>;

  int step_bytes_;
  array<int, Shape.width> ends_;
  array<typename fragment::address, Shape.height> addresses_;
  array<fragment, Shape.height * Shape.width> next_;
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
