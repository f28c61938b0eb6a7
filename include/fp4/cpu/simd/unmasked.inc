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

FP4_SIMD u8v look_up(const array<u8, 16>& table, u8v x) noexcept {
  return shuffle_within_quads(repeat_quad(&table), x & 0xF);
}

/// Each quad of `codes`, which are one to a byte, lies in one block and gets a table of its own.
template <class Format, int BlockSize>
FP4_SIMD two<u8v> look_up_multiples(u8v codes, const u32* multiples) noexcept {
  static constexpr auto choice = tabulate<u16, width / 2>([](u32 i) { return multiple_bytes(i, 2 * i / BlockSize); });
  static constexpr auto addend = tabulate<u16, width / 2>([](u32 i) { return beyond_multiple<Format>(i % 8); });
  const u64 own = width > BlockSize ? read<u64>(multiples) : *multiples;
  const auto magnitudes =
      as<u8v>(as<u16v>(shuffle_within_quads(as<u8v>(u64v{} + own), read<u8v>(&choice))) + read<u16v>(&addend));

  // An index of 128 gives 0, which is right for codes 0 and 8.
  static constexpr auto low_bytes = tabulate<u8, width>([](u32 i) { return i % 8 == 0 ? 128 : i % 8 * 2; });
  static constexpr auto high_bytes = tabulate<u8, width>([](u32 i) { return i % 8 == 0 ? 128 : i % 8 * 2 + 1; });
  static constexpr auto signs = tabulate<u8, width>([](u32 i) { return (i & 8) << 4; });
  const u8v low = shuffle_within_quads(magnitudes, read<u8v>(&low_bytes));
  const u8v high = shuffle_within_quads(magnitudes, read<u8v>(&high_bytes)) | read<u8v>(&signs);
  return zip(shuffle_within_quads(low, codes), shuffle_within_quads(high, codes));
}

template <class Format, int BlockSize>
FP4_SIMD vectors<u8v, 4> decode_from_multiples(const u8* packed, const u32* multiples) noexcept {
  const two<u8v> codes = zip(read<u8v>(packed) & 0xF, read<u8v>(packed) >> 4);
  const two<u8v> a = look_up_multiples<Format, BlockSize>(codes.first, multiples);
  const two<u8v> b = look_up_multiples<Format, BlockSize>(codes.second, multiples + width / BlockSize);
  return {{a.first, a.second, b.first, b.second}};
}

inline constexpr bool has_wide_lookup = false;

template <class Format, class Rounding, bool SignedZero>
u8v encode_by_key(u8v high, u8v low) noexcept = delete;
template <class Format, class Rounding, bool SignedZero>
u8v encode_words_by_key(u16v a, u16v b) noexcept = delete;
template <class Rounding, bool SignedZero, bool Exact>
u8v encode_floats_by_key(f32v a, f32v b, f32v c, f32v d) noexcept = delete;
