// The loops of cpu/contract.hpp in plain C++. They call the definitions, so they are the yardstick for the SIMD ones.
#pragma once

#include "fp4/cpu/contract.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {
namespace portable {

struct tag {};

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
void transpose_tile(tag, const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  constexpr int side = is_packed<T> ? 8 : 1;
  using piece = vec<conditional_t<is_packed<T>, u32, T>, 1>;
  for (i64 row = 0; row < tile_side<T>; row += side) {
    for (i64 col = 0; col < tile_side<T>; col += side) {
      array<typename piece::value_type, side> square{};
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < side; ++i) square[i] = load<piece>(source + (col + i) * source_pitch + bytes_of<T>(row))[0];
      if constexpr (is_packed<T>) transpose_words(square);
      FP4_ALWAYS_UNROLL
      for (int i = 0; i < side; ++i) store(target + (row + i) * target_pitch + bytes_of<T>(col), piece{square[i]});
    }
  }
}

/// Copies `count` elements, which is above 0, with any step between them.
template <class T>
FP4_INLINE void copy_each(const u8* source, i64 source_step, u8* target, i64 target_step, i64 count) noexcept {
  const auto copy = [=](i64 i) {
    memcpy(target + i * target_step * size_of<T>, source + i * source_step * size_of<T>, sizeof(T));
  };
  for (i64 i = 0; i + 1 < count; i += 2) {
    copy(i);
    copy(i + 1);
  }
  copy(count - 1);
}

template <class T>
void gather_run(tag, const u8* source, i64 hop, u8* target, i64 count) noexcept {
  copy_each<T>(source, hop, target, 1, count);
}

template <class T>
void interleave_rows(tag, const u8* source, i64 pitch, i64 rows, u8* target, i64 cols) noexcept {
  for (i64 left = 0; left < cols; left += rows_in_band) {
    for (i64 row = 0; row < rows; ++row) {
      copy_each<T>(source + row * pitch + bytes_of<T>(left), 1, target + bytes_of<T>(left * rows + row), rows,
                   smaller(rows_in_band, cols - left));
    }
  }
}

template <class T>
bits_t<format_of<T>> finite_amax(tag, const u8* source, i64 count, traffic /*hint*/) noexcept {
  using format = format_of<T>;
  bits_t<format> largest = 0;
  for (i64 i = 0; i < count; ++i) {
    const auto size = magnitude_of<format>(bits_of((place<const T>{source, 0} + i).read()));
    largest = is_finite<format>(size) ? larger(largest, size) : largest;
  }
  return largest;
}

template <class T, class Scheme, class Recipe, class Rounding>
void quantize_run(tag, const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding, const u8* source, u8* codes,
                  u8* scales, i64 count, i64 index, traffic /*hint*/) noexcept {
  constexpr int size = Scheme::block_size;
  const block_quantizer<Scheme, Recipe> quantizer(rule);
  for (i64 i = 0; i < count; i += size) {
    const auto result = quantizer(load_partial<vec<T, size>>(source + bytes_of<T>(i), count - i),
                                  rounding_at<size>(rounding, index + i));
    store_partial(codes + i / 2, result.codes, count - i + count % 2);
    scales[i / size] = bits_of(result.scale);
  }
}

template <class T, class Scheme>
void dequantize_run(tag, const u8* codes, const u8* scales, tensor_scale global, u8* target, i64 count,
                    traffic /*hint*/) noexcept {
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; i < count; i += size) {
    const float unit = unit_of(from_bits<typename Scheme::scale_type>(scales[i / size]), global);
    // A block has only eight magnitudes, and but for NaN a sign changes only the sign.
    using format = format_of<T>;
    const auto magnitudes = decode_block<T>(from_bits<float4_e2m1fn_x8>(0x76543210), unit);
    array<bits_t<format>, 16> values{};
    FP4_ALWAYS_UNROLL
    for (int code = 0; code < 8; ++code) {
      values[code] = bits_of(magnitudes[code]);
      values[code + 8] = is_nan<format>(values[code]) ? values[code] : values[code] ^ format::sign_mask;
    }
    const place<bits_t<format>> out{target + bytes_of<T>(i), 0};
    const i64 last = smaller<i64>(size, count - i) - 1;
    for (i64 j = 0; j < last; j += 2) {
      const u8 pair = codes[(i + j) / 2];
      (out + j).write(values[pair & 15]);
      (out + (j + 1)).write(values[pair >> 4]);
    }
    (out + last).write(values[codes[(i + last) / 2] >> last % 2 * 4 & 15]);
  }
}

template <class T, class Scheme, class Recipe, class Rounding>
void quantize_columns(tag, const scale_rule<Scheme, Recipe>& rule, const Rounding& rounding,
                      const column_blocks<const u8, u8>& blocks, counter at, traffic /*hint*/) noexcept {
  for (i64 i = 0; i < blocks.count; ++i) {
    vec<T, Scheme::block_size> values{};
    vec<float4_e2m1fn, Scheme::block_size> codes{};
    for (int row = 0; row < blocks.rows; ++row)
      values[row] = (place<const T>{blocks.values + row * blocks.pitch, 0} + i).read();
    quantize_run<T>({}, rule, rounding, reinterpret_cast<const u8*>(&values), reinterpret_cast<u8*>(&codes),
                    blocks.scales + i, values.size(), (at + i).index, {});
    for (int row = 0; row < blocks.rows; ++row)
      (place<float4_e2m1fn>{blocks.codes, 0} + (row * column_capacity + i)).write(codes[row]);
  }
}

template <class T, class Scheme>
void dequantize_columns(tag, tensor_scale global, const column_blocks<u8, const u8>& blocks,
                        traffic /*hint*/) noexcept {
  for (i64 i = 0; i < blocks.count; ++i) {
    vec<float4_e2m1fn, Scheme::block_size> codes{};
    vec<T, Scheme::block_size> values{};
    for (int row = 0; row < blocks.rows; ++row)
      codes.set(row, (place<const float4_e2m1fn>{blocks.codes, 0} + (row * column_capacity + i)).read());
    dequantize_run<T, Scheme>({}, reinterpret_cast<const u8*>(&codes), blocks.scales + i, global,
                              reinterpret_cast<u8*>(&values), values.size(), {});
    for (int row = 0; row < blocks.rows; ++row)
      (place<T>{blocks.values + row * blocks.pitch, 0} + i).write(values[row]);
  }
}

template <class T>
void widen_run(tag, const u8* source, float* panel, i64 count, float factor) noexcept {
  for (i64 i = 0; i < count; ++i)
    panel[i] = operate<operation::multiply>(cast<float>((place<const T>{source, 0} + i).read()), factor);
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
  constexpr int size = Scheme::block_size;
  bool finite = true;
  for (i64 i = 0; i < row_count * Batch; ++i) {
    const weight_row row = rows[i / Batch];
    double sum = 0;
    for (i64 k = 0; k * size < count; ++k) {
      const auto codes = load_partial<vec<float4_e2m1fn, size>>(row.codes + k * size / 2, count - k * size);
      const auto scale = from_bits<typename Scheme::scale_type>(row.scales[k / 4 * scale_step + k % 4]);
      sum += dot_block(codes, scale, unit_tensor_scale(),
                       load<vec<float, size>>(panels + i % Batch * panel_pitch + k * size));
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
}  // namespace detail
FP4_END_NAMESPACE
