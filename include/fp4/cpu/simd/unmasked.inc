// The primitives of an instruction set that has neither masked accesses nor wide lookups.

/// Copies 1 to `width` bytes in at most two moves, which overlap.
template <int Size = width>
FP4_SIMD void copy_few(u8* target, const u8* source, i64 count) noexcept {
  if constexpr (Size > 1) {
    if (count < Size) return copy_few<Size / 2>(target, source, count);
  }
  __builtin_memcpy(target, source, Size);
  if constexpr (Size < width) __builtin_memcpy(target + count - Size, source + count - Size, Size);
}

FP4_SIMD u8v read_first(const u8* source, i64 count) noexcept {
  if (count == width) return read<u8v>(source);
  array<u8, width> bytes{};
  copy_few(bytes.items, source, count);
  return read<u8v>(bytes.items);
}

FP4_SIMD void write_first(u8* target, u8v x, i64 count) noexcept {
  array<u8, width> bytes;
  write(bytes.items, x);
  copy_few(target, bytes.items, count);
}

inline constexpr bool has_wide_lookup = false;

template <class Format, class Rounding, bool SignedZero>
u8v encode_by_key(u8v high, u8v low) noexcept = delete;
