// vec: a fixed number of lanes, meant for registers.
#pragma once

#include "fp4/arch/target.hpp"
#include "fp4/core/minifloat.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// The bits that a lane of a vec takes.
template <class Format>
inline constexpr int lane_bits = is_same<Format, e2m1fn> ? 4 : 8 * size_of<lane_t<Format>>;

template <class Format, int MostBits>
concept small_integer =
    is_integer_format<Format> && !is_same<Format, integer_format<bool>> && lane_bits<Format> <= MostBits;

template <class T, int N>
inline constexpr int vec_bytes = is_lone_fp4<T> ? (N + 1) / 2 : size_of<T> * N;

/// The largest power of two that divides the size, up to the widest access of a GPU.
template <class T, int N>
inline constexpr int vec_alignment = smaller(16, vec_bytes<T, N> & -vec_bytes<T, N>);

/// nvcc copies a struct member by member, so it would take a word of bytes apart and join them again, at three
/// instructions a byte. In a union with words, they are copied as words.
template <class T, int N>
concept lanes_beside_words = target::is_device && sizeof(T) == 1 && N % 2 == 0 && !is_lone_fp4<T>;

template <class T, int N>
inline constexpr int items_with_union<vec<T, N>> = lanes_beside_words<T, N> || items_with_union<T> != 0 ? N : 0;

template <class T, int N>
struct lane_array {
  array<T, N> lanes;
};
template <class T, int N>
  requires lanes_beside_words<T, N>
struct lane_array<T, N> {
  union {
    array<T, N> lanes;
    array<uint_t<N % 4 == 0 ? 32 : 16>, N / (N % 4 == 0 ? 4 : 2)> words;
  };
};

/// Lanes of a byte or more are a plain array.
template <class T, int N, bool Packed = is_lone_fp4<T>>
struct lane_storage : lane_array<T, N> {
  using lane_array<T, N>::lanes;

  [[nodiscard]] FP4_HOST_DEVICE constexpr const T& get(int lane) const noexcept { return lanes[lane]; }
  FP4_HOST_DEVICE constexpr T& get(int lane) noexcept { return lanes[lane]; }
  FP4_HOST_DEVICE constexpr void set(int lane, const T& value) noexcept { lanes[lane] = value; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr const T* begin() const noexcept { return lanes.items; }
  FP4_HOST_DEVICE constexpr T* begin() noexcept { return lanes.items; }
};

/// Reads the FP4 lanes of a vec in turn.
template <class Storage>
struct packed_lane_iterator {
  using value_type = float4_e2m1fn;
  using difference_type = int;
  const Storage* storage;
  int lane;

  // clang-format off
  FP4_HOST_DEVICE constexpr value_type operator*() const noexcept { return storage->get(lane); }
  FP4_HOST_DEVICE constexpr packed_lane_iterator operator+(int lanes) const noexcept { return {storage, lane + lanes}; }
  FP4_HOST_DEVICE constexpr packed_lane_iterator& operator++() noexcept { return *this = *this + 1; }
  FP4_HOST_DEVICE constexpr packed_lane_iterator operator++(int) noexcept { return ++*this + -1; }
  FP4_INLINE constexpr bool operator==(const packed_lane_iterator&) const noexcept = default;
  // clang-format on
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
  [[nodiscard]] FP4_HOST_DEVICE constexpr packed_lane_iterator<lane_storage> begin() const noexcept {
    return {this, 0};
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
  template <detail::numeric... Values>
    requires(sizeof...(Values) > 1 || N == 1)
  FP4_HOST_DEVICE constexpr vec(const Values&... values) noexcept : storage_{} {
    static_assert(sizeof...(Values) == N, "give one value for each lane, or use vec::filled");
    int lane = 0;
    (set(lane++, cast<T>(values)), ...);
  }

  /// Means `cast`.
  template <detail::numeric U>
    requires(N != 1 && !detail::scalar<U> && !detail::is_same<U, vec>)
  FP4_HOST_DEVICE constexpr explicit vec(const U& other) noexcept : vec(cast<vec>(other)) {}

  template <detail::numeric U>
    requires(detail::lanes_of<U> == N)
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

  // For range-for: pointers to lanes of a byte or more, and for FP4 an iterator over values.
  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto begin() noexcept { return storage_.begin(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto begin() const noexcept { return storage_.begin(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto end() noexcept { return storage_.begin() + N; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto end() const noexcept { return storage_.begin() + N; }

  // For structured bindings.
  template <int Lane> [[nodiscard]] FP4_HOST_DEVICE constexpr decltype(auto) get() & noexcept { return storage_.get(Lane); }
  template <int Lane> [[nodiscard]] FP4_HOST_DEVICE constexpr decltype(auto) get() const& noexcept { return storage_.get(Lane); }
  template <int Lane> [[nodiscard]] FP4_HOST_DEVICE constexpr T get() && noexcept { return storage_.get(Lane); }
  // clang-format on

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

/// A value as 32-bit words, with zeros after its last byte.
template <class T>
using words_for = array<u32, (size_of<T> + 3) / 4>;

/// The widest integers, up to a word, that make up a `T`.
template <class T>
inline constexpr int piece_bytes = smaller(4, size_of<T> & -size_of<T>);
template <class T>
using pieces_for = array<uint_t<8 * piece_bytes<T>>, size_of<T> / piece_bytes<T>>;

template <class T>
FP4_HOST_DEVICE constexpr words_for<T> to_words(const T& value) noexcept {
  const auto pieces = reinterpret<pieces_for<T>>(value);
  words_for<T> words{};
  FP4_UNROLL
  for (int at = 0; at < size_of<T>; at += piece_bytes<T>)
    words[at / 4] |= u32{pieces[at / piece_bytes<T>]} << at % 4 * 8;
  return words;
}

template <class T>
FP4_HOST_DEVICE constexpr T from_words(const words_for<T>& words) noexcept {
  pieces_for<T> pieces{};
  FP4_UNROLL
  for (int at = 0; at < size_of<T>; at += piece_bytes<T>)
    pieces[at / piece_bytes<T>] = static_cast<uint_t<8 * piece_bytes<T>>>(words[at / 4] >> at % 4 * 8);
  return reinterpret<T>(pieces);
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
