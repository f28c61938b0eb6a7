// Rows of weights times activations.
//
// Each lane works on one block of a group, so a scale is applied once for a vector of blocks. The weights stay as they
// are stored; it is the activations that are rearranged, once, to suit. After their last whole group, the rows that run
// together share groups, with a piece of each in every one, so that short rows do not leave most lanes idle.

template <class T>
FP4_SIMD_ENTRY void widen_run(tag, const u8* source, float* panel, i64 count, float factor) noexcept {
  const i64 whole = count - count % float_lanes;
  for (i64 i = 0; i < whole; i += float_lanes)
    write(panel + i, multiply(read_floats<format_of<T>>(source + bytes_of<T>(i)), splat(factor)));
  portable::widen_run<T>({}, source + bytes_of<T>(whole), panel + whole, count - whole, factor);
}

/// The block that each lane has after `deinterleave` within quads, for blocks of `Words` words.
template <u32 Words>
constexpr auto block_in_lane = tabulate<u8, 16>([](u32 lane) {
  constexpr u32 per_quad = 4 / Words;
  return lane % 4 / per_quad * (float_lanes / Words) + lane / 4 * per_quad + lane % per_quad;
});

/// A group of activations rounded to bytes. `words` has, for each 8 elements of a block, the even ones and then the odd
/// ones, as the low and high nibbles of the weights need them.
template <int BlockSize>
struct byte_group {
  vectors<i8v, BlockSize / 4> words;
  i32v start;  // cancels the offset of the weights
  f32v scales;
};

/// Twice a code's value plus 12 is a whole number that is not negative, as `dot_bytes` needs.
inline constexpr int weight_offset = 12;
inline constexpr auto byte_weights =
    tabulate<u8, 16>([](u32 code) { return 2 * cast<float>(from_bits<float4_e2m1fn>(code)) + weight_offset; });

template <int BlockSize>
FP4_SIMD byte_group<BlockSize> round_to_bytes(const vectors<f32v, BlockSize>& x) noexcept {
  i32v largest = i32v{} + 1;
  for (const f32v& element : x.at) largest = lane_max(largest, as<i32v>(magnitudes(element)));
  // Beside infinity the bytes mean nothing, so its block gets the scale NaN, which is infinity times 0.
  const f32v scales = divide(as<f32v>(largest), splat(2 * 127));
  byte_group<BlockSize> result{{}, {}, multiply_add(scales, f32v{}, scales)};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < BlockSize; ++i) {
    constexpr float shifter = 0x1.8p23F;  // adding it rounds to a whole number, and leaves that in the low bits
    const u32v rounded =
        as<u32v>(multiply_add(divide(x.at[i], as<f32v>(largest)), splat(127), splat(shifter))) - bit_cast<u32>(shifter);
    result.words.at[i / 8 * 2 + i % 2] |= as<i8v>((rounded & 0xFF) << (i % 8 / 2 * 8));
    result.start = as<i32v>(as<u32v>(result.start) - rounded * weight_offset);
  }
  return result;
}

template <class Scheme, bool Int8>
inline constexpr i64 prepared_group_bytes =
    Int8 ? size_of<byte_group<Scheme::block_size>> : bytes_of<float>(group_size<Scheme>);

template <class Scheme, bool Int8, int Rows>
  requires is_packed<element_t<Scheme>>
FP4_SIMD_ENTRY void prepare_panel(tag, float* panel, i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  constexpr i64 group = group_size<Scheme>;
  const i64 whole = count - count % group;
  alignas(width) float rest[group];  // a copy, since the shared groups take more room
  if (whole != count) __builtin_memcpy(rest, panel + whole, sizeof rest);

  auto* out = reinterpret_cast<u8*>(panel);
  for (i64 i = 0; i < count; i += i < whole ? group : group / Rows, out += prepared_group_bytes<Scheme, Int8>) {
    const float* first = i < whole ? panel + i : rest + (i - whole);
    const int last_block = (i < whole ? float_lanes : float_lanes / Rows) - 1;
    alignas(width) float blocks[float_lanes][size];
    for (int lane = 0; lane < float_lanes; ++lane)
      __builtin_memcpy(blocks[lane], first + (block_in_lane<size / 8>[lane] & last_block) * size, sizeof blocks[0]);
    const auto x = read_across_blocks<float, size>(reinterpret_cast<const u8*>(blocks));
    if constexpr (Int8) {
      write(out, round_to_bytes(x));
    } else {
      write(out, x);
    }
  }
}

