// From codes and their block scale to the operands of a tensor core.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/block/mma_codes.hpp"

namespace FP4_NAMESPACE {

namespace detail {

/// The products of two pairs of half or bfloat16, rounded to nearest.
template <class Format, class Ops = ptx>
FP4_HOST_DEVICE constexpr u32 multiply_pairs(u32 a, u32 b) noexcept {
  if constexpr (is_same<Format, e5m10> ? Ops::is_device : Ops::has_bfloat16) {
    if (!is_constant_evaluated())
      return is_same<Format, e5m10> ? Ops::multiply_halves(a, b) : Ops::multiply_bfloats(a, b);
  }
  using pair = vec<lane_t<Format>, 2>;
  const auto x = cast<vec<float, 2>>(from_bits<pair>(a));
  const auto y = cast<vec<float, 2>>(from_bits<pair>(b));
  return reinterpret<u32>(pair{times(x[0], y[0]), times(x[1], y[1])});
}

// A number in both halves of a word. That costs nothing, since a multiplication can read a register so.
template <class Ops = ptx>
FP4_HOST_DEVICE constexpr u32 bfloat_pair(float exact) noexcept {
  if constexpr (Ops::is_device) {
    if (!is_constant_evaluated()) return Ops::high_half_twice(exact);
  }
  return both_halves(bits_of(exact) >> 16);
}

template <class Ops = ptx>
FP4_HOST_DEVICE constexpr u32 half_pair(float16 number) noexcept {
  if constexpr (Ops::is_device) {
    if (!is_constant_evaluated()) return Ops::join_halves(bits_of(number), bits_of(number));
  }
  return both_halves(bits_of(number));
}

/// `tiny_word` for codes as they are stored, as bfloat16. One multiplication copies a nibble to both the sign and the
/// foot of the exponent.
template <class Ops = ptx>
FP4_HOST_DEVICE constexpr u32 tiny_bfloats_of_byte(u32 codes, int byte) noexcept {
  if constexpr (Ops::is_device) {
    if (!is_constant_evaluated()) {
      const u32 nibbles =
          Ops::permute(codes & 0x0F0F0F0F, codes >> 4 & 0x0F0F0F0F, 0x8480 + 0x0101 * static_cast<u32>(byte));
      return Ops::multiply_add(nibbles, 0x1040, 0) & tiny_mask<e8m7>;
    }
  }
  return tiny_bits_of<e8m7>(codes >> 8 * byte) | tiny_bits_of<e8m7>(codes >> (8 * byte + 4)) << 16;
}

}  // namespace detail

/// Decodes the codes of one block to `T`, which is bfloat16 or half, with no branch. Make it once for each block.
///
/// A result is exactly code * block scale * `factor` wherever `T` can hold that, and NaN under a NaN scale. Divide the
/// sum of the products by `factor`, and multiply it by any tensor scale.
template <class Scheme, class T>
class mma_decoder {
  using format = detail::format_of<T>;
  using u32 = detail::u32;
  static_assert(detail::check_scheme<Scheme>());
  static_assert(detail::is_one_of<format, e8m7, e5m10>, "tensor-core operands are bfloat16, half or e4m3");
  static constexpr int shortfall = detail::tiny_shortfall<format>;
  static constexpr bool to_half = detail::is_same<format, e5m10>;

 public:
  using wide_scale = detail::conditional_t<to_half, float16, float>;

  /// An e4m3 scale can also make up for the tiny bits, but only so far, or `T` could not hold the largest one.
  static constexpr float factor =
      Scheme::has_tensor_scale ? detail::two_to(format::max_exponent - e4m3fn::max_exponent - shortfall) : 1.0F;

  FP4_HOST_DEVICE constexpr explicit mma_decoder(Scheme::scale_type scale) noexcept : mma_decoder(scale, 1.0F) {}

