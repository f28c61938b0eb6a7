// The Hadamard transform of one block, which spreads an outlier over all of its elements.
#pragma once

#include "fp4/block/quantize.hpp"

namespace FP4_NAMESPACE {

namespace detail {

/// A transformed half can be four times larger, so it stays a float.
template <class T>
using rotated_t = conditional_t<is_same<format_of<T>, e8m7>, T, float>;

/// The float nearest to 1 / sqrt(N).
template <int N>
inline constexpr float hadamard_norm = N == 16 ? 0.25F : 0x1.6A09E6p-3F;

}  // namespace detail

/// Negates element i of a block if bit i of `signs` is set, and multiplies the block by the orthonormal Hadamard matrix
/// of its size, 16 or 32. The inverse does that in the other order. Sums are floats, in one order on every target.
template <bool Inverse>
struct basic_hadamard {
  detail::u32 signs = 0;

  [[nodiscard]] FP4_HOST_DEVICE constexpr basic_hadamard<!Inverse> inverse() const noexcept { return {signs}; }

  /// As `quantize` transforms a block: bfloat16 is rounded back to bfloat16, and half and float give float.
  template <class T, int N>
  [[nodiscard]] FP4_HOST_DEVICE constexpr vec<detail::rotated_t<T>, N> operator()(
      const vec<T, N>& values) const noexcept {
    return cast<vec<detail::rotated_t<T>, N>>(as_floats(values));
  }

  template <class T, int N>
  [[nodiscard]] FP4_HOST_DEVICE constexpr vec<float, N> as_floats(const vec<T, N>& values) const noexcept {
    using namespace detail;
    check_block_element<T>();
    const auto floats = cast<vec<float, N>>(values);
    array<real, N> x;
    FP4_UNROLL
    for (int i = 0; i < N; ++i) x[i] = floats[i];
    apply(x);
    vec<float, N> result{};
    FP4_UNROLL
    for (int i = 0; i < N; ++i) result[i] = x[i].value;
    return result;
  }

  /// The definition, on the number type of block/real.hpp.
  FP4_MAY_CALL_HOST
  template <class Real, int N>
  FP4_HOST_DEVICE constexpr void apply(detail::array<Real, N>& x) const noexcept {
    static_assert(N == 16 || N == 32, "a Hadamard transform spans a block of 16 or 32 elements");
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < (Inverse ? 0 : N); ++i) x[i] = flip_sign(x[i], sign_of(i));
    FP4_ALWAYS_UNROLL
    for (int round = 0; 1 << round < N; ++round) {
      FP4_ALWAYS_UNROLL
      for (int pair = 0; pair < N / 2; ++pair) {
        const int low = pair + (pair >> round << round);
        const int high = low + (1 << round);
        const Real sum = x[low] + x[high];
        x[high] = x[low] - x[high];
        x[low] = sum;
      }
    }
    FP4_ALWAYS_UNROLL
    for (int i = 0; i < N; ++i)
      x[i] = x[i] * flip_sign(detail::real(detail::hadamard_norm<N>), Inverse ? sign_of(i) : 0).value;
  }

 private:
  [[nodiscard]] FP4_HOST_DEVICE constexpr detail::u32 sign_of(int i) const noexcept { return signs >> i << 31; }
};

using hadamard = basic_hadamard<false>;

}  // namespace FP4_NAMESPACE
