// The loops of cpu/loops.hpp in plain C++. They call the definitions, so they are the yardstick for the SIMD ones.
#pragma once

#include "fp4/cpu/loops.hpp"

namespace FP4_NAMESPACE::detail {
namespace {
namespace portable {

struct tag {};

/// `memcpy` of at most `Most` bytes. The usual count is a constant, so that it needs no call.
template <i64 Most>
FP4_INLINE void copy_up_to(void* target, const void* source, i64 byte_count) noexcept {
  if (byte_count == Most) {
    memcpy(target, source, Most);
  } else {
    memcpy(target, source, static_cast<u64>(byte_count));
  }
}

template <int N, class Op>
FP4_INLINE void convert_step(const Op& op, const u8* source, u8* target, counter at) noexcept {
  if constexpr (is_same<Op, shift_op>) {
    copy_shifted<N / 2>(source, target);
  } else {
    store(target, op(load<vec<typename Op::from, N>>(source), at));
  }
}

template <class Op>
void convert_run(tag, const Op op, const u8* source, u8* target, i64 count, counter at, traffic /*hint*/) noexcept {
  using from = Op::from;
  using to = Op::to;
  // Values come from a table of pairs, and the rest gains from whole words.
  constexpr int step = is_packed<to> || is_same<to, u8> ? 16 : 2;
  i64 i = 0;
  for (; i + step <= count; i += step)
    convert_step<step>(op, source + bytes_of<from>(i), target + bytes_of<to>(i), at + i);
  for (; i < count; i += 2) convert_step<2>(op, source + bytes_of<from>(i), target + bytes_of<to>(i), at + i);
}

template <bool ByValue>
bool runs_differ(tag, const u8* a, const u8* b, i64 byte_count) noexcept {
  u32 any = 0;
  for (i64 i = 0; i < byte_count; i += 4) {
    auto differences = reinterpret<u32>(load_partial<vec<u8, 4>>(a + i, byte_count - i));
    mark_differences<ByValue>(differences, reinterpret<u32>(load_partial<vec<u8, 4>>(b + i, byte_count - i)));
    any |= differences;
  }
  return any != 0;
}

/// Transposes 8x8 codes. Each round exchanges the two off-diagonal quarters of every square of one size.
FP4_INLINE void transpose_words(array<u32, 8>& rows) noexcept {
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < 3 * 8; ++i) {
    const int half = 1 << i / 8;
    const int row = i % 8;
    if ((row & half) != 0) continue;
    const u32 low_quarters = half == 1 ? 0x0F0F0F0F : half == 2 ? 0x00FF00FF : 0x0000FFFF;
    const u32 crossing = (rows[row] >> 4 * half ^ rows[row + half]) & low_quarters;
    rows[row] ^= crossing << 4 * half;
    rows[row + half] ^= crossing;
  }
}

template <class T>
void transpose_square(tag, const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  constexpr int side = is_packed<T> ? 8 : 1;
  using piece = vec<conditional_t<is_packed<T>, u32, T>, 1>;
  for (i64 row = 0; row < line_elements<T>; row += side) {
    for (i64 col = 0; col < line_elements<T>; col += side) {
      array<typename piece::value_type, side> square{};
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < side; ++i) square[i] = load<piece>(source + (col + i) * source_pitch + bytes_of<T>(row))[0];
      if constexpr (is_packed<T>) transpose_words(square);
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < side; ++i) store(target + (row + i) * target_pitch + bytes_of<T>(col), piece{square[i]});
    }
  }
}

template <class T>
bits_t<format_of<T>> finite_amax(tag, const u8* source, i64 count, traffic /*hint*/) noexcept {
  using format = format_of<T>;
  bits_t<format> largest = 0;
  for (i64 i = 0; i < count; ++i) {
    const auto size = magnitude_of<format>(bits_of((place<const T>{source} + i).read()));
    largest = is_finite<format>(size) ? larger(largest, size) : largest;
  }
  return largest;
}

