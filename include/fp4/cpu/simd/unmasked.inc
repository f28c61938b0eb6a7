// The primitives of an instruction set that has neither masked accesses nor wide lookups.

/// Out of line, since only the end of a run needs it.
FP4_TARGET FP4_NOINLINE inline void copy_few(void* target, const void* source, i64 count) noexcept {
  __builtin_memcpy(target, source, static_cast<u64>(count));
}

FP4_SIMD u8v read_first(const u8* source, i64 count) noexcept {
  if (count == width) return read<u8v>(source);
  u8v x{};
  copy_few(&x, source, count);
  return x;
}

FP4_SIMD void write_first(u8* target, u8v x, i64 count) noexcept {
  if (count == width) return write(target, x);
  copy_few(target, &x, count);
}

FP4_SIMD two<f32v> decode_float_pairs(u16v codes) noexcept {
  return {decode_floats(as<u32v>(codes)), decode_floats(as<u32v>(codes) >> 16)};
}

inline constexpr bool has_wide_lookup = false;

template <class Format, class Rounding, bool SignedZero>
u8v encode_by_key(u8v high, u8v low) noexcept = delete;
template <class Format, class Rounding, bool SignedZero>
u8v encode_words_by_key(u16v a, u16v b) noexcept = delete;
template <class Rounding, bool SignedZero, bool Exact>
u8v encode_floats_by_key(f32v a, f32v b, f32v c, f32v d) noexcept = delete;
template <class Format, int BlockSize>
u16v decode_from_multiples(const u8* codes, const u32* multiples) noexcept = delete;
