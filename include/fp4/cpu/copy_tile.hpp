// Copying a tile between any strides. It has three routes: by rows if both sides have contiguous ones, by squares
// for a transpose, and otherwise by elements.
//
// `Code` is always `float4_e2m1fn`. As a parameter, it spares a file that copies no FP4 from compiling those loops.
#pragma once

#include "fp4/cpu/row.hpp"
#include "fp4/cpu/traversal.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Rows or columns of fewer elements cost more to start than to copy, so loops go the other way.
inline constexpr i64 shortest_loop = 9;

/// A loop down the columns takes this many rows at a time, so that they stay in the first-level cache for the next.
inline constexpr i64 rows_in_cache = 128;

/// Copies `count` elements, which is above 0, with any step between them.
template <class T>
FP4_INLINE void copy_strided(place<const T> source, i64 source_step, place<T> target, i64 target_step, i64 count,
                             const owned_bytes& /*owned*/) noexcept {
  const auto copy = [=](i64 i) { (target + i * target_step).write((source + i * source_step).read()); };
  for (i64 i = 0; i + 1 < count; i += 2) {
    copy(i);
    copy(i + 1);
  }
  copy(count - 1);
}

/// Codes two steps apart are whole bytes apart, so each of these loops shifts by a constant.
template <class Code>
  requires is_packed<Code>
FP4_NOINLINE void copy_strided(place<const Code> source, i64 source_step, place<Code> target, i64 target_step,
                               i64 count, const owned_bytes& owned) noexcept {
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
    if (first != 0) write_element(target, source.read(), owned);
    if (first + 2 * pairs != count)
      write_element(target + (count - 1), (source + (count - 1) * source_step).read(), owned);
    return;
  }
  for (i64 first = 0; first < smaller<i64>(count, 2); ++first) {
    const auto from = source + first * source_step;
    const auto to = target + first * target_step;
    const i64 last = (count - first - 1) / 2;
    const bool all_owned = owned.has(to.bytes) && owned.has(to.bytes + last * target_step);
    const u32 mask = to.is_mid_byte() ? 0xF0 : 0x0F;
    const u32 factor = from.nibble == to.nibble ? 0x10 : 0x101;  // times 0x101, the middle byte has the nibbles swapped
    for (i64 i = 0; i <= last; ++i) {
      u8* const byte = to.bytes + i * target_step;
      const auto value = static_cast<u8>(from.bytes[i * source_step] * factor >> 4);
      if (all_owned || owned.has(byte)) {
        *byte = static_cast<u8>((*byte & ~mask) | (value & mask));
      } else {
        merge_atomically(byte, value, static_cast<u8>(mask));
      }
    }
  }
}

template <class T>
FP4_INLINE void copy_by_elements(const matrix_ref<const T>& source, const matrix_ref<T>& target) noexcept {
  const bool goes_down = source.cols < smaller(source.rows, shortest_loop);
  for (i64 top = 0; top < source.rows; top += rows_in_cache) {
    const tile band{top, 0, smaller(rows_in_cache, source.rows - top), source.cols};
    const auto from = goes_down ? source.part(band).transposed() : source.part(band);
    const auto to = goes_down ? target.part(band).transposed() : target.part(band);
    for (i64 row = 0; row < from.rows; ++row)
      copy_strided(from.at(row, 0), from.col_stride, to.at(row, 0), to.col_stride, from.cols, to.owned);
  }
}

/// Copies rows of `byte_count` bytes in the widest pieces, of `Size` bytes at most, that fit. The last piece overlaps
/// the one before it. `Shifted` means that the source has FP4 and starts at a high nibble.
template <int Size, bool Shifted = false>
FP4_INLINE void copy_in_pieces(const u8* source, i64 source_pitch, u8* target, i64 target_pitch, i64 rows,
                               i64 byte_count) noexcept {
  if constexpr (Size > 1) {
    if (byte_count < Size)
      return copy_in_pieces<Size / 2, Shifted>(source, source_pitch, target, target_pitch, rows, byte_count);
  }
  const auto copy = [](const u8* from, u8* to) {
    if constexpr (Shifted) {
      copy_shifted<Size>(from, to);
    } else {
      memcpy(to, from, Size);
    }
  };
  constexpr bool takes_any_length = Size >= (Shifted ? 8 : 32);  // a narrower piece is at least half of the row
  for (i64 row = 0; row < rows; ++row) {
    const u8* from = source + row * source_pitch;
    u8* to = target + row * target_pitch;
    copy(from, to);
    for (i64 at = Size; takes_any_length && at < byte_count - Size; at += Size) copy(from + at, to + at);
    if (Size > 1) copy(from + byte_count - Size, to + byte_count - Size);
  }
}

