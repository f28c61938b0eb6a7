// Reading ahead, streaming, and the ends of runs.

/// Asks for the `Bytes` that a loop will read a little later. A prefetch beyond the buffer touches nothing.
template <i64 Bytes>
FP4_SIMD void prefetch(const u8* source, u64 distance = 4096) noexcept {
  FP4_ALWAYS_UNROLL
  for (i64 at = 0; at < Bytes; at += cache_line) prefetch_line(address_of(source) + distance + static_cast<u64>(at));
}

template <bool Stream, class V>
FP4_SIMD void put(u8* target, V x) noexcept {
  if constexpr (Stream) {
    stream(target, as<u8v>(x));
  } else {
    write(target, x);
  }
}

/// Copies `count` bytes, at least a cache line's, and streams all the whole lines among them.
FP4_SIMD void stream_copy(u8* target, const u8* source, i64 count) noexcept {
  const auto head = static_cast<i64>((0 - address_of(target)) % cache_line);
  const i64 tail = count - (count - head) % cache_line;
  __builtin_memcpy(target, source, static_cast<u64>(head));
  for (i64 at = head; at < tail; at += width) stream(target + at, read<u8v>(source + at));
  __builtin_memcpy(target + tail, source + tail, static_cast<u64>(count - tail));
}

/// Stands in for memory where a run ends inside a step.
template <i64 Bytes>
struct short_step {
  static constexpr i64 capacity = (Bytes + width - 1) / width * width;
  alignas(width) u8 bytes[static_cast<u64>(capacity)];

  /// Takes `count` bytes, and zeros after them.
  FP4_SIMD const u8* fill(const u8* source, i64 count) noexcept {
    FP4_ALWAYS_UNROLL
    for (i64 at = 0; at < capacity; at += width)
      write(bytes + at, at < count ? read_first(source + at, smaller<i64>(count - at, width)) : u8v{});
    return bytes;
  }

  FP4_SIMD void drain(u8* target, i64 count) const noexcept {
    FP4_ALWAYS_UNROLL
    for (i64 at = 0; at < capacity; at += width) {
      if (at < count) write_first(target + at, read<u8v>(bytes + at), smaller<i64>(count - at, width));
    }
  }
};
