// What `fast_stochastic` means, and the instruction that it is made for.
#pragma once

#include "fp4/core/registers.hpp"
#include "fp4/core/rounding.hpp"

namespace FP4_NAMESPACE::detail {

template <class Ops = ptx>
FP4_HOST_DEVICE constexpr u32 reverse_bits(u32 x) noexcept {
  if constexpr (Ops::is_device) {
    if (!is_constant_evaluated()) return Ops::reverse(x);
  }
  x = (x >> 1 & 0x55555555) | (x & 0x55555555) << 1;
  x = (x >> 2 & 0x33333333) | (x & 0x33333333) << 2;
  x = (x >> 4 & 0x0F0F0F0F) | (x & 0x0F0F0F0F) << 4;
  x = (x >> 8 & 0x00FF00FF) | (x & 0x00FF00FF) << 8;
  return x >> 16 | x << 16;
}

template <int N, class Words>
FP4_HOST_DEVICE constexpr array<u32, N / 4> random_words(const fast_stochastic<Words>& rounding) noexcept {
  static_assert(is_integer_format<format_of<Words>> && N % 4 == 0 && size_of<Words> == N,
                "fast_stochastic needs a multiple of four lanes, and 32 random bits for each four");
  return reinterpret<array<u32, N / 4>>(rounding.words);
}

/// The definition: the 16 bits of each of `N` lanes.
template <int N, class Words>
FP4_HOST_DEVICE constexpr stochastic<vec<u16, N>> bits_for_each_lane(const fast_stochastic<Words>& rounding) noexcept {
  vec<u16, N> bits{};
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    u32 word = random_words<N>(rounding)[lane / 4];
    if (lane % 2 != 0) word = reverse_bits(word);
    if (lane % 4 == 1 || lane % 4 == 2) word >>= 8;
    bits[lane] = static_cast<u16>((word & 0xFF) | (word >> 8 & 0xFF00));
  }
  return stochastic<vec<u16, N>>{bits};
}

template <class Ops, int N>
FP4_HOST_DEVICE vec<float4_e2m1fn, N> encode_by_cvt_rs(const vec<float, N>& x,
                                                       const array<u32, N / 4>& words) noexcept {
  registers<e2m1fn, N> codes{};
  FP4_UNROLL
  for (int i = 0; i < N; i += 8) {
    const auto quad = [&](int at) {
      return at < N ? Ops::round_four(x[at], x[at + 1], x[at + 2], x[at + 3], words[at / 4]) : u16{0};
    };
    codes[i / 8] = Ops::join_halves(quad(i), quad(i + 4));
  }
  return from_registers<vec<float4_e2m1fn, N>>(codes);
}

}  // namespace FP4_NAMESPACE::detail