/// For rows that are too short to repay a call each.
template <bool Shifted = false>
FP4_NOINLINE void copy_short_rows(const u8* source, i64 source_pitch, u8* target, i64 target_pitch, i64 rows,
                                  i64 byte_count) noexcept {
  copy_in_pieces<Shifted ? 8 : 32, Shifted>(source, source_pitch, target, target_pitch, rows, byte_count);
}

/// Under even strides all rows start alike. A first or last column of half bytes goes apart from the whole bytes.
template <class Code>
FP4_INLINE void copy_short_code_rows(const matrix_ref<const Code>& source, const matrix_ref<Code>& target) noexcept {
  const i64 first = target.start.nibble;
  const i64 byte_count = (source.cols - first) / 2;
  if (byte_count != 0) {
    const auto copy = source.at(0, first).is_mid_byte() ? copy_short_rows<true> : copy_short_rows<false>;
    copy(source.at(0, first).bytes, source.row_stride / 2, target.at(0, first).bytes, target.row_stride / 2,
         source.rows, byte_count);
  }
  const auto copy_column = [&](i64 col) {
    copy_strided(source.at(0, col), source.row_stride, target.at(0, col), target.row_stride, source.rows, target.owned);
  };
  if (first != 0) copy_column(0);
  if (first + 2 * byte_count != source.cols) copy_column(source.cols - 1);
}

template <class T>
FP4_NOINLINE void copy_by_rows(const matrix_ref<const T>& from, const matrix_ref<T>& to, traffic hint = {}) noexcept {
  const auto source = from;  // copies, which the stores cannot alias
  const auto target = to;
  if (source.rows < 4 || bytes_of<T>(source.cols) > 256) {
    for (i64 row = 0; row < source.rows; ++row)
      apply_to_row(copy_op<T>{}, source.at(row, 0), target.at(row, 0), source.cols, target.owned, {}, hint);
  } else if constexpr (!is_packed<T>) {
    copy_short_rows(source.start.bytes, bytes_of<T>(source.row_stride), target.start.bytes,
                    bytes_of<T>(target.row_stride), source.rows, bytes_of<T>(source.cols));
  } else {
    // Under an odd stride the even rows go first, and then the odd ones.
    const int halves = (source.row_stride | target.row_stride) & 1;
    for (i64 top = 0; top < source.rows; top += rows_in_cache) {
      const i64 end = smaller(source.rows, top + rows_in_cache);
      for (i64 row = top; row < smaller(end, top + halves + 1); ++row) {
        const i64 rows = (end - row + halves) >> halves;
        copy_short_code_rows<T>(
            {source.at(row, 0), rows, source.cols, source.row_stride * (halves + 1), 1},
            {target.at(row, 0), rows, source.cols, target.row_stride * (halves + 1), 1, target.owned});
      }
    }
  }
}

/// Copies `source`, whose sides are at most a cache line long, to its transpose `target`. Both have contiguous rows. A
/// side goes through the stack unless it is a whole square of whole bytes.
template <class T>
FP4_INLINE void copy_square(matrix_ref<const T> source, const matrix_ref<T>& target) noexcept {
  constexpr i64 side = line_elements<T>;
  stage<side * cache_line> in;
  stage<side * cache_line> out;
  const bool whole = source.rows == side && source.cols == side;
  if (!whole || !source.rows_start_on_bytes()) {
    copy_by_rows(source, in.template matrix<T>(source.rows, source.cols, side));
    source = in.template matrix<const T>(side, side, side);
  }
  const bool direct = whole && target.rows_start_on_bytes();
  dispatch([&](auto set) {
    transpose_square<T>(set, source.start.bytes, bytes_of<T>(source.row_stride),
                        direct ? target.start.bytes : out.bytes, direct ? bytes_of<T>(target.row_stride) : cache_line);
  });
  if (!direct) copy_by_rows(out.template matrix<const T>(target.rows, target.cols, side), target);
}