template <class T, class Scheme, class Recipe, class Rounding>
FP4_NOINLINE void quantize_run(tag, const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding, const u8* source,
                               u8* codes, u8* scales, i64 count, i64 index, traffic /*hint*/,
                               const float* maxima = nullptr) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; i < count; i += size) {
    const i64 own = smaller<i64>(size, count - i);
    vec<T, size> values{};
    copy_up_to<sizeof values>(&values, source + bytes_of<T>(i), bytes_of<T>(own));
    const float largest = maxima != nullptr ? maxima[i / size] : amax(values);
    const block<Scheme> result = quantize_block(rule, values, largest, rounding_at<size>(rounding, index + i));
    copy_up_to<sizeof result.codes>(codes + bytes_of<code>(i), &result.codes, bytes_of<code>(own));
    scales[i / size] = bits_of(result.scale);
  }
}

template <class T, int Size>
void raise_maxima(tag, const u8* source, i64 count, float* maxima) noexcept {
  for (i64 i = 0; i < count; i += Size)
    maxima[i / Size] =
        combine_amax(maxima[i / Size], amax(load_partial<vec<T, Size>>(source + bytes_of<T>(i), count - i)));
}

template <class From, class To, int Size, class Hadamard>
void rotate_run(tag, Hadamard transform, const u8* source, u8* target, i64 count, traffic /*hint*/) noexcept {
  for (i64 i = 0; i < count; i += Size)
    store(target + bytes_of<To>(i),
          cast<vec<To, Size>>(transform.as_floats(load<vec<From, Size>>(source + bytes_of<From>(i)))));
}

/// A block of FP4 has only eight magnitudes, and but for NaN a sign changes only the sign.
template <class T, int N>
FP4_INLINE vec<T, N> decode_by_magnitudes(const vec<float4_e2m1fn, N>& codes, float unit) noexcept {
  using format = format_of<T>;
  const auto magnitudes = decode_block<T>(from_bits<float4_e2m1fn_x8>(0x76543210), unit);
  array<bits_t<format>, 16> table{};
  FP4_ALWAYS_UNROLL
  for (int code = 0; code < 8; ++code) {
    table[code] = bits_of(magnitudes[code]);
    table[code + 8] = is_nan<format>(table[code]) ? table[code] : table[code] ^ format::sign_mask;
  }
  const auto pairs = reinterpret<array<u8, N / 2>>(codes);
  array<bits_t<format>, N> values;
  for (int i = 0; i < N / 2; ++i) {
    values[2 * i] = table[pairs[i] & 15];
    values[2 * i + 1] = table[pairs[i] >> 4];
  }
  return reinterpret<vec<T, N>>(values);
}

template <class T, class Scheme>
FP4_NOINLINE void dequantize_run(tag, const u8* codes, const u8* scales, tensor_scale global, u8* target, i64 count,
                                 traffic /*hint*/) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; i < count; i += size) {
    const i64 own = smaller<i64>(size, count - i);
    const float unit = unit_of(from_bits<typename Scheme::scale_type>(scales[i / size]), global);
    vec<code, size> stored{};
    copy_up_to<sizeof stored>(&stored, codes + bytes_of<code>(i), bytes_of<code>(own));
    vec<T, size> values;
    if constexpr (is_packed<code>) {
      values = decode_by_magnitudes<T>(stored, unit);
    } else {
      values = decode_block<T>(stored, unit);
    }
    copy_up_to<sizeof values>(target + bytes_of<T>(i), &values, bytes_of<T>(own));
  }
}

template <class T, int Size>
vec<T, Size> block_in_row(const column_tile<const u8, u8>& tile, i64 row, i64 left) noexcept {
  vec<T, Size> values{};
  for (int i = 0; i < Size && left + i < tile.cols; ++i)
    values[i] = (place<const T>{tile.values + (left + i) * tile.pitch} + row).read();
  return values;
}

template <class T, int Size>
u32 rotated_amax_of_columns(tag, hadamard transform, const column_tile<const u8, u8>& tile) noexcept {
  u32 largest = 0;
  for (i64 i = 0; i < tile.rows * tile.cols / Size; ++i) {
    const auto values =
        cast<vec<float, Size>>(transform(block_in_row<T, Size>(tile, i % tile.rows, i / tile.rows * Size)));
    largest = larger(largest, finite_amax<float>({}, reinterpret_cast<const u8*>(&values), Size, {}));
  }
  return largest;
}

