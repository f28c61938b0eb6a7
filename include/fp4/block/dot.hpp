// The products of one block with other numbers, summed in registers.
#pragma once

#include "fp4/block/dequantize.hpp"

namespace FP4_NAMESPACE {

/// Asks `dot` to sum in half, in about half of the instructions.
struct half_precision_t {};
inline constexpr half_precision_t half_precision{};

namespace detail {

/// For a GPU that `has_mixed_fma`, on which half and bfloat16 need no widening. Floats go two at a time, into one sum
/// for even lanes and one for odd lanes.
template <class Ops, class Element, class T, int N>
FP4_HOST_DEVICE float dot_by_mixed_fma(const vec<Element, N>& codes, const vec<T, N>& x) noexcept {
  using format = format_of<T>;
  const auto weights = convert_on_device<Ops, vec<lane_t<format>, N>>(codes);
  constexpr float empty_sum = -0.0F;  // adding to it changes nothing, not even the sign of a zero
  if constexpr (is_same<format, e8m23>) {
    auto sums = reinterpret<u64>(array<float, 2>{{empty_sum, empty_sum}});
    FP4_UNROLL
    for (int i = 0; i < N / 2; ++i)
      sums = Ops::fma_pairs(reinterpret<u64>(part<2>(weights, i)), reinterpret<u64>(part<2>(x, i)), sums);
    const auto halves = reinterpret<array<float, 2>>(sums);
    return halves[0] + halves[1];
  } else {
    const auto a = to_words(weights);
    const auto b = to_words(x);
    float sum = empty_sum;
    FP4_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      sum = is_same<format, e5m10> ? Ops::add_products_of_halves(a[i], b[i], sum)
                                   : Ops::add_products_of_bfloats(a[i], b[i], sum);
    }
    return sum;
  }
}

/// The sum of the unscaled codes times `x`, as for all of these.
template <class Element, class T, int N>
FP4_HOST_DEVICE constexpr float dot_codes(const vec<Element, N>& codes, const vec<T, N>& x) noexcept {
  check_block_element<T>();
  if constexpr (target::has_mixed_fma) {
    if (!is_constant_evaluated()) return dot_by_mixed_fma<ptx>(codes, x);
  }
  const auto weights = cast<vec<float, N>>(codes);
  const auto values = cast<vec<float, N>>(x);
  float sum = weights[0] * values[0];
  FP4_UNROLL
  for (int lane = 1; lane < N; ++lane) sum += weights[lane] * values[lane];
  return sum;
}

template <class Element, class T, int N, class Ops = ptx>
FP4_HOST_DEVICE constexpr float dot_codes(const vec<Element, N>& codes, const vec<T, N>& x,
                                          half_precision_t /*tag*/) noexcept {
  static_assert(is_same<format_of<T>, e5m10>, "fp4::half_precision is for a vec of half");
  if constexpr (Ops::is_device) {
    if (!is_constant_evaluated()) {
      const auto a = to_words(cast<vec<float16, N>>(codes));
      const auto b = to_words(x);
      u32 sums = Ops::multiply_halves(a[0], b[0]);
      FP4_UNROLL
      for (int i = 1; i < N / 2; ++i) sums = Ops::fma(e5m10{}, to_nearest_t{}, a[i], b[i], sums);
      const auto halves = cast<vec<float, 2>>(from_bits<vec<float16, 2>>(sums));
      return halves[0] + halves[1];
    }
  }
  return dot_codes(codes, x);
}

/// Twice the magnitude of each FP4 code, which is a whole number.
FP4_HOST_DEVICE constexpr byte_table doubled_magnitudes() noexcept { return {0x03020100, 0x0C080604}; }

/// The sum of codes times signed bytes. `prmt` gives 0 for an index with its top bit set, so the positive codes are
/// looked up first, and then the negative ones.
template <class Ops, int Words>
FP4_HOST_DEVICE float dot_by_bytes(const array<u32, Words>& codes, const array<u32, 2 * Words>& bytes) noexcept {
  const u32 first_four = Ops::pin(doubled_magnitudes().first_four);
  array<u32, 2> sums{};
  FP4_UNROLL
  for (int i = 0; i < 4 * Words; ++i) {
    const u32 indices = (codes[i / 4] ^ (i % 2 == 0 ? 0 : 0x88888888)) >> i / 2 % 2 * 16;
    sums[i % 2] =
        Ops::dot_bytes(Ops::permute(first_four, doubled_magnitudes().last_four, indices), bytes[i / 2], sums[i % 2]);
  }
  return static_cast<float>(static_cast<i32>(sums[0] - sums[1])) / 2;
}

/// With FP4 codes these two are exact.
template <class Element, int N, class Ops = ptx>
FP4_HOST_DEVICE constexpr float dot_codes(const vec<Element, N>& codes, const vec<i8, N>& x) noexcept {
  if constexpr (Ops::is_device && is_fp4<Element> && N % 8 == 0) {
    if (!is_constant_evaluated()) return dot_by_bytes<Ops>(to_words(codes), to_words(x));
  }
  return dot_codes(codes, cast<vec<float, N>>(x));
}

template <class Element, int N, class Ops = ptx>
FP4_HOST_DEVICE constexpr float dot_two_blocks(const vec<Element, N>& codes, const vec<Element, N>& x) noexcept {
  if constexpr (Ops::is_device && is_fp4<Element> && N % 8 == 0) {
    if (!is_constant_evaluated()) {
      auto with_both_signs = to_words(codes);
      array<u32, N / 4> magnitudes{};
      FP4_UNROLL
      for (int i = 0; i < N / 4; ++i) {
        const u32 word = to_words(x)[i / 2];
        if (i % 2 == 0) with_both_signs[i / 2] ^= word & 0x88888888;
        magnitudes[i] = look_up_magnitudes<Ops>(
            {Ops::pin(doubled_magnitudes().first_four), doubled_magnitudes().last_four}, word, i % 2);
      }
      return dot_by_bytes<Ops>(with_both_signs, magnitudes) / 2;
    }
  }
  return dot_codes(codes, cast<vec<float, N>>(x));
}

template <class Scheme, int N>
FP4_HOST_DEVICE constexpr float dot_blocks(const block<Scheme, N>& a, tensor_scale of_a, const block<Scheme, N>& b,
                                           tensor_scale of_b) noexcept {
  // The sum goes with the smaller unit first, so that a huge unit beside a tiny one does not overflow.
  const float first = unit_of(a.scale, of_a);
  const float second = unit_of(b.scale, of_b);
  const bool in_order = magnitude_of<e8m23>(bits_of(first)) < magnitude_of<e8m23>(bits_of(second));
  return times(times(dot_two_blocks(a.codes, b.codes), in_order ? first : second), in_order ? second : first);
}

}  // namespace detail

