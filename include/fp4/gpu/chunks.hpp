// A thread's accesses to chunks: a few consecutive elements of a row, wherever the row starts and ends.
//
// Two threads must never write one byte. A high nibble that starts a row is written with the rest of the row. A low
// nibble that ends one may share its byte with such a start, so it can be left "dangling" for a second launch.
#pragma once

#include "fp4/gpu/units.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// The elements in 128 bits.
template <class T>
inline constexpr int chunk_lanes = 32 / nibbles_of<T>;

template <int N, class T>
FP4_HOST_DEVICE bool is_aligned_for(place<T> at) noexcept {
  return nibbles_past<alignof(vec<remove_const_t<T>, N>)>(at) == 0;
}

/// The whole elements by which `at` lies beyond an aligned `vec<T, N>`.
template <int N, class T>
FP4_HOST_DEVICE int lead_of(place<T> at) noexcept {
  return nibbles_past<alignof(vec<remove_const_t<T>, N>)>(at) / nibbles_of<T>;
}

/// An element, and how far its row reaches on both sides of it.
template <class T>
struct spot {
  place<T> at;
  int phase;  ///< The nibbles beyond a multiple of 128 bits. Kept apart from `at`, it stays the same in a loop.
  int before;
  int after;  ///< Counts the element itself, and is not positive if that lies beyond the row.

  /// Element `first`, which lies at most a team's segment outside the row.
  __device__ FP4_INLINE static spot in_row(place<T> row, i64 first, i64 extent, i64 stride = 1) noexcept {
    // No thread's accesses reach this far, and it fits an `int` also as bits.
    constexpr i64 horizon = 1 << 20;
    const place<T> at = row + first * stride;
    return {at, nibbles_past<16>(at), static_cast<int>(smaller(first, horizon)),
            static_cast<int>(smaller(extent - first, horizon))};
  }

  /// The same column of the row that lies `elements` away.
  [[nodiscard]] __device__ FP4_INLINE spot moved(i64 elements) const noexcept {
    return {at + elements, nibbles_past<16>(at + elements), before, after};
  }

  /// Further on in the same row.
  [[nodiscard]] __device__ FP4_INLINE spot ahead(int count, i64 stride = 1) const noexcept {
    const spot next = moved(count * stride);
    return {next.at, next.phase, before + count, after - count};
  }

  /// Leaves out a low nibble that ends a contiguous row.
  __device__ FP4_INLINE void leave_dangling() noexcept {
    if constexpr (is_packed<T>) after -= (phase + after) & 1;
  }

  [[nodiscard]] __device__ FP4_INLINE bool has(int lane) const noexcept { return lane >= -before && lane < after; }

  /// The nibbles by which the element lies beyond the start of its unit.
  template <int Nibbles>
  [[nodiscard]] __device__ FP4_INLINE int lead() const noexcept {
    return phase & (Nibbles - 1);
  }

  /// That unit, for a contiguous row.
  template <int Nibbles>
  [[nodiscard]] __device__ FP4_INLINE unit_range<Nibbles, typename place<T>::byte> units() const noexcept {
    const int skip = lead<Nibbles>();
    return {at.bytes - (skip >> 1), skip - before * nibbles_of<T>, skip + after * nibbles_of<T>};
  }

  /// The same, for an element known to start a unit.
  template <int Nibbles>
  [[nodiscard]] __device__ FP4_INLINE unit_range<Nibbles, typename place<T>::byte> aligned_units() const noexcept {
    return spot{at, 0, before, after}.template units<Nibbles>();
  }
};

/// Which FP4 elements a launch writes: all, or those in one half of their bytes.
enum class nibbles { low, high, all };

template <class T>
__device__ FP4_INLINE bool is_among(place<T> at, nibbles which) noexcept {
  return !is_packed<T> || which == nibbles::all || at.nibble == static_cast<int>(which);
}

/// Whether each of `N` elements is in the row and takes one plain access.
template <int N, class T>
__device__ FP4_INLINE bool are_plain_elements(const spot<T>& first) noexcept {
  return !is_packed<T> && first.has(0) && first.has(N - 1) && first.template lead<nibbles_of<T>>() == 0;
}

// These two stay out of line, or ptxas would keep the address of every lane in registers throughout the caller's loop.

/// `N` elements that lie `stride` apart; those outside the row are zero.
template <int N, class T>
__device__ FP4_NOINLINE vec<T, N> gather(spot<const T> from, i64 stride) noexcept {
  vec<T, N> x{};
  if (are_plain_elements<N>(from)) {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, from.at = from.at + stride)
      x.set(lane, *reinterpret_cast<const T*>(from.at.bytes));
  } else {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, from.at = from.at + stride) {
      if (from.has(lane)) x.set(lane, from.at.read());
    }
  }
  return x;
}

