// Rounding to FP4 or e4m3: `width` numbers at a time, to one code per byte.

/// Magnitudes as `quarters`, after the step that turns the rounding mode into "round down": a number on a boundary
/// moves just below it, unless it is a tie that goes up, which is when its top mantissa bit is set.
template <class Format, class Rounding, class V>
FP4_SIMD V count_quarters(V bits) noexcept {
  using q = quarters<Format>;
  // Doubling drops the sign, and makes room for a bit below the last.
  const V size = bits + bits;
  V origin = V{} + q::origin;
  if constexpr (is_same<Rounding, to_nearest_t>) {
    return subtract_saturated(size | (size >> (q::shift + 1) & 1), origin + 1) >> q::shift;
  } else {
    if constexpr (rounds_away<Rounding>(true)) origin += bits >> (Format::width - 1);
    if constexpr (rounds_away<Rounding>(false)) origin += ~bits >> (Format::width - 1);
    return subtract_saturated(size, origin) >> q::shift;
  }
}

template <class Format>
using signed_lanes = conditional_t<Format::width == 8, i8v, i16v>;

/// All ones where the code gets a sign: negative numbers, but no NaN, and -0 only if `SignedZero`.
template <class Format, bool SignedZero, class V>
FP4_SIMD signed_lanes<Format> keeps_sign(V bits) noexcept {
  constexpr auto limit =
      static_cast<int_t<Format::width>>(Format::max_ordered - Format::sign_mask + (SignedZero ? 1 : 0));
  return as<signed_lanes<Format>>(SignedZero ? bits : bits - 1) < limit;
}

template <class Format, class Rounding, class V>
FP4_SIMD signed_lanes<Format> moves_away_from_zero(V bits) noexcept {
  return as<signed_lanes<Format>>(rounds_away<Rounding>(false) ? bits : bits ^ Format::sign_mask) > 0;
}

/// The codes for the results of the three functions above, each in bytes.
template <class Rounding>
FP4_SIMD u8v codes_of_quarters(u8v count, u8v has_sign, [[maybe_unused]] u8v moves_away) noexcept {
  constexpr bool nearest = is_same<Rounding, to_nearest_t>;
  const u8v quarter = lane_min(count, u8v{} + last_quarter);
  u8v codes = shuffle_within_quads(repeat_quad(&codes_by_quarter<conditional_t<nearest, to_nearest_t, toward_zero_t>>),
                                   subtract_saturated(quarter, u8v{} + first_quarter_in_table));
  if constexpr (nearest) codes += at_most_one(quarter);
  if constexpr (is_one_of<Rounding, upward_t, downward_t>) codes = lane_min(codes - moves_away, u8v{} + 7);
  return codes | (has_sign & 8);
}

/// Numbers of a 16-bit format, narrowed within quads.
template <class Format, class Rounding, bool SignedZero = true>
FP4_SIMD u8v encode_words(u16v a, u16v b) noexcept {
  return codes_of_quarters<Rounding>(
      narrow_within_quads(as<i16v>(count_quarters<Format, Rounding>(a)), as<i16v>(count_quarters<Format, Rounding>(b))),
      narrow_within_quads(keeps_sign<Format, SignedZero>(a), keeps_sign<Format, SignedZero>(b)),
      narrow_within_quads(moves_away_from_zero<Format, Rounding>(a), moves_away_from_zero<Format, Rounding>(b)));
}

/// `high_half_of` for the floats of a and b, narrowed within quads.
template <bool Exact, class V>
FP4_SIMD V high_halves_within_quads(V a, V b) noexcept {
  const two<V> halves = unzip_within_quads(a, b);
  return Exact ? halves.second : halves.second | at_most_one(halves.first);
}

inline constexpr auto lane_numbers = tabulate<u32, float_lanes>([](u32 lane) { return lane; });

inline constexpr auto reversed_nibbles = tabulate<u8, 16>([](u32 nibble) { return reverse_bits(nibble) >> 28; });

