// Quantizing and dequantizing a `column_tile`. Each lane has a row of its own, so no element changes lanes.

/// The scales of a tile, with those of each column of blocks together.
template <class Scheme>
struct column_scales {
  static constexpr int blocks = column_tile_blocks<Scheme>;
  alignas(width) u8 of[static_cast<u32>(blocks)][column_tile_rows];

  FP4_SIMD void read_rows(const u8* row_major, i64 rows) noexcept {
    for (i64 top = 0; top < pad_to(rows, step); top += width) {
      const auto columns = deinterleave(read<vectors<u8v, blocks>>(row_major + top * blocks));
      FP4_ALWAYS_UNROLL
      for (int k = 0; k < blocks; ++k) write(of[k] + top, columns.at[k]);
    }
  }

  FP4_SIMD void write_rows(u8* row_major, i64 rows) const noexcept {
    for (i64 top = 0; top < rows; top += width) {
      vectors<u8v, blocks> columns;
      FP4_ALWAYS_UNROLL
      for (int k = 0; k < blocks; ++k) columns.at[k] = read<u8v>(of[k] + top);
      columns = interleave(columns);
      FP4_ALWAYS_UNROLL
      for (int k = 0; k < blocks; ++k) write(row_major + top * blocks + k * width, columns.at[k]);
    }
  }
};

/// Asks for a step of one column of the next blocks, which no hardware prefetcher would expect.
template <class T, class Scheme>
FP4_SIMD void prefetch_next_block(const u8* corner, i64 col, i64 pitch) noexcept {
  prefetch<bytes_of<T>(step)>(corner, static_cast<u64>(Scheme::block_size + col) * static_cast<u64>(pitch));
}

/// What `choose_scale` asks for, from a block in each lane.
template <int BlockSize>
struct column_magnitudes {
  const vectors<f32v, BlockSize>& elements;

  FP4_TARGET array<reals, BlockSize> operator()() const noexcept { return magnitudes_of(elements); }
};

/// The blocks of up to `float_lanes` rows and `Size` columns, as they are quantized. What they lack is zero.
template <class T, int Size, class Transform>
FP4_SIMD vectors<f32v, Size> read_blocks(const Transform& transform, const u8* source, i64 pitch, i64 rows,
                                         i64 cols) noexcept {
  const bool whole = cols == Size && rows >= float_lanes;
  alignas(width) u8 padded[Size * width];
  for (i64 col = 0; !whole && col < Size; ++col)
    write(padded + col * width, col < cols && rows > 0
                                    ? read_first(source + col * pitch, bytes_of<T>(smaller<i64>(rows, float_lanes)))
                                    : u8v{});
  return read_down_columns<T, Size>(transform, whole ? source : padded, whole ? pitch : width);
}

template <class T, int Size>
FP4_SIMD_ENTRY u32 rotated_amax_of_columns(tag, const hadamard transform,
                                           const column_tile<const u8, u8> tile) noexcept {
  // This much more makes infinity and NaN negative.
  constexpr u32 lift = e8m23::sign_mask - e8m23::max_ordered;
  i32v largest = i32v{} + static_cast<i32>(lift);
  for (i64 left = 0; left < tile.cols; left += Size) {
    for (i64 top = 0; top < tile.rows; top += float_lanes) {
      const auto x = read_blocks<T, Size>(transform, tile.values + left * tile.pitch + bytes_of<T>(top), tile.pitch,
                                          tile.rows - top, Size);
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < Size; ++i) largest = lane_max(largest, as<i32v>(as<u32v>(magnitudes(x.at[i])) + lift));
    }
  }
  i32 result = 0;
  for (int lane = 0; lane < float_lanes; ++lane) result = larger<i32>(result, largest[lane]);
  return static_cast<u32>(result) - lift;
}

/// Scales a block in each lane into one vector of each step of `scaled`, and writes their scales.
template <class Scheme, class Recipe>
FP4_SIMD void scale_columns(const scale_rule<Scheme, Recipe>& rule, const vectors<f32v, Scheme::block_size>& x,
                            float* scaled, u8* scales) noexcept {
  constexpr int size = Scheme::block_size;
  i32v largest{};
  FP4_ALWAYS_UNROLL
  for (int col = 0; col < size; ++col) largest = lane_max(largest, as<i32v>(magnitudes(x.at[col])));
  const f32v factors = scale_blocks(rule, reals(largest), column_magnitudes<size>{x}, scales);
  const i32v has_codes = as<i32v>(factors) != 0;
  FP4_ALWAYS_UNROLL
  for (int col = 0; col < size; ++col)
    write(scaled + col * step, as<i32v>(apply_factors<scale_rule<Scheme, Recipe>>(x.at[col], factors)) & has_codes);
}