/// The sum of a block's values times `x`, which is a vec of float, half, bfloat16 or int8. The tensor scale comes
/// between them if the scheme has one. It sums in float, and the compiler may fuse its operations, so the last bits may
/// differ between targets.
///
/// With `half_precision` after a vec of half, a GPU sums in half: the error is up to 2^-11 of the terms' sizes for
/// every two lanes, and the unscaled sum overflows at 65504.
template <class T, int N, class Scheme, class... Precision>
  requires Scheme::has_tensor_scale
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& weights, tensor_scale global,
                                                  const vec<T, N>& x, Precision... precision) noexcept {
  return detail::times(detail::dot_codes(weights.codes, x, precision...), detail::unit_of(weights.scale, global));
}

template <class T, int N, class Scheme, class... Precision>
  requires(!Scheme::has_tensor_scale)
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& weights, const vec<T, N>& x,
                                                  Precision... precision) noexcept {
  return detail::times(detail::dot_codes(weights.codes, x, precision...), detail::unit_of(weights.scale, {}));
}

/// The same for two blocks, each followed by its tensor scale if the scheme has one.
template <int N, class Scheme>
  requires Scheme::has_tensor_scale
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& a, tensor_scale of_a,
                                                  const block<Scheme, N>& b, tensor_scale of_b) noexcept {
  return detail::dot_blocks(a, of_a, b, of_b);
}

template <int N, class Scheme>
  requires(!Scheme::has_tensor_scale)
[[nodiscard]] FP4_HOST_DEVICE constexpr float dot(const block<Scheme, N>& a, const block<Scheme, N>& b) noexcept {
  return detail::dot_blocks(a, {}, b, {});
}

}  // namespace FP4_NAMESPACE
