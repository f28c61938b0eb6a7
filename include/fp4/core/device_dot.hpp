// Codes times numbers, summed in float, on a GPU that `has_mixed_fma`.
#pragma once

#include "fp4/core/device_cast.hpp"

namespace FP4_NAMESPACE::detail {

/// Half and bfloat16 need no widening. Floats go two at a time, into one sum for even lanes and one for odd lanes.
template <class Ops, class Element, class T, int N>
FP4_HOST_DEVICE float dot_on_device(const vec<Element, N>& codes, const vec<T, N>& x) noexcept {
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

}  // namespace FP4_NAMESPACE::detail
