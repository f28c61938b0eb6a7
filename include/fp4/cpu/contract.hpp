// What the checked entry points and the loops of each instruction set agree on.
//
// Every set has these functions, which take its `tag` first. They get whole bytes at any alignment, and touch no
// others.
//
//   convert_run     an element-wise operation on an even number of contiguous elements
//   runs_differ     whether two runs of codes differ
//   transpose_tile  a square of `tile_side` elements
//   gather_run      elements that lie a nonzero `hop` apart, to contiguous ones; it may read the bytes between them
//   interleave_rows  a few rows, to their dense transpose
//   finite_amax     the largest finite magnitude of a run
//   quantize_run    a run of blocks, the last of which may be short, to contiguous codes and scales
//   dequantize_run  the reverse
//   quantize_columns, dequantize_columns  the same for `column_blocks`
//   widen_run       a run of activations to float, times a factor
//   prepare_panel   activations, into the order in which `dot_rows` wants them
//   dot_rows        rows of weights, a few at a time, times a few prepared panels; whether all sums are finite
//   swap_nibble_order  16 bytes of codes between our order and GGUF's
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/view/scaled_checks.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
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

/// Copies every other element, by reading two as one number and keeping half of it: the high half if `nibble` is 1.
template <class T>
struct every_other_op {
  using to = T;
  using from = uint_t<8 * nibbles_of<T>>;
  int nibble;

  template <int N>
  FP4_HOST_DEVICE vec<T, N> operator()(const vec<from, N>& x, counter /*at*/) const noexcept {
    vec<T, N> kept{};
    for (int lane = 0; lane < N; ++lane) kept.set(lane, from_bits<T>(x[lane] >> 4 * nibble));
    return kept;
  }
};

/// The bytes that `count` elements fill, for an even count.
template <class T>
constexpr i64 bytes_of(i64 count) noexcept {
  return count * nibbles_of<T> / 2;
}

/// How an operation treats the caches, by how much memory all of it moves.
struct traffic {
  bool prefetch = false;
  /// Stores that bypass the caches save reading the target first, but are far slower if it would have stayed there.
  bool stream = false;
  /// Prefetches that cost notable work pay only if the data is unlikely to be in any cache.
  bool beyond_caches = false;

  static traffic of(i64 bytes_read, i64 bytes_written) noexcept {
    const i64 total = bytes_read + bytes_written;
    return {total >= 2 << 20, bytes_written >= 24 << 20, total >= 12 << 20};
  }
};

inline constexpr int cache_line = 64;

/// Where a loop over rows of `length` bytes, `pitch` apart, will be `distance` bytes later. The gaps do not count.
class look_ahead {
 public:
  FP4_INLINE look_ahead(i64 distance, i64 length, i64 pitch) noexcept
      : within_(static_cast<u64>(distance / length) * static_cast<u64>(pitch) + static_cast<u64>(distance % length)),
        gap_(static_cast<u64>(pitch - length)),
        wraps_at_(length - distance % length) {}

  [[nodiscard]] FP4_INLINE u64 from(i64 byte) const noexcept { return byte < wraps_at_ ? within_ : within_ + gap_; }

 private:
  u64 within_;
  u64 gap_;
  i64 wraps_at_;
};

/// A tile is one cache line wide.
template <class T>
inline constexpr i64 tile_side = 2 * cache_line / nibbles_of<T>;

/// Several passes over the same rows take this many at a time, so that they stay in the first-level cache.
inline constexpr i64 rows_in_band = 128;

/// The widest hop, and the most rows, that `gather_run` and `interleave_rows` can take in vectors.
inline constexpr i64 longest_hop = 8;

inline constexpr i64 column_capacity = 512;

/// `count` blocks side by side, each running down `rows` rows of wide values that lie `pitch` bytes apart. Their codes
/// have the same orientation. The scales, and each row of codes, have room for `column_capacity` blocks.
template <class Values, class Packed>
struct column_blocks {
  Values* values;
  i64 pitch;
  Packed* codes;
  Packed* scales;
  i64 rows;
  i64 count;
};

/// Activations are padded with zeros to a multiple of this. Prepared, they take at most a float each, except that the
/// last granule may be repeated for each of the rows that run together.
inline constexpr i64 panel_granule = 512;

/// Part of a row of weights. Its scales come in fours, `scale_step` bytes apart.
struct weight_row {
  const u8* codes;
  const u8* scales;
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
