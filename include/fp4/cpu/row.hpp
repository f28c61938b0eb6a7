// Element-wise operations on a contiguous row. Its half bytes, if it starts or ends with one, are written alone, and
// the rest is a run for the loops.
#pragma once

#include "fp4/cpu/dispatch.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Stack memory for data that a loop cannot use where it lies.
template <i64 Bytes>
struct stage {
  alignas(cache_line) u8 bytes[static_cast<u64>(Bytes)];

  FP4_INLINE stage() noexcept { assume_written(bytes); }

  template <class T>
  [[nodiscard]] FP4_INLINE matrix_ref<T> matrix(i64 rows, i64 cols, i64 pitch) noexcept {
    return {{bytes}, rows, cols, pitch, 1};
  }
};

/// Every write of a single element to the caller's memory goes through this.
template <class T>
FP4_INLINE void write_element(place<T> target, T value, const owned_bytes& owned) noexcept {
  target.write(value, !owned.has(target.bytes));
}

template <class Op>
FP4_INLINE void convert_bytes(const Op& op, const u8* source, u8* target, i64 count, counter at,
                              traffic hint) noexcept {
  dispatch([&](auto set) { convert_run(set, op, source, target, count, at, hint); });
}

template <class T>
FP4_INLINE void convert_bytes(const copy_op<T>& /*op*/, const u8* source, u8* target, i64 count, counter /*at*/,
                              traffic /*hint*/) noexcept {
  memcpy(target, source, static_cast<u64>(bytes_of<T>(count)));
}

template <class T>
void convert_bytes(const fill_op<T>& op, const u8* /*source*/, u8* target, i64 count, counter /*at*/,
                   traffic /*hint*/) noexcept {
  if constexpr (sizeof(T) == 1) {
    std::memset(target, static_cast<u8>(to_words(vec<T, 2>::filled(op.value))[0]),
                static_cast<u64>(bytes_of<T>(count)));
  } else {
    const auto line = vec<T, 8>::filled(op.value);
    for (i64 i = 0; i < count; i += 8) store_partial(target + bytes_of<T>(i), line, count - i);
  }
}

/// For a source that starts at a high nibble. Anything but a copy first shifts it onto the stack.
template <class Op>
FP4_NOINLINE void convert_shifted(const Op& op, const u8* source, u8* target, i64 count, counter at,
                                  traffic hint) noexcept {
  if constexpr (is_same<Op, copy_op<float4_e2m1fn>>) {
    convert_bytes(shift_op{}, source, target, count, at, hint);
  } else {
    stage<4096> shifted;
    constexpr i64 capacity = elements_in<float4_e2m1fn>(sizeof shifted);
    for (i64 done = 0; done < count; done += capacity) {
      const i64 piece = smaller(count - done, capacity);
      convert_bytes(shift_op{}, source + done / 2, shifted.bytes, piece, at, {hint.prefetch, false});
      convert_bytes(op, shifted.bytes, target + bytes_of<typename Op::to>(done), piece, at + done, hint);
    }
  }
}

/// Whether to take one element alone, so that whole pairs follow: pairs of a packed target, or on a long run pairs
/// that can reach a cache line's boundary, or else pairs of a packed source.
template <class From, class To>
FP4_INLINE bool starts_with_single(place<const From> source, place<To> target, i64 count) noexcept {
  if constexpr (is_packed<To>) {
    return target.is_mid_byte();
  } else {
    return is_packed<From> && (count >= 4096 ? address_of(target.bytes) / sizeof(To) % 2 != 0 : source.is_mid_byte());
  }
}

/// `count` is above 0.
template <class Op>
FP4_INLINE void apply_to_row(const Op& op, place<const typename Op::from> source, place<typename Op::to> target,
                             i64 count, const owned_bytes& owned, counter at = {}, traffic hint = {}) noexcept {
  if (starts_with_single(source, target, count)) {
    write_element(target, apply_to_element(op, source, at), owned);
    source = source + 1;
    target = target + 1;
    at = at + 1;
    --count;
  }
  const i64 paired = count & ~i64{1};
  if (paired != count) write_element(target + paired, apply_to_element(op, source + paired, at + paired), owned);
  if (paired == 0) return;
  if constexpr (is_packed<typename Op::from>) {
    if (source.is_mid_byte()) return convert_shifted(op, source.bytes, target.bytes, paired, at, hint);
  }
  convert_bytes(op, source.bytes, target.bytes, paired, at, hint);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
