// vec: a fixed number of lanes, meant for registers.
#pragma once

#include "fp4/core/minifloat.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

template <class T, int N>
inline constexpr int vec_bytes = is_lone_fp4<T> ? (N + 1) / 2 : size_of<T>* N;

/// The largest power of two that divides the size, up to the widest access of a GPU.
template <class T, int N>
inline constexpr int vec_alignment = smaller(16, vec_bytes<T, N> & -vec_bytes<T, N>);

/// Lanes of a byte or more are a plain array.
template <class T, int N, bool Packed = is_lone_fp4<T>>
struct lane_storage {
  array<T, N> lanes;

  [[nodiscard]] FP4_HOST_DEVICE constexpr const T& get(int lane) const noexcept { return lanes[lane]; }
  FP4_HOST_DEVICE constexpr T& get(int lane) noexcept { return lanes[lane]; }
  FP4_HOST_DEVICE constexpr void set(int lane, const T& value) noexcept { lanes[lane] = value; }
};

/// FP4 lanes are nibbles of words as wide as a register allows.
template <class T, int N>
struct lane_storage<T, N, true> {
  static_assert(N == 2 || N == 4 || N % 8 == 0, "an FP4 vec has 2 lanes, 4 lanes or a multiple of 8");
  using word = uint_t<smaller(N * 4, 32)>;
  array<word, (N + 7) / 8> words;

  [[nodiscard]] FP4_HOST_DEVICE constexpr T get(int lane) const noexcept {
    return from_bits<T>(words[lane / 8] >> lane % 8 * 4);
  }
  FP4_HOST_DEVICE constexpr void set(int lane, const T& value) noexcept {
    const int shift = lane % 8 * 4;
    words[lane / 8] = static_cast<word>((words[lane / 8] & ~(0xFU << shift)) | u32{bits_of(value)} << shift);
  }
};

}  // namespace detail

/// `N` lanes of `T`, trivially copyable and exactly as large as its lanes. FP4 lanes are packed, lane 0 lowest.
template <class T, int N>
class alignas(detail::vec_alignment<T, N>) vec {
  static_assert(detail::is_number<T>, "a vec holds floats or integers; specialize fp4::float_traits for this type");

 public:
  using value_type = T;

  vec() = default;

  /// One value for each lane, converted by `cast`: `float4_e2m1fn_x2{0.5f, -6.0f}`.
  template <class... Values,
            detail::enable_if_t<(sizeof...(Values) > 1 || N == 1) && (detail::is_number<Values> && ...)> = 0>
  FP4_HOST_DEVICE constexpr vec(const Values&... values) noexcept : storage_{} {
    static_assert(sizeof...(Values) == N, "give one value for each lane, or use vec::filled");
    int lane = 0;
    (set(lane++, cast<T>(values)), ...);
  }

  /// Means `cast`.
  template <class U, detail::enable_if_t<N != 1 && !detail::is_same<U, vec> && detail::is_number<U> &&
                                         detail::lanes_of<U> != 1> = 0>
  FP4_HOST_DEVICE constexpr explicit vec(const U& other) noexcept : vec(cast<vec>(other)) {}

  template <class U, detail::enable_if_t<detail::is_number<U> && detail::lanes_of<U> == N> = 0>
  FP4_HOST_DEVICE constexpr explicit operator U() const noexcept {
    return cast<U>(*this);
  }

  [[nodiscard]] FP4_HOST_DEVICE static constexpr vec filled(const T& value) noexcept {
    vec result{};
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane) result.set(lane, value);
    return result;
  }

  [[nodiscard]] FP4_HOST_DEVICE static constexpr int size() noexcept { return N; }

  /// A reference to a lane of a byte or more. An FP4 lane comes by value: write it with `set`.
  FP4_HOST_DEVICE constexpr decltype(auto) operator[](int lane) noexcept { return storage_.get(lane); }
  FP4_HOST_DEVICE constexpr T operator[](int lane) const noexcept { return storage_.get(lane); }

  FP4_HOST_DEVICE constexpr void set(int lane, const T& value) noexcept { storage_.set(lane, value); }

 private:
  detail::lane_storage<T, N> storage_;  // NOLINT(modernize-use-default-member-init): a vec is trivial
};

using float4_e2m1fn_x2 = vec<float4_e2m1fn, 2>;
using float4_e2m1fn_x4 = vec<float4_e2m1fn, 4>;
using float4_e2m1fn_x8 = vec<float4_e2m1fn, 8>;
using float4_e2m1fn_x16 = vec<float4_e2m1fn, 16>;
using float4_e2m1fn_x32 = vec<float4_e2m1fn, 32>;

/// Lanes `index * Count` to `index * Count + Count - 1`.
template <int Count, class T, int N>
[[nodiscard]] FP4_HOST_DEVICE constexpr vec<T, Count> part(const vec<T, N>& whole, int index) noexcept {
  static_assert(N % Count == 0, "the lane count of a part must divide that of the vec");
  return reinterpret<detail::array<vec<T, Count>, N / Count>>(whole)[index];
}

/// The lanes of all arguments, in order.
template <class T, int N, class... More>
[[nodiscard]] FP4_HOST_DEVICE constexpr auto concat(const vec<T, N>& first, const More&... more) noexcept {
  static_assert((detail::is_same<More, vec<T, N>> && ...), "fp4::concat joins vecs of one type; cast them first");
  constexpr int count = 1 + static_cast<int>(sizeof...(More));
  return reinterpret<vec<T, N * count>>(detail::array<vec<T, N>, count>{{first, more...}});
}

namespace detail {

/// A value as 32-bit words. One of less than a word fills the low bits of one.
template <class T>
using words_for = array<u32, (size_of<T> + 3) / 4>;

template <class T>
FP4_HOST_DEVICE constexpr words_for<T> to_words(const T& value) noexcept {
  if constexpr (sizeof(T) < 4) {
    return {{reinterpret<uint_t<size_of<T> * 8>>(value)}};
  } else {
    return reinterpret<words_for<T>>(value);
  }
}

template <class T>
FP4_HOST_DEVICE constexpr T from_words(const words_for<T>& words) noexcept {
  if constexpr (sizeof(T) < 4) {
    return from_bits<T>(words[0]);
  } else {
    return reinterpret<T>(words);
  }
}

}  // namespace detail
FP4_END_NAMESPACE
