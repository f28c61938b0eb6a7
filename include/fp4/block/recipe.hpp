// The recipes: how a block's scale is chosen, and how its elements are brought into their format's range.
//
// This is the only statement of them. Each operation is a float operation in exactly this order, since the order
// decides the bytes.
#pragma once

#include "fp4/block/real.hpp"
#include "fp4/block/scheme.hpp"

namespace FP4_NAMESPACE {

namespace recipe {

// clang-format off
struct standard_t {};
struct min_error_t {};
struct torchao_t {};
struct transformer_engine_t {};
struct vllm_t {};
struct even_t {};
struct ceil_t {};
struct rceil_t {};

inline constexpr standard_t standard{};    ///< Under e4m3 scales, ModelOpt's bytes. Under e8m0, the OCP floor rule.
inline constexpr min_error_t min_error{};  ///< The nearby scale with the least squared error.
// For e4m3 block scales.
inline constexpr torchao_t torchao{};
inline constexpr transformer_engine_t transformer_engine{};
inline constexpr vllm_t vllm{};  ///< With correctly rounded reciprocals, where vLLM has approximate ones.
// For e8m0 block scales.
inline constexpr even_t even{};    ///< The maximum is rounded before the floor.
inline constexpr ceil_t ceil{};    ///< The maximum scales to at most the elements' largest power of two.
inline constexpr rceil_t rceil{};  ///< The maximum scales to at most the largest element.
// clang-format on

}  // namespace recipe

namespace detail {

/// For values that were quantized before. Under e4m3 scales it tries to give the largest of them each code in turn, so
/// it finds any scale under which they are all exact.
struct each_code_recipe {};

template <class T>
concept scale_recipe =
    is_one_of<T, recipe::standard_t, recipe::min_error_t, recipe::torchao_t, recipe::transformer_engine_t,
              recipe::vllm_t, recipe::even_t, recipe::ceil_t, recipe::rceil_t>;

/// Whether a recipe looks at every element of a block, and not only at its amax.
template <class Recipe>
inline constexpr bool searches = is_one_of<Recipe, recipe::min_error_t, each_code_recipe>;

/// A block's scale, and the number that its elements are divided or multiplied by before they are rounded. A factor
/// of zero means that all codes are 0.
template <class Real>
struct scaling {
  Real scale;
  Real factor;
};

template <class Scheme, class Recipe>
struct scale_rule;

template <class Scheme, class Recipe>
  requires Scheme::has_tensor_scale
struct scale_rule<Scheme, Recipe> {
  using format = element_format<Scheme>;
  static constexpr float largest_code = largest_of<format>;
  static constexpr float largest_e4m3 = largest_of<e4m3fn>;
  static_assert(
      is_one_of<Recipe, recipe::standard_t, recipe::min_error_t, recipe::torchao_t, recipe::transformer_engine_t,
                recipe::vllm_t, each_code_recipe>,
      "under e4m3 block scales the recipes are fp4::recipe::standard, min_error, torchao, transformer_engine and vllm");
  static constexpr bool is_torchao = is_same<Recipe, recipe::torchao_t>;
  static constexpr bool is_transformer_engine = is_same<Recipe, recipe::transformer_engine_t>;
  static constexpr bool is_vllm = is_same<Recipe, recipe::vllm_t>;
  static constexpr bool divides = !is_torchao && !is_transformer_engine && !is_vllm;
  /// Whether -0 gives code 8 rather than 0.
  static constexpr bool signed_zero = is_torchao || is_vllm;
  /// `min_error` tries the scale below the standard one, and this many above. More gain under 0.1%.
  static constexpr int candidates_above = 6;
  static constexpr bool tries_each_code = is_same<Recipe, each_code_recipe>;
  static constexpr bool tries_below = !tries_each_code;
  static constexpr float smallest_normal_scale = two_to(e4m3fn::min_exponent);
  static constexpr float smallest_scale = two_to(e4m3fn::min_exponent - e4m3fn::mantissa_bits);

  tensor_scale stored;
  // Derived from the tensor scale g. The standard recipe has 6 * g; torchao 1 / g; TransformerEngine G / 6 and 1 / G,
  // and vLLM G and 1 / G, where G is their own 1 / g.
  float for_scale = 0;
  float for_factor = 0;
  float largest_scale = largest_e4m3;
  /// Blocks whose amax is below this are ordinary, unless it is tiny. It is 0 unless the tensor scale is ordinary too.
  float ordinary_limit = 0;

  FP4_HOST_DEVICE constexpr explicit scale_rule(tensor_scale given) noexcept : stored(given) {
    if constexpr (divides) {
      for_scale = times(largest_code, given.multiplier());
    } else {
      use_inverse(given.divisor());
    }
    // Up to 2^7, the quotient of the least bfloat16 and any block's unit is not zero.
    const i32 size = real(given.multiplier()).bits();
    if (size >= real(0x1p-60F).bits() && size <= real(divides ? 0x1p7F : 0x1p60F).bits()) ordinary_limit = 0x1p40F;
    // Under a huge tensor scale, stop at the block scale whose largest value is still finite. Up to 2^116 all are,
    // since 6 * 448 is below 2^12.
    if (size > real(0x1p116F).bits() &&
        !is_finite<e8m23>(bits_of(times(largest_code, times(largest_e4m3, given.multiplier()))))) {
      largest_scale =
          cast<float>(cast<float8_e4m3fn>(over(0x1.55555p125F, given.multiplier()), toward_zero));  // under FLT_MAX / 6
    }
  }

