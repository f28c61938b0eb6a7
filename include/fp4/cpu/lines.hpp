// Copying elements that lie apart.
//
// `Code` is always `float4_e2m1fn`. As a parameter, it spares a file that copies nothing from compiling the loops.
#pragma once

#include "fp4/cpu/runs.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Fewer elements than this do not repay working out a shuffle.
inline constexpr i64 shortest_shuffle = 128;

/// Whether to shuffle `count` elements that lie `distance` apart on one side. Codes have to be spread to bytes first,
/// which only vectors repay.
template <class T>
bool shuffling_pays(i64 distance, i64 count) noexcept {
  return distance <= longest_hop && count >= shortest_shuffle &&
         (!is_packed<T> || cpu::active_isa() != cpu::isa::portable);
}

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
    if (first != 0) write_element(target, source.read());
    if (first + 2 * pairs != count) write_element(target + (count - 1), (source + (count - 1) * source_step).read());
    return;
  }
  for (i64 first = 0; first < smaller<i64>(count, 2); ++first) {
    const auto from = source + first * source_step;
    const auto to = target + first * target_step;
    const u32 mask = to.is_mid_byte() ? 0xF0 : 0x0F;
    const u32 factor = from.nibble == to.nibble ? 0x10 : 0x101;  // times 0x101, the middle byte has the nibbles swapped
    for (i64 i = 0; i < (count - first + 1) / 2; ++i) {
      u8& byte = to.bytes[i * target_step];
      const auto value = static_cast<u8>(from.bytes[i * source_step] * factor >> 4);
      if (target.shares_bytes) {
        merge_atomically(byte, value, static_cast<u8>(mask));
      } else {
        byte = static_cast<u8>((byte & ~mask) | (value & mask));
      }
    }
  }
}

/// A target with a step of 2 has a nibble in each of its bytes, so it is written an aligned word at a time.
inline void copy_to_every_other_code(place<const float4_e2m1fn> source, place<float4_e2m1fn> target,
                                     i64 count) noexcept {
  const auto copy_one = [&](i64 i) { write_element(target + 2 * i, (source + i).read()); };
  i64 i = 0;
  for (; i < count && address_of(target.bytes + i) % sizeof(u64) != 0; ++i) copy_one(i);
  for (; i + 8 <= count; i += 8) {
    const auto first = source + i;
    auto codes = load<float4_e2m1fn_x8>(first.bytes);
    if (first.is_mid_byte()) copy_shifted<4>(first.bytes, reinterpret_cast<u8*>(&codes));
    merge_atomically(*reinterpret_cast<u64*>(target.bytes + i),
                     reinterpret<u64>(spread_codes(codes)) << 4 * target.nibble,
                     u64{0x0F0F0F0F0F0F0F0F} << 4 * target.nibble);
  }
  for (; i < count; ++i) copy_one(i);
}

/// Shuffles move bytes, so codes are spread to one in each byte on the stack, and packed again afterwards.
template <class Code>
class spread_stage {
 public:
  /// The length of each of `parts` that fill it, in whole cache lines of codes.
  static i64 share(i64 parts) noexcept { return capacity / parts / tile_side<Code> * tile_side<Code>; }

  u8* bytes() noexcept { return stage_.bytes; }

  void read(place<const Code> source, i64 at, i64 count) noexcept {
    apply_to_run(convert_op<u8, Code, to_nearest_t>{}, source, stage_.template start<u8>() + at, count, {}, {});
  }

  void write(place<Code> target, i64 count) noexcept {
    apply_to_run(convert_op<Code, u8, to_nearest_t>{}, stage_.template start<const u8>(), target, count, {}, {});
  }

 private:
  static constexpr i64 capacity = 8192;
  stage<capacity> stage_;
};