template <int N, class T>
__device__ FP4_NOINLINE void scatter(spot<T> to, i64 stride, vec<T, N> x, nibbles which) noexcept {
  if (are_plain_elements<N>(to)) {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, to.at = to.at + stride) *reinterpret_cast<T*>(to.at.bytes) = x[lane];
  } else {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, to.at = to.at + stride) {
      if (to.has(lane) && is_among(to.at, which)) to.at.write(x[lane]);
    }
  }
}

/// `Count` chunks of up to 128 bits, as they were loaded. A thread waits for its loads only when it calls `chunks`.
template <class T, int N, int Count>
class fetched {
  static constexpr int width = N * nibbles_of<T>;

 public:
  /// Chunks of zeros.
  __device__ FP4_INLINE fetched() noexcept : low_{} {}

  /// The chunks start `spacing` elements apart, a multiple of `N`. Elements outside the row are zero.
  __device__ FP4_INLINE fetched(const spot<const T>& from, int spacing, i64 stride = 1) noexcept {
    if (stride != 1) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) {
        const spot<const T> own = from.ahead(i * spacing, stride);
        low_[i] = own.after > 0 ? reinterpret<unit<width>>(gather<N>(own, stride)) : unit<width>{};
      }
      return;
    }
    const auto first = from.template units<width>();
    const int step = spacing * nibbles_of<T>;
    lead_ = from.template lead<width>();
    if (Count > 1 && holds_for_warp(first.covers(0, (Count - 1) * step + (lead_ != 0 ? width : 0)))) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) low_[i] = load_aligned<unit<width>>(first.at(i * step));
      if (lead_ == 0) return;
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) high_[i] = load_aligned<unit<width>>(first.at(i * step) + width / 2);
    } else {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) low_[i] = first.load(i * step);
      if (lead_ == 0) return;
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) high_[i] = first.load(i * step + width);
    }
  }

  [[nodiscard]] __device__ FP4_INLINE array<vec<T, N>, Count> chunks() const noexcept {
    auto result = low_;
    if (lead_ != 0) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) result[i] = cut(low_[i], high_[i], lead_);
    }
    return reinterpret<array<vec<T, N>, Count>>(result);
  }

 private:
  array<unit<width>, Count> low_;
  array<unit<width>, Count> high_;  // set only if `lead_` is not zero
  int lead_ = 0;
};

/// A `vec<T, N>` of any size as consecutive chunks.
template <class T, int N>
struct fetched_vec {
  static constexpr int lanes = smaller(N, chunk_lanes<T>);
  fetched<T, lanes, N / lanes> parts;

  fetched_vec() = default;
  __device__ FP4_INLINE explicit fetched_vec(const spot<const T>& from, i64 stride = 1) noexcept
      : parts(from, lanes, stride) {}

  [[nodiscard]] __device__ FP4_INLINE vec<T, N> value() const noexcept {
    return reinterpret<vec<T, N>>(parts.chunks());
  }
};

/// Elements `first` to `first + N - 1` of a row; those outside it are zero.
template <int N, class T>
__device__ FP4_INLINE vec<T, N> read_chunk(place<const T> row, i64 first, i64 extent, i64 stride) noexcept {
  if (first >= extent) return {};
  if (stride == 1 && first + N <= extent && is_aligned_for<N>(row + first))
    return load_aligned<vec<T, N>>((row + first).bytes);
  return fetched_vec<T, N>(spot<const T>::in_row(row, first, extent, stride), stride).value();
}

/// Stores units that start `step` nibbles apart.
template <int Nibbles, int Count>
__device__ FP4_INLINE void store_units(const unit_range<Nibbles, u8>& first, int step,
                                       const array<unit<Nibbles>, Count>& x) noexcept {
  if (Count > 1 && holds_for_warp(first.covers(0, (Count - 1) * step))) {
    FP4_UNROLL
    for (int i = 0; i < Count; ++i) store_aligned(first.at(i * step), x[i]);
  } else {
    FP4_UNROLL
    for (int i = 0; i < Count; ++i) first.store(i * step, x[i]);
  }
}

/// Writes the lanes that fall inside a contiguous row. `to` is aligned for the chunk.
template <int N, class T>
__device__ FP4_INLINE void write_chunk(const spot<T>& to, const vec<T, N>& x) noexcept {
  constexpr int width = smaller(N * nibbles_of<T>, 32);
  store_units(to.template aligned_units<width>(), width, reinterpret<array<unit<width>, N * nibbles_of<T> / width>>(x));
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
