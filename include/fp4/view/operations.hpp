// What each element-wise operation does to a few lanes. The CPU and the GPU supply the loops.
#pragma once

#include "fp4/core/noise.hpp"
#include "fp4/core/spread.hpp"
#include "fp4/view/packing.hpp"

namespace FP4_NAMESPACE::detail {

/// The row-major index of an element, and how far it advances with each lane. Only stochastic rounding reads it.
struct counter {
  i64 index;
  i64 step;

  FP4_HOST_DEVICE constexpr counter operator+(i64 lanes) const noexcept { return {index + lanes * step, step}; }
};

// An operation maps lanes of its `from` type to lanes of its `to` type. `u8` lanes of a conversion are codes.

template <class To, class From, class Rounding>
struct convert_op {
  using to = To;
  using from = From;
  static constexpr bool needs_index = is_seeded<Rounding>;
  Rounding rounding;

  template <int N>
  FP4_HOST_DEVICE constexpr vec<To, N> operator()(const vec<From, N>& x, [[maybe_unused]] counter at) const noexcept {
    if constexpr (is_same<From, u8>) {
      return pack_codes(x);
    } else if constexpr (is_same<To, u8>) {
      return spread_codes(x);
    } else {
      return cast<vec<To, N>>(x, rounding_at<N>(rounding, at.index, at.step));
    }
  }
};

template <class T>
struct copy_op {
  using to = T;
  using from = T;
  static constexpr bool needs_index = false;

  template <int N>
  FP4_HOST_DEVICE constexpr vec<T, N> operator()(const vec<T, N>& x, counter /*at*/) const noexcept {
    return x;
  }
};

struct trunc_op : copy_op<float4_e2m1fn> {
  template <int N>
  FP4_HOST_DEVICE constexpr vec<to, N> operator()(const vec<from, N>& x, counter /*at*/) const noexcept {
    return trunc(x);
  }
};

struct swap_nibbles_op : copy_op<u8> {
  /// On a word or a SIMD vector of words, in place.
  template <class Words>
  FP4_HOST_DEVICE static constexpr void swap(Words& x) noexcept {
    x = (x << 4 & 0xF0F0F0F0U) | (x >> 4 & 0x0F0F0F0FU);
  }

  template <int N>
  FP4_HOST_DEVICE constexpr vec<u8, N> operator()(const vec<u8, N>& x, counter /*at*/) const noexcept {
    auto words = to_words(x);
    FP4_UNROLL
    for (u32& word : words.items) swap(word);
    return from_words<vec<u8, N>>(words);
  }
};

/// Its source is the target, and goes unread.
template <class T>
struct fill_op : copy_op<T> {
  T value;

  template <int N>
  FP4_HOST_DEVICE constexpr vec<T, N> operator()(const vec<T, N>& /*x*/, counter /*at*/) const noexcept {
    return vec<T, N>::filled(value);
  }
};

/// Sets `a` to something other than zero in each nibble where it differs from `b`. It takes a word or a SIMD vector.
template <bool ByValue, class Words>
FP4_HOST_DEVICE constexpr void mark_differences(Words& a, const Words& b) noexcept {
  // Adding 7 carries into the sign bit of each magnitude that is not zero; the sign of zero does not count.
  a = ByValue ? (a ^ b) & (((a & 0x77777777U) + 0x77777777U) | 0x77777777U) : a ^ b;
}

template <class To, class From, class Rounding>
FP4_HOST_DEVICE constexpr auto make_convert_op(const Rounding& rounding) noexcept {
  using wide = conditional_t<is_packed<To>, From, To>;
  static_assert(!is_same<Rounding, fast_stochastic_seed>,
                "only quantize takes a fast_stochastic_seed; pass a stochastic_seed");
  static_assert(is_packed<To> != is_packed<From>,
                "fp4::convert needs one view of float4_e2m1fn and one of another type; see fp4::copy");
  static_assert(is_number<wide>, "fp4::convert does not know this element type; specialize fp4::float_traits for it");
  static_assert(lanes_of<wide> == 1 && is_one_of<lane_t<format_of<wide>>, double, float, float16, bfloat16,
                                                 float8_e4m3fn, float8_e5m2, u8, float4_e2m1fn>,
                "fp4::convert takes double, float, half, bfloat16, e4m3, e5m2, or std::uint8_t for one code per byte");
  using to = lane_t<format_of<To>>;
  using from = lane_t<format_of<From>>;
  if constexpr (is_packed<To> && !is_same<from, u8>) {
    return convert_op<to, from, Rounding>{rounding};
  } else {
    return convert_op<to, from, to_nearest_t>{};  // exact in every mode
  }
}

template <class To, class From>
FP4_HOST_DEVICE constexpr auto make_copy_op() noexcept {
  static_assert(is_same<const To, const From>, "fp4::copy needs views of one element type; use fp4::convert");
  return copy_op<remove_const_t<opaque_t<To>>>{};
}

template <class T>
FP4_HOST_DEVICE constexpr auto make_fill_op(const T& value) noexcept {
  return fill_op<opaque_t<T>>{{}, reinterpret<opaque_t<T>>(value)};
}

template <class Op>
FP4_HOST_DEVICE Op::to apply_to_element(const Op& op, place<const typename Op::from> source, counter at) noexcept {
  if constexpr (is_same<Op, fill_op<typename Op::to>>) {
    return op.value;
  } else {
    return op(vec<typename Op::from, 2>::filled(source.read()), at)[0];
  }
}

}  // namespace FP4_NAMESPACE::detail
