// Dequantizing runs of blocks.

template <class Scheme>
FP4_SIMD f32v decode_units(const u8* scales, [[maybe_unused]] tensor_scale global) noexcept {
  const f32v values = decode_scales<Scheme>(read_lane_bytes(scales));
  if constexpr (Scheme::has_tensor_scale) return multiply(multiply(values, splat(1 / scale_bias<Scheme>)), splat(global.multiplier()));
  return values;
}

/// Whole groups, of `scales_ahead` elements at most.
template <class T, class Scheme, bool Stream>
FP4_SIMD void dequantize_groups(const u8* codes, const u8* scales, tensor_scale global, u8* target, i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  alignas(width) float units[scales_ahead / size];
  u32v largest{};
  for (i64 k = 0; k < count / size; k += float_lanes) {
    const f32v group_units = decode_units<Scheme>(scales + k, global);
    write(units + k, group_units);
    largest = lane_max(largest, as<u32v>(group_units));
  }
  if (any(as<u32v>(largest > plain_unit_limit<T>))) return portable::dequantize_run<T, Scheme>({}, codes, scales, global, target, count, {});

  for (i64 i = 0; i < count; i += step) {
    const float* own_units = units + i / size;
    FP4_SIMD_UNROLL
    for (int j = 0; j < step; j += 2 * float_lanes) {
      const int next = j + float_lanes;
      write_floats<format_of<T>, Stream>(target + bytes_of<T>(i + j), multiply(decode_floats(spread_nibbles(codes + i / 2 + j / 2)), splat(own_units[j / size])),
                                         multiply(decode_floats(spread_nibbles(codes + i / 2 + next / 2)), splat(own_units[next / size])));
    }
  }
}

template <class T, class Scheme>
FP4_SIMD_ENTRY void dequantize_run(tag, const u8* codes, const u8* scales, tensor_scale global, u8* target, i64 count, traffic hint) noexcept {
  constexpr i64 group = group_size<Scheme>;
  const bool streams = hint.stream && address_of(target) % width == 0;
  short_step<group / 2> last_codes;
  short_step<float_lanes> last_scales;
  short_step<bytes_of<T>(group)> last_target;
  for (i64 done = 0; done < count;) {
    const i64 left = count - done;
    const i64 piece = left >= group ? smaller(left - left % group, scales_ahead) : group;
    const u8* in = codes + done / 2;
    const u8* own_scales = scales + done / Scheme::block_size;
    u8* out = target + bytes_of<T>(done);
    if (hint.prefetch) prefetch<scales_ahead / 2>(in);
    if (left < group) {
      dequantize_groups<T, Scheme, false>(last_codes.fill(in, (left + 1) / 2), last_scales.fill(own_scales, block_count<Scheme>(left)), global, last_target.bytes, group);
      last_target.drain(out, bytes_of<T>(left));
    } else if (streams) {
      dequantize_groups<T, Scheme, true>(in, own_scales, global, out, piece);
    } else {
      dequantize_groups<T, Scheme, false>(in, own_scales, global, out, piece);
    }
    done += piece;
  }
}