/// Each lane's 16 random bits.
FP4_SIMD u32v random_bits(const stochastic_seed& seed, counter at) noexcept {
  u32v random = read<u32v>(&lane_numbers) * static_cast<u32>(at.step) + static_cast<u32>(at.index);
  seed.mix(random);
  return random >> 16;
}

/// A `fast_stochastic_seed` for lanes that all have one place among their four, since they go down a column.
struct column_seed {
  fast_stochastic_seed seed;
  u32 place;
};

template <class Rounding>
FP4_SIMD auto down_column(const Rounding& rounding, [[maybe_unused]] i64 col) noexcept {
  if constexpr (is_same<Rounding, fast_stochastic_seed>) {
    return column_seed{rounding, static_cast<u32>(col % 4)};
  } else {
    return rounding;
  }
}

/// `bits_for_each_lane`, for lanes that have these `places` among their four.
FP4_SIMD u32v shared_bits(const fast_stochastic_seed& seed, counter at, u32v places) noexcept {
  u32v words = read<u32v>(&lane_numbers) * static_cast<u32>(at.step) + static_cast<u32>(at.index) - places;
  seed.mix(words);
  const u32v shared = words >> (places & 2) * 4;
  const u32v forward = (shared & 0xFF) | (shared >> 8 & 0xFF00);
  // Each nibble is looked up reversed, and lands in the other half of the other byte.
  const auto swapped = as<u16v>(forward) << 8 | as<u16v>(forward) >> 8;
  const u16v backward = as<u16v>(look_up(reversed_nibbles, as<u8v>(swapped))) << 4 |
                        as<u16v>(look_up(reversed_nibbles, as<u8v>(swapped >> 4)));
  return (places & 1) != 0 ? as<u32v>(backward) : forward;
}

FP4_SIMD u32v random_bits(const fast_stochastic_seed& seed, counter at) noexcept {
  return shared_bits(seed, at, read<u32v>(&lane_numbers) & 3);
}
FP4_SIMD u32v random_bits(const column_seed& own, counter at) noexcept {
  return shared_bits(own.seed, at, u32v{} + own.place);
}

/// Adds the random bits to a fixed-point position among the codes, and drops the fraction. A normal number's bits are
/// that position plus a constant; below, the position is a multiple of the number, which a change of exponent makes
/// whole.
template <class Format>
FP4_SIMD i32v round_stochastically(i32v size, u32v random) noexcept {
  constexpr auto least_normal = static_cast<i32>(power_of_two<e8m23>(Format::min_exponent));
  constexpr int fraction_bits = e8m23::mantissa_bits - Format::mantissa_bits;
  constexpr i32 to_whole = (e8m23::mantissa_bits - Format::min_exponent) * exponent_step;
  const i32v below = truncate_floats(as<f32v>(size + to_whole));
  const i32v above = size + (exponent_step - least_normal);
  const i32v position = size < least_normal ? below : above;
  return (position + as<i32v>(random << (fraction_bits - 16))) >> fraction_bits;
}

/// Beside a number whose last place is the format's spacing, an addition rounds, and leaves the significand in the low
/// bits.
template <class Format>
FP4_SIMD i32v round_by_adding(i32v size) noexcept {
  constexpr auto least_normal = static_cast<i32>(power_of_two<e8m23>(Format::min_exponent));
  constexpr int dropped_bits = e8m23::mantissa_bits - Format::mantissa_bits;
  // Under this mantissa the low byte of the sum also cancels the exponent's bias.
  constexpr i32 to_shifter = dropped_bits * exponent_step + (-(least_normal >> dropped_bits) & 0xFF);
  const i32v power = lane_max(size, i32v{} + least_normal) & -exponent_step;
  return (as<i32v>(add(as<f32v>(size), as<f32v>(power + to_shifter))) + (power >> dropped_bits)) & 0xFF;
}

