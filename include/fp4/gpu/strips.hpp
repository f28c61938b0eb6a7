// How matvec reads its weights: in strips of 16 rows by 256 columns, spread over a warp as the tensor cores need them.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// The rows of a CTA, and the columns that a warp takes at a time.
inline constexpr int rows_per_band = 16;
inline constexpr int strip_cols = 256;

/// Whether rows are whole 128-bit chunks, and each chunk's scales can be read at once.
template <class Scheme>
bool has_plain_chunks(const scaled_view<Scheme, const float4_e2m1fn, 2>& weights) noexcept {
  const auto& codes = weights.qdata();
  const auto& grid = weights.grid();
  if (codes.empty() || codes.stride(1) != 1 || codes.stride(0) % 32 != 0 || weights.cols() % 32 != 0) return false;
  const bool row_major = !tile_of(grid.layout).is_padded();
  const bool paired = address_of(&grid(0, 0)) % 2 == 0 && (row_major ? grid.pitch : grid.first_block) % 2 == 0;
  return bits_past<widest_chunk>(start_of<const float4_e2m1fn>(codes)) == 0 && (Scheme::block_size == 32 || paired);
}

/// Lane `4 * g + t` has chunks t and t + 4 of rows g and g + 8. A chunk is 32 weights, with one or two scale bytes.
struct strip {
  array<array<chunk<widest_chunk>, 2>, 2> codes;  ///< By row, then by chunk.
  array<array<u32, 2>, 2> scales;
};

/// Goes through a warp's strips of the band that starts at row `top`. `Plain` says that it `has_plain_chunks`.
template <class Scheme, bool Plain>
class strip_reader {
  static constexpr int scales_per_chunk = 32 / Scheme::block_size;
  static constexpr int spacing = strip_cols / 2;
  using code = const float4_e2m1fn;

 public:
  FP4_DEVICE strip_reader(const scaled_view<Scheme, code, 2>& weights, i64 top) noexcept
      : cols_(weights.cols()),
        stride_(Plain ? 1 : weights.qdata().stride(1)),
        scale_step_(tile_of(weights.layout()).group_step()) {
    const int own_col = warp_in_cta() * strip_cols + lane_in_warp() % 4 * 32;
    // Scales of one row come in fours, which lie 4 bytes apart or a tile apart.
    const auto lead = static_cast<int>(weights.grid().first_block & 3);
    const int own_block = lead + own_col / Scheme::block_size;
    to_second_scale_ = own_block % 4 == 3 ? scale_step_ - 3 : 1;
    FP4_UNROLL
    for (int r = 0; r < 2; ++r) {
      const i64 row = smaller(top + lane_in_warp() / 4 + 8 * r, weights.rows() - 1);
      codes_[r] = start_of<code>(weights.qdata()) + (row * weights.qdata().stride(0) + own_col * stride_);
      scales_[r] =
          reinterpret_cast<const u8*>(&weights.grid()(row, 0)) + (own_block / 4 * scale_step_ + own_block % 4 - lead);
    }
  }

  /// Starts to load the warp's next strip, which begins at `strip_col`. What lies beyond the rows is zero.
  FP4_DEVICE void fetch(i64 strip_col) noexcept {
    const i64 col = strip_col + lane_in_warp() % 4 * 32;
    next_ = {};
    second_scales_ = {};
    FP4_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (col + half * spacing >= cols_) continue;
      FP4_UNROLL
      for (int r = 0; r < 2; ++r) {
        const u8* scale = scales_[r] + half * scales_per_chunk * scale_step_;
        if constexpr (Plain) {
          next_.codes[r][half] = load_aligned<chunk<widest_chunk>>(codes_[r].bytes + half * (spacing / 2));
          next_.scales[r][half] = *reinterpret_cast<const uint_t<8 * scales_per_chunk>*>(scale);
        } else {
          next_.scales[r][half] = *scale;
          if (scales_per_chunk == 2 && col + half * spacing + Scheme::block_size < cols_)
            second_scales_[r][half] = scale[to_second_scale_];
        }
      }
    }
    FP4_UNROLL
    for (int r = 0; r < 2; ++r) {
      // A stride of 0 keeps the address, which already is that of `col`.
      if constexpr (!Plain) rows_[r] = {row_position<code>::in_row(codes_[r], col, cols_, 0), spacing, stride_};
      codes_[r].bytes += cta_warps * (strip_cols / 2) * stride_;
      scales_[r] += cta_warps * (strip_cols / Scheme::block_size / 4) * scale_step_;
    }
  }

  /// The strip last fetched. Its pieces are joined only here, so that `fetch` waits for no load.
  [[nodiscard]] FP4_DEVICE strip take() const noexcept {
    strip result = next_;
    if constexpr (!Plain) {
      FP4_UNROLL
      for (int r = 0; r < 2; ++r) {
        result.codes[r] = reinterpret<array<chunk<widest_chunk>, 2>>(rows_[r].pieces());
        FP4_UNROLL
        for (int half = 0; half < 2; ++half) result.scales[r][half] |= second_scales_[r][half] << 8;
      }
    }
    return result;
  }

 private:
  i64 cols_;
  i64 stride_;
  int scale_step_;
  int to_second_scale_;
  array<place<code>, 2> codes_;
  array<const u8*, 2> scales_;
  strip next_;
  array<array<u32, 2>, 2> second_scales_;
  array<fetched<float4_e2m1fn, 32, 2>, 2> rows_;
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
