// What each element-wise operation does to a few lanes, and where elements lie. The CPU and the GPU supply the loops.
#pragma once

#include "fp4/core/memory.hpp"
#include "fp4/core/noise.hpp"
#include "fp4/core/spread.hpp"
#include "fp4/view/checks.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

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

/// The lane type that moves a `T` without looking at it.
template <class T>
struct opaque {
  static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8,
                "copy and fill move elements of 1, 2, 4 or 8 bytes; view the array as its lanes");
  using type = conditional_t<is_packed<T>, float4_e2m1fn, uint_t<8 * size_of<T>>>;
};
template <class T>
using opaque_t = opaque<T>::type;

template <class To, class From, class Rounding>
FP4_HOST_DEVICE constexpr auto make_convert_op(const Rounding& rounding) noexcept {
  using wide = conditional_t<is_packed<To>, From, To>;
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
  return copy_op<opaque_t<To>>{};
}

template <class T>
FP4_HOST_DEVICE constexpr auto make_fill_op(const T& value) noexcept {
  return fill_op<opaque_t<T>>{{}, reinterpret<opaque_t<T>>(value)};
}

/// The address of an element, at any alignment.
template <class T>
struct place {
  using lane = remove_const_t<T>;
  using byte = const_like<T, u8>;
  byte* bytes;
  int nibble;  // 1 for a high nibble
  /// Whether the target that this is part of may have a byte in common with another view.
  bool shares_bytes = false;

  FP4_HOST_DEVICE constexpr place operator+(i64 elements) const noexcept {
    if constexpr (is_packed<T>) {
      return {bytes + ((nibble + elements) >> 1), static_cast<int>((nibble + elements) & 1), shares_bytes};
    } else {
      return {bytes + elements * size_of<T>, 0};
    }
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_mid_byte() const noexcept { return is_packed<T> && nibble != 0; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr place<const_like<T, opaque_t<T>>> opaque() const noexcept {
    return {bytes, nibble, shares_bytes};
  }

  [[nodiscard]] FP4_HOST_DEVICE lane read() const noexcept {
    if constexpr (is_packed<T>) {
      return from_bits<lane>(*bytes >> 4 * nibble);
    } else {
      return load<vec<lane, 1>>(bytes)[0];
    }
  }

  FP4_HOST_DEVICE void write(lane value) const noexcept {
    if constexpr (is_packed<T>) {
      *bytes = static_cast<u8>((*bytes & (0xF0 >> 4 * nibble)) | bits_of(value) << 4 * nibble);
    } else {
      store(bytes, vec<lane, 1>{value});
    }
  }
};

/// Whether every byte of a view of codes is wholly its own: its rows are whole bytes, or it is all one run of them.
template <int Rank>
FP4_HOST_DEVICE constexpr bool owns_its_bytes(const view<float4_e2m1fn, Rank>& v) noexcept {
  int odd_strides = 0;
  bool has_even_rows = false;
  FP4_ALWAYS_UNROLL
  for (int d = 0; d < Rank; ++d) {
    odd_strides += v.extent(d) > 1 && v.stride(d) % 2 != 0 ? 1 : 0;
    has_even_rows |= v.stride(d) == 1 && v.extent(d) % 2 == 0;
  }
  if (has_even_rows && odd_strides == 1) return v.offset() == 0;
  const nibble_span span = span_of(v);
  return span.high - span.low + 1 == v.size() && (span.low | v.size()) % 2 == 0;
}

/// The first element of a view, as a `Lane`.
template <class Lane, class T, int Rank>
FP4_HOST_DEVICE place<Lane> start_of(const view<T, Rank>& v) noexcept {
  if constexpr (is_const<Lane>) {
    return {reinterpret_cast<const u8*>(v.const_data_ptr()), v.offset()};
  } else if constexpr (is_packed<T> && !target::is_device) {
    return {reinterpret_cast<u8*>(v.mutable_data_ptr()), v.offset(), !owns_its_bytes(v)};
  } else {
    return {reinterpret_cast<u8*>(v.mutable_data_ptr()), v.offset()};
  }
}

template <class Op>
FP4_HOST_DEVICE Op::to apply_to_element(const Op& op, place<const typename Op::from> source, counter at) noexcept {
  if constexpr (is_same<Op, fill_op<typename Op::to>>) {
    return op.value;
  } else {
    return op(vec<typename Op::from, 2>::filled(source.read()), at)[0];
  }
}

}  // namespace detail
FP4_END_NAMESPACE
