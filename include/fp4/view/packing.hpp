// How elements lie in memory: FP4 two to a byte, the first in the low nibble, and every other type as itself.
#pragma once

#include "fp4/arch/atomics.hpp"
#include "fp4/core/memory.hpp"

namespace FP4_NAMESPACE::detail {

template <class T>
inline constexpr bool is_packed = is_same<remove_const_t<T>, float4_e2m1fn>;

/// What a view of `T` points to.
template <class T>
using storage_t = conditional_t<is_packed<T>, const_like<T, float4_e2m1fn_x2>, T>;

template <class T>
inline constexpr int element_bits = is_packed<T> ? 4 : 8 * size_of<T>;

/// Which `storage_t` holds an element, and which lane of it.
struct location {
  i64 index;
  int lane;
};

/// The element that lies `offset` elements, which may be negative, from the start of a `storage_t`.
template <class T>
FP4_HOST_DEVICE constexpr location locate(i64 offset) noexcept {
  return is_packed<T> ? location{offset >> 1, static_cast<int>(offset & 1)} : location{offset, 0};
}

/// The bytes that `count` elements reach into.
template <class T>
FP4_HOST_DEVICE constexpr i64 bytes_of(i64 count) noexcept {
  return (locate<T>(count - 1).index + 1) * size_of<storage_t<T>>;
}

/// The elements that fit `byte_count` bytes.
template <class T>
FP4_HOST_DEVICE constexpr i64 elements_in(i64 byte_count) noexcept {
  return 8 * byte_count / element_bits<T>;
}

/// The lane type that moves a `T` without looking at it.
template <class T>
struct opaque {
  static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8,
                "copy and fill move elements of 1, 2, 4 or 8 bytes; view the array as its lanes");
  using type = const_like<T, conditional_t<is_packed<T>, float4_e2m1fn, uint_t<8 * size_of<T>>>>;
};
template <class T>
using opaque_t = opaque<T>::type;

/// The address of an element, at any alignment.
template <class T>
struct place {
  using lane = remove_const_t<T>;
  const_like<T, u8>* bytes;
  int nibble = 0;  ///< 1 for a high nibble.

  FP4_HOST_DEVICE constexpr place operator+(i64 elements) const noexcept {
    const location at = locate<T>((is_packed<T> ? nibble : 0) + elements);
    return {bytes + at.index * size_of<storage_t<T>>, at.lane};
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_mid_byte() const noexcept { return is_packed<T> && nibble != 0; }

  [[nodiscard]] FP4_HOST_DEVICE lane read() const noexcept {
    if constexpr (is_packed<T>) {
      return from_bits<lane>(*bytes >> 4 * nibble);
    } else {
      return load<vec<lane, 1>>(bytes)[0];
    }
  }

  /// With `shares_byte`, another thread may be writing the other half of an FP4 element's byte.
  FP4_HOST_DEVICE void write(lane value, [[maybe_unused]] bool shares_byte = false) const noexcept {
    if constexpr (is_packed<T>) {
      const auto mask = static_cast<u8>(0xF << 4 * nibble);
      const auto bits = static_cast<u8>(bits_of(value) << 4 * nibble);
      if (shares_byte) return merge_atomically(bytes, bits, mask);
      *bytes = static_cast<u8>((*bytes & ~mask) | bits);
    } else {
      store(bytes, vec<lane, 1>{value});
    }
  }
};

}  // namespace FP4_NAMESPACE::detail
