// The loops of cpu/contract.hpp in plain C++. They call the definitions, so they are the yardstick for the SIMD ones.
#pragma once

#include "fp4/cpu/contract.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {
namespace portable {

struct tag {};

template <class Op>
void convert_run(tag, const Op& op, const u8* source, u8* target, i64 count, counter at, traffic /*hint*/) noexcept {
  using from = typename Op::from;
  for (i64 i = 0; i < count / 2; ++i) {
    if constexpr (is_same<Op, shift_op>) {
      target[i] = static_cast<u8>(source[i] >> 4 | source[i + 1] << 4);
    } else {
      store(target + i * nibbles_of<typename Op::to>,
            op(load<vec<from, 2>>(source + i * nibbles_of<from>), at + 2 * i));
    }
  }
}

template <bool ByValue>
bool runs_differ(tag, const u8* a, const u8* b, i64 byte_count) noexcept {
  u32 any = 0;
  for (i64 i = 0; i < byte_count; ++i) {
    u32 differences = a[i];
    mark_differences<ByValue>(differences, u32{b[i]});
    any |= differences;
  }
  return any != 0;
}

template <class T>
void transpose_tile(tag, const u8* source, i64 source_pitch, u8* target, i64 target_pitch) noexcept {
  for (i64 row = 0; row < tile_side<T>; ++row) {
    for (i64 col = 0; col < tile_side<T>; ++col) {
      (place<T>{target + row * target_pitch, 0} + col)
          .write((place<const T>{source + col * source_pitch, 0} + row).read());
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
    store_partial(target + bytes_of<T>(i),
                  decode_block<T>(load_partial<vec<float4_e2m1fn, size>>(codes + i / 2, count - i), unit), count - i);
  }
}

template <class T>
void widen_run(tag, const u8* source, float* panel, i64 count) noexcept {
  for (i64 i = 0; i < count; ++i) panel[i] = cast<float>((place<const T>{source, 0} + i).read());
}

template <class Scheme, bool Int8>
void prepare_panel(tag, float* panel, i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  for (i64 i = 0; Int8 && i < count; i += size) {
    const float largest = greatest(real(amax(load<vec<float, size>>(panel + i))), smallest_float).value;
    for (i64 j = i; j < i + size; ++j)
      panel[j] = cast<float>(cast<int>(panel[j] / largest * 127, to_nearest)) * (largest / 127);
  }
}

template <class Scheme, bool Int8, int Rows, int Batch>
array<float, Rows * Batch> dot_rows(tag, const array<weight_row, Rows>& rows, i64 scale_step, const float* panels,
                                    i64 panel_pitch, i64 count) noexcept {
  constexpr int size = Scheme::block_size;
  array<float, Rows * Batch> sums{};
  for (int i = 0; i < Rows * Batch; ++i) {
    const weight_row row = rows[i / Batch];
    double sum = 0;
    for (i64 k = 0; k * size < count; ++k) {
      const auto codes = load_partial<vec<float4_e2m1fn, size>>(row.codes + k * size / 2, count - k * size);
      const auto scale = from_bits<typename Scheme::scale_type>(row.scales[k / 4 * scale_step + k % 4]);
      sum += dot_block(codes, scale, {}, load<vec<float, size>>(panels + i % Batch * panel_pitch + k * size));
    }
    sums[i] = static_cast<float>(sum);
  }
  return sums;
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
