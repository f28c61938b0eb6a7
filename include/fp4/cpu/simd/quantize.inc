// Quantizing runs of blocks.

/// The integer lanes in which magnitudes of `T` compare.
template <class T>
using ordered_lanes = conditional_t<sizeof(T) == 4, i32v, i16v>;

template <class T>
FP4_SIMD ordered_lanes<T> without_signs(ordered_lanes<T> x) noexcept {
  return x & static_cast<int_t<8 * size_of<T>>>(format_of<T>::magnitude_mask);
}

template <class T>
FP4_SIMD_ENTRY bits_t<format_of<T>> finite_amax(tag, const u8* source, i64 count, traffic hint) noexcept {
  using format = format_of<T>;
  using lanes = ordered_lanes<T>;
  using unsigned_lanes = lanes_like<T>;
  // This much more makes infinity and NaN negative.
  constexpr bits_t<format> lift = format::sign_mask - format::max_ordered;
  constexpr i64 stride = 4 * width;
  short_step<stride> last;
  vectors<lanes, 4> largest{};
  for (i64 at = 0; at < bytes_of<T>(count); at += stride) {
    const i64 left = bytes_of<T>(count) - at;
    const u8* in = left >= stride ? source + at : last.fill(source + at, left);
    if (hint.prefetch) prefetch<stride>(in);
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < 4; ++i)
      largest.at[i] =
          lane_max(largest.at[i], as<lanes>(as<unsigned_lanes>(without_signs<T>(read<lanes>(in + i * width))) + lift));
  }
  const auto all =
      as<unsigned_lanes>(lane_max(lane_max(largest.at[0], largest.at[1]), lane_max(largest.at[2], largest.at[3])));
  bits_t<format> result = lift;
  for (int lane = 0; lane < width / size_of<T>; ++lane) result = larger<bits_t<format>>(result, all[lane]);
  return static_cast<bits_t<format>>(result - lift);
}

/// Lane i gets the maxima of the i-th run of `Words` 32-bit words. First `Fold` whole vectors are folded into one, then
/// each level of a tree halves the words by comparing the even ones with the odd ones.
template <class T, int Words, int Fold = larger(Words / float_lanes, 1), bool FillsVector = Words >= float_lanes>
FP4_SIMD ordered_lanes<T> run_maxima(const u8* source) noexcept {
  using lanes = ordered_lanes<T>;
  if constexpr (Words == Fold) {
    lanes largest = without_signs<T>(read<lanes>(source));
    FP4_ALWAYS_UNROLL
    for (int i = 1; i < Fold; ++i) largest = lane_max(largest, without_signs<T>(read<lanes>(source + i * width)));
    return largest;
  } else {
    const auto a = as<u32v>(run_maxima<T, Words / 2, Fold, FillsVector>(source));
    const auto b = as<u32v>(run_maxima<T, Words / 2, Fold, FillsVector>(source + Words / 2 * width));
    // Where a vector belongs to one run its lanes may meet in any order, so the cheapest shuffles serve.
    const two<u32v> words = !FillsVector        ? unzip(a, b)
                            : Words / Fold <= 4 ? unzip_within_quads(a, b)
                                                : unzip_quads(a, b);
    return lane_max(as<lanes>(words.first), as<lanes>(words.second));
  }
}

/// `amax` of each block of a group.
template <class T, int BlockSize>
FP4_SIMD f32v block_maxima(const u8* source) noexcept {
  const auto largest = run_maxima<T, BlockSize * size_of<T> / 4>(source);
  if constexpr (is_same<T, float>) {
    return as<f32v>(largest);
  } else if constexpr (is_same<T, bfloat16>) {
    return as<f32v>(lane_max(as<u32v>(largest) << 16, as<u32v>(largest) & 0xFFFF0000));
  } else {
    const two<i16v> halves = unzip(largest, largest);
    const i16v words = lane_max(halves.first, halves.second);
    return read_floats<format_of<T>>(reinterpret_cast<const u8*>(&words));
  }
}

/// Vector i gets element i of each block of a group.
template <class T, int BlockSize>
FP4_SIMD vectors<f32v, BlockSize> read_across_blocks(const u8* source) noexcept {
  vectors<f32v, BlockSize> x;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < BlockSize; ++i) x.at[i] = read_floats<format_of<T>>(source + bytes_of<T>(i * float_lanes));
  return deinterleave(x);
}

template <int BlockSize>
FP4_SIMD array<reals, BlockSize> magnitudes_of(const vectors<f32v, BlockSize>& elements) noexcept {
  array<reals, BlockSize> sizes;
  for (int i = 0; i < BlockSize; ++i) sizes[i] = reals(magnitudes(elements.at[i]));
  return sizes;
}

/// What `choose_scale` asks for, from a group of blocks that lie one after another.
template <class T, int BlockSize>
struct group_magnitudes {
  const u8* source;

  FP4_TARGET array<reals, BlockSize> operator()() const noexcept {
    return magnitudes_of(read_across_blocks<T, BlockSize>(source));
  }
};

