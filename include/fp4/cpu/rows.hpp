// Copying what the long loops do not suit: elements that lie apart, and rows too short for a call each.
#pragma once

#include "fp4/cpu/runs.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Several passes over the same rows take this many at a time, so that they stay in the first-level cache.
inline constexpr i64 rows_in_band = 128;

/// Codes two steps apart are whole bytes apart, so each of these loops shifts by a constant.
inline void copy_codes(place<const float4_e2m1fn> source, i64 source_step, place<float4_e2m1fn> target, i64 target_step,
                       i64 count) noexcept {
  if (target_step == 1 && count >= 8) {
    const i64 first = target.nibble;
    const i64 pairs = (count - first) / 2;
    const auto low = source + first * source_step;
    const auto high = low + source_step;
    u8* const bytes = (target + first).bytes;
    const u32 low_shift = low.is_mid_byte() ? 4 : 0;
    const u32 high_factor = high.is_mid_byte() ? 1 : 16;
    for (i64 i = 0, at = 0; i < pairs; ++i, at += source_step)
      bytes[i] = static_cast<u8>((u32{low.bytes[at]} >> low_shift & 0x0F) | (high.bytes[at] * high_factor & 0xF0));
    target.write(source.read());
    (target + (count - 1)).write((source + (count - 1) * source_step).read());
    return;
  }
  for (i64 first = 0; first < smaller<i64>(count, 2); ++first) {
    const auto from = source + first * source_step;
    const auto to = target + first * target_step;
    const u32 mask = to.is_mid_byte() ? 0xF0 : 0x0F;
    const u32 factor = from.nibble == to.nibble ? 0x10 : 0x101;  // times 0x101, the middle byte has the nibbles swapped
    for (i64 i = 0; i < (count - first + 1) / 2; ++i) {
      u8& byte = to.bytes[i * target_step];
      byte = static_cast<u8>((byte & ~mask) | (from.bytes[i * source_step] * factor >> 4 & mask));
    }
  }
}

/// Copies `count` elements, which is above 0, with any step between them.
template <class T>
void copy_line(place<const T> source, i64 source_step, place<T> target, i64 target_step, i64 count) noexcept {
  if constexpr (sizeof(T) <= 4) {
    if (source_step == 2 && target_step == 1 && count >= 32) {
      // The last element goes alone, since the source may end with it.
      apply_to_run(every_other_op<T>{source.nibble}, {source.bytes, 0}, target, count - 1, {}, {});
      return (target + (count - 1)).write((source + 2 * (count - 1)).read());
    }
  }
  if constexpr (is_packed<T>) {
    copy_codes(source, source_step, target, target_step, count);
  } else {
    const auto copy = [&](i64 i) { (target + i * target_step).write((source + i * source_step).read()); };
    for (i64 i = 0; i + 1 < count; i += 2) {
      copy(i);
      copy(i + 1);
    }
    copy(count - 1);
  }
}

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
inline void copy_short_code_rows(place<const float4_e2m1fn> source, i64 source_pitch, place<float4_e2m1fn> target,
                                 i64 target_pitch, i64 rows, i64 cols) noexcept {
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
void copy_rows(place<const T> source, i64 source_pitch, place<T> target, i64 target_pitch, i64 rows,
               i64 cols) noexcept {
  if (rows < 4 || bytes_of<T>(cols) > 256) {
    for (i64 row = 0; row < rows; ++row)
      apply_to_run(copy_op<T>{}, source + row * source_pitch, target + row * target_pitch, cols, {}, {});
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