template <class T, class Scheme, class Recipe, class Options>
FP4_NOINLINE void quantize_columns(tag, const scale_rule<Scheme, Recipe>& rule, const Options& options,
                                   const column_tile<const u8, u8>& tile, counter at, traffic /*hint*/) noexcept {
  using code = element_t<Scheme>;
  for (i64 row = 0; row < tile.rows; ++row) {
    constexpr int size = Scheme::block_size;
    using values = decltype(options.transformed(vec<T, size>{}));
    array<values, column_tile_blocks<Scheme>> blocks;
    u8 codes[cache_line];
    for (int k = 0; k * size < tile.cols; ++k)
      blocks[k] = options.transformed(block_in_row<T, size>(tile, row, k * size));
    quantize_run<typename values::value_type>({}, rule, options.rounding, reinterpret_cast<const u8*>(&blocks), codes,
                                              tile.scales + row * column_tile_blocks<Scheme>, tile.cols,
                                              (at + row).index, {});
    for (i64 col = 0; col < tile.cols; ++col)
      (place<code>{tile.codes} + (col * column_tile_rows + row)).write((place<const code>{codes} + col).read());
  }
}

template <class T, class Scheme>
FP4_NOINLINE void dequantize_columns(tag, tensor_scale global, const column_tile<u8, const u8>& tile,
                                     traffic /*hint*/) noexcept {
  using code = element_t<Scheme>;
  for (i64 row = 0; row < tile.rows; ++row) {
    u8 values[bytes_of<T>(column_tile_cols<Scheme>)];
    u8 codes[cache_line]{};
    for (i64 col = 0; col < tile.cols; ++col)
      (place<code>{codes} + col).write((place<const code>{tile.codes} + (col * column_tile_rows + row)).read());
    dequantize_run<T, Scheme>({}, codes, tile.scales + row * column_tile_blocks<Scheme>, global, values, tile.cols, {});
    for (i64 col = 0; col < tile.cols; ++col)
      memcpy(tile.values + col * tile.pitch + bytes_of<T>(row), values + bytes_of<T>(col), sizeof(T));
  }
}

template <class T>
void widen_run(tag, const u8* source, float* panel, i64 count, float factor) noexcept {
  for (i64 i = 0; i < count; ++i)
    panel[i] = operate<operation::multiply>(cast<float>((place<const T>{source} + i).read()), factor);
}

template <class Scheme, bool Int8, int Rows>
void prepare_panel(tag, float* panel, i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; Int8 && i < count; i += size) {
    const float largest = greatest(real(amax(load<vec<float, size>>(panel + i))), smallest_float).value;
    for (i64 j = i; j < i + size; ++j)
      panel[j] = cast<float>(cast<int>(panel[j] / largest * 127, to_nearest)) * (largest / 127);
  }
}

template <class Scheme, bool Int8, int Rows, int Batch>
bool dot_rows(tag, const weight_row* rows, i64 row_count, i64 scale_step, const float* panels, i64 panel_pitch,
              i64 count, float* totals) noexcept {
  using code = element_t<Scheme>;
  constexpr int size = Scheme::block_size;
  bool finite = true;
  for (i64 i = 0; i < row_count * Batch; ++i) {
    const weight_row row = rows[i / Batch];
    double sum = 0;
    for (i64 k = 0; k * size < count; ++k) {
      const auto codes = load_partial<vec<code, size>>(row.codes + bytes_of<code>(k * size), count - k * size);
      const auto scale = from_bits<typename Scheme::scale_type>(row.scale(k, scale_step));
      sum += times(dot_codes(codes, load<vec<float, size>>(panels + i % Batch * panel_pitch + k * size)),
                   unit_of(scale, unit_tensor_scale()));
    }
    totals[i] = static_cast<float>(sum);
    finite &= is_finite<e8m23>(exact_bits(totals[i]));
  }
  return finite;
}

/// GGUF keeps elements j and j + BlockSize / 2 of a block in one byte.
template <int BlockSize, bool ToGguf>
void swap_nibble_order(tag, const u8* source, i64 source_step, u8* target, i64 target_step, i64 count) noexcept {
  for (i64 i = 0; i < count; ++i) {
    const auto codes = load<float4_e2m1fn_x32>(source + i * source_step);
    float4_e2m1fn_x32 result{};
    for (int ours = 0; ours < 32; ++ours) {
      const int j = ours % BlockSize;
      const int theirs = ours - j + j % (BlockSize / 2) * 2 + j / (BlockSize / 2);
      result.set(ToGguf ? theirs : ours, codes[ToGguf ? ours : theirs]);
    }
    store(target + i * target_step, result);
  }
}

}  // namespace portable
}  // namespace
}  // namespace FP4_NAMESPACE::detail