template <class T>
FP4_NOINLINE void copy_by_squares(const matrix_ref<const T> source, const matrix_ref<T> target) noexcept {
  constexpr i64 side = line_elements<T>;
  const bool large = traffic::of(bytes_of<T>(source.rows * source.cols), 0).prefetch;
  // Squares go in fours each way, so that neighbouring cache lines of both sides are used while they are still near.
  for_each_tile(source.rows, source.cols, {4 * side, 4 * side}, [&](const tile& outer) {
    for_each_tile(outer.rows, outer.cols, {side, side}, [&](const tile& inner) {
      const i64 top = outer.top + inner.top;
      const i64 left = outer.left + inner.left;
      if (large && top + side <= source.rows && left + 2 * side <= source.cols) {
        for (i64 i = 0; i < side; ++i) prefetch_row(source, top + i, left + side, side);
        for (i64 i = 0; i < side; ++i) prefetch_row(target, left + side + i, top, side);
      }
      copy_square(source.part({top, left, inner.rows, inner.cols}), target.part({left, top, inner.cols, inner.rows}));
    });
  });
}

template <bool BySquares, class T>
FP4_NOINLINE void copy_strided_tile(matrix_ref<const T> source, matrix_ref<T> target, traffic hint) noexcept {
  if (target.rows > 1 && (target.cols == 1 || absolute(target.row_stride) < absolute(target.col_stride))) {
    source = source.transposed();
    target = target.transposed();
  }
  if (source.has_dense_rows() && target.has_dense_rows()) return copy_by_rows(source, target, hint);
  if constexpr (BySquares) {
    if (target.col_stride == 1 && source.row_stride == 1 && smaller(source.rows, source.cols) >= shortest_loop)
      return copy_by_squares(source.transposed(), target);
  }
  copy_by_elements(source, target);
}

/// The two have one shape, which is not empty. Without `BySquares` a transpose goes by elements, which is for callers
/// that seldom have one, and saves compiling it.
template <bool BySquares = true, class T>
FP4_INLINE void copy_tile(const matrix_ref<const T>& source, const matrix_ref<T>& target, traffic hint = {}) noexcept {
  if (source.col_stride == 1 && target.col_stride == 1 && target.cols > 1) return copy_by_rows(source, target, hint);
  copy_strided_tile<BySquares>(source, target, hint);
}

/// A tile as the loops take it: where it lies if that suits them, and otherwise on the stack, in rows that start
/// `pitch` elements apart. A const one is read at once, with zeros after each row. A mutable one goes home with
/// `commit`.
///
/// An operation goes through memory in the order of its operand with the widest elements. So it is the other one that
/// may need a transpose here, and unless it `Transposes`, that goes one element at a time.
template <class T, i64 Capacity, bool Transposes = sizeof(T) == 1>
class staged_tile {
  using lane = remove_const_t<opaque_t<T>>;

 public:
  FP4_INLINE staged_tile(const matrix_ref<T>& home, i64 pitch, bool in_place) noexcept
      : home_(home), pitch_(pitch), in_place_(in_place) {
    if constexpr (is_const<T>) {
      if (in_place) return;
      if (home.cols != pitch) std::memset(stage_.bytes, 0, static_cast<u64>(bytes_of<T>(home.rows * pitch)));
      copy_tile<Transposes>(home.template as<const lane>(), stage_.template matrix<lane>(home.rows, home.cols, pitch));
    }
  }

  [[nodiscard]] FP4_INLINE bool is_in_place() const noexcept { return in_place_; }
  [[nodiscard]] FP4_INLINE matrix_ref<T> matrix() noexcept {
    return in_place_ ? home_ : stage_.template matrix<T>(home_.rows, home_.cols, pitch_);
  }
  [[nodiscard]] FP4_INLINE auto* bytes() noexcept { return matrix().start.bytes; }

  FP4_INLINE void commit() noexcept {
    if (in_place_) return;
    copy_tile<Transposes>(stage_.template matrix<const lane>(home_.rows, home_.cols, pitch_),
                          home_.template as<lane>());
  }

 private:
  stage<bytes_of<T>(Capacity)> stage_;
  matrix_ref<T> home_;
  i64 pitch_;
  bool in_place_;
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