/// Codes in 32-bit lanes. Those of a byte have their signs extended, so that narrowing keeps them.
template <class Format, bool SignedZero, class Rounding>
FP4_SIMD i16v encode_in_lanes(f32v x, [[maybe_unused]] const Rounding& rounding, [[maybe_unused]] counter at) noexcept {
  constexpr auto negative_infinity = static_cast<i32>(e8m23::sign_mask | e8m23::max_ordered);
  const i32v negative = SignedZero ? as<i32v>(x) <= negative_infinity : as<i32v>(as<u32v>(x) - 1) < negative_infinity;
  const i32v sign = negative & static_cast<i8>(Format::sign_mask);
  const i32v size = lane_min(as<i32v>(magnitudes(x)), as<i32v>(splat(largest_of<Format>)));
  if constexpr (!is_deterministic<Rounding>) {
    return as<i16v>(round_stochastically<Format>(size, random_bits(rounding, at)) | sign);
  } else {
    return as<i16v>(round_by_adding<Format>(size) | sign);
  }
}

/// `Exact` promises that bfloat16 holds the numbers as they are, but for bits far below any boundary. e4m3 is rounded
/// only to nearest or stochastically, and takes no NaN.
template <class Format = e2m1fn, bool SignedZero = true, bool Exact = false, class Rounding>
FP4_SIMD u8v encode_floats(const vectors<f32v, 4>& x, [[maybe_unused]] const Rounding& rounding,
                           [[maybe_unused]] counter at) noexcept {
  if constexpr (!is_deterministic<Rounding> || !is_same<Format, e2m1fn>) {
    vectors<i16v, 4> codes;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < 4; ++i)
      codes.at[i] = encode_in_lanes<Format, SignedZero>(x.at[i], rounding, at + i * float_lanes);
    return in_source_order<4>(narrow_within_quads(as<i16v>(narrow_within_quads(codes.at[0], codes.at[1])),
                                                  as<i16v>(narrow_within_quads(codes.at[2], codes.at[3]))));
  } else if constexpr (has_wide_lookup) {
    return encode_floats_by_key<Rounding, SignedZero, Exact>(x.at[0], x.at[1], x.at[2], x.at[3]);
  } else {
    return in_source_order<4>(encode_words<e8m7, Rounding, SignedZero>(
        high_halves_within_quads<Exact>(as<u16v>(x.at[0]), as<u16v>(x.at[1])),
        high_halves_within_quads<Exact>(as<u16v>(x.at[2]), as<u16v>(x.at[3]))));
  }
}

/// Writes a step of codes, given one to a byte.
template <class Code>
FP4_SIMD void write_codes(u8* target, u8v first, u8v second) noexcept {
  if constexpr (is_packed<Code>) {
    write(target, join_nibbles(first, second));
  } else {
    write(target, first);
    write(target + width, second);
  }
}

/// Reads `width` elements and rounds them. `u8` elements already are codes.
template <class T, class Rounding>
FP4_SIMD u8v encode(const u8* source, [[maybe_unused]] const Rounding& rounding, [[maybe_unused]] counter at) noexcept {
  using format = format_of<T>;
  if constexpr (is_same<T, u8>) {
    return read<u8v>(source) & 0xF;
  } else if constexpr (is_seeded<Rounding> || is_same<T, float>) {
    vectors<f32v, 4> x;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < 4; ++i) x.at[i] = read_floats<format>(source + bytes_of<T>(i * float_lanes));
    return encode_floats(x, rounding, at);
  } else if constexpr (is_same<T, double>) {
    return in_source_order<2>(encode_words<high_half<high_half<e11m52>>, Rounding>(
        high_quarters_of_doubles(source), high_quarters_of_doubles(source + 4 * width)));
  } else if constexpr (sizeof(T) == 2 && has_wide_lookup) {
    return encode_words_by_key<format, Rounding, true>(read<u16v>(source), read<u16v>(source + width));
  } else if constexpr (sizeof(T) == 2) {
    return in_source_order<2>(encode_words<format, Rounding>(read<u16v>(source), read<u16v>(source + width)));
  } else if constexpr (has_wide_lookup) {
    return encode_by_key<format, Rounding, true>(read<u8v>(source), u8v{});
  } else {
    const auto bits = read<u8v>(source);
    return codes_of_quarters<Rounding>(count_quarters<format, Rounding>(bits), as<u8v>(keeps_sign<format, true>(bits)),
                                       as<u8v>(moves_away_from_zero<format, Rounding>(bits)));
  }
}
