// Dequantizing runs of blocks.

template <class Scheme>
FP4_SIMD f32v decode_units(const u8* scales, [[maybe_unused]] tensor_scale global) noexcept {
  const f32v values = decode_scales<Scheme>(read_lane_bytes(scales));
  if constexpr (Scheme::has_tensor_scale)
    return multiply(multiply(values, splat(1 / scale_bias<Scheme>)), splat(global.multiplier()));
  return values;
}

/// Whether a unit is so large that a value may not be finite, or a code is NaN, in `steps` steps that start `pitch`
/// codes apart. The loops here take neither.
template <class T, class Code>
FP4_SIMD bool needs_portable_loop(u32v largest_units, [[maybe_unused]] const u8* codes, [[maybe_unused]] i64 steps,
                                  [[maybe_unused]] i64 pitch) noexcept {
  if constexpr (format_of<Code>::has_nan) {
    u8v largest{};
    for (i64 i = 0; i < 2 * steps; ++i)
      largest = lane_max(largest, read<u8v>(codes + i / 2 * pitch + i % 2 * width) | format_of<Code>::sign_mask);
    largest_units |= as<u32v>(as<u32v>(largest == 0xFF) != 0);
  }
  return any(as<u32v>(largest_units > plain_unit_limit<T, Code>));
}

/// `float_lanes` codes times their units.
template <class Code>
FP4_SIMD f32v decode_vector(const u8* codes, f32v units) noexcept {
  if constexpr (is_packed<Code>) {
    return multiply(decode_floats(spread_nibbles(codes)), units);
  } else {
    return multiply(e4m3_over_256<false>(read_lane_bytes(codes)), multiply(units, splat(256)));
  }
}

template <class T, class Scheme, bool Stream>
FP4_SIMD void decode_two_vectors(const u8* codes, f32v first_units, f32v second_units, u8* target) noexcept {
  using code = element_t<Scheme>;
  const f32v a = decode_vector<code>(codes, first_units);
  const f32v b = decode_vector<code>(codes + bytes_of<code>(float_lanes), second_units);
  if constexpr (is_same<T, float>) {
    put<Stream>(target, a);
    put<Stream>(target + width, b);
  } else {
    // bfloat16 holds FP4 times any power of two that e8m0 has.
    put<Stream>(target, round_floats < format_of<T>, is_packed<code> && !Scheme::has_tensor_scale > (a, b));
  }
}

template <class T, class Scheme, bool Stream>
FP4_SIMD void decode_by_multiplying(const u8* codes, const float* units, u8* target, i64 count) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; i < count;
       i += step, codes += bytes_of<code>(step), units += step / size, target += bytes_of<T>(step)) {
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < step; j += 2 * float_lanes) {
      decode_two_vectors<T, Scheme, Stream>(codes + bytes_of<code>(j), splat(units[j / size]),
                                            splat(units[(j + float_lanes) / size]), target + bytes_of<T>(j));
    }
  }
}

/// Every FP4 code is 0, or 1 or 1.5 times a power of two. Among normal numbers it suffices to round those two multiples
/// of a block's unit, and the rest is a lookup.
template <class T, int BlockSize, bool Stream>
FP4_SIMD void decode_by_looking_up(const u8* codes, const float* units, u8* target, i64 count) noexcept {
  alignas(width) u32 multiples[scales_ahead / BlockSize];
  for (i64 k = 0; k < count / BlockSize; k += float_lanes) {
    const auto ones = read<f32v>(units + k);
    const two<f32v> both = zip(ones, multiply(ones, splat(1.5F)));
    write(multiples + k, round_floats<format_of<T>>(both.first, both.second));
  }
  for (i64 i = 0; i < count; i += step) {
    const auto values = decode_from_multiples<format_of<T>, BlockSize>(codes + i / 2, multiples + i / BlockSize);
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < 4; ++j) put<Stream>(target + bytes_of<T>(i) + j * width, values.at[j]);
  }
}

/// Whole steps, of `scales_ahead` elements at most. It reads the scales of whole groups.
template <class T, class Scheme, bool Stream>
FP4_SIMD void dequantize_groups(const u8* codes, const u8* scales, tensor_scale global, u8* target,
                                i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  alignas(width) float units[scales_ahead / size];
  u32v largest{};
  u32v smallest = ~u32v{};
  for (i64 k = 0; k < count / size; k += float_lanes) {
    const f32v group_units = decode_units<Scheme>(scales + k, global);
    write(units + k, group_units);
    largest = lane_max(largest, as<u32v>(group_units));
    smallest = lane_min(smallest, as<u32v>(group_units));
  }
  if (needs_portable_loop<T, element_t<Scheme>>(largest, codes, count / step, step))
    return portable::dequantize_run<T, Scheme>({}, codes, scales, global, target, count, {});
  if constexpr (sizeof(T) == 2 && is_packed<element_t<Scheme>>) {
    constexpr u32 least_unit = power_of_two<e8m23>(format_of<T>::min_exponent + 1);
    if (!any(as<u32v>(smallest < least_unit)))
      return decode_by_looking_up<T, size, Stream>(codes, units, target, count);
  }
  decode_by_multiplying<T, Scheme, Stream>(codes, units, target, count);
}

template <class T, class Scheme>
FP4_SIMD_ENTRY void dequantize_run(tag, const u8* codes, const u8* scales, tensor_scale global, u8* target, i64 count,
                                   traffic hint) noexcept {
  using code = element_t<Scheme>;
  constexpr i64 group = group_size<Scheme>;
  const bool aligned = address_of(target) % cache_line == 0;
  short_step<bytes_of<code>(step)> last_codes;
  short_step<float_lanes> last_scales;
  short_step<bytes_of<T>(step)> last_values;
  alignas(width) u8 staged[bytes_of<T>(scales_ahead)];
  // Whole groups come first, then the whole steps of the last group, and then what is left of its last step.
  for (i64 done = 0; done < count;) {
    const i64 left = count - done;
    const i64 piece = left >= group ? smaller(left - left % group, scales_ahead) : larger(left - left % step, step);
    const u8* in = codes + bytes_of<code>(done);
    const u8* own_scales = scales + done / Scheme::block_size;
    u8* out = target + bytes_of<T>(done);
    if (hint.prefetch) prefetch<bytes_of<code>(scales_ahead)>(in);
    if (left < group) own_scales = last_scales.fill(own_scales, block_count<Scheme>(left));
    if (left >= step && hint.stream && aligned) {
      dequantize_groups<T, Scheme, true>(in, own_scales, global, out, piece);
    } else {
      dequantize_groups<T, Scheme, false>(left >= step ? in : last_codes.fill(in, bytes_of<code>(left)), own_scales,
                                          global,
                                          left < step   ? last_values.bytes
                                          : hint.stream ? staged
                                                        : out,
                                          piece);
      if (left < step) {
        last_values.drain(out, bytes_of<T>(left));
      } else if (hint.stream) {
        stream_copy(out, staged, bytes_of<T>(piece));
      }
    }
    done += piece;
  }
}
