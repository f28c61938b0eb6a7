// From a block of one tensor to a block of another.
#pragma once

#include "fp4/block/dequantize.hpp"

namespace FP4_NAMESPACE::detail {

/// A block keeps its codes if a new scale alone is exact, or is as good as new codes could be. Any other is decoded,
/// and its scale is searched for.
template <class From, class To>
struct requantizer {
  using scale_type = To::scale_type;
  /// Under e8m0 scales, values that are exact under any scale are so under the standard one.
  using recipe_type = conditional_t<To::has_tensor_scale, each_code_recipe, recipe::min_error_t>;
  using rule_type = scale_rule<To, recipe_type>;
  static constexpr bool may_keep_codes = is_same<element_t<From>, element_t<To>> && From::block_size >= To::block_size;
  static constexpr int no_scale = -1;

  tensor_scale source_scale;
  tensor_scale target_scale;

  /// The tensor scale for a source that has none: the power of two under which its largest block has the scale 256, so
  /// that power-of-two scales stay exact.
  FP4_HOST_DEVICE static constexpr tensor_scale scale_for_amax(float amax) noexcept {
    if (exact_bits(amax) == 0) return unit_tensor_scale();
    const real power = binade(greatest(real(amax), two_to(e8m23::min_exponent)), 0);
    return tensor_scale::from_multiplier(times(power.value, two_to(-e4m3fn::max_exponent - e2m1fn::max_exponent)));
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr rule_type rule() const noexcept {
    if constexpr (To::has_tensor_scale) {
      return rule_type(target_scale);
    } else {
      return {};
    }
  }

  /// The bits of the scale under which a block keeps its codes, or `no_scale`.
  [[nodiscard]] FP4_HOST_DEVICE constexpr int kept_scale(From::scale_type scale) const noexcept {
    const float unit = unit_of(scale, source_scale);
    if (!may_keep_codes || exact_bits(unit) > e8m23::max_finite || !target_scale.is_valid()) return no_scale;
    const real wanted = over(unit, target_scale.multiplier());
    const scale_type rounded = To::has_tensor_scale ? cast<scale_type>(wanted.value) : scale_byte<To>(wanted);
    bool keeps = exact_bits(unit_of(rounded, target_scale)) == exact_bits(unit);
    if constexpr (To::has_tensor_scale) {
      // Other codes are these times a power of two, and perhaps times 3/2 or 2/3. Only the last two could be exact.
      keeps |= wanted.bits() >= real(rule_type::smallest_normal_scale).bits() &&
               wanted.bits() <= real(rule().largest_scale).bits() && !is_nearly_e4m3(wanted * 1.5F) &&
               !is_nearly_e4m3(wanted * (1 / 1.5F));
    }
    return keeps ? bits_of(rounded) : no_scale;
  }

  /// The values of the source where the target has a block. A short last block is padded with zeros.
  template <class Matrix>
  [[nodiscard]] FP4_HOST_DEVICE vec<float, To::block_size> values_at(const Matrix& source, i64 row,
                                                                     i64 index) const noexcept {
    constexpr int size = smaller(From::block_size, To::block_size);
    array<vec<float, size>, To::block_size / size> values{};
    FP4_UNROLL
    for (int i = 0; i < To::block_size / size; ++i) {
      const i64 col = index * To::block_size + i * size;
      if (col < source.cols()) values[i] = dequantize_block<float>(piece_at<size>(source, row, col), source_scale);
    }
    return reinterpret<vec<float, To::block_size>>(values);
  }

  /// The definition of a block of the target.
  template <class Matrix>
  [[nodiscard]] FP4_HOST_DEVICE block<To> block_at(const Matrix& source, i64 row, i64 index) const noexcept {
    if constexpr (may_keep_codes) {
      const auto stored = piece_at<To::block_size>(source, row, index * To::block_size);
      if (const int scale = kept_scale(stored.scale); scale != no_scale)
        return {stored.codes, from_bits<scale_type>(static_cast<u8>(scale))};
    }
    return block_quantizer<To, recipe_type>(rule())(values_at(source, row, index));
  }

 private:
  /// Whether a number has no more mantissa than e4m3, but for the rounding of a few float operations.
  FP4_HOST_DEVICE static constexpr bool is_nearly_e4m3(real x) noexcept {
    constexpr i32 slack = 8;
    return ((x.bits() + slack) & ((exponent_step >> e4m3fn::mantissa_bits) - 1)) <= 2 * slack;
  }

  template <int N, class Matrix>
  FP4_HOST_DEVICE static block<From, N> piece_at(const Matrix& source, i64 row, i64 col) noexcept {
    const block<From> stored = source.load_block(row, col / From::block_size);
    return {col % From::block_size == 0 ? part<N>(stored.codes, 0) : part<N>(stored.codes, From::block_size / N - 1),
            stored.scale};
  }
};

}  // namespace FP4_NAMESPACE::detail
