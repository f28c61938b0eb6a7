// Blocks that run down the columns of a wide matrix. Each lane has a block of its own, so no element changes lanes.

/// Asks for a step of one row of the next blocks down, which no hardware prefetcher would expect.
template <class T, class Scheme>
FP4_SIMD void prefetch_below(const u8* corner, i64 row, i64 pitch) noexcept {
  prefetch<bytes_of<T>(step)>(corner, static_cast<u64>(Scheme::block_size + row) * static_cast<u64>(pitch));
}

/// Scales `float_lanes` blocks into one vector of each row of `scaled`, and writes their scales.
template <class T, class Scheme, class Recipe>
FP4_SIMD void scale_columns(const scale_rule<Scheme, Recipe>& rule, const u8* source, i64 pitch, float* scaled,
                            u8* scales) noexcept {
  constexpr int size = Scheme::block_size;
  vectors<f32v, size> x;
  i32v largest{};
  FP4_ALWAYS_UNROLL
  for (int row = 0; row < size; ++row) {
    x.at[row] = read_floats<format_of<T>>(source + row * pitch);
    largest = lane_max(largest, as<i32v>(magnitudes(x.at[row])));
  }
  const reals maxima(largest);
  f32v factors;
  if constexpr (is_same<Recipe, recipe::min_error_t>) {
    factors = adopt_scales(rule, search_scales(rule, maxima, x), maxima, scales);
  } else {
    factors = adopt_scales(rule, rule.scale_for(maxima), maxima, scales);
  }
  const i32v has_codes = as<i32v>(factors) != 0;
  FP4_ALWAYS_UNROLL
  for (int row = 0; row < size; ++row)
    write(scaled + row * step, as<i32v>(apply_factors<scale_rule<Scheme, Recipe>>(x.at[row], factors)) & has_codes);
}

template <class T, class Scheme, class Recipe, class Rounding>
FP4_SIMD_ENTRY void quantize_columns(tag, const scale_rule<Scheme, Recipe> rule, const Rounding rounding,
                                     const column_blocks<const u8, u8> blocks, counter at, traffic hint) noexcept {
  constexpr int size = Scheme::block_size;
  alignas(width) float scaled[size * step];
  for (i64 left = 0; left < blocks.count; left += step) {
    const u8* source = blocks.values + bytes_of<T>(left);
    const i64 count = smaller(step, blocks.count - left);
    for (i64 i = 0; i < step; i += float_lanes) {
      const bool whole = blocks.rows == size && i + float_lanes <= count;
      alignas(width) u8 padded[size * width];
      for (i64 row = 0; !whole && row < size; ++row) {
        const i64 bytes = row < blocks.rows ? bytes_of<T>(smaller<i64>(count - i, float_lanes)) : 0;
        write(padded + row * width,
              bytes > 0 ? read_first(source + row * blocks.pitch + bytes_of<T>(i), bytes) : u8v{});
      }
      // Half of the rows below are asked for in each stage, which keeps the memory busy through both.
      for (i64 row = i * size / step / 2; hint.prefetch && row < (i + float_lanes) * size / step / 2; ++row)
        prefetch_below<T, Scheme>(source, row, blocks.pitch);
      scale_columns<T>(rule, whole ? source + bytes_of<T>(i) : padded, whole ? blocks.pitch : width, scaled + i,
                       blocks.scales + left + i);
    }
    for (i64 row = 0; row < blocks.rows; ++row) {
      if (hint.prefetch && row % 2 == 0) prefetch_below<T, Scheme>(source, (size + row) / 2, blocks.pitch);
      vectors<u8v, 2> codes;
      FP4_ALWAYS_UNROLL
      for (int half = 0; half < 2; ++half) {
        vectors<f32v, 4> x;
        FP4_ALWAYS_UNROLL
        for (int i = 0; i < 4; ++i) x.at[i] = read<f32v>(scaled + row * step + half * width + i * float_lanes);
        codes.at[half] = encode_floats<scale_rule<Scheme, Recipe>::signed_zero, stays_bfloat16<T, Scheme>>(
            x, rounding, counter{at.index + row, at.step} + (left + half * width));
      }
      write(blocks.codes + (row * column_capacity + left) / 2, join_nibbles(codes.at[0], codes.at[1]));
    }
  }
}

template <class T, class Scheme>
FP4_SIMD_ENTRY void dequantize_columns(tag, tensor_scale global, const column_blocks<u8, const u8> blocks,
                                       traffic hint) noexcept {
  for (i64 left = 0; left < blocks.count; left += step) {
    const i64 count = smaller(step, blocks.count - left);
    const column_blocks<u8, const u8> own{blocks.values + bytes_of<T>(left),
                                          blocks.pitch,
                                          blocks.codes + left / 2,
                                          blocks.scales + left,
                                          blocks.rows,
                                          count};
    vectors<f32v, step / float_lanes> units;
    u32v largest{};
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < step / float_lanes; ++i) {
      units.at[i] = decode_units<Scheme>(own.scales + i * float_lanes, global);
      largest = lane_max(largest, as<u32v>(units.at[i]));
    }
    if (any(as<u32v>(largest > plain_unit_limit<T>))) {
      portable::dequantize_columns<T, Scheme>({}, global, own, {});
      continue;
    }
    for (i64 row = 0; row < own.rows; ++row) {
      if (hint.prefetch) prefetch_below<T, Scheme>(own.values, row, own.pitch);
      short_step<bytes_of<T>(step)> last;
      u8* const target = own.values + row * own.pitch;
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < step / float_lanes; i += 2) {
        decode_two_vectors<T, Scheme::block_size, false>(
            own.codes + (row * column_capacity + i * float_lanes) / 2, units.at[i], units.at[i + 1],
            (count == step ? target : last.bytes) + bytes_of<T>(i * float_lanes));
      }
      if (count != step) last.drain(target, bytes_of<T>(count));
    }
  }
}