  /// Results in bfloat16 under e4m3 scales can be made smaller still, at no cost, by a power of two from 2^-93 to 1.
  FP4_HOST_DEVICE constexpr mma_decoder(Scheme::scale_type scale, [[maybe_unused]] float gain) noexcept {
    using namespace detail;
    if constexpr (Scheme::has_tensor_scale) {
      *this = mma_decoder(cast<wide_scale>(scale), gain);
    } else if constexpr (to_half) {
      // Half has less range than a scale's products do, so a first, exact step takes a part of it.
      const bool large = bits_of(scale) > e8m0fnu::bias;
      const int first = large ? 1 : -detail::element_format<Scheme>::max_exponent;
      // Cut rather than rounded, so that it stays finite and leaves a code of zero alone.
      const u32 second = half_pair(cast<float16>(times(cast<float>(scale), two_to(-first)), toward_zero_t{}));
      for_placed_ = {{both_halves(power_of_two<format>(shortfall + first)), second}};
      for_plain_ = {{both_halves(power_of_two<format>(first)), second}};
    } else {
      for_placed_ = {{both_halves(power_of_two<format>(shortfall)), bfloat_pair(unit_of(scale, {}))}};
      for_plain_[0] = for_placed_[1];
    }
  }

  /// From an e4m3 scale that was cast to `wide_scale`, which is cheaper for two at once.
  FP4_HOST_DEVICE constexpr mma_decoder(wide_scale scale, [[maybe_unused]] float gain) noexcept
    requires Scheme::has_tensor_scale
  {
    using namespace detail;
    if constexpr (to_half) {
      for_placed_[0] = multiply_pairs<format>(
          half_pair(scale), both_halves(power_of_two<format>(format::max_exponent - e4m3fn::max_exponent)));
      for_plain_[0] = multiply_pairs<format>(half_pair(scale), both_halves(recode<format, e8m23>(bits_of(factor))));
    } else {
      for_placed_[0] = bfloat_pair(times(scale, factor * two_to(shortfall) * gain));
      for_plain_[0] = bfloat_pair(times(scale, factor * gain));
    }
  }

  /// The cheapest way.
  [[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, 8> operator()(mma_codes<T> codes) const noexcept {
    static_assert(detail::is_fp4<typename Scheme::element_type>,
                  "mma_codes hold FP4; pass a vec of the scheme's elements");
    detail::array<u32, 4> pairs{};
    FP4_UNROLL
    for (int i = 0; i < 4; ++i) pairs[i] = detail::tiny_word<format>(codes.bits, i);
    return scaled<!Scheme::has_tensor_scale>(pairs, for_placed_);
  }

  /// Codes as they are stored. On Blackwell's `a` and `f` targets, whose hardware converts them, this is cheaper still.
  [[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, 8> operator()(
      const vec<typename Scheme::element_type, 8>& codes) const noexcept {
    if constexpr (detail::is_fp4<typename Scheme::element_type> && !to_half && !detail::target::has_e2m1_cvt) {
      detail::array<u32, 4> pairs{};
      FP4_UNROLL
      for (int i = 0; i < 4; ++i) pairs[i] = detail::tiny_bfloats_of_byte(reinterpret<u32>(codes), i);
      return scaled<!Scheme::has_tensor_scale>(pairs, for_placed_);
    }
    return scaled < !Scheme::has_tensor_scale && to_half > (detail::to_words(cast<vec<T, 8>>(codes)), for_plain_);
  }

 private:
  template <bool TwoSteps>
  FP4_HOST_DEVICE static constexpr vec<T, 8> scaled(detail::array<u32, 4> pairs,
                                                    const detail::array<u32, 2>& factors) noexcept {
    FP4_UNROLL
    for (u32& pair : pairs.items) {
      pair = detail::multiply_pairs<format>(pair, factors[0]);
      if constexpr (TwoSteps) pair = detail::multiply_pairs<format>(pair, factors[1]);
    }
    return detail::from_words<vec<T, 8>>(pairs);
  }

  detail::array<u32, 2> for_placed_{};
  detail::array<u32, 2> for_plain_{};
};

/// e4m3 cannot hold a code times its scale, so this takes none: a result is code * `factor`. Apply the scale to the sum
/// of a block's products.
template <class Scheme, class T>
  requires detail::is_same<detail::format_of<T>, e4m3fn>
class mma_decoder<Scheme, T> {
 public:
  static constexpr float factor = detail::two_to(-detail::tiny_shortfall<e4m3fn>);

  [[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, 8> operator()(mma_codes<T> codes) const noexcept {
    return detail::from_words<vec<T, 8>>(
        {{detail::tiny_word<e4m3fn>(codes.bits, 0), detail::tiny_word<e4m3fn>(codes.bits, 1)}});
  }
};

}  // namespace FP4_NAMESPACE
