// Quantizing one block in registers.
#pragma once

#include "fp4/block/recipe.hpp"
#include "fp4/core/math.hpp"

namespace FP4_NAMESPACE {

/// The codes of a block, or of `N` lanes of one, and the block's scale.
template <class Scheme, int N = Scheme::block_size>
struct block {
  static_assert(detail::check_scheme<Scheme>());
  vec<typename Scheme::element_type, N> codes;
  Scheme::scale_type scale;
};

namespace detail {

template <class T>
FP4_HOST_DEVICE constexpr void check_block_element() noexcept {
  static_assert(is_one_of<format_of<T>, e8m23, e5m10, e8m7> && lanes_of<T> == 1,
                "block-scaled tensors convert from and to float, half and bfloat16; fp4::cast to one of those");
}

template <class Ops, class Format, int N>
FP4_HOST_DEVICE float amax_of_pairs(const array<u32, N>& pairs) noexcept {
  u32 pair = pairs[0];
  FP4_UNROLL
  for (int i = 1; i <= N; ++i) {
    const u32 other = i < N ? pairs[i] : Ops::permute(pair, 0, 0x1032);
    pair = is_same<Format, e5m10> ? Ops::max_abs_halves(pair, other) : Ops::max_abs_bfloats(pair, other);
  }
  return is_same<Format, e5m10> ? cast<float>(from_bits<float16>(pair)) : bit_cast<float>(pair << 16);
}

/// Whether `divide_by_reciprocal` rounds to the same codes as a division, for a block of 16-bit numbers. Outside
/// these bounds the reciprocal or a product overflows, or underflow could lose the sign of a different number. A
/// mantissa of all ones is the one divisor whose reciprocal lies too close to a tie.
FP4_HOST_DEVICE constexpr bool suits_reciprocal(real divisor, real amax) noexcept {
  return divisor.bits() >= real(0x1p-80F).bits() && divisor.bits() < real(0x1p16F).bits() &&
         amax.bits() < real(0x1p40F).bits() && (~bits_of(divisor.value) & e8m23::mantissa_mask) != 0;
}

/// x / divisor in two operations, through a reciprocal of 48 bits. A test shows for every divisor that no half or
/// bfloat16 lands on the other side of a rounding boundary of e2m1.
template <class Ops, int N>
FP4_HOST_DEVICE vec<float, N> divide_by_reciprocal(vec<float, N> x, float divisor) noexcept {
  const float high = Ops::reciprocal(divisor);
  const float low = Ops::multiply(Ops::fma(-divisor, high, 1.0F), high);
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) x[lane] = Ops::fma(x[lane], high, Ops::multiply(x[lane], low));
  return x;
}

/// The definition of the codes: each element is scaled, then rounded.
template <class Rule, class T, int N, class Rounding, class Codes = vec<lane_t<typename Rule::format>, N>>
FP4_HOST_DEVICE constexpr Codes scale_and_round(const vec<T, N>& values, float factor,
                                                const Rounding& rounding) noexcept {
  constexpr operation by_factor = Rule::divides ? operation::divide : operation::multiply;
  auto x = each_exactly<by_factor>(cast<vec<float, N>>(values), factor);
  if constexpr (target::is_device && is_fp4<Codes> && is_same<Rounding, to_nearest_t>) {
    if (!is_constant_evaluated()) return encode_floats_on_device<ptx, Rule::signed_zero>(x);
  }
  FP4_UNROLL
  for (int lane = 0; lane < (Rule::signed_zero ? 0 : N); ++lane) {
    x[lane] = bit_cast<float>(exact_bits(x[lane]) == e8m23::sign_mask ? 0 : bits_of(x[lane]));
  }
  return cast<Codes>(x, rounding);
}

/// For blocks at the ends of the float range. It is a loop, to keep kernels short.
template <class Rule, class T, int N>
FP4_COLD vec<float4_e2m1fn, N> scale_and_round_rarely(vec<T, N> values, float factor) noexcept {
  if (bits_of(factor) == 0) return {};
  array<float4_e2m1fn_x2, N / 2> pairs{};
  FP4_KEEP_LOOP
  for (int i = 0; i < N / 2; ++i) pairs[i] = scale_and_round<Rule>(part<2>(values, i), factor, to_nearest_t{});
  return reinterpret<vec<float4_e2m1fn, N>>(pairs);
}

/// The byte of a scale that a recipe chose, which is exact or NaN.
template <class Scheme>
FP4_HOST_DEVICE constexpr Scheme::scale_type scale_byte(real scale) noexcept {
  if constexpr (scale_format<Scheme>::mantissa_bits == 0) {
    return from_bits<typename Scheme::scale_type>(scale.bits() >> e8m23::mantissa_bits);
  } else {
    return cast<typename Scheme::scale_type>(scale.value);
  }
}

/// What `choose_scale` asks for, from the lanes of one block.
template <class T, int N>
struct lane_magnitudes {
  const vec<T, N>& values;

  FP4_HOST_DEVICE constexpr array<real, N> operator()() const noexcept {
    return bit_cast<array<real, N>>(abs(cast<vec<float, N>>(values)));
  }
};

}  // namespace detail