/// `float_lanes` scales of a row. Unless they are `Contiguous`, each four lie `scale_step` bytes after the last.
template <bool Contiguous>
FP4_SIMD u8x16 read_group_scales(const u8* scales, [[maybe_unused]] i64 scale_step) noexcept {
  if constexpr (Contiguous) return read_lane_bytes(scales);
  u32x4 fours{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < float_lanes / scale_group; ++i) fours[i] = read<u32>(scales + i * scale_step);
  return as<u8x16>(fours);
}

/// The scales of a shared group: those from `first` on in each row. Beyond `end` may lie NaN, or the buffer's end.
template <int Rows>
FP4_SIMD u8x16 read_shared_scales(const weight_row* rows, i64 scale_step, i64 first, i64 end) noexcept {
  constexpr int per_row = float_lanes / Rows;
  constexpr int together = smaller(per_row, 4);
  u32x4 fours{};
  FP4_ALWAYS_UNROLL
  for (int lane = 0; lane < float_lanes; lane += together) {
    const i64 block = first + lane % per_row;
    const weight_row& row = rows[lane / per_row];
    u32 bytes = 0;
    if (block + together <= end) {
      bytes = read<uint_t<8 * together>>(&row.scale(block, scale_step));
    } else {
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < together - 1; ++i)
        bytes |= block + i < end ? u32{(&row.scale(block, scale_step))[i]} << 8 * i : 0;
    }
    fours[lane / 4] |= bytes << lane % 4 * 8;
  }
  return as<u8x16>(fours);
}

/// A vector, or half of one, of the codes from byte `at` up to `end`, and zeros after them.
template <class V>
FP4_SIMD V read_codes(const u8* codes, i64 at, i64 end) noexcept {
  if (at + size_of<V> <= end) return read<V>(codes + at);
  const u8v bytes = at < end ? read_first(codes + at, end - at) : u8v{};
  return read<V>(&bytes);
}

/// One group of weights, with each block in one lane of all the vectors.
template <class Scheme>
struct weight_group {
  static constexpr int words = Scheme::block_size / 8;
  vectors<u32v, words> codes;
  f32v scales;

  FP4_SIMD void load(const u8* bytes, u8x16 scale_bytes) noexcept {
    FP4_ALWAYS_UNROLL
    for (int w = 0; w < words; ++w) codes.at[w] = read<u32v>(bytes + w * width);
    arrange(scale_bytes);
  }

  /// The piece of each row that starts at column `first`.
  template <int Rows>
  FP4_SIMD void load_shared(const weight_row* rows, i64 scale_step, i64 first, i64 count) noexcept {
    const i64 end = (count + 1) / 2;
    FP4_ALWAYS_UNROLL
    for (int w = 0; w < words; ++w) {
      if constexpr (Rows > words) {
        codes.at[w] = as<u32v>(join_halves(read_codes<narrow_u16v>(rows[2 * w].codes, first / 2, end),
                                           read_codes<narrow_u16v>(rows[2 * w + 1].codes, first / 2, end)));
      } else {
        codes.at[w] = read_codes<u32v>(rows[w * Rows / words].codes, first / 2 + w % (words / Rows) * width, end);
      }
    }
    arrange(read_shared_scales<Rows>(rows, scale_step, first / Scheme::block_size, block_count<Scheme>(count)));
  }

