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

/// A block goes to each lane, so that the butterflies are between whole vectors.
template <class From, class To, int Size, class Hadamard>
FP4_SIMD_ENTRY void rotate_run(tag, const Hadamard transform, const u8* source, u8* target, i64 count,
                               traffic hint) noexcept {
  constexpr i64 group = i64{float_lanes} * Size;
  short_step<bytes_of<From>(group)> last_source;
  short_step<bytes_of<To>(group)> last_target;
  for (i64 done = 0; done < count; done += group) {
    const i64 left = count - done;
    const u8* const in = source + bytes_of<From>(done);
    if (hint.prefetch) prefetch<bytes_of<From>(group)>(in);
    vectors<f32v, Size> x =
        read_across_blocks<From, Size>(left >= group ? in : last_source.fill(in, bytes_of<From>(left)));
    array<reals, Size> elements;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Size; ++i) elements[i].lanes = x.at[i];
    transform.apply(elements);
    vectors<u32v, Size> y;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Size; ++i) y.at[i] = as<u32v>(elements[i].lanes);
    y = interleave(y);
    u8* const out = left >= group ? target + bytes_of<To>(done) : last_target.bytes;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < Size; i += 2)
      write_floats<To>(out + bytes_of<To>(i * float_lanes), as<f32v>(y.at[i]), as<f32v>(y.at[i + 1]));
    if (left < group) last_target.drain(target + bytes_of<To>(done), bytes_of<To>(left));
  }
}
