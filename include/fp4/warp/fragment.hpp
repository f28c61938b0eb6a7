// A warp's share-out of 16 or 8 rows by 128 columns, as stored and as operands of `mma.sync`.
//
// Lane `4 * g + t` has the 32 columns from `32 * t` on of row g, and in a fragment of 16 rows also of row g + 8. That
// is not the order of the instruction's own columns, but a product is the same in any order that both operands share.
#pragma once

#include "fp4/block/mma_decoder.hpp"
#include "fp4/view/prepacked_view.hpp"
#include "fp4/warp/row.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE::detail {

/// The instructions that multiply two fragments, of 16 columns each.
inline constexpr int fragment_steps = fragment_cols / 16;

/// A lane's part of one row as it is stored. `Codes` are eight of them, plain or placed.
template <class Scheme, class Codes = vec<element_t<Scheme>, 8>>
struct stored_row {
  array<Codes, lane_cols / 8> codes;
  vec<typename Scheme::scale_type, lane_cols / Scheme::block_size> scales;
};

/// A lane's part of one row as pairs of half or bfloat16.
using operand_row = array<u32, lane_cols / 2>;

FP4_DEVICE int row_in_fragment() noexcept { return lane_in_warp() / 4; }
FP4_DEVICE int col_in_fragment() noexcept { return lane_in_warp() % 4 * lane_cols; }

/// `N` elements of a matrix. Those outside it are zero.
template <int N, class T>
FP4_DEVICE auto load_from_matrix(const view<T, 2>& matrix, i64 row, i64 col) noexcept {
  const auto start = start_of<const lane_t<format_of<T>>>(matrix) + row * matrix.stride(0);
  return load_from_row<N>(start, col, row < matrix.extent(0) ? matrix.extent(1) : 0, matrix.stride(1));
}

/// The scales of `N` blocks from a column on. Those outside the matrix are byte 0.
template <int N, class Scheme, class Element>
FP4_DEVICE vec<typename Scheme::scale_type, N> load_scales(const scaled_view<Scheme, Element, 2>& matrix, i64 row,
                                                           i64 col) noexcept {
  vec<typename Scheme::scale_type, N> scales{};
  FP4_UNROLL
  for (int i = 0; i < N; ++i) {
    if (row < matrix.rows() && col + i * Scheme::block_size < matrix.cols())
      scales[i] = matrix.grid()(row, col / Scheme::block_size + i);
  }
  return scales;
}

template <class Scheme, class Element>
FP4_DEVICE stored_row<Scheme> load_stored_row(const scaled_view<Scheme, Element, 2>& matrix, i64 row,
                                              i64 col) noexcept {
  return {reinterpret<decltype(stored_row<Scheme>::codes)>(load_from_matrix<lane_cols>(matrix.qdata(), row, col)),
          load_scales<lane_cols / Scheme::block_size>(matrix, row, col)};
}

/// A lane's part of a prepacked fragment, as whole words. A thread waits for its loads only when it calls `rows`.
template <class Scheme>
class prepacked_fragment {
  using scales = array<decltype(stored_row<Scheme>::scales), 2>;
  using scale_bits = uint_t<8 * size_of<scales>>;
  using codes = array<u32, 4>;
  static constexpr int second_row = warp_lanes * size_of<codes>;

 public:
  struct address {
    const u8* of_codes;
    const u8* of_scales;

    /// Of a lane's part of the fragment that starts at `bytes`.
    FP4_DEVICE static address of(const u8* bytes, int lane) noexcept {
      return {bytes + lane * size_of<codes>, bytes + fragment_bytes<Scheme>::codes + lane * size_of<scales>};
    }
    [[nodiscard]] FP4_DEVICE address after(i64 bytes) const noexcept { return {of_codes + bytes, of_scales + bytes}; }
  };

  prepacked_fragment() = default;
  FP4_DEVICE explicit prepacked_fragment(const address& at) noexcept
      : codes_{{load_aligned<codes>(at.of_codes), load_aligned<codes>(at.of_codes + second_row)}},
        scales_(*reinterpret_cast<const scale_bits*>(at.of_scales)) {}

  /// From global memory, without a branch. Unless it is `wanted`, it has any codes under scale bytes of 0.
  FP4_DEVICE prepacked_fragment(const address& at, bool wanted) noexcept
      : codes_{{stream_in(at.of_codes, wanted), stream_in(at.of_codes + second_row, wanted)}},
        scales_(wanted ? *reinterpret_cast<const scale_bits*>(at.of_scales) : 0) {}

  template <class Codes>
  [[nodiscard]] FP4_DEVICE array<stored_row<Scheme, Codes>, 2> rows() const noexcept {
    const auto both = reinterpret<scales>(static_cast<scale_bits>(scales_));
    return {{{reinterpret<array<Codes, 4>>(codes_[0]), both[0]}, {reinterpret<array<Codes, 4>>(codes_[1]), both[1]}}};
  }