  FP4_SIMD void arrange(u8x16 scale_bytes) noexcept {
    codes = deinterleave<true>(codes);
    scales = decode_scales<Scheme>(shuffle_16(scale_bytes, read<u8x16>(&block_in_lane<words>)));
  }
};

/// Adds a group of each row, times each of `Batch` groups of activations, to `sums`. The rows take turns, so that no
/// instruction waits for the one before it.
template <bool Int8, int Batch, class Scheme, int Rows>
FP4_SIMD void dot_groups(const vectors<weight_group<Scheme>, Rows>& rows, const u8* activations, i64 pitch,
                         vectors<f32v, Rows * Batch>& sums) noexcept {
  constexpr int terms = Scheme::block_size / (Int8 ? 4 : 2);
  constexpr int chains = Rows * Batch == 1 && !Int8 ? 4 : 1;  // a lone row takes turns with itself
  vectors<conditional_t<Int8, i32v, f32v>, Rows * Batch * chains> block_sums{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < terms; ++i) {
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < Rows * Batch; ++j) {
      const u8* x = activations + j % Batch * pitch;
      const auto& codes = rows.at[j / Batch].codes;
      auto& sum = block_sums.at[j + i % chains];
      if constexpr (Int8) {
        const u8v weights = look_up(byte_weights, as<u8v>(nibbles_down(as<u16v>(codes.at[i / 2]), i % 2)));
        sum = dot_bytes(i == 0 ? read<i32v>(x + terms * width) : sum, weights, read<i8v>(x + i * width));
      } else {
        const two<f32v> weights = decode_float_pairs(nibbles_down(as<u16v>(codes.at[i / 4]), i % 4));
        const u8* first = x + (i / 4 * 8 + i % 4) * width;
        sum = multiply_add(weights.second, read<f32v>(first + 4 * width),
                           multiply_add(weights.first, read<f32v>(first), sum));
      }
    }
  }
  if constexpr (chains != 1)
    block_sums.at[0] = add(add(block_sums.at[0], block_sums.at[1]), add(block_sums.at[2], block_sums.at[3]));
  FP4_ALWAYS_UNROLL
  for (int j = 0; j < Rows * Batch; ++j) {
    if constexpr (Int8) {
      const auto activation_scales = read<f32v>(activations + j % Batch * pitch + (terms + 1) * width);
      sums.at[j] =
          multiply_add(multiply(to_floats(block_sums.at[j]), activation_scales), rows.at[j / Batch].scales, sums.at[j]);
    } else {
      sums.at[j] = multiply_add(block_sums.at[j], rows.at[j / Batch].scales, sums.at[j]);
    }
  }
}

template <class Scheme, bool Int8, int Rows, int Batch, bool Contiguous>
FP4_SIMD void dot_whole_groups(const weight_row* rows, i64 scale_step, look_ahead later_codes, look_ahead later_scales,
                               const u8* activations, i64 pitch, i64 groups,
                               vectors<f32v, Rows * Batch>& sums) noexcept {
  constexpr i64 code_bytes = group_size<Scheme> / 2;
  for (i64 i = 0; i < groups; ++i) {
    vectors<weight_group<Scheme>, Rows> weights;
    FP4_ALWAYS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      prefetch<code_bytes>(rows[r].codes + i * code_bytes, later_codes.from(i * code_bytes));
      if constexpr (Contiguous) {
        prefetch<1>(rows[r].scales + i * float_lanes, later_scales.from(i * float_lanes));
      } else if (r < float_lanes / 4) {  // the next line of a tile, which later rows share
        prefetch<1>(rows[0].scales + (i * (float_lanes / 4) + r) * scale_step, cache_line);
      }
      weights.at[r].load(rows[r].codes + i * code_bytes,
                         read_group_scales<Contiguous>(
                             &rows[r].scale(i * float_lanes, Contiguous ? scale_group : scale_step), scale_step));
    }
    dot_groups<Int8, Batch>(weights, activations + i * prepared_group_bytes<Scheme, Int8>, pitch, sums);
  }
}