template <class T, class Scheme, class Recipe, class Options>
FP4_SIMD_ENTRY void quantize_columns(tag, const scale_rule<Scheme, Recipe> rule, const Options options,
                                     const column_tile<const u8, u8> tile, counter at, traffic hint) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  alignas(width) float scaled[size * step];
  column_scales<Scheme> scales{};
  for (i64 left = 0; left < tile.cols; left += size) {
    const i64 cols = smaller<i64>(size, tile.cols - left);
    for (i64 top = 0; top < tile.rows; top += step) {
      const u8* source = tile.values + left * tile.pitch + bytes_of<T>(top);
      for (i64 i = 0; i < step; i += float_lanes) {
        // Half of the next columns are asked for in each of the two passes, which keeps the memory busy through both.
        for (i64 col = i * size / step / 2; hint.prefetch && col < (i + float_lanes) * size / step / 2; ++col)
          prefetch_next_block<T, Scheme>(source, col, tile.pitch);
        scale_columns(
            rule,
            read_blocks<T, size>(options.transform, source + bytes_of<T>(i), tile.pitch, tile.rows - top - i, cols),
            scaled + i, scales.of[left / size] + top + i);
      }
      for (i64 col = 0; col < cols; ++col) {
        if (hint.prefetch && col % 2 == 0) prefetch_next_block<T, Scheme>(source, (size + col) / 2, tile.pitch);
        vectors<u8v, 2> codes;
        FP4_ALWAYS_UNROLL
        for (int half = 0; half < 2; ++half) {
          vectors<f32v, 4> x;
          FP4_ALWAYS_UNROLL
          for (int i = 0; i < 4; ++i) x.at[i] = read<f32v>(scaled + col * step + half * width + i * float_lanes);
          codes.at[half] =
              encode_floats<format_of<code>, scale_rule<Scheme, Recipe>::signed_zero, stays_bfloat16<T, Scheme>>(
                  x, down_column(options.rounding, col),
                  counter{at.index + left + col, at.step} + (top + half * width));
        }
        write_codes<code>(tile.codes + bytes_of<code>((left + col) * column_tile_rows + top), codes.at[0], codes.at[1]);
      }
    }
  }
  scales.write_rows(tile.scales, tile.rows);
}

template <class T, class Scheme>
FP4_SIMD_ENTRY void dequantize_columns(tag, tensor_scale global, const column_tile<u8, const u8> tile,
                                       traffic hint) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  column_scales<Scheme> scales;
  scales.read_rows(tile.scales, tile.rows);
  for (i64 left = 0; left < tile.cols; left += size) {
    for (i64 top = 0; top < tile.rows; top += step) {
      const column_tile<u8, const u8> own{tile.values + left * tile.pitch + bytes_of<T>(top),
                                          tile.pitch,
                                          tile.codes + bytes_of<code>(left * column_tile_rows + top),
                                          tile.scales + top * scales.blocks + left / size,
                                          smaller(step, tile.rows - top),
                                          smaller<i64>(size, tile.cols - left)};
      vectors<f32v, step / float_lanes> units;
      u32v largest{};
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < step / float_lanes; ++i) {
        units.at[i] = decode_units<Scheme>(scales.of[left / size] + top + i * float_lanes, global);
        largest = lane_max(largest, as<u32v>(units.at[i]));
      }
      if (needs_portable_loop<T, code>(largest, own.codes, own.cols, column_tile_rows)) {
        portable::dequantize_columns<T, Scheme>({}, global, own, {});
        continue;
      }
      for (i64 col = 0; col < own.cols; ++col) {
        if (hint.prefetch) prefetch_next_block<T, Scheme>(own.values, col, own.pitch);
        short_step<bytes_of<T>(step)> last;
        u8* const target = own.values + col * own.pitch;
        FP4_ALWAYS_UNROLL
        for (int i = 0; i < step / float_lanes; i += 2) {
          decode_two_vectors<T, Scheme, false>(own.codes + bytes_of<code>(col * column_tile_rows + i * float_lanes),
                                               units.at[i], units.at[i + 1],
                                               (own.rows == step ? target : last.bytes) + bytes_of<T>(i * float_lanes));
        }
        if (own.rows != step) last.drain(target, bytes_of<T>(own.rows));
      }
    }
  }
}
