// Rows of weights times activations.
//
// Each lane works on one block of a group, so a scale is applied once for a vector of blocks. The weights stay as they
// are stored; it is the activations that are rearranged, once, to suit.

template <class T>
FP4_SIMD_ENTRY void widen_run(tag, const u8* source, float* panel, i64 count) noexcept {
  const i64 whole = count - count % float_lanes;
  for (i64 i = 0; i < whole; i += float_lanes) write(panel + i, read_floats<format_of<T>>(source + bytes_of<T>(i)));
  portable::widen_run<T>({}, source + bytes_of<T>(whole), panel + whole, count - whole);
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
  byte_group<BlockSize> result{{}, {}, divide(as<f32v>(largest), splat(2 * 127))};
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
inline constexpr i64 prepared_group_bytes = Int8 ? size_of<byte_group<Scheme::block_size>>
                                                 : bytes_of<float>(group_size<Scheme>);

template <class Scheme, bool Int8>
FP4_SIMD_ENTRY void prepare_panel(tag, float* panel, i64 count) noexcept {
  auto* out = reinterpret_cast<u8*>(panel);
  for (i64 i = 0; i < count; i += group_size<Scheme>, out += prepared_group_bytes<Scheme, Int8>) {
    constexpr int size = Scheme::block_size;
    alignas(width) float blocks[float_lanes][size];
    for (int lane = 0; lane < float_lanes; ++lane)
      __builtin_memcpy(blocks[lane], panel + i + block_in_lane<size / 8>[lane] * size, sizeof blocks[0]);
    const auto x = read_across_blocks<float, size>(reinterpret_cast<const u8*>(blocks));
    if constexpr (Int8) {
      write(out, round_to_bytes(x));
    } else {
      write(out, x);
    }
  }
}

/// The scales of a group, from fours that lie `ScaleStep` apart.
template <i64 ScaleStep>
FP4_SIMD u8x16 read_group_scales(const u8* scales) noexcept {
  if constexpr (ScaleStep == 4) return read_lane_bytes(scales);
  u32x4 fours{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < float_lanes / 4; ++i) fours[i] = read<u32>(scales + i * ScaleStep);
  return as<u8x16>(fours);
}

/// The same for fewer than a group's blocks. What lies beyond them may be NaN, or outside the buffer.
FP4_SIMD u8x16 read_last_scales(const u8* scales, i64 scale_step, i64 blocks) noexcept {
  if (scale_step == 4) {
    const u8v bytes = read_first(scales, blocks);
    return read<u8x16>(&bytes);
  }
  // Swizzled scales are padded to whole fours.
  u32x4 fours{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < float_lanes / 4; ++i) fours[i] = 4 * i < blocks ? read<u32>(scales + i * scale_step) : 0;
  const u8x16 numbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return as<u8x16>(fours) & as<u8x16>(numbers < static_cast<u8>(blocks));
}

/// One group of a row of weights, with each block in one lane of all the vectors.
template <class Scheme>
struct weight_group {
  static constexpr int words = Scheme::block_size / 8;
  vectors<u32v, words> codes;
  f32v scales;

  FP4_SIMD void load(const u8* bytes, u8x16 scale_bytes) noexcept {
    FP4_ALWAYS_UNROLL
    for (int w = 0; w < words; ++w) codes.at[w] = read<u32v>(bytes + w * width);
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
  vectors<conditional_t<Int8, i32v, f32v>, Rows * Batch> block_sums{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < terms; ++i) {
    FP4_ALWAYS_UNROLL
    for (int j = 0; j < Rows * Batch; ++j) {
      const u8* x = activations + j % Batch * pitch;
      const auto& codes = rows.at[j / Batch].codes;
      auto& sum = block_sums.at[j];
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

template <class Scheme, bool Int8, int Batch, i64 ScaleStep, int Rows>
FP4_SIMD void dot_whole_groups(const array<weight_row, Rows>& rows, const u8* activations, i64 pitch, i64 groups,
                               vectors<f32v, Rows * Batch>& sums) noexcept {
  constexpr i64 code_bytes = group_size<Scheme> / 2;
  for (i64 i = 0; i < groups; ++i) {
    vectors<weight_group<Scheme>, Rows> weights;
    FP4_ALWAYS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      prefetch<code_bytes>(rows[r].codes + i * code_bytes, 2048);
      if constexpr (ScaleStep == 4) prefetch<1>(rows[r].scales + i * float_lanes, 256);
      weights.at[r].load(rows[r].codes + i * code_bytes,
                         read_group_scales<ScaleStep>(rows[r].scales + i * (float_lanes / 4) * ScaleStep));
    }
    dot_groups<Int8, Batch>(weights, activations + i * prepared_group_bytes<Scheme, Int8>, pitch, sums);
  }
}

FP4_SIMD float sum_lanes(f32v x) noexcept {
  FP4_ALWAYS_UNROLL
  for (int span = 1; span < float_lanes; span *= 2) {
    const two<f32v> halves = unzip(x, x);
    x = add(halves.first, halves.second);
  }
  return x[0];
}

template <class Scheme, bool Int8, int Rows, int Batch>
FP4_SIMD_ENTRY array<float, Rows * Batch> dot_rows(tag, const array<weight_row, Rows>& rows, i64 scale_step,
                                                   const float* panels, i64 panel_pitch, i64 count) noexcept {
  constexpr i64 group = group_size<Scheme>;
  const auto* activations = reinterpret_cast<const u8*>(panels);
  const i64 pitch = bytes_of<float>(panel_pitch);
  vectors<f32v, Rows * Batch> sums{};
  const i64 groups = count / group;
  if (scale_step == 4) {
    dot_whole_groups<Scheme, Int8, Batch, 4>(rows, activations, pitch, groups, sums);
  } else {
    dot_whole_groups<Scheme, Int8, Batch, swizzled_scale_step>(rows, activations, pitch, groups, sums);
  }

  if (const i64 left = count % group; left != 0) {
    vectors<weight_group<Scheme>, Rows> weights;
    FP4_ALWAYS_UNROLL
    for (int r = 0; r < Rows; ++r) {
      short_step<group / 2> codes;
      weights.at[r].load(codes.fill(rows[r].codes + groups * group / 2, (left + 1) / 2),
                         read_last_scales(rows[r].scales + groups * (float_lanes / 4) * scale_step, scale_step,
                                          block_count<Scheme>(left)));
    }
    dot_groups<Int8, Batch>(weights, activations + groups * prepared_group_bytes<Scheme, Int8>, pitch, sums);
  }

  array<float, Rows * Batch> totals{};
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < Rows * Batch; ++i) totals[i] = sum_lanes(sums.at[i]) / scale_bias<Scheme>;
  return totals;
}