/// For each row in turn, the lane of a shared group that has the block which each lane has of the first row, or -1.
template <u32 Words, int Rows>
constexpr auto lanes_of_rows = tabulate<i32, Rows * float_lanes>([](u32 i) {
  constexpr u32 per_row = float_lanes / Rows;
  const u32 block = block_in_lane<Words>[i % float_lanes];
  for (int lane = 0; block < per_row; ++lane) {
    if (block_in_lane<Words>[lane] == block + i / float_lanes * per_row) return lane;
  }
  return -1;
});

/// `dot_whole_groups` for the columns from `first` up to `count`, which are fewer than a group's.
template <class Scheme, bool Int8, int Rows, int Batch>
FP4_SIMD void dot_shared_groups(const weight_row* rows, i64 scale_step, const u8* activations, i64 pitch, i64 first,
                                i64 count, vectors<f32v, Rows * Batch>& sums) noexcept {
  vectors<f32v, Batch> shared{};
  for (; first < count; first += group_size<Scheme> / Rows, activations += prepared_group_bytes<Scheme, Int8>) {
    vectors<weight_group<Scheme>, 1> weights;
    weights.at[0].template load_shared<Rows>(rows, scale_step, first, count);
    dot_groups<Int8, Batch>(weights, activations, pitch, shared);
  }
  // Every row's blocks go to the same lanes, so that its sum does not depend on which rows ran beside it.
  FP4_ALWAYS_UNROLL
  for (int j = 0; j < Rows * Batch; ++j) {
    const auto lanes = read<i32v>(&lanes_of_rows<Scheme::block_size / 8, Rows>[j / Batch * float_lanes]);
    sums.at[j] = add(sums.at[j], as<f32v>(FP4_SHUFFLE(as<i32v>(shared.at[j % Batch]), lanes) & ~(lanes >> 31)));
  }
}

template <class Scheme, bool Int8, int Rows>
inline void prepare_panel(tag, float* /*panel*/, i64 /*count*/) noexcept {}

/// For e4m3 weights, which are widened a vector at a time and so meet the activations in order. The sums are 256 times
/// too small.
template <class Scheme, int Rows, int Batch>
FP4_SIMD void dot_e4m3_rows(const weight_row* rows, i64 scale_step, look_ahead later_codes, const float* panels,
                            i64 pitch, i64 count, vectors<f32v, Rows * Batch>& sums) noexcept {
  constexpr int size = Scheme::block_size;
  constexpr i64 group = group_size<Scheme>;
  for (i64 first = 0; first < count; first += group) {
    alignas(width) float scales[static_cast<u32>(Rows)][float_lanes];
    short_step<group> last[static_cast<u32>(Rows)];
    array<const u8*, Rows> codes;
    for (int r = 0; r < Rows; ++r) {
      write(scales[r], decode_scales<Scheme>(
                           read_shared_scales<1>(rows + r, scale_step, first / size, block_count<Scheme>(count))));
      codes[r] = first + group <= count ? rows[r].codes + first : last[r].fill(rows[r].codes + first, count - first);
    }
    vectors<f32v, Rows * Batch> group_sums{};
    for (i64 at = 0; at < smaller(group, count - first); at += size) {
      FP4_ALWAYS_UNROLL
      for (int r = 0; r < Rows; ++r) {
        prefetch<1>(rows[r].codes + first + at, later_codes.from(first + at));
        vectors<f32v, Batch> block_sums{};
        FP4_ALWAYS_UNROLL
        for (int i = 0; i < size; i += float_lanes) {
          const f32v weights = e4m3_over_256(read_lane_bytes(codes[r] + at + i));
          FP4_ALWAYS_UNROLL
          for (int b = 0; b < Batch; ++b)
            block_sums.at[b] = multiply_add(weights, read<f32v>(panels + b * pitch + first + at + i), block_sums.at[b]);
        }
        FP4_ALWAYS_UNROLL
        for (int b = 0; b < Batch; ++b)
          group_sums.at[r * Batch + b] =
              multiply_add(block_sums.at[b], splat(scales[r][at / size]), group_sums.at[r * Batch + b]);
      }
    }
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < Rows * Batch; ++j) sums.at[j] = add(sums.at[j], group_sums.at[j]);
  }
}

