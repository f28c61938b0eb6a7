// The stages that training puts before quantize.

template <class T, int Size>
FP4_SIMD_ENTRY void raise_maxima(tag, const u8* source, i64 count, float* maxima) noexcept {
  constexpr i64 group = i64{float_lanes} * Size;
  short_step<bytes_of<T>(group)> last;
  for (i64 i = 0; i < count; i += group) {
    const u8* const in =
        count - i >= group ? source + bytes_of<T>(i) : last.fill(source + bytes_of<T>(i), bytes_of<T>(count - i));
    write(maxima + i / Size, lane_max(read<i32v>(maxima + i / Size), as<i32v>(block_maxima<T, Size>(in))));
  }
}

/// With the NaN that `cast` gives once it is rounded to `T`.
template <class T>
FP4_SIMD f32v with_plain_nan(f32v x) noexcept {
  constexpr i32 nan = is_same<T, bfloat16> ? 0x7FFF0000 : magnitude_bits;
  return as<f32v>(as<i32v>(magnitudes(x)) > static_cast<i32>(e8m23::max_ordered) ? i32v{} + nan : as<i32v>(x));
}

template <class T>
FP4_SIMD void write_floats(u8* target, f32v a, f32v b) noexcept {
  a = with_plain_nan<T>(a);
  b = with_plain_nan<T>(b);
  if constexpr (is_same<T, float>) {
    write(target, a);
    write(target + width, b);
  } else {
    write(target, round_floats<format_of<T>>(a, b));
  }
}

template <u32 Distance, size_t... Lane>
FP4_SIMD f32v exchange_lanes(f32v x, std::index_sequence<Lane...> /*lanes*/) noexcept {
  return f32v{x[Lane ^ Distance]...};
}

/// A round of butterflies between the lanes of a vector that lie `Distance` apart.
template <u32 Distance>
FP4_SIMD f32v butterflies_within(f32v x) noexcept {
  if constexpr (Distance < float_lanes) {
    const u32v upper = as<u32v>((read<u32v>(&lane_numbers) & Distance) != 0) & e8m23::sign_mask;
    return butterflies_within<2 * Distance>(
        add(exchange_lanes<Distance>(x, std::make_index_sequence<float_lanes>{}), as<f32v>(as<u32v>(x) ^ upper)));
  } else {
    return x;
  }
}

/// `apply` for elements that follow each other, two vectors or one block at a time.
template <class From, class To, int Size, bool Inverse>
FP4_SIMD_ENTRY void rotate_run(tag, const basic_hadamard<Inverse> transform, const u8* source, u8* target, i64 count,
                               traffic hint) noexcept {
  constexpr int per_block = Size / float_lanes;
  constexpr int at_once = larger(per_block, 2);
  constexpr i64 length = at_once * float_lanes;
  vectors<u32v, at_once> signs;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < at_once; ++i)
    signs.at[i] = (u32v{} + transform.signs) >> (read<u32v>(&lane_numbers) + static_cast<u32>(i * float_lanes % Size))
                                                    << 31;
  short_step<bytes_of<From>(length)> last_source;
  short_step<bytes_of<To>(length)> last_target;
  for (i64 done = 0; done < count; done += length) {
    const bool whole = length == Size || count - done >= length;
    const u8* in = source + bytes_of<From>(done);
    if (hint.prefetch) prefetch<bytes_of<From>(length)>(in);
    if (!whole) in = last_source.fill(in, bytes_of<From>(Size));
    vectors<f32v, at_once> x;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const auto given = as<u32v>(read_floats<format_of<From>>(in + bytes_of<From>(i * float_lanes)));
      x.at[i] = butterflies_within<1>(as<f32v>(Inverse ? given : given ^ signs.at[i]));
    }
    FP4_ALWAYS_UNROLL
    for (int distance = 1; distance < per_block; distance *= 2) {
      const vectors<f32v, at_once> before = x;
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < at_once; ++i)
        x.at[i] = (i & distance) == 0 ? add(before.at[i], before.at[i ^ distance])
                                      : subtract(before.at[i ^ distance], before.at[i]);
    }
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < at_once; ++i)
      x.at[i] = multiply(x.at[i], as<f32v>(as<u32v>(splat(hadamard_norm<Size>)) ^ (Inverse ? signs.at[i] : u32v{})));
    u8* const out = whole ? target + bytes_of<To>(done) : last_target.bytes;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < at_once; i += 2) write_floats<To>(out + bytes_of<To>(i * float_lanes), x.at[i], x.at[i + 1]);
    if (!whole) last_target.drain(target + bytes_of<To>(done), bytes_of<To>(Size));
  }
}

/// A block in each lane, whose element i lies `i * pitch` bytes on, as it is quantized.
template <class T, int Size, class Transform>
FP4_SIMD vectors<f32v, Size> read_down_columns([[maybe_unused]] const Transform& transform, const u8* source,
                                               i64 pitch) noexcept {
  vectors<f32v, Size> x;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < Size; ++i) x.at[i] = read_floats<format_of<T>>(source + i * pitch);
  if constexpr (is_same<Transform, hadamard>) {
    array<reals, Size> elements;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Size; ++i) elements[i].lanes = x.at[i];
    transform.apply(elements);
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Size; ++i) {
      // A NaN that arithmetic made of bfloat16 has no low bits, so rounding leaves it alone.
      const auto bits = as<u32v>(elements[i].lanes);
      x.at[i] = as<f32v>(is_same<T, bfloat16> ? (bits + (bits >> 16 & 1) + 0x7FFF) & 0xFFFF0000 : bits);
    }
  }
  return x;
}