/// The largest magnitude among the lanes: NaN if there is one, else infinity if there is one.
template <class T, int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr float amax(const vec<T, N>& values) noexcept {
  using namespace detail;
  check_block_element<T>();
  using format = format_of<T>;
  if constexpr (format::width == 16 && N % 2 == 0 && target::has_bfloat16) {
    if (!is_constant_evaluated())
      return bit_cast<float>(magnitude_of<e8m23>(bits_of(amax_of_pairs<ptx, format>(to_words(values)))));
  }
  bits_t<format> largest = 0;
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) largest = larger(largest, magnitude_of<format>(bits_of(values[lane])));
  return cast<float>(from_bits<lane_t<format>>(largest));
}

/// The larger of two results of `amax`. Use it to combine lanes: `fmaxf` would lose a NaN.
[[nodiscard]] FP4_HOST_DEVICE constexpr float combine_amax(float a, float b) noexcept {
  using namespace detail;
  return bit_cast<float>(larger(magnitude_of<e8m23>(bits_of(a)), magnitude_of<e8m23>(bits_of(b))));
}

/// Quantizes blocks by a recipe, to the same bytes as the bulk operations. It holds what the recipe derives from the
/// tensor scale, so make it once, outside a loop. It never shuffles or synchronizes.
///
/// A block with NaN or infinity gets a NaN scale and codes 0, and so does every block under an invalid tensor scale.
template <class Scheme, class Recipe = recipe::standard_t>
class block_quantizer {
  static_assert(detail::check_scheme<Scheme>());
  using rule_type = detail::scale_rule<Scheme, Recipe>;

 public:
  /// For a scheme without a tensor scale.
  FP4_INLINE constexpr block_quantizer() noexcept
    requires(!Scheme::has_tensor_scale)
  = default;

  /// For a scheme with one.
  FP4_HOST_DEVICE constexpr explicit block_quantizer(tensor_scale scale) noexcept : rule_(scale) {}

  FP4_HOST_DEVICE constexpr explicit block_quantizer(const rule_type& rule) noexcept : rule_(rule) {}

  /// The same from the largest finite magnitude of the tensor, as `quantize` does. `scale()` is the one to store.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr block_quantizer from_amax(float tensor_amax) noexcept {
    return block_quantizer(rule_type::from_amax(tensor_amax));
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr tensor_scale scale() const noexcept { return rule_.stored; }

  /// A whole block of float, half or bfloat16. Pad a short one with zeros.
  template <class T, int N, detail::rounding_mode Rounding = to_nearest_t>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& values,
                                                                      Rounding rounding = {}) const noexcept {
    using namespace detail;
    static_assert(N == Scheme::block_size, "pass a whole block, or pass the block's amax with a part of it");
    const real block_amax = amax(values);
    const real scale = choose_scale(rule_for<Rounding>(), block_amax, lane_magnitudes<T, N>{values});
    return encode(values, scale, block_amax, rounding);
  }

  /// Some lanes of a block that is split over threads. `block_amax` is that of the whole block.
  template <class T, int N, class Rounding = to_nearest_t>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& values, float block_amax,
                                                                      Rounding rounding = {}) const noexcept {
    static_assert(!detail::is_same<Recipe, recipe::min_error_t>, "min_error needs the whole block in one thread");
    const detail::real magnitude = combine_amax(block_amax, 0.0F);
    return encode(values, rule_for<Rounding>().scale_for(magnitude), magnitude, rounding);
  }

  template <class T, int N, detail::integer Integer, class Rounding = to_nearest_t>
  FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& /*values*/, Integer /*ambiguous*/,
                                                        Rounding /*rounding*/ = {}) const noexcept {
    static_assert(!detail::integer<Integer>,
                  "pass random bits as fp4::stochastic{bits}, and a block's amax as a float");
    return {};
  }

 private:
  template <class Rounding>
  [[nodiscard]] FP4_HOST_DEVICE constexpr rule_type rule_for() const noexcept {
    static_assert(detail::is_same<Rounding, to_nearest_t> || detail::is_stochastic<Rounding>,
                  "blocks round to nearest or stochastically");
    return detail::is_stochastic<Rounding> ? rule_.for_stochastic_rounding() : rule_;
  }

  template <class T, int N, class Rounding>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> encode(const vec<T, N>& values, detail::real scale,
                                                                  detail::real block_amax,
                                                                  const Rounding& rounding) const noexcept {
    using namespace detail;
    check_block_element<T>();
    const scaling<real> chosen = scaling_for(rule_, scale, block_amax);
    block<Scheme, N> result{{}, scale_byte<Scheme>(chosen.scale)};
    if constexpr (target::is_device && rule_type::divides && sizeof(T) == 2 && is_same<Rounding, to_nearest_t>) {
      if (!is_constant_evaluated()) {
        if (suits_reciprocal(chosen.factor, block_amax)) {
          result.codes = encode_floats_on_device<ptx, rule_type::signed_zero>(
              divide_by_reciprocal<ptx>(cast<vec<float, N>>(values), chosen.factor.value));
        } else {
          result.codes = scale_and_round_rarely<rule_type>(values, chosen.factor.value);
        }
        return result;
      }
    }
    if (chosen.factor.bits() != 0) result.codes = scale_and_round<rule_type>(values, chosen.factor.value, rounding);
    return result;
  }

  rule_type rule_;
};

}  // namespace FP4_NAMESPACE
