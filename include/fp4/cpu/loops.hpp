// The loops that each instruction set supplies. A "run" is contiguous elements in whole bytes, at any alignment.
//
// Each takes the set's `tag` first, and touches no byte outside its operands.
//
//   convert_run         an element-wise operation on a run of even length
//   runs_differ         whether two runs of codes differ
//   transpose_square    a square of `line_elements` rows and columns
//   finite_amax         the largest finite magnitude of a run
//   quantize_run        a run of blocks, the last of which may be short, to runs of codes and scales. It may be given
//                       each block's amax, in an array that is padded to a multiple of 16.
//   dequantize_run      the reverse
//   raise_maxima        the largest magnitude of each block of a run, if that is more than the one before
//   rotate_run          the Hadamard transform of a run of whole blocks, which may be in place
//   quantize_columns    quantize for a `column_tile`, with any Hadamard transform
//   dequantize_columns
//   rotated_amax_of_columns   the bits of its largest finite magnitude after that transform
//   widen_run           a run of activations to float, times a factor
//   prepare_panel       activations, into the order in which `dot_rows` wants them
//   dot_rows            rows of weights, a few at a time, times a few prepared panels; whether all sums are finite
//   swap_nibble_order   16 bytes of codes between our order and GGUF's
#pragma once

#include "fp4/block/dot.hpp"
#include "fp4/block/hadamard.hpp"
#include "fp4/cpu/caches.hpp"
#include "fp4/view/operations.hpp"
#include "fp4/view/scale_layout.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Copies codes from a source that starts at the high nibble of its first byte.
struct shift_op : copy_op<float4_e2m1fn> {};

/// That copy for one word. Where the two shifted words overlap they agree.
template <int Bytes>
FP4_INLINE void copy_shifted(const u8* source, u8* target) noexcept {
  using word = uint_t<8 * Bytes>;
  store(target,
        vec<word, 1>{static_cast<word>(load<vec<word, 1>>(source)[0] >> 4 | load<vec<word, 1>>(source + 1)[0] << 4)});
}

/// The elements in a cache line.
template <class T>
inline constexpr i64 line_elements = elements_in<T>(cache_line);

/// The most rows and columns of a `column_tile`, and the blocks in each of its rows.
inline constexpr i64 column_tile_rows = 512;
template <class Scheme>
inline constexpr i64 column_tile_cols = line_elements<element_t<Scheme>>;
template <class Scheme>
inline constexpr int column_tile_blocks = column_tile_cols<Scheme> / Scheme::block_size;

/// A tile whose columns, and not its rows, are runs. Those of the values start `pitch` bytes apart, and those of the
/// codes `column_tile_rows` elements apart. The scales are row-major. Codes and scales have room for the largest tile.
template <class Values, class Stored>
struct column_tile {
  Values* values;
  i64 pitch;
  Stored* codes;
  Stored* scales;
  i64 rows;
  i64 cols;
};

/// Activations are padded with zeros to a multiple of this. Prepared, they take at most a float each, except that the
/// last granule may be repeated for each of the rows that run together.
inline constexpr i64 panel_granule = 512;

/// Part of a row of weights. Its scales come in groups, `scale_step` bytes apart.
struct weight_row {
  const u8* codes;
  const u8* scales;

  [[nodiscard]] FP4_INLINE const u8& scale(i64 block, i64 scale_step) const noexcept {
    return scales[static_cast<i64>(static_cast<u64>(block) / scale_group) * scale_step + (block & (scale_group - 1))];
  }
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
