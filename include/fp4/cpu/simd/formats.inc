// Between vectors of floats and the other wide formats.

inline constexpr i32 magnitude_bits = 0x7FFFFFFF;

FP4_SIMD f32v magnitudes(f32v x) noexcept { return as<f32v>(as<i32v>(x) & magnitude_bits); }

/// The first `float_lanes` bytes.
FP4_SIMD u8x16 read_lane_bytes(const u8* source) noexcept {
  if constexpr (float_lanes == 16) {
    return read<u8x16>(source);
  } else {
    return as<u8x16>(u32x4{read<u32>(source), float_lanes == 8 ? read<u32>(source + 4) : 0, 0, 0});
  }
}

/// e4m3 numbers divided by 256, which is what their bits mean as halves.
template <bool KeepsNan = true>
FP4_SIMD f32v e4m3_over_256(u8x16 bytes) noexcept {
  // Shifted into place, bit 14 is a copy of the sign. It must be clear, but set for NaN, where adding 1 carries into
  // it.
  const narrow_u16v shifted = widen_bytes(bytes) << 7;
  return halves_to_floats(KeepsNan ? shifted ^ ((shifted + 0x80) & 0x4000) : shifted & 0xBFFF);
}

/// `float_lanes` numbers, exactly. A double is only cut to a float and clamped, which suffices to round it to FP4
/// stochastically.
template <class Format>
FP4_SIMD f32v read_floats(const u8* source) noexcept {
  if constexpr (is_same<Format, e8m23>) {
    return read<f32v>(source);
  } else if constexpr (is_same<Format, e8m7>) {
    return as<f32v>(widen_words(read<narrow_u16v>(source)) << 16);
  } else if constexpr (is_same<Format, e5m10>) {
    return halves_to_floats(read<narrow_u16v>(source));
  } else if constexpr (is_same<Format, e5m2>) {
    return halves_to_floats(widen_bytes(read_lane_bytes(source)) << 8);
  } else if constexpr (is_same<Format, e4m3fn>) {
    return multiply(e4m3_over_256(read_lane_bytes(source)), splat(256));
  } else {
    using top = high_half<e11m52>;
    const two<u32v> halves = unzip(read<u32v>(source), read<u32v>(source + width));
    const u32v size = halves.second & top::magnitude_mask;
    const u32v clamped = lane_min(lane_max(size, u32v{} + power_of_two<top>(-100)), u32v{} + power_of_two<top>(3));
    // The exponent changes its bias, and the mantissa gains the 3 bits by which a float's is longer than the top's.
    const u32v cut = (clamped - power_of_two<top>(-e8m23::bias)) << 3 | halves.first >> 29;
    const u32v nan = as<u32v>((size | at_most_one(halves.first)) > top::max_ordered);
    return as<f32v>(cut | (halves.second & top::sign_mask) | nan);
  }
}

/// `high_half_of` for each lane of a and then b. `V` has lanes of half their size.
template <class V>
FP4_SIMD V high_halves(V a, V b) noexcept {
  const two<V> halves = unzip(a, b);
  return halves.second | at_most_one(halves.first);
}

FP4_SIMD u16v high_quarters_of_doubles(const u8* source) noexcept {
  return high_halves(as<u16v>(high_halves(read<u32v>(source), read<u32v>(source + width))),
                     as<u16v>(high_halves(read<u32v>(source + 2 * width), read<u32v>(source + 3 * width))));
}

/// Rounds the finite floats of a and then b to nearest. `Exact` promises that bfloat16 holds them as they are.
template <class Format, bool Exact = false>
FP4_SIMD u16v round_floats(f32v a, f32v b) noexcept {
  if constexpr (is_same<Format, e5m10>) {
    return join_halves(floats_to_halves(a), floats_to_halves(b));
  } else {
    const two<u16v> halves = unzip(as<u16v>(a), as<u16v>(b));
    if constexpr (Exact) return halves.second;
    // With the last kept bit ORed in, a tie exceeds one half just if that bit is odd.
    return (halves.first | (halves.second & 1)) > 0x8000 ? halves.second + 1 : halves.second;
  }
}

/// The values of block scales, times `scale_bias<Scheme>`.
template <class Scheme>
FP4_SIMD f32v decode_scales(u8x16 bytes) noexcept {
  if constexpr (is_same<scale_format<Scheme>, e4m3fn>) {
    return e4m3_over_256(bytes);
  } else {
    // Bytes 0 and 255 become 2^-127 and NaN by their top mantissa bit.
    const narrow_u16v byte = widen_bytes(bytes) & 0xFF;
    return as<f32v>(widen_words(byte << 7 | (as<narrow_u16v>(((byte + 1) & 0xFE) == 0) & 0x40)) << 16);
  }
}

template <class Scheme>
inline constexpr float scale_bias = is_same<scale_format<Scheme>, e4m3fn> ? 1.0F / 256 : 1.0F;

/// `scale_byte` for each lane, in the first `float_lanes` bytes.
template <class Scheme>
FP4_SIMD u8v encode_scales(f32v scales) noexcept {
  i32v bytes = as<i32v>(scales) >> e8m23::mantissa_bits;
  if constexpr (is_same<scale_format<Scheme>, e4m3fn>) {
    // Adding the larger of itself and the smallest normal number puts subnormals in a binade of their own.
    constexpr auto smallest_normal = static_cast<i32>(power_of_two<e8m23>(e4m3fn::min_exponent));
    const f32v lifted = add(scales, as<f32v>(lane_max(as<i32v>(scales), i32v{} + smallest_normal)));
    bytes = lane_min((as<i32v>(lifted) - smallest_normal) >> (e8m23::mantissa_bits - e4m3fn::mantissa_bits),
                     i32v{} + e4m3fn::magnitude_mask);
  }
  const u16v words = unzip(as<u16v>(bytes), u16v{}).first;
  return unzip(as<u8v>(words), u8v{}).first;
}
