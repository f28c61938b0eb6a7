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
inline constexpr auto byte_weights = tabulate<u8, 16>([](u32 code) { return 2 * cast<float>(from_bits<float4_e2m1fn>(code)) + weight_offset; });

template <int BlockSize>
FP4_SIMD byte_group<BlockSize> round_to_bytes(const vectors<f32v, BlockSize>& x) noexcept {
  i32v largest = i32v{} + 1;
  for (const f32v& element : x.at) largest = lane_max(largest, as<i32v>(magnitudes(element)));
  byte_group<BlockSize> result{{}, {}, divide(as<f32v>(largest), splat(2 * 127))};
  FP4_SIMD_UNROLL
  for (int i = 0; i < BlockSize; ++i) {
    constexpr float shifter = 0x1.8p23F;  // adding it rounds to a whole number, and leaves that in the low bits
    const u32v rounded = as<u32v>(multiply_add(divide(x.at[i], as<f32v>(largest)), splat(127), splat(shifter))) - bit_cast<u32>(shifter);
    result.words.at[i / 8 * 2 + i % 2] |= as<i8v>((rounded & 0xFF) << (i % 8 / 2 * 8));
    result.start = as<i32v>(as<u32v>(result.start) - rounded * weight_offset);
  }
  return result;
}

template <class Scheme, bool Int8>
inline constexpr i64 prepared_group_bytes = Int8 ? size_of<byte_group<Scheme::block_size>> : bytes_of<float>(group_size<Scheme>);

template <class Scheme, bool Int8>
FP4_SIMD_ENTRY void prepare_panel(tag, float* panel, i64 count) noexcept {
  auto* out = reinterpret_cast<u8*>(panel);
  for (i64 i = 0; i < count; i += group_size<Scheme>, out += prepared_group_bytes<Scheme, Int8>) {
    const auto x = read_across_blocks<float, Scheme::block_size>(reinterpret_cast<const u8*>(panel + i));
    if constexpr (Int8) {
      write(out, round_to_bytes(x));
    } else {
      write(out, x);
    }
  }
}

/// The scales of a group, from fours that lie `scale_step` apart.
FP4_SIMD u8x16 read_group_scales(const u8* scales, i64 scale_step) noexcept {
  if (scale_step == 4) return read_lane_bytes(scales);
  u32x4 fours{};
  FP4_SIMD_UNROLL
  for (int i = 0; i < float_lanes / 4; ++i) fours[i] = read<u32>(scales + i * scale_step);
  return as<u8x16>(fours);
}

/// Adds one group of one row, times each of `Batch` groups of activations, to `sums`.
template <class Scheme, bool Int8, int Batch>
FP4_SIMD void dot_group(const u8* codes, u8x16 scale_bytes, const u8* activations, i64 pitch, f32v* sums) noexcept {
  constexpr int words = Scheme::block_size / 8;
  vectors<u32v, words> weights;
  FP4_SIMD_UNROLL
  for (int w = 0; w < words; ++w) weights.at[w] = read<u32v>(codes + w * width);
  weights = deinterleave(weights);
  const f32v scales = decode_scales<Scheme>(scale_bytes);

  if constexpr (Int8) {
    FP4_SIMD_UNROLL
    for (int b = 0; b < Batch; ++b) {
      const u8* x = activations + b * pitch;
      auto sum = read<i32v>(x + 2 * words * width);
      FP4_SIMD_UNROLL
      for (int i = 0; i < 2 * words; ++i) sum = dot_bytes(sum, look_up(byte_weights, as<u8v>(weights.at[i / 2] >> (i % 2 * 4))), read<i8v>(x + i * width));
      sums[b] = multiply_add(multiply(to_floats(sum), read<f32v>(x + (2 * words + 1) * width)), scales, sums[b]);
    }
  } else {
    vectors<f32v, Batch> block_sums{};
    FP4_SIMD_UNROLL
    for (int i = 0; i < Scheme::block_size; ++i) {
      const f32v weight = decode_floats(weights.at[i / 8] >> (i % 8 * 4));
      FP4_SIMD_UNROLL
      for (int b = 0; b < Batch; ++b) block_sums.at[b] = multiply_add(weight, read<f32v>(activations + b * pitch + i * width), block_sums.at[b]);
    }
    FP4_SIMD_UNROLL
    for (int b = 0; b < Batch; ++b) sums[b] = multiply_add(block_sums.at[b], scales, sums[b]);
  }
}

FP4_SIMD float sum_lanes(f32v x) noexcept {
  FP4_SIMD_UNROLL
  for (int span = 1; span < float_lanes; span *= 2) {
    const two<f32v> halves = unzip(x, x);
    x = add(halves.first, halves.second);
  }
  return x[0];
}

template <class Scheme, bool Int8, int Rows, int Batch>
FP4_SIMD_ENTRY array<float, Rows * Batch> dot_rows(tag, const array<weight_row, Rows>& rows, i64 scale_step, const float* panels, i64 panel_pitch, i64 count) noexcept {
  constexpr i64 group = group_size<Scheme>;
  const auto* activations = reinterpret_cast<const u8*>(panels);
  const i64 pitch = bytes_of<float>(panel_pitch);
  vectors<f32v, Rows * Batch> sums{};
  i64 code_at = 0;
  i64 scale_at = 0;
  for (; count >= group; count -= group) {
    FP4_SIMD_UNROLL
    for (int r = 0; r < Rows; ++r) {
      prefetch<group / 2, 1024>(rows[r].codes + code_at);
      dot_group<Scheme, Int8, Batch>(rows[r].codes + code_at, read_group_scales(rows[r].scales + scale_at, scale_step), activations, pitch, sums.at + r * Batch);
    }
    code_at += group / 2;
    scale_at += float_lanes / 4 * scale_step;
    activations += prepared_group_bytes<Scheme, Int8>;
  }

  if (count != 0) {
    const i64 blocks = block_count<Scheme>(count);
    FP4_SIMD_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const u8* scales = rows[r].scales + scale_at;
      u32x4 fours{};
      FP4_SIMD_UNROLL
      for (int i = 0; i < float_lanes / 4; ++i) {
        if (4 * i < blocks) fours[i] = reinterpret<u32>(load_partial<vec<u8, 4>>(scales + i * scale_step, blocks - 4 * i));
      }
      short_step<group / 2> codes;
      dot_group<Scheme, Int8, Batch>(codes.fill(rows[r].codes + code_at, (count + 1) / 2), as<u8x16>(fours), activations, pitch, sums.at + r * Batch);
    }
  }

  array<float, Rows * Batch> totals{};
  FP4_SIMD_UNROLL
  for (int i = 0; i < Rows * Batch; ++i) totals[i] = sum_lanes(sums.at[i]) / scale_bias<Scheme>;
  return totals;
}
