// Elements that lie close together, but not in order. A vector of them is picked from the few vectors that hold them.

inline constexpr int shuffle_width = sizeof(shuffle_bytes);

/// Beyond this many vectors for each result, elements are quicker moved one by one.
template <class T>
inline constexpr i64 most_picks = smaller<i64>(longest_hop, smaller(shuffle_width / 2, 16) / size_of<T>);

/// Results that follow one pattern are picked together, and share its comparisons.
inline constexpr int picks_at_once = 4;

/// Such results among `count` elements, which are at least `lanes`. If the elements are few, the results overlap.
struct batch_shape {
  i64 spacing;  // elements from one result to the next
  i64 length;   // elements that they cover
};

FP4_SIMD batch_shape batch_for(i64 count, i64 lanes) noexcept {
  const i64 spacing = smaller(lanes, (count - lanes) / (picks_at_once - 1));
  return {spacing, (picks_at_once - 1) * spacing + lanes};
}

/// For each byte of a result: which vector it comes from, and from where in that.
struct pattern {
  alignas(shuffle_width) u8 vector[shuffle_width];
  u8 byte[shuffle_width];

  /// Each result has `count` vectors, `pitch` bytes apart. The steps lead from one result to the next, in bytes.
  FP4_SIMD void pick(const u8* source, i64 source_step, i64 pitch, i64 count, u8* target,
                     i64 target_step) const noexcept {
    const auto order = read<shuffle_bytes>(byte);
    auto wait = read<shuffle_bytes>(vector);  // counts down to the vector that each byte comes from
    vectors<shuffle_bytes, picks_at_once> picked;
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < picks_at_once; ++i)
      picked.at[i] = shuffle_all(read<shuffle_bytes>(source + i * source_step), order);
    for (i64 next = 1; next < count; ++next) {
      wait -= 1;
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < picks_at_once; ++i) {
        const auto offered = shuffle_all(read<shuffle_bytes>(source + next * pitch + i * source_step), order);
        picked.at[i] = wait == 0 ? offered : picked.at[i];
      }
    }
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < picks_at_once; ++i) write(target + i * target_step, picked.at[i]);
  }
};

template <class T>
FP4_SIMD_ENTRY void gather_run(tag, const u8* source, i64 hop, u8* target, i64 count) noexcept {
  constexpr int size = size_of<T>;
  constexpr int lanes = shuffle_width / size;
  const i64 picks = absolute(hop);
  if (picks > most_picks<T> || count <= lanes) return portable::gather_run<T>({}, source, hop, target, count);

  // The vectors read run from a result's first element up to the next result's, so the very last element goes alone.
  // Under a negative hop they end with the first element, and so start this many elements behind it.
  const int behind = hop < 0 ? static_cast<int>(picks) * lanes - 1 : 0;
  pattern from;
  for (int i = 0; i < shuffle_width; ++i) {
    const auto offset = static_cast<u16>((behind + i / size * static_cast<int>(hop)) * size + i % size);
    from.vector[i] = static_cast<u8>(offset / shuffle_width);
    from.byte[i] = static_cast<u8>(offset % shuffle_width);
  }
  const auto [spacing, batch] = batch_for(count - 1, lanes);
  for (i64 i = 0; i < count - 1; i += batch) {
    const i64 first = smaller(i, count - 1 - batch);
    from.pick(source + (first * hop - behind) * size, spacing * hop * size, shuffle_width, picks, target + first * size,
              spacing * size);
  }
  __builtin_memcpy(target + (count - 1) * size, source + (count - 1) * hop * size, size);
}

template <class T>
FP4_SIMD_ENTRY void interleave_rows(tag, const u8* source, i64 pitch, i64 rows, u8* target, i64 cols) noexcept {
  constexpr int size = size_of<T>;
  constexpr int lanes = shuffle_width / size;
  if (rows > most_picks<T> || cols < lanes) return portable::interleave_rows<T>({}, source, pitch, rows, target, cols);

  // A vector of each row gives `rows` results, whose element e is in row e % rows and column e / rows. Unlike a
  // division, a product with 2^16 / rows, rounded up, vectorizes; for numbers this small it is exact.
  const int count = static_cast<int>(rows);
  const int reciprocal = (1 << 16) / count + 1;
  pattern from[longest_hop];
  for (int result = 0; result < count; ++result) {
    for (int i = 0; i < shuffle_width; ++i) {
      const int element = (result * shuffle_width + i) / size;
      const int col = element * reciprocal >> 16;
      from[result].vector[i] = static_cast<u8>(element - col * count);
      from[result].byte[i] = static_cast<u8>(col * size + i % size);
    }
  }
  const auto [spacing, batch] = batch_for(cols, lanes);
  for (i64 col = 0; col < cols; col += batch) {
    const i64 first = smaller(col, cols - batch) * size;
    for (i64 i = 0; i < rows; ++i)
      from[i].pick(source + first, spacing * size, pitch, rows, target + first * rows + i * shuffle_width,
                   spacing * rows * size);
  }
}