template <class Code>
FP4_NOINLINE void gather_codes(place<const Code> source, i64 hop, place<Code> target, i64 count) noexcept {
  spread_stage<Code> in;
  spread_stage<Code> out;
  const i64 most = spread_stage<Code>::share(absolute(hop));
  for (i64 done = 0; done < count; done += most) {
    const i64 piece = smaller(most, count - done);
    const i64 lowest = smaller<i64>((piece - 1) * hop, 0);  // under a negative hop, the last element
    in.read(source + (done * hop + lowest), 0, (piece - 1) * absolute(hop) + 1);
    dispatch([&](auto set) { gather_run<u8>(set, in.bytes() - lowest, hop, out.bytes(), piece); });
    out.write(target + done, piece);
  }
}

/// Under an even hop all codes lie in the same half of their bytes, so the bytes are gathered as they are.
template <class Code>
FP4_NOINLINE void gather_bytes_of_codes(place<const Code> source, i64 hop, place<Code> target, i64 count) noexcept {
  constexpr i64 capacity = 4096;
  stage<capacity> out;
  for (i64 done = 0; done < count; done += capacity) {
    const i64 piece = smaller(capacity, count - done);
    dispatch([&](auto set) { gather_run<u8>(set, (source + done * hop).bytes, hop / 2, out.bytes, piece); });
    apply_to_run(every_other_op<Code>{source.nibble}, out.template start<const u8>(), target + done, piece, {}, {});
  }
}

/// Copies `rows` rows, at most `longest_hop`, of `cols` contiguous elements to their dense transpose.
template <class T>
FP4_NOINLINE void interleave(place<const T> source, i64 pitch, i64 rows, place<T> target, i64 cols) noexcept {
  if constexpr (is_packed<T>) {
    spread_stage<T> in;
    spread_stage<T> out;
    const i64 most = spread_stage<T>::share(rows);
    for (i64 done = 0; done < cols; done += most) {
      const i64 piece = smaller(most, cols - done);
      for (i64 row = 0; row < rows; ++row) in.read(source + (row * pitch + done), row * most, piece);
      dispatch([&](auto set) { interleave_rows<u8>(set, in.bytes(), most, rows, out.bytes(), piece); });
      out.write(target + done * rows, piece * rows);
    }
  } else {
    dispatch([&](auto set) { interleave_rows<T>(set, source.bytes, bytes_of<T>(pitch), rows, target.bytes, cols); });
  }
}

/// Copies elements that lie `hop` apart to contiguous ones in vectors, or returns false if that would be slower.
template <class T>
bool gather_line(place<const T> source, i64 hop, place<T> target, i64 count) noexcept {
  if (count < 32) return false;
  if (hop == 0) {
    apply_to_run(fill_op<T>{{}, source.read()}, {target.bytes, target.nibble}, target, count, {}, {});
    return true;
  }
  if constexpr (sizeof(T) <= 4) {
    if (hop == 2) {
      // The last element goes alone, since the source may end with it.
      apply_to_run(every_other_op<T>{source.nibble}, {source.bytes, 0}, target, count - 1, {}, {});
      write_element(target + (count - 1), (source + 2 * (count - 1)).read());
      return true;
    }
  }
  const bool by_whole_bytes = is_packed<T> && hop % 2 == 0;
  if (!shuffling_pays<T>(absolute(by_whole_bytes ? hop / 2 : hop), count)) return false;
  if constexpr (is_packed<T>) {
    (by_whole_bytes ? gather_bytes_of_codes<T> : gather_codes<T>)(source, hop, target, count);
  } else {
    dispatch([&](auto set) { gather_run<T>(set, source.bytes, hop, target.bytes, count); });
  }
  return true;
}

/// Copies `count` elements, which is above 0, with any step between them.
template <class T>
void copy_line(place<const T> source, i64 source_step, place<T> target, i64 target_step, i64 count) noexcept {
  if (target_step == 1 && gather_line(source, source_step, target, count)) return;
  if constexpr (!is_packed<T>) {
    portable::copy_each<T>(source.bytes, source_step, target.bytes, target_step, count);
  } else if (source_step == 1 && target_step == 2) {
    copy_to_every_other_code(source, target, count);
  } else {
    copy_codes(source, source_step, target, target_step, count);
  }
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