  FP4_HOST_DEVICE static constexpr scale_rule from_amax(float amax) noexcept {
    scale_rule rule(tensor_scale::from_amax(amax));
    if constexpr (is_transformer_engine) {
      if (exact_bits(amax) == 0) return rule;
      const float inverse = over(largest_code * largest_e4m3, amax);
      rule.use_inverse(inverse);
      // Where TransformerEngine's quotient overflows, the stored scale follows the one that the codes were made with.
      if (bits_of(inverse) == e8m23::max_ordered) rule.stored = tensor_scale::from_multiplier(rule.for_factor);
    }
    return rule;
  }

  FP4_HOST_DEVICE static constexpr scale_rule from_divisor(float divisor) noexcept {
    scale_rule rule(tensor_scale::from_divisor(divisor));
    if constexpr (is_transformer_engine || is_vllm) rule.use_inverse(divisor);
    return rule;
  }

  FP4_HOST_DEVICE constexpr void use_inverse(float inverse) noexcept {
    const float finite = kept_below_infinity(real(inverse)).value;
    if constexpr (is_vllm) for_scale = finite;
    if constexpr (is_transformer_engine) for_scale = times(finite, 1 / largest_code);
    for_factor = is_torchao ? finite : over(1.0F, finite);
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_valid() const noexcept { return stored.is_valid(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr scale_rule for_stochastic_rounding() const noexcept { return *this; }

  /// A recipe that divides the amax needs it to be 0, or large enough that no remainder underflows.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_ordinary(float amax) const noexcept {
    const bool tiny = (divides || is_torchao) && bits_of(amax) - 1 < bits_of(0x1p-60F);
    return bits_of(amax) < bits_of(ordinary_limit) && !tiny;
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real unrounded_scale_for(const Real& amax) const noexcept {
    Real exact = amax;
    if constexpr (is_torchao) {
      exact = greatest(amax / largest_code / stored.multiplier(), smallest_normal_scale);
    } else if constexpr (is_transformer_engine) {
      exact = amax * for_scale;
    } else if constexpr (is_vllm) {
      exact = amax * (1 / largest_code) * for_scale;
    } else {
      exact = amax / for_scale;
      exact =
          greatest(if_less(exact, smallest_float, 1.0F, exact), smallest_scale);  // ModelOpt gives zeros the scale 1
    }
    return exact;
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real scale_for(const Real& amax) const noexcept {
    return round_to<e4m3fn>(least(unrounded_scale_for(amax), largest_scale));
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real factor_for(const Real& scale) const noexcept {
    if constexpr (is_torchao) {
      return kept_below_infinity(for_factor / scale);
    } else if constexpr (!divides) {
      // Under the scale 0, TransformerEngine has the largest factor, and vLLM one that keeps only the signs.
      return if_less(scale, smallest_float, is_vllm ? two_to(e8m23::min_exponent) : largest_of<e8m23>,
                     kept_below_infinity(reciprocal(scale * for_factor)));
    } else {
      return unit_for(scale);
    }
  }

  /// What the element 1 decodes to.
  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real unit_for(const Real& scale) const noexcept {
    return scale * stored.multiplier();
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real above(const Real& scale, const Real& /*amax*/) const noexcept {
    return least(scale + spacing_at<e4m3fn>(scale), largest_scale);
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real below(const Real& scale) const noexcept {
    // The spacing halves below a power of two, so it is taken a little lower.
    return greatest(scale - spacing_at<e4m3fn>(scale * 0x1.Fp-1F), smallest_scale);
  }
};

template <class Scheme, class Recipe>
  requires(!Scheme::has_tensor_scale)
struct scale_rule<Scheme, Recipe> {
  using format = element_format<Scheme>;
  static_assert(
      is_one_of<Recipe, recipe::standard_t, recipe::min_error_t, recipe::even_t, recipe::ceil_t, recipe::rceil_t>,
      "under e8m0 block scales the recipes are fp4::recipe::standard, min_error, even, ceil and rceil");
  static constexpr bool divides = false;
  static constexpr bool signed_zero = true;
  static constexpr int candidates_above = 1;
  static constexpr bool tries_each_code = false;
  static constexpr bool tries_below = false;
  static constexpr float smallest_scale = 0x1p-127F;

  /// The bits of an element's last place, if the element were a float.
  static constexpr i32 element_step = exponent_step >> format::mantissa_bits;

  /// From this maximum on, an element could round up to 2^128, which is beyond float.
  float overflow_at = bit_cast<float>(e8m23::max_ordered - element_step / 2);

  [[nodiscard]] FP4_HOST_DEVICE static constexpr bool is_valid() noexcept { return true; }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real scale_for(const Real& amax) const noexcept {
    constexpr i32 up = exponent_step - 1;
    if constexpr (is_same<Recipe, recipe::rceil_t>) {
      const Real exact = amax * (1 / largest_of<format>);
      return kept_finite(if_less(smallest_scale, exact, binade(exact, up), smallest_scale), amax);
    } else {
      constexpr i32 rounding = is_same<Recipe, recipe::ceil_t>   ? up
                               : is_same<Recipe, recipe::even_t> ? element_step / 2
                                                                 : 0;
      return kept_finite(greatest(binade(amax, rounding - format::max_exponent * exponent_step), smallest_scale), amax);
    }
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real factor_for(const Real& scale) const noexcept {
    return reciprocal_of_power(scale);
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real unit_for(const Real& scale) const noexcept {
    return scale;
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real above(const Real& scale, const Real& amax) const noexcept {
    return kept_finite(scale + scale, amax);
  }

  FP4_MAY_CALL_HOST
  template <class Real>
  [[nodiscard]] FP4_HOST_DEVICE constexpr Real kept_finite(const Real& scale, const Real& amax) const noexcept {
    return if_less(amax, overflow_at, scale, two_to(e8m23::max_exponent - format::max_exponent));
  }

  /// Stochastic rounding may round up from anywhere in the last step.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr scale_rule for_stochastic_rounding() noexcept {
    return {bit_cast<float>(e8m23::max_ordered - element_step + 1)};
  }
};

/// The squared error of elements `sizes`, given in multiples of `unit`, under another unit.
FP4_MAY_CALL_HOST
template <class Format, class Real, int N>
FP4_HOST_DEVICE constexpr Real squared_error(const array<Real, N>& sizes, const Real& unit,
                                             const Real& other_unit) noexcept {
  const Real ratio = unit / greatest(other_unit, smallest_float);
  array<Real, 2> sums{};  // two chains halve the latency
  FP4_UNROLL
  for (int i = 0; i < N; i += 2) {
    const Real first = sizes[i] * ratio;
    const Real second = sizes[i + 1] * ratio;
    const Real first_error = round_to<Format>(least(first, largest_of<Format>)) - first;
    const Real second_error = round_to<Format>(least(second, largest_of<Format>)) - second;
    sums[0] = sums[0] + first_error * first_error;
    sums[1] = sums[1] + second_error * second_error;
  }
  return (sums[0] + sums[1]) / (ratio * ratio);
}

/// `min_error`: the candidate with the least squared error, and the standard scale on a tie.
FP4_MAY_CALL_HOST
template <class Rule, class Real, int N>
FP4_HOST_DEVICE constexpr Real search_scale(const Rule& rule, const Real& amax, array<Real, N> magnitudes) noexcept {
  const Real standard = rule.scale_for(amax);
  // Measured in the standard unit, and cut off far beyond saturation, no square overflows.
  const Real unit = greatest(rule.unit_for(standard), smallest_float);
  FP4_UNROLL
  for (int i = 0; i < N; ++i) magnitudes[i] = least(magnitudes[i] / unit, 0x1p20F);

  Real best = standard;
  Real least_error = largest_of<e8m23>;
  Real candidate = standard;
  for (int i = 0; i <= Rule::candidates_above + (Rule::tries_below ? 1 : 0); ++i) {
    if constexpr (Rule::tries_each_code) {
      const auto code = static_cast<u8>(e2m1fn::max_finite - static_cast<u32>(i));
      candidate = rule.scale_for(amax * over(largest_of<e2m1fn>, bit_cast<float>(decode_e2m1<e8m23>(code))));
    } else if constexpr (Rule::tries_below) {
      if (i > Rule::candidates_above) candidate = rule.below(standard);
    }
    const Real error = squared_error<typename Rule::format>(magnitudes, unit, rule.unit_for(candidate));
    best = if_less(error, least_error, candidate, best);
    least_error = least(error, least_error);
    candidate = rule.above(candidate, amax);
  }
  return best;
}

/// The scale of a block. `magnitudes()` returns an array of those of its elements, which only a search asks for.
FP4_MAY_CALL_HOST
template <class Scheme, class Recipe, class Real, class Magnitudes>
FP4_HOST_DEVICE constexpr Real choose_scale(const scale_rule<Scheme, Recipe>& rule, const Real& amax,
                                            [[maybe_unused]] const Magnitudes& magnitudes) noexcept {
  if constexpr (searches<Recipe>) {
    return search_scale(rule, amax, magnitudes());
  } else {
    return rule.scale_for(amax);
  }
}

/// Completes a choice of scale. A block with NaN or infinity, or under a bad tensor scale, gets a NaN scale.
FP4_MAY_CALL_HOST
template <class Rule, class Real>
FP4_HOST_DEVICE constexpr scaling<Real> scaling_for(const Rule& rule, const Real& scale, const Real& amax) noexcept {
  const Real limit = bit_cast<float>(rule.is_valid() ? e8m23::max_ordered : 0);
  return {if_less(amax, limit, scale, bit_cast<float>(e8m23::magnitude_mask)),
          if_less(amax, limit, rule.factor_for(scale), 0.0F)};
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
