// Element-wise operations on runs.

/// Writes `width` codes as numbers whose bits are a byte or two from a table, and then zeros.
template <class T, bool Stream>
FP4_SIMD void decode_by_bytes(u8v codes, u8* target) noexcept {
  using format = format_of<T>;
  if constexpr (is_same<T, u8>) {
    put<Stream>(target, codes & 0xF);
  } else if constexpr (sizeof(T) == 1) {
    put<Stream>(target, look_up(value_bytes<format, 0>, codes));
  } else {
    const two<u8v> words = zip(is_same<format, e5m10> ? u8v{} : look_up(value_bytes<format, 1>, codes),
                               look_up(value_bytes<format, 0>, codes));
    FP4_ALWAYS_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto top = as<u16v>(half == 0 ? words.first : words.second);
      if constexpr (sizeof(T) == 2) {
        put<Stream>(target + half * width, top);
      } else {
        const two<u16v> high_words = zip(u16v{}, top);
        FP4_ALWAYS_UNROLL
        for (int quarter = 0; quarter < 2; ++quarter) {
          const two<u32v> doubles = zip(u32v{}, as<u32v>(quarter == 0 ? high_words.first : high_words.second));
          put<Stream>(target + (4 * half + 2 * quarter) * width, doubles.first);
          put<Stream>(target + (4 * half + 2 * quarter + 1) * width, doubles.second);
        }
      }
    }
  }
}

template <bool Stream, class To, class From, class Rounding>
FP4_SIMD void convert_step(const convert_op<To, From, Rounding>& op, const u8* source, u8* target,
                           [[maybe_unused]] counter at) noexcept {
  if constexpr (is_packed<To>) {
    put<Stream>(target, join_nibbles(encode<From>(source, op.rounding, at),
                                     encode<From>(source + bytes_of<From>(width), op.rounding, at + width)));
  } else if constexpr (is_same<To, float>) {
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < step / float_lanes; ++i)
      put<Stream>(target + i * width, decode_floats(spread_nibbles(source + i * float_lanes / 2)));
  } else {
    const auto packed = read<u8v>(source);
    const two<u8v> codes = zip(packed, as<u8v>(as<u16v>(packed) >> 4));
    decode_by_bytes<To, Stream>(codes.first, target);
    decode_by_bytes<To, Stream>(codes.second, target + bytes_of<To>(width));
  }
}

inline constexpr auto truncated_codes =
    tabulate<u8, 16>([](u32 code) { return bits_of(trunc(from_bits<float4_e2m1fn>(code))); });

template <bool Stream>
FP4_SIMD void convert_step(const trunc_op& /*op*/, const u8* source, u8* target, counter /*at*/) noexcept {
  const auto packed = read<u8v>(source);
  put<Stream>(target, as<u16v>(look_up(truncated_codes, packed)) |
                          as<u16v>(look_up(truncated_codes, as<u8v>(as<u16v>(packed) >> 4))) << 4);
}

template <bool Stream>
FP4_SIMD void convert_step(const shift_op& /*op*/, const u8* source, u8* target, counter /*at*/) noexcept {
  // Where the two shifted copies overlap they agree.
  put<Stream>(target, read<u16v>(source) >> 4 | read<u16v>(source + 1) << 4);
}

template <bool Stream>
FP4_SIMD void convert_step(const swap_nibbles_op& /*op*/, const u8* source, u8* target, counter /*at*/) noexcept {
  FP4_ALWAYS_UNROLL
  for (int at = 0; at < step; at += width) {
    auto words = read<u32v>(source + at);
    swap_nibbles_op::swap(words);
    put<Stream>(target + at, words);
  }
}

template <class Op>
FP4_SIMD void convert_short_step(const Op& op, const u8* source, u8* target, i64 count, counter at) noexcept {
  constexpr int extra_byte = is_same<Op, shift_op> ? 1 : 0;
  short_step<bytes_of<typename Op::from>(step) + extra_byte> in;
  short_step<bytes_of<typename Op::to>(step)> out;
  convert_step<false>(op, in.fill(source, bytes_of<typename Op::from>(count) + extra_byte), out.bytes, at);
  out.drain(target, bytes_of<typename Op::to>(count));
}

template <bool Stream, class Op>
FP4_SIMD void convert_steps(const Op& op, const u8* source, u8* target, i64 steps, counter at,
                            bool read_ahead) noexcept {
  for (i64 i = 0; i < steps; ++i) {
    if (read_ahead) prefetch<bytes_of<typename Op::from>(step)>(source);
    convert_step<Stream>(op, source, target, at + i * step);
    source += bytes_of<typename Op::from>(step);
    target += bytes_of<typename Op::to>(step);
  }
}

/// How many elements, an even number, lie before the next cache line; or 0 if no pair starts on one.
template <class T>
FP4_SIMD i64 elements_to_align(const u8* address) noexcept {
  const auto bytes = static_cast<i64>((0 - address_of(address)) % cache_line);
  return bytes % bytes_of<T>(2) == 0 ? elements_in<T>(bytes) : 0;
}

template <class Op>
FP4_SIMD_ENTRY void convert_run(tag, const Op op, const u8* source, u8* target, i64 count, counter at,
                                traffic hint) noexcept {
  using from = Op::from;
  using to = Op::to;
  // Accesses that straddle cache lines cost double, so first bring the busier side to a boundary.
  const bool align_target = hint.stream || element_bits<to> >= element_bits<from>;
  i64 piece = count < 16 * step ? 0 : align_target ? elements_to_align<to>(target) : elements_to_align<from>(source);
  for (i64 done = 0; done < count; done += piece, piece = count - done) {
    const u8* in = source + bytes_of<from>(done);
    u8* out = target + bytes_of<to>(done);
    if (piece >= step) {
      piece -= piece % step;
      if (hint.stream && address_of(out) % cache_line == 0) {
        convert_steps<true>(op, in, out, piece / step, at + done, true);
      } else {
        convert_steps<false>(op, in, out, piece / step, at + done, hint.prefetch);
      }
    } else if (piece != 0) {
      convert_short_step(op, in, out, piece, at + done);
    }
  }
}

template <bool ByValue>
FP4_SIMD_ENTRY bool runs_differ(tag, const u8* a, const u8* b, i64 byte_count) noexcept {
  u32v differences{};
  i64 at = 0;
  for (; at + width < byte_count; at += width) {
    auto x = read<u32v>(a + at);
    mark_differences<ByValue>(x, read<u32v>(b + at));
    differences |= x;
  }
  if (at == byte_count) return false;
  auto last = as<u32v>(read_first(a + at, byte_count - at));
  mark_differences<ByValue>(last, as<u32v>(read_first(b + at, byte_count - at)));
  return any(differences | last);
}
