// Moving lanes and nibbles: transposes, and GGUF's order.

/// Lane 0 of every vector, then lane 1 of every vector, and so on. Each round of `zip` rotates the bits of an
/// element's index by one.
template <class V, int N>
FP4_SIMD vectors<V, N> interleave(vectors<V, N> x) noexcept {
  FP4_ALWAYS_UNROLL
  for (int span = 1; span < N; span *= 2) {
    const vectors<V, N> before = x;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const two<V> zipped = zip(before.at[i], before.at[i + N / 2]);
      x.at[2 * i] = zipped.first;
      x.at[2 * i + 1] = zipped.second;
    }
  }
  return x;
}

/// The reverse: vector i gets element i of each group of `N`. `WithinQuads` treats each 128 bits as a vector of its
/// own.
template <bool WithinQuads = false, class V, int N>
FP4_SIMD vectors<V, N> deinterleave(const vectors<V, N>& x) noexcept {
  if constexpr (N == 1) {
    return x;
  } else {
    vectors<V, N / 2> evens;
    vectors<V, N / 2> odds;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      using lanes = conditional_t<is_same<V, f32v>, u32v, V>;
      two<lanes> unzipped;
      if constexpr (WithinQuads) {
        unzipped = unzip_within_quads(as<lanes>(x.at[2 * i]), as<lanes>(x.at[2 * i + 1]));
      } else {
        unzipped = unzip(as<lanes>(x.at[2 * i]), as<lanes>(x.at[2 * i + 1]));
      }
      evens.at[i] = as<V>(unzipped.first);
      odds.at[i] = as<V>(unzipped.second);
    }
    evens = deinterleave<WithinQuads>(evens);
    odds = deinterleave<WithinQuads>(odds);
    vectors<V, N> result;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N; ++i) result.at[i] = i % 2 == 0 ? evens.at[i / 2] : odds.at[i / 2];
    return result;
  }
}

/// The next `N` rotations of a square with `Side` rows. Eight rows at a time fit the registers.
template <class V, int Side, int N>
FP4_SIMD void rotate_square(const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  for (int group = 0; group < Side / N; ++group) {
    vectors<V, N> rows;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N; ++i) rows.at[i] = read<V>(source + (group + i * (Side / N)) * source_pitch);
    rows = interleave(rows);
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N; ++i) write(target + (group * N + i) * target_pitch, rows.at[i]);
  }
}

/// Transposes a square that is one vector wide.
template <class V>
FP4_SIMD void transpose_lanes(const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  constexpr int side = width / static_cast<int>(sizeof(V{}[0]));
  if constexpr (side <= 16) {
    rotate_square<V, side, side>(source, source_pitch, target, target_pitch);
  } else {
    alignas(width) u8 halfway[side * width];
    rotate_square<V, side, 8>(source, source_pitch, halfway, width);
    rotate_square<V, side, side / 8>(halfway, width, target, target_pitch);
  }
}

/// Exchanges nibbles within each 2x2 square, which leaves two squares of bytes: the target's even rows and its odd
/// ones.
FP4_SIMD void transpose_nibble_square(const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  alignas(width) u8 evens[width * width];
  alignas(width) u8 odds[width * width];
  for (i64 row = 0; row < width; ++row) {
    const auto upper = read<u16v>(source + 2 * row * source_pitch);
    const auto lower = read<u16v>(source + (2 * row + 1) * source_pitch);
    const u16v crossing = (upper >> 4 ^ lower) & 0x0F0F;
    write(evens + row * width, upper ^ crossing << 4);
    write(odds + row * width, lower ^ crossing);
  }
  for (int half = 0; half < 2; ++half)
    transpose_lanes<u8v>(half == 0 ? evens : odds, width, target + half * target_pitch, 2 * target_pitch);
}

template <class T>
FP4_SIMD_ENTRY void transpose_square(tag, const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  constexpr i64 squares = cache_line / width;
  constexpr i64 side = line_elements<T> / squares;
  for (i64 i = 0; i < squares * squares; ++i) {
    const u8* from = source + i / squares * side * source_pitch + i % squares * width;
    u8* to = target + i % squares * side * target_pitch + i / squares * width;
    if constexpr (is_packed<T>) {
      transpose_nibble_square(from, source_pitch, to, target_pitch);
    } else {
      transpose_lanes<lanes_like<T>>(from, source_pitch, to, target_pitch);
    }
  }
}

/// Where each byte comes from when the two halves of each block are zipped, or unzipped again.
template <u32 BlockBytes, bool Zip>
constexpr auto half_block_order = tabulate<u8, 16>([](u32 i) {
  const u32 j = i % BlockBytes;
  return i - j + (Zip ? j / 2 + j % 2 * (BlockBytes / 2) : j % (BlockBytes / 2) * 2 + j / (BlockBytes / 2));
});

/// With the halves of a block zipped, exchanging the middle nibbles of each two bytes gives GGUF's order.
template <int BlockSize, bool ToGguf>
FP4_SIMD_ENTRY void swap_nibble_order(tag, const u8* source, i64 source_step, u8* target, i64 target_step,
                                      i64 count) noexcept {
  const auto order = read<u8x16>(&half_block_order<BlockSize / 2, ToGguf>);
  for (i64 i = 0; i < count; ++i) {
    const auto bytes = read<u8x16>(source + i * source_step);
    auto words = as<u16x8>(ToGguf ? shuffle_16(bytes, order) : bytes);
    const u16x8 crossing = (words >> 4 ^ words) & 0x00F0;
    words ^= crossing ^ crossing << 4;
    write(target + i * target_step, ToGguf ? as<u8x16>(words) : shuffle_16(as<u8x16>(words), order));
  }
}
