// Quantizing one block in registers.
#pragma once

#include "fp4/block/ordinary.hpp"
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
  return is_same<Format, e5m10> ? Ops::abs(cast<float>(from_bits<float16>(pair))) : bit_cast<float>(pair & 0x7FFF0000);
}

template <class Ops, int N>
FP4_HOST_DEVICE float amax_of_floats(const vec<float, N>& x) noexcept {
  float largest = x[0];
  FP4_UNROLL
  for (int lane = N > 1 ? 1 : 0; lane < N; ++lane) largest = Ops::max_abs(largest, x[lane]);
  return largest;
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

/// `convert(pair)` for each two lanes, in a loop, for rare paths where short code matters most. The lanes move through
/// the registers, since an index that is not constant would put them in memory.
template <class To, class From, int N, class Convert>
FP4_HOST_DEVICE constexpr vec<To, N> convert_pairs_in_loop(const vec<From, N>& from, const Convert& convert) noexcept {
  auto in = reinterpret<array<vec<From, 2>, N / 2>>(from);
  array<vec<To, 2>, N / 2> out{};
  FP4_KEEP_LOOP
  for (int turn = 0; turn < N / 2; ++turn) {
    const vec<To, 2> next = convert(in[0]);
    FP4_UNROLL
    for (int i = 0; i + 1 < N / 2; ++i) {
      in[i] = in[i + 1];
      out[i] = out[i + 1];
    }
    out[N / 2 - 1] = next;
  }
  return reinterpret<vec<To, N>>(out);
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

/// The definition of a block. With `InLoop` it is short rather than fast.
template <bool InLoop = false, class Scheme, class Recipe, class T, int N, class Rounding>
FP4_HOST_DEVICE constexpr block<Scheme, N> quantize_block(const scale_rule<Scheme, Recipe>& rule,
                                                          const vec<T, N>& values, real amax,
                                                          const Rounding& rounding) noexcept {
  using rule_type = scale_rule<Scheme, Recipe>;
  const scaling<real> chosen = scaling_for(rule, choose_scale(rule, amax, lane_magnitudes<T, N>{values}), amax);
  block<Scheme, N> result{{}, scale_byte<Scheme>(chosen.scale)};
  if (chosen.factor.bits() == 0) return result;
  if constexpr (InLoop) {
    result.codes = convert_pairs_in_loop<element_t<Scheme>>(
        values, [&](const vec<T, 2>& pair) { return scale_and_round<rule_type>(pair, chosen.factor.value, rounding); });
  } else {
    result.codes = scale_and_round<rule_type>(values, chosen.factor.value, rounding);
  }
  return result;
}

/// A block as words, in which its two ways meet without being taken apart.
template <int N>
struct block_words {
  words_for<vec<float4_e2m1fn, N>> codes;
  u32 scale;
};

template <class Scheme, class Recipe, class T, int N, class Rounding>
FP4_COLD block_words<N> quantize_extreme_block(const scale_rule<Scheme, Recipe> rule, const words_for<vec<T, N>> values,
                                               float amax, const Rounding rounding) noexcept {
  const auto result =
      quantize_block<is_same<Rounding, to_nearest_t>>(rule, from_words<vec<T, N>>(values), amax, rounding);
  return {to_words(result.codes), bits_of(result.scale)};
}

/// `quantize_block` to FP4 under a tensor scale. All but the ordinary blocks leave the main path.
template <class Ops, class Scheme, class Recipe, class T, int N, class Rounding>
FP4_HOST_DEVICE block<Scheme, N> quantize_on_device(const scale_rule<Scheme, Recipe>& rule, const vec<T, N>& values,
                                                    float amax, const Rounding& rounding) noexcept {
  constexpr bool nearest = is_same<Rounding, to_nearest_t>;
  using rule_type = scale_rule<Scheme, Recipe>;
  using number = ordinary_real<Ops>;
  constexpr bool cvt_rounds = Ops::has_e4m3_cvt && !searches<Recipe>;  // and stops at the largest scale
  float scale = 0;
  if constexpr (searches<Recipe>) {
    scale = search_scale(rule, real(amax), lane_magnitudes<T, N>{values}()).value;
  } else {
    scale = (cvt_rounds ? rule.unrounded_scale_for(number(amax)) : rule.scale_for(number(amax))).value;
  }
  const auto byte = scale_byte<Scheme>(scale);
  const float factor = rule.factor_for(number(cvt_rounds ? cast<float>(byte) : scale)).value;
  bool ordinary = rule.is_ordinary(amax);
  auto x = cast<vec<float, N>>(values);
  if constexpr (!rule_type::divides) {
    x = fma_lanes<Ops>(x, factor, vec<float, N>::filled(-0.0F));
  } else if constexpr (sizeof(T) == 2 && nearest) {
    x = divide_by_reciprocal<Ops>(x, factor);
  } else {
    ordinary &= divide_floats<Ops>(x, factor);
  }
  constexpr bool has_right_zeros = rule_type::divides || rule_type::signed_zero;
  block_words<N> result{{}, bits_of(byte)};
  if constexpr (nearest) {
    result.codes = to_words(encode_floats_on_device<Ops, has_right_zeros>(x));
  } else {
    result.codes = to_words(cast<vec<float4_e2m1fn, N>>(has_right_zeros ? x : fma_lanes<Ops>(x, 1, {}), rounding));
  }
  if (!ordinary) result = quantize_extreme_block<Scheme, Recipe, T, N>(rule, to_words(values), amax, rounding);
  return {from_words<vec<float4_e2m1fn, N>>(result.codes), from_bits<typename Scheme::scale_type>(result.scale)};
}

}  // namespace detail

/// The largest magnitude among the lanes: NaN if there is one, else infinity if there is one.
template <class T, int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr float amax(const vec<T, N>& values) noexcept {
  using namespace detail;
  check_block_element<T>();
  using format = format_of<T>;
  if constexpr (target::has_bfloat16 && format::width == 16 && N % 2 == 0) {
    if (!is_constant_evaluated()) return amax_of_pairs<ptx, format>(to_words(values));
  } else if constexpr (target::has_bfloat16 && format::width == 32) {
    if (!is_constant_evaluated()) return amax_of_floats<ptx>(reinterpret<vec<float, N>>(values));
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

  /// From 1 / g, as vLLM's and FlashInfer's kernels are given it. A recipe that multiplies by it uses this very number,
  /// which `tensor_scale::from_divisor` could move by an ulp.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr block_quantizer from_divisor(float divisor) noexcept {
    return block_quantizer(rule_type::from_divisor(divisor));
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr tensor_scale scale() const noexcept { return rule_.stored; }

  /// A whole block of float, half or bfloat16. Pad a short one with zeros.
  template <class T, int N, detail::rounding_mode Rounding = to_nearest_t>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& values,
                                                                      Rounding rounding = {}) const noexcept {
    static_assert(N == Scheme::block_size, "pass a whole block, or pass the block's amax with a part of it");
    return quantize(values, amax(values), rounding);
  }

  /// Some lanes of a block that is split over threads. `block_amax` is that of the whole block.
  template <class T, int N, class Rounding = to_nearest_t>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& values, float block_amax,
                                                                      Rounding rounding = {}) const noexcept {
    static_assert(!detail::searches<Recipe>, "min_error needs the whole block in one thread");
    return quantize(values, combine_amax(block_amax, 0.0F), rounding);
  }

  template <class T, int N, detail::integer Integer, class Rounding = to_nearest_t>
  FP4_HOST_DEVICE constexpr block<Scheme, N> operator()(const vec<T, N>& /*values*/, Integer /*ambiguous*/,
                                                        Rounding /*rounding*/ = {}) const noexcept {
    static_assert(!detail::integer<Integer>,
                  "pass random bits as fp4::stochastic{bits}, and a block's amax as a float");
    return {};
  }

 private:
  template <class T, int N, class Rounding>
  [[nodiscard]] FP4_HOST_DEVICE constexpr block<Scheme, N> quantize(const vec<T, N>& values, float block_amax,
                                                                    const Rounding& rounding) const noexcept {
    using namespace detail;
    check_block_element<T>();
    static_assert(is_same<Rounding, to_nearest_t> || !is_deterministic<Rounding>,
                  "blocks round to nearest or stochastically");
    if constexpr (target::is_device && Scheme::has_tensor_scale) {
      if (!is_constant_evaluated()) return quantize_on_device<ptx>(rule_, values, block_amax, rounding);
    }
    return quantize_block(is_deterministic<Rounding> ? rule_ : rule_.for_stochastic_rounding(), values, block_amax,
                          rounding);
  }

  rule_type rule_;
};

}  // namespace FP4_NAMESPACE
