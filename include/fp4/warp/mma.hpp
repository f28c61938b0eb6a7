// Products of block-scaled weights on the tensor cores, a warp at a time.
#pragma once

#include "fp4/warp/fragment.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE {

namespace detail {

/// Half takes the fewest steps from FP8, and those of half itself, but cannot hold what e8m0 scales give.
template <class Scheme, class Input>
FP4_ANY_TARGET consteval bool multiplies_in_half() noexcept {
  if constexpr (is_scheme<Input>) {
    return false;
  } else {
    return is_same<format_of<Input>, e5m10> || (sizeof(Input) == 1 && Scheme::has_tensor_scale);
  }
}

}  // namespace detail

namespace warp {

/// Multiplies 16 rows of weights (A) by 8 vectors (B), 128 columns at a time, and sums in float. `Input` is bfloat16,
/// half, e4m3, e5m2, or a scheme. Every lane of the warp makes each call, with the same arguments.
///
/// Views may lie in global or shared memory, with any layout, and count as zero beyond their edges. No operand is
/// rounded, except that with half as the input, weights under e8m0 scales must lie within its range.
template <class Scheme, class Input>
class mma {
  static constexpr bool scaled_input = detail::is_scheme<Input>;
  static constexpr bool block_scaled =
      detail::target::has_block_scaled_mma && detail::is_same<Scheme, Input> && detail::is_one_of<Scheme, nvfp4, mxfp4>;
  using row = detail::conditional_t<block_scaled, detail::scaled_operand_row, detail::operand_row>;

 public:
  static constexpr int rows = detail::fragment_rows;
  static constexpr int vectors = 8;
  static constexpr int cols = detail::fragment_cols;
  /// What the operands are decoded to, and prepacked weights are made for.
  using operand_type = detail::conditional_t<detail::multiplies_in_half<Scheme, Input>(), float16, bfloat16>;

  // What these hold depends on the target, so keep them in registers.
  // clang-format off
  struct a_fragment { detail::array<row, 2> rows; };
  struct b_fragment { row vector; };
  struct sums { detail::array<float, 4> unscaled{}; };
  // clang-format on

  /// `left` is a multiple of 128.
  template <class Element>
  [[nodiscard]] FP4_DEVICE static a_fragment load_a(const scaled_view<Scheme, Element, 2>& weights, index_t top,
                                                    index_t left) noexcept {
    return {{{load_row(weights, top, left), load_row(weights, top + rows / 2, left)}}};
  }

  /// `top` is also a multiple of 16.
  template <class T>
  [[nodiscard]] FP4_DEVICE static a_fragment load_a(const prepacked_view<Scheme, T>& weights, index_t top,
                                                    index_t left) noexcept {
    using namespace detail;
    static_assert(is_same<format_of<T>, format_of<operand_type>> && !scaled_input,
                  "prepack the weights for operand_type; a block-scaled input takes them as they are");
    if (top >= weights.rows() || left >= weights.cols()) return {};
    using fragment = prepacked_fragment<Scheme>;
    const auto stored =
        fragment(fragment::address::of(weights.fragment_at(top, left), lane_in_warp())).template rows<mma_codes<T>>();
    return {{{decode_row<operand_type>(stored[0]), decode_row<operand_type>(stored[1])}}};
  }

  /// Each row of `input` is a vector.
  template <class T>
  [[nodiscard]] FP4_DEVICE static b_fragment load_b(const view<T, 2>& input, index_t top, index_t left) noexcept {
    using namespace detail;
    static_assert(is_same<format_of<T>, format_of<Input>> && is_one_of<format_of<T>, e8m7, e5m10, e4m3fn, e5m2>,
                  "the view must be of the Input type, which is bfloat16, half, e4m3 or e5m2");
    return {to_words(cast<vec<operand_type, lane_cols>>(
        load_from_matrix<lane_cols>(input, top + row_in_fragment(), left + col_in_fragment())))};
  }

  template <class Element>
  [[nodiscard]] FP4_DEVICE static b_fragment load_b(const scaled_view<Input, Element, 2>& input, index_t top,
                                                    index_t left) noexcept {
    return {load_row(input, top, left)};
  }

  FP4_DEVICE static void multiply(sums& total, const a_fragment& a, const b_fragment& b) noexcept {
    detail::add_products<detail::conditional_t<block_scaled, Scheme, operand_type>>(total.unscaled, a.rows, b.vector);
  }

  /// A lane's results, times `scale`: the product of the tensor scales' multipliers, and of any other factor. Lane
  /// `4 * g + t` has row g by vectors 2t and 2t + 1, and then row g + 8 by the same.
  [[nodiscard]] FP4_DEVICE static vec<float, 4> values(const sums& total, float scale = 1) noexcept {
    constexpr float factor = factor_of<Scheme>() * factor_of<Input>();
    vec<float, 4> result;
    FP4_UNROLL
    for (int i = 0; i < 4; ++i) result[i] = detail::times(detail::times(total.unscaled[i], scale), 1 / factor);
    return result;
  }

  /// Writes those to `result(first_vector + v, top + r)`, as far as it reaches.
  template <class T>
  FP4_DEVICE static void store(const sums& total, const view<T, 2>& result, index_t first_vector, index_t top,
                               float scale = 1) noexcept {
    using namespace detail;
    const auto own = cast<vec<T, 4>>(values(total, scale));
    FP4_UNROLL
    for (int i = 0; i < 4; ++i) {
      const index_t v = first_vector + lane_in_warp() % 4 * 2 + i % 2;
      const index_t r = top + row_in_fragment() + i / 2 * 8;
      if (v < result.extent(0) && r < result.extent(1)) result(v, r) = own[i];
    }
  }

 private:
  template <class Side>
  FP4_HOST_DEVICE static constexpr float factor_of() noexcept {
    if constexpr (detail::is_scheme<Side> && !block_scaled) return mma_decoder<Side, operand_type>::factor;
    return 1;
  }

  template <class Matrix>
  FP4_DEVICE static row load_row(const Matrix& matrix, index_t top, index_t left) noexcept {
    using namespace detail;
    if constexpr (block_scaled) {
      return load_scaled_operand(matrix, top + row_in_fragment(), left);
    } else {
      return decode_row<operand_type>(load_stored_row(matrix, top + row_in_fragment(), left + col_in_fragment()));
    }
  }
};

}  // namespace warp

}  // namespace FP4_NAMESPACE
#endif
