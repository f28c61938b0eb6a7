// How the operations treat the caches.
#pragma once

#include "fp4/arch/cpu.hpp"
#include "fp4/view/matrix.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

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

/// Asks for one row of a tile. No hardware prefetcher expects a transpose, whose rows each lie in another page. The
/// row may lie outside the array, so its address is only a number.
template <class T>
FP4_INLINE void prefetch_row(const matrix_ref<T>& matrix, i64 row, i64 left, i64 count) noexcept {
  const u64 first = address_of(matrix.start.bytes) + static_cast<u64>(bytes_of<T>(row * matrix.row_stride + left));
  for (u64 line = first - first % cache_line; line < first + static_cast<u64>(bytes_of<T>(count)); line += cache_line)
    prefetch_line<!is_const<T>, false>(line);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
