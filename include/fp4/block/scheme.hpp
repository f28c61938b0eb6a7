// Block-scaled schemes, and the scale that some have for a whole tensor.
#pragma once

#include "fp4/core/exact.hpp"

namespace FP4_NAMESPACE {

/// Each `BlockSize` elements of a row share a `Scale`. Unless that is e8m0, whose range is that of float, each matrix
/// also has a `tensor_scale`: value = element * (block scale * tensor scale).
template <class Element, class Scale, int BlockSize>
struct scheme {
  static_assert(BlockSize == 16 || BlockSize == 32, "a block has 16 or 32 elements");
  static_assert(detail::is_one_of<Scale, float8_e4m3fn, float8_e8m0fnu>,
                "a block scale is fp4::float8_e4m3fn or float8_e8m0fnu");
  static_assert(detail::is_same<Element, float4_e2m1fn> ||
                    (detail::is_same<Element, float8_e4m3fn> && detail::is_same<Scale, float8_e8m0fnu>),
                "a scheme's elements are fp4::float4_e2m1fn, or float8_e4m3fn under float8_e8m0fnu scales");

  using element_type = Element;
  using scale_type = Scale;
  static constexpr int block_size = BlockSize;
  static constexpr bool has_tensor_scale = !detail::is_same<Scale, float8_e8m0fnu>;
};

using nvfp4 = scheme<float4_e2m1fn, float8_e4m3fn, 16>;
using mxfp4 = scheme<float4_e2m1fn, float8_e8m0fnu, 32>;
using mxfp8 = scheme<float8_e4m3fn, float8_e8m0fnu, 32>;

/// The number of blocks in a row. The last may be short.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t block_count(index_t cols) noexcept {
  return detail::divide_up(cols, Scheme::block_size);
}

namespace detail {

template <class T>
inline constexpr bool is_scheme = false;
template <class Element, class Scale, int BlockSize>
inline constexpr bool is_scheme<scheme<Element, Scale, BlockSize>> = true;

template <class T>
concept block_scheme = is_scheme<T>;

template <class Scheme>
FP4_ANY_TARGET consteval bool check_scheme() noexcept {
  static_assert(block_scheme<Scheme>,
                "a scheme is fp4::nvfp4, mxfp4, mxfp8 or another fp4::scheme<Element, Scale, BlockSize>");
  return true;
}

template <class Scheme>
using element_t = Scheme::element_type;
template <class Scheme>
using element_format = format_of<element_t<Scheme>>;
template <class Scheme>
using scale_format = format_of<typename Scheme::scale_type>;

/// The largest finite number of a format.
template <class Format>
inline constexpr float largest_of = bit_cast<float>(recode<e8m23, Format>(Format::max_finite));

FP4_HOST_DEVICE constexpr float times(float a, float b) noexcept { return exactly<operation::multiply>(a, b); }
FP4_HOST_DEVICE constexpr float over(float a, float b) noexcept { return exactly<operation::divide>(a, b); }

}  // namespace detail

/// The scale of a whole matrix of FP4 under e4m3 block scales. In memory it is one float, the multiplier. Checkpoints
/// disagree on which number they store, so it is made only by naming that. By default it is zero, which means that it
/// is not set: `quantize` can fill it in, and what would read it fails as for any invalid one.
class tensor_scale {
 public:
  FP4_INLINE constexpr tensor_scale() noexcept = default;

  /// ModelOpt's `weight_scale_2`, torchao's `per_tensor_scale`.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_multiplier(float multiplier) noexcept {
    tensor_scale result;
    result.multiplier_ = multiplier;
    return result;
  }

  /// compressed-tensors' `weight_global_scale`, and what vLLM's and FlashInfer's quantizers take.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_divisor(float divisor) noexcept {
    return from_multiplier(detail::over(1.0F, divisor));
  }

  /// The tensor's largest magnitude, which TransformerEngine stores. It gets the largest code under the largest
  /// block scale. A tensor of zeros gets a multiplier of 1.
  [[nodiscard]] FP4_HOST_DEVICE static constexpr tensor_scale from_amax(float amax) noexcept {
    const float multiplier = detail::over(amax, detail::largest_of<e2m1fn> * detail::largest_of<e4m3fn>);
    return from_multiplier(detail::magnitude_of<e8m23>(detail::exact_bits(multiplier)) == 0 ? 1.0F : multiplier);
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr float multiplier() const noexcept { return multiplier_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr float divisor() const noexcept { return detail::over(1.0F, multiplier_); }

  /// Whether it is positive and finite.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_valid() const noexcept {
    return detail::exact_bits(multiplier_) - 1 < e8m23::max_finite;
  }

 private:
  float multiplier_ = 0.0F;
};

namespace detail {

/// Stands in where a scheme has none.
FP4_HOST_DEVICE constexpr tensor_scale unit_tensor_scale() noexcept { return tensor_scale::from_multiplier(1.0F); }

FP4_HOST_DEVICE constexpr bool is_unset(tensor_scale scale) noexcept { return exact_bits(scale.multiplier()) == 0; }

}  // namespace detail

}  // namespace FP4_NAMESPACE
