// Options, which follow the operands of a call in any order. Each is known by its type.
#pragma once

#include "fp4/block/hadamard.hpp"
#include "fp4/core/noise.hpp"
#include "fp4/view/routing.hpp"
#include "fp4/view/scale_layout.hpp"

namespace FP4_NAMESPACE {

/// Scratch memory that a call may use, of any size and content. No other work may use it until the call's has finished.
struct workspace {
  view<detail::u8, 1> bytes;
};

/// Asks `quantize` for one scale for each square of a block's side, stored in each of its rows. A matrix and its
/// transpose then hold the same values.
struct square_blocks_t {};
inline constexpr square_blocks_t square_blocks{};

}  // namespace FP4_NAMESPACE

namespace FP4_NAMESPACE::detail {

/// The kinds of option. A call takes at most one of each.
enum class option_kind { none, recipe, rounding, layout, routing, transform };

template <class T>
inline constexpr option_kind kind_of = scale_recipe<T>            ? option_kind::recipe
                                       : bulk_rounding<T>         ? option_kind::rounding
                                       : is_same<T, scale_layout> ? option_kind::layout
                                                                  : option_kind::none;

template <class Index, int Rank>
inline constexpr option_kind kind_of<routing<Index, Rank>> = option_kind::routing;

template <>
inline constexpr option_kind kind_of<hadamard> = option_kind::transform;
template <>
inline constexpr option_kind kind_of<square_blocks_t> = option_kind::transform;

/// Stands for an option that has no default.
struct no_option {};

template <class T>
concept option = kind_of<T> != option_kind::none;

template <option_kind Kind, class... Options>
// NOLINTNEXTLINE(modernize-avoid-c-style-cast): it misreads the fold
inline constexpr int count_of_kind = (0 + ... + int{kind_of<Options> == Kind});

/// The option of this kind, or else `fallback`.
template <option_kind Kind, class Fallback>
FP4_HOST_DEVICE constexpr Fallback find_option(const Fallback& fallback) noexcept {
  return fallback;
}
FP4_MAY_CALL_HOST
template <option_kind Kind, class Fallback, class First, class... More>
FP4_HOST_DEVICE constexpr auto find_option([[maybe_unused]] const Fallback& fallback,
                                           [[maybe_unused]] const First& first,
                                           [[maybe_unused]] const More&... more) noexcept {
  if constexpr (kind_of<First> == Kind) {
    static_assert(count_of_kind<Kind, More...> == 0, "two options of one kind; pass only one");
    return first;
  } else {
    return find_option<Kind>(fallback, more...);
  }
}

/// Which half of a quantization a call does.
enum class quantize_steps { tensor_scale, blocks, both };

/// What both back ends are told of a quantization.
template <class Recipe, class Rounding, class Transform = no_option>
struct quantize_options {
  static constexpr bool rotates = is_same<Transform, hadamard>;
  static constexpr bool has_squares = is_same<Transform, square_blocks_t>;
  static_assert(is_same<Rounding, to_nearest_t> || is_seeded<Rounding>,
                "blocks round to nearest, or by a fp4::stochastic_seed");
  static_assert(
      !has_squares || (!searches<Recipe> && !is_seeded<Rounding>),
      "square_blocks takes neither min_error nor a seed, under which a matrix and its transpose would differ");
  using recipe_type = Recipe;
  using without_hadamard_t = quantize_options<Recipe, Rounding, conditional_t<rotates, no_option, Transform>>;
  Rounding rounding;
  Transform transform;

  /// A block's values as they are quantized.
  template <class T, int N>
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto transformed(const vec<T, N>& values) const noexcept {
    if constexpr (rotates) {
      return transform(values);
    } else {
      return values;
    }
  }

  /// Those for the first target of `quantize_both`.
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto without_hadamard() const noexcept {
    return without_hadamard_t{rounding, {}};
  }
};

/// `Others` of the arguments are for the caller, such as a stream.
template <int Others = 0, class... Options>
FP4_INLINE constexpr auto read_quantize_options(const Options&... options) noexcept {
  static_assert(count_of_kind<option_kind::recipe, Options...> + count_of_kind<option_kind::rounding, Options...> +
                        count_of_kind<option_kind::transform, Options...> + Others ==
                    sizeof...(Options),
                "the options of quantize are a recipe, a seed, and fp4::hadamard or square_blocks, in any order, and a "
                "stream comes last");
  auto mode = find_option<option_kind::rounding>(to_nearest_t{}, options...);
  auto transform = find_option<option_kind::transform>(no_option{}, options...);
  return quantize_options<decltype(find_option<option_kind::recipe>(recipe::standard_t{}, options...)), decltype(mode),
                          decltype(transform)>{mode, transform};
}

}  // namespace FP4_NAMESPACE::detail
