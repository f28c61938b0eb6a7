// A thread's accesses to a few consecutive elements of a row, wherever the row starts and ends.
//
// Two threads must never write one byte. A high nibble that starts a row is written with the rest of the row. A low
// nibble that ends one may share its byte with such a start, so it can be left "dangling" for a second launch.
#pragma once

#include "fp4/gpu/launch.hpp"
#include "fp4/view/walk.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// The elements in 128 bits.
template <class T>
inline constexpr int chunk_lanes = 32 / nibbles_of<T>;

/// How many nibbles `at` lies beyond a multiple of `Bytes`.
template <int Bytes, class T>
FP4_HOST_DEVICE int nibbles_past(place<T> at) noexcept {
  return static_cast<int>(address_of(at.bytes) % Bytes) * 2 + (is_packed<T> ? at.nibble : 0);
}

template <int N, class T>
FP4_HOST_DEVICE bool is_aligned_for(place<T> at) noexcept {
  return nibbles_past<alignof(vec<remove_const_t<T>, N>)>(at) == 0;
}

template <int N, class T>
__device__ FP4_NOINLINE vec<T, N> read_one_by_one(place<const T> row, i64 begin, i64 extent, i64 stride) noexcept {
  vec<T, N> x{};
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    if (begin + lane >= 0 && begin + lane < extent) x.set(lane, (row + (begin + lane) * stride).read());
  }
  return x;
}

/// Elements `begin` to `begin + N - 1` of a row; those outside it are zero. Away from the row's ends a misaligned chunk
/// is cut from the aligned words around it.
template <int N, class T>
__device__ FP4_INLINE vec<T, N> read_chunk(place<const T> row, i64 begin, i64 extent, i64 stride = 1) noexcept {
  using chunk = vec<T, N>;
  constexpr int margin = (7 + nibbles_of<T> - 1) / nibbles_of<T>;
  const place<const T> first = row + begin;
  if (stride == 1 && begin >= 0 && begin + N <= extent) {
    if (is_aligned_for<N>(first)) return load_aligned<chunk>(first.bytes);
    const int shift = 4 * nibbles_past<4>(first);
    if ((shift == 0 && sizeof(chunk) >= 4) || (begin >= margin && begin + N + margin <= extent)) {
      const auto* words = reinterpret_cast<const u32*>(first.bytes - shift / 8);
      words_for<chunk> result;
      FP4_UNROLL
      for (int i = 0; i < size_of<words_for<chunk>> / 4; ++i) {
        result[i] = __funnelshift_r(words[i], 32 * (i + 1) < shift + 8 * size_of<chunk> ? words[i + 1] : 0,
                                    static_cast<u32>(shift));
      }
      return from_words<chunk>(result);
    }
  }
  return read_one_by_one<N>(row, begin, extent, stride);
}

/// Which FP4 elements a launch writes: all, or those in one half of their bytes.
enum class nibbles { low, high, all };

template <class T>
__device__ FP4_INLINE bool is_among(place<T> at, nibbles which) noexcept {
  return !is_packed<T> || which == nibbles::all || at.nibble == static_cast<int>(which);
}

template <int N, class T>
__device__ FP4_NOINLINE void write_one_by_one(place<T> row, i64 begin, i64 extent, i64 stride, vec<T, N> x,
                                              nibbles which) noexcept {
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    const place<T> at = row + (begin + lane) * stride;
    if (begin + lane >= 0 && begin + lane < extent && is_among(at, which)) at.write(x[lane]);
  }
}

/// Writes the lanes that fall inside a contiguous row. The chunk starts on a byte.
template <int N, class T>
__device__ FP4_INLINE void write_chunk(place<T> row, i64 begin, i64 extent, const vec<T, N>& x,
                                       bool leaves_dangling) noexcept {
  if (begin >= 0 && begin + N <= extent) return store((row + begin).bytes, x);
  write_one_by_one(row, begin, extent - (leaves_dangling && (row + extent).is_mid_byte() ? 1 : 0), 1, x, nibbles::all);
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