/// Chooses and writes a group's scales, and returns their factors.
template <class Scheme, class Recipe, class Magnitudes>
FP4_SIMD f32v scale_blocks(const scale_rule<Scheme, Recipe>& rule, const reals& maxima, const Magnitudes& elements,
                           u8* scales) noexcept {
  const scaling<reals> chosen = scaling_for(rule, choose_scale(rule, maxima, elements), maxima);
  const u8v bytes = encode_scales<Scheme>(chosen.scale.lanes);
  __builtin_memcpy(scales, &bytes, float_lanes);
  return chosen.factor.lanes;
}

template <class Rule>
FP4_SIMD f32v apply_factors(f32v values, f32v factors) noexcept {
  return Rule::divides ? divide(values, factors) : multiply(values, factors);
}

/// Without a tensor scale the factors are powers of two.
template <class T, class Scheme>
inline constexpr bool stays_bfloat16 = is_same<T, bfloat16> && !Scheme::has_tensor_scale;

template <class T, class Rule, class Scheme, class Rounding>
FP4_SIMD u8v encode_scaled(const u8* source, const float* factors, int first, const Rounding& rounding,
                           counter at) noexcept {
  vectors<f32v, 4> x;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int element = first + i * float_lanes;
    x.at[i] = apply_factors<Rule>(read_floats<format_of<T>>(source + bytes_of<T>(element)),
                                  splat(factors[element / Scheme::block_size]));
  }
  return encode_floats<typename Rule::format, Rule::signed_zero, stays_bfloat16<T, Scheme>>(x, rounding, at + first);
}

/// Whole steps, of `scales_ahead` elements at most. It reads, and writes the scales of, whole groups.
template <class T, class Scheme, class Recipe, class Rounding>
FP4_SIMD void quantize_groups(const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding, const u8* source,
                              u8* codes, u8* scales, i64 count, i64 index, bool read_ahead,
                              const float* maxima) noexcept {
  using rule_type = scale_rule<Scheme, Recipe>;
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  alignas(width) float factors[scales_ahead / size];
  u32v without_codes{};
  for (i64 i = 0; i < count; i += group_size<Scheme>) {
    if (read_ahead) prefetch<bytes_of<T>(group_size<Scheme>) / 4>(source + bytes_of<T>(i) / 4, 8192);
    const u8* in = source + bytes_of<T>(i);
    const f32v own_factors =
        scale_blocks(rule, reals(maxima != nullptr ? read<f32v>(maxima + i / size) : block_maxima<T, size>(in)),
                     group_magnitudes<T, size>{in}, scales + i / size);
    write(factors + i / size, own_factors);
    without_codes |= as<u32v>(as<u32v>(own_factors) == 0);
  }
  for (i64 i = 0; i < count; i += step) {
    // Each stage asks for a share of what is to come, as it has a share of the time, which keeps the memory busy.
    if (read_ahead) prefetch<bytes_of<T>(step) * 3 / 4>(source + bytes_of<T>(count + 3 * i) / 4, 8192);
    const u8* in = source + bytes_of<T>(i);
    write_codes<code>(codes + bytes_of<code>(i),
                      encode_scaled<T, rule_type, Scheme>(in, factors + i / size, 0, rounding, {index + i, 1}),
                      encode_scaled<T, rule_type, Scheme>(in, factors + i / size, width, rounding, {index + i, 1}));
  }
  if (!any(without_codes)) return;
  for (i64 i = 0; i < count / size; ++i) {
    if (bits_of(factors[i]) == 0) store(codes + bytes_of<code>(i * size), vec<code, size>{});
  }
}

template <class T, class Scheme, class Recipe, class Rounding>
FP4_SIMD_ENTRY void quantize_run(tag, const scale_rule<Scheme, Recipe> rule, const Rounding rounding, const u8* source,
                                 u8* codes, u8* scales, i64 count, i64 index, traffic hint,
                                 const float* maxima = nullptr) noexcept {
  using code = element_t<Scheme>;
  constexpr i64 group = group_size<Scheme>;
  const i64 longest_piece = hint.prefetch ? 4096 / size_of<T> : scales_ahead;  // half of what is read ahead
  short_step<bytes_of<T>(group)> last_source;
  short_step<bytes_of<code>(group)> last_codes;
  short_step<float_lanes> last_scales;
  for (i64 done = 0; done < count;) {
    const i64 left = count - done;
    const bool whole = left >= group;
    const i64 piece = whole ? smaller(left - left % group, longest_piece) : divide_up(left, step) * step;
    const u8* in = source + bytes_of<T>(done);
    u8* own_scales = scales + done / Scheme::block_size;
    quantize_groups<T>(rule, rounding, whole ? in : last_source.fill(in, bytes_of<T>(left)),
                       whole ? codes + bytes_of<code>(done) : last_codes.bytes, whole ? own_scales : last_scales.bytes,
                       piece, index + done, hint.prefetch,
                       maxima != nullptr ? maxima + done / Scheme::block_size : nullptr);
    if (!whole) {
      last_codes.drain(codes + bytes_of<code>(done), bytes_of<code>(left));
      last_scales.drain(own_scales, block_count<Scheme>(left));
    }
    done += piece;
  }
}
