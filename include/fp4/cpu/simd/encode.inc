// Rounding to FP4: `width` numbers at a time, to one code per byte.

/// Magnitudes as `quarters`, after the step that turns the rounding mode into "round down": a number on a boundary
/// moves just below it, unless it is a tie that goes up, which is when its top mantissa bit is set.
template <class Format, class Rounding>
FP4_SIMD i16v count_quarters(u16v words) noexcept {
  using q = quarters<Format>;
  const u16v size = words & 0x7FFF;
  u16v origin = u16v{} + static_cast<u16>(q::origin);
  if constexpr (is_same<Rounding, to_nearest_t>) {
    return as<i16v>(subtract_saturated(size | (size >> (q::shift + 1) & 1), origin + 1) >> q::shift);
  } else {
    if constexpr (rounds_away<Rounding>(true)) origin += words >> 15;
    if constexpr (rounds_away<Rounding>(false)) origin += ~words >> 15;
    return as<i16v>(subtract_saturated(size, origin) >> q::shift);
  }
}

/// All ones where the code gets a sign: negative numbers, but no NaN, and -0 only if `SignedZero`.
template <class Format, bool SignedZero>
FP4_SIMD i16v keeps_sign(u16v words) noexcept {
  constexpr int last = static_cast<int>(as_word<Format>(Format::max_ordered)) - 0x8000;
  return SignedZero ? as<i16v>(words) < static_cast<i16>(last + 1) : as<i16v>(words - 1) < static_cast<i16>(last);
}

template <class Rounding>
FP4_SIMD i16v moves_away_from_zero(u16v words) noexcept {
  return rounds_away<Rounding>(false) ? as<i16v>(words) > 0 : as<i16v>(words ^ 0x8000) > 0;
}

/// Numbers of an 8-bit or 16-bit format, each at the top of a 16-bit lane.
template <class Format, class Rounding, bool SignedZero = true>
FP4_SIMD u8v encode_words(u16v a, u16v b) noexcept {
  if constexpr (has_wide_lookup && is_one_of<Format, e5m10, e8m7>) {
    return encode_words_by_key<Format, Rounding, SignedZero>(a, b);
  } else {
    using q = quarters<Format>;
    constexpr bool nearest = is_same<Rounding, to_nearest_t>;
    const u8v quarter =
        lane_min(as<u8v>(narrow_saturated(count_quarters<Format, Rounding>(a), count_quarters<Format, Rounding>(b))),
                 u8v{} + q::last);
    u8v codes = look_up(codes_by_quarter<Format, conditional_t<nearest, to_nearest_t, toward_zero_t>>,
                        lane_max(quarter, u8v{} + q::first_in_table) - q::first_in_table);
    if constexpr (nearest) codes += lane_min(quarter, u8v{} + 1);
    if constexpr (is_one_of<Rounding, upward_t, downward_t>) {
      codes = lane_min(
          codes - as<u8v>(narrow_saturated(moves_away_from_zero<Rounding>(a), moves_away_from_zero<Rounding>(b))),
          u8v{} + 7);
    }
    return codes |
           (as<u8v>(narrow_saturated(keeps_sign<Format, SignedZero>(a), keeps_sign<Format, SignedZero>(b))) & 8);
  }
}

inline constexpr auto lane_numbers = tabulate<u32, float_lanes>([](u32 lane) { return lane; });

/// Adds the random bits to a fixed-point position among the codes, and drops the fraction.
template <bool SignedZero>
FP4_SIMD u16v encode_stochastically(f32v x, const stochastic_seed& seed, counter at) noexcept {
  constexpr auto one = static_cast<i32>(power_of_two<e8m23>(0));
  constexpr int fraction_bits = e8m23::mantissa_bits - 1;
  u32v random = read<u32v>(&lane_numbers) * static_cast<u32>(at.step) + static_cast<u32>(at.index);
  seed.mix(random);

  const i32v size = lane_min(as<i32v>(magnitudes(x)), as<i32v>(splat(largest_code)));
  const i32v position = size < one ? truncate_floats(as<f32v>(size + ((fraction_bits + 1) << e8m23::mantissa_bits)))
                                   : size - one + (2 << fraction_bits);
  const i32v codes = (position + as<i32v>(random >> 16 << (fraction_bits - 16))) >> fraction_bits;
  constexpr auto negative_infinity = static_cast<i32>(e8m23::sign_mask | e8m23::max_ordered);
  const i32v negative = SignedZero ? as<i32v>(x) <= negative_infinity : as<i32v>(as<u32v>(x) - 1) < negative_infinity;
  return as<u16v>(codes | (negative & 8));
}

/// `Exact` promises that bfloat16 holds the numbers as they are, but for bits far below any boundary.
template <bool SignedZero = true, bool Exact = false, class Rounding>
FP4_SIMD u8v encode_floats(const vectors<f32v, 4>& x, [[maybe_unused]] const Rounding& rounding,
                           [[maybe_unused]] counter at) noexcept {
  if constexpr (is_seeded<Rounding>) {
    vectors<u16v, 4> codes;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < 4; ++i)
      codes.at[i] = encode_stochastically<SignedZero>(x.at[i], rounding, at + i * float_lanes);
    return as<u8v>(narrow_saturated(as<i16v>(unzip(codes.at[0], codes.at[1]).first),
                                    as<i16v>(unzip(codes.at[2], codes.at[3]).first)));
  } else if constexpr (has_wide_lookup) {
    return encode_floats_by_key<Rounding, SignedZero, Exact>(x.at[0], x.at[1], x.at[2], x.at[3]);
  } else if constexpr (Exact) {
    return encode_words<e8m7, Rounding, SignedZero>(round_floats<e8m7, true>(x.at[0], x.at[1]),
                                                    round_floats<e8m7, true>(x.at[2], x.at[3]));
  } else {
    return encode_words<e8m7, Rounding, SignedZero>(high_halves(x.at[0], x.at[1]), high_halves(x.at[2], x.at[3]));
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
    return encode_words<high_half<high_half<e11m52>>, Rounding>(
        high_halves(high_halves_of_doubles(source), high_halves_of_doubles(source + 2 * width)),
        high_halves(high_halves_of_doubles(source + 4 * width), high_halves_of_doubles(source + 6 * width)));
  } else if constexpr (sizeof(T) == 2) {
    return encode_words<format, Rounding>(read<u16v>(source), read<u16v>(source + width));
  } else if constexpr (has_wide_lookup) {
    return encode_by_key<format, Rounding, true>(read<u8v>(source), u8v{});
  } else {
    const two<u8v> words = zip(u8v{}, read<u8v>(source));
    return encode_words<format, Rounding>(as<u16v>(words.first), as<u16v>(words.second));
  }
}
