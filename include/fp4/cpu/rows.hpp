// Copying rows that are too short for a call each. `Code` is as in lines.hpp.
#pragma once

#include "fp4/cpu/lines.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Moves each row in the widest pieces, of `Size` bytes at most, that fit. The last overlaps the one before it.
/// `Shifted` means that the source starts at a high nibble.
template <bool Shifted, int Size>
void move_short_rows(const u8* source, i64 source_pitch, u8* target, i64 target_pitch, i64 rows, i64 bytes) noexcept {
  if constexpr (Size > 1) {
    if (bytes < Size)
      return move_short_rows<Shifted, Size / 2>(source, source_pitch, target, target_pitch, rows, bytes);
  }
  const auto move = [](const u8* from, u8* to) {
    if constexpr (Shifted) {
      copy_shifted<Size>(from, to);
    } else {
      memcpy(to, from, Size);
    }
  };
  for (i64 row = 0; row < rows; ++row) {
    const u8* from = source + row * source_pitch;
    u8* to = target + row * target_pitch;
    for (i64 at = 0; at < bytes - Size; at += Size) move(from + at, to + at);
    move(from + bytes - Size, to + bytes - Size);
  }
}

/// For even pitches, under which all rows start alike. The columns that share a byte with a neighbour go apart.
template <class Code>
void copy_short_code_rows(place<const Code> source, i64 source_pitch, place<Code> target, i64 target_pitch, i64 rows,
                          i64 cols) noexcept {
  const i64 first = target.nibble;
  const i64 bytes = (cols - first) / 2;
  if (bytes != 0) {
    const auto move = (source + first).is_mid_byte() ? move_short_rows<true, 8> : move_short_rows<false, 16>;
    move((source + first).bytes, source_pitch / 2, (target + first).bytes, target_pitch / 2, rows, bytes);
  }
  if (first != 0) copy_codes(source, source_pitch, target, target_pitch, rows);
  if (first + 2 * bytes != cols) copy_codes(source + (cols - 1), source_pitch, target + (cols - 1), target_pitch, rows);
}

/// Copies `rows` rows of `cols` contiguous elements. Both are above 0.
template <class T>
void copy_rows(place<const T> source, i64 source_pitch, place<T> target, i64 target_pitch, i64 rows, i64 cols,
               traffic hint = {}) noexcept {
  if (rows < 4 || bytes_of<T>(cols) > 256) {
    for (i64 row = 0; row < rows; ++row)
      apply_to_run(copy_op<T>{}, source + row * source_pitch, target + row * target_pitch, cols, {}, hint);
  } else if constexpr (!is_packed<T>) {
    move_short_rows<false, 32>(source.bytes, bytes_of<T>(source_pitch), target.bytes, bytes_of<T>(target_pitch), rows,
                               bytes_of<T>(cols));
  } else {
    const i64 sets = (source_pitch | target_pitch) % 2 == 0 ? 1 : 2;  // the even rows, and then the odd ones
    for (i64 top = 0; top < rows; top += rows_in_band) {
      const i64 end = smaller(rows, top + rows_in_band);
      for (i64 row = top; row < smaller(end, top + sets); ++row) {
        copy_short_code_rows(source + row * source_pitch, sets * source_pitch, target + row * target_pitch,
                             sets * target_pitch, (end - row + sets - 1) >> (sets - 1), cols);
      }
    }
  }
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