FP4_SIMD f32v add_both(const two<u32v>& x) noexcept { return add(as<f32v>(x.first), as<f32v>(x.second)); }

/// The first four lanes get the sums of the lanes of four vectors.
FP4_SIMD f32v sum_lanes(const f32v* x) noexcept {
  const f32v ab = add_both(unzip_within_quads(as<u32v>(x[0]), as<u32v>(x[1])));
  const f32v cd = add_both(unzip_within_quads(as<u32v>(x[2]), as<u32v>(x[3])));
  f32v sums = add_both(unzip_within_quads(as<u32v>(ab), as<u32v>(cd)));
  FP4_ALWAYS_UNROLL
  for (int lanes = float_lanes; lanes > 4; lanes /= 2) sums = add_both(unzip_quads(as<u32v>(sums), as<u32v>(sums)));
  return sums;
}

template <class Scheme, bool Int8, int Rows, int Batch>
FP4_SIMD_ENTRY bool dot_rows(tag, const weight_row* rows, i64 row_count, i64 scale_step, const float* panels,
                             i64 panel_pitch, i64 count, float* totals) noexcept {
  using code = element_t<Scheme>;
  [[maybe_unused]] const auto* activations = reinterpret_cast<const u8*>(panels);
  [[maybe_unused]] const i64 pitch = bytes_of<float>(panel_pitch);
  [[maybe_unused]] const i64 groups = count / group_size<Scheme>;
  // A panel or a shard has only part of each row, which the hardware's prefetcher would run past.
  const auto plan = [&](i64 distance, i64 length, const u8* weight_row::* part) {
    const u64 to_next = address_of(rows[row_count > Rows ? Rows : 0].*part) - address_of(rows[0].*part);
    return look_ahead(distance, length, row_count > Rows ? static_cast<i64>(to_next) : length);
  };
  const look_ahead later_codes = plan(2048, bytes_of<code>(count), &weight_row::codes);
  [[maybe_unused]] const look_ahead later_scales = plan(256, block_count<Scheme>(count), &weight_row::scales);
  u32v largest{};
  for (i64 row = 0; row < row_count; row += Rows) {
    vectors<f32v, Rows * Batch> sums{};
    if constexpr (!is_packed<code>) {
      dot_e4m3_rows<Scheme, Rows, Batch>(rows + row, scale_step, later_codes, panels, panel_pitch, count, sums);
    } else {
      if (scale_step == scale_group) {
        dot_whole_groups<Scheme, Int8, Rows, Batch, true>(rows + row, scale_step, later_codes, later_scales,
                                                          activations, pitch, groups, sums);
      } else {
        dot_whole_groups<Scheme, Int8, Rows, Batch, false>(rows + row, scale_step, later_codes, later_scales,
                                                           activations, pitch, groups, sums);
      }
      if (groups * group_size<Scheme> != count) {
        dot_shared_groups<Scheme, Int8, Rows, Batch>(rows + row, scale_step,
                                                     activations + groups * prepared_group_bytes<Scheme, Int8>, pitch,
                                                     groups * group_size<Scheme>, count, sums);
      }
    }
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Rows * Batch; i += 4) {
      const f32v four = multiply(sum_lanes(sums.at + i), splat((is_packed<code> ? 1 : 256) / scale_bias<Scheme>));
      __builtin_memcpy(totals + row * Batch + i, &four, 4 * sizeof(float));
      largest = lane_max(largest, as<u32v>(magnitudes(four)));
    }
  }
  return !any(as<u32v>(largest > e8m23::max_finite));
}