 private:
  array<codes, 2> codes_;
  u32 scales_;
};

/// The values times the decoder's `factor`, and times any `gain` that it takes.
template <class Operand, class Scheme, class Codes>
FP4_DEVICE operand_row decode_row(const stored_row<Scheme, Codes>& row, float gain = 1) noexcept {
  using scale = conditional_t<Scheme::has_tensor_scale, typename mma_decoder<Scheme, Operand>::wide_scale,
                              typename Scheme::scale_type>;
  const auto scales = cast<vec<scale, lane_cols / Scheme::block_size>>(row.scales);
  constexpr int per_block = Scheme::block_size / 8;
  array<vec<Operand, 8>, lane_cols / 8> values;
  FP4_UNROLL
  for (int block = 0; block < lane_cols / Scheme::block_size; ++block) {
    const mma_decoder<Scheme, Operand> decode(scales[block], gain);
    FP4_UNROLL
    for (int i = block * per_block; i < (block + 1) * per_block; ++i) values[i] = decode(row.codes[i]);
  }
  return reinterpret<operand_row>(values);
}

/// Adds the products of 16 rows and 8 rows to `sums`. Lane `4 * g + t` has those of rows g and g + 8 with rows 2t and
/// 2t + 1.
template <class Operand, class Ops = ptx>
FP4_DEVICE void add_products(array<float, 4>& sums, const array<operand_row, 2>& a, const operand_row& b) noexcept {
  array<float, 4> own{};  // tensor cores cut their sums short rather than rounding them, so they start from zero
  FP4_UNROLL
  for (int step = 0; step < fragment_steps; ++step) {
    const int i = 2 * step;
    if constexpr (Ops::has_bfloat16) {
      own = Ops::mma(format_of<Operand>{}, {{a[0][i], a[1][i], a[0][i + 1], a[1][i + 1]}}, {{b[i], b[i + 1]}}, own);
    } else {
      // Before sm_80 the lanes pass their pairs round.
      FP4_KEEP_LOOP
      for (int turn = 0; turn < 4; ++turn) {
        const int lane = lane_in_warp();
        const auto floats = [&](const operand_row& row, int source_row) {
          return cast<vec<float, 4>>(
              warp::shuffle(from_words<vec<Operand, 4>>({{row[i], row[i + 1]}}), 4 * source_row + turn));
        };
        const array<vec<float, 4>, 4> x{
            {floats(a[0], lane / 4), floats(a[1], lane / 4), floats(b, lane % 4 * 2), floats(b, lane % 4 * 2 + 1)}};
        FP4_UNROLL
        for (int j = 0; j < 16; ++j) own[j % 4] += x[j % 4 / 2][j / 4] * x[2 + j % 2][j / 4];
      }
    }
  }
  FP4_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] += own[i];
}

/// For the block-scaled instruction, which takes 64 columns of FP4 in their own order: lane `4 * g + t` has the eight
/// codes from `8 * t` and from `32 + 8 * t` on, and all of the scales.
struct scaled_operand_row {
  array<u32, lane_cols / 8> codes;
  array<u32, fragment_cols / 64> scales;
};

template <class Scheme, class Element>
FP4_DEVICE scaled_operand_row load_scaled_operand(const scaled_view<Scheme, Element, 2>& matrix, i64 row,
                                                  i64 left) noexcept {
  scaled_operand_row result;
  FP4_UNROLL
  for (int step = 0; step < fragment_cols / 64; ++step) {
    const u32 scales = to_words(load_scales<64 / Scheme::block_size>(matrix, row, left + 64 * step))[0];
    result.scales[step] = Scheme::has_tensor_scale ? scales & 0x7F7F7F7F : scales;
    FP4_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int col = 32 * half + lane_in_warp() % 4 * 8;
      // The instruction's e4m3 has no sign, so that goes to the codes.
      const bool negative = Scheme::has_tensor_scale && (scales >> (col / Scheme::block_size * 8) & 0x80) != 0;
      result.codes[2 * step + half] =
          to_words(load_from_matrix<8>(matrix.qdata(), row, left + 64 * step + col))[0] ^ (negative ? 0x88888888 : 0);
    }
  }
  return result;
}

template <class Scheme, class Ops = ptx>
FP4_DEVICE void add_products(array<float, 4>& sums, const array<scaled_operand_row, 2>& a,
                             const scaled_operand_row& b) noexcept {
  FP4_UNROLL
  for (int step = 0; step < fragment_cols / 64; ++step) {
    const int i = 2 * step;
    sums = Ops::mma(scale_format<Scheme>{}, {{a[0].codes[i], a[1].codes[i], a[0].codes[i + 1], a[1].codes[i + 1]}},
                    {{b.codes[i], b.codes[i + 1]}}, sums,
                    lane_in_warp() % 2 == 0 ? a[0].scales[step] : a[1].scales[step], b.scales[step]);
  }
}

}  // namespace FP4_NAMESPACE::detail
#endif
