// A thread's accesses to consecutive elements of a row, wherever the row starts and ends, and whatever its stride.
//
// Two threads must never write one byte. A high nibble that starts a row is written with the rest of the row. A low
// nibble that ends one may share its byte with such a start, so it can be left "dangling" for a second launch.
#pragma once

#include "fp4/warp/chunk.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE::detail {

/// The whole elements by which `at` lies beyond a chunk of `N` of them.
template <int N, class T>
FP4_HOST_DEVICE int lead_of(place<T> at) noexcept {
  return bits_past<chunk_bits<T, N>>(at) / element_bits<T>;
}

/// An element, and how far its row reaches on both sides of it.
template <class T>
struct row_position {
  place<T> at;
  int phase;  ///< The bits beyond a widest chunk. Kept apart from `at`, it stays the same in a loop.
  int before;
  int after;  ///< Counts the element itself, and is not positive if that lies beyond the row.

  /// Element `col` of a row of `cols`. It may lie outside the row, but by less than a warp's share of it.
  FP4_DEVICE static row_position in_row(place<T> row, i64 col, i64 cols, i64 stride = 1) noexcept {
    // No thread's accesses reach this far, and it fits an `int` also as bits.
    constexpr i64 horizon = 1 << 20;
    const place<T> at = row + col * stride;
    return {at, bits_past<widest_chunk>(at), static_cast<int>(smaller(col, horizon)),
            static_cast<int>(smaller(cols - col, horizon))};
  }

  /// The same column of the row that lies `elements` away.
  [[nodiscard]] FP4_DEVICE row_position moved(i64 elements) const noexcept {
    return {at + elements, bits_past<widest_chunk>(at + elements), before, after};
  }

  /// Further on in the same row.
  [[nodiscard]] FP4_DEVICE row_position ahead(int count, i64 stride = 1) const noexcept {
    const row_position next = moved(count * stride);
    return {next.at, next.phase, before + count, after - count};
  }

  /// Leaves out a low nibble that ends a contiguous row.
  FP4_DEVICE void leave_dangling() noexcept {
    if constexpr (is_packed<T>) after -= ((phase >> 2) + after) & 1;
  }

  [[nodiscard]] FP4_DEVICE bool has(int lane) const noexcept { return lane >= -before && lane < after; }

  /// The bits by which the element lies beyond the start of its chunk.
  template <int Bits>
  [[nodiscard]] FP4_DEVICE int lead() const noexcept {
    return phase & (Bits - 1);
  }

  /// A contiguous row, from that chunk.
  template <int Bits>
  [[nodiscard]] FP4_DEVICE chunked_row<Bits, const_like<T, u8>> chunks() const noexcept {
    const int skip = lead<Bits>();
    return {at.bytes - (skip >> 3), skip - before * element_bits<T>, skip + after * element_bits<T>};
  }

  /// The same, for an element that is known to start a chunk.
  template <int Bits>
  [[nodiscard]] FP4_DEVICE chunked_row<Bits, const_like<T, u8>> aligned_chunks() const noexcept {
    return row_position{at, 0, before, after}.template chunks<Bits>();
  }
};

/// Which FP4 elements to write: those in one half of their bytes, all, or all while other threads write their
/// neighbours.
enum class nibbles { low, high, all, all_atomically };

template <class T>
FP4_DEVICE bool is_among(place<T> at, nibbles which) noexcept {
  return !is_packed<T> || which >= nibbles::all || at.nibble == static_cast<int>(which);
}

/// Whether each of `N` elements is in the row and takes one plain access.
template <int N, class T>
FP4_DEVICE bool are_plain_elements(const row_position<T>& first) noexcept {
  return !is_packed<T> && first.has(0) && first.has(N - 1) && first.template lead<element_bits<T>>() == 0;
}

// These two stay out of line, or ptxas would keep the address of every lane in registers throughout the caller's loop.

/// `N` elements that lie `stride` apart; those outside the row are zero.
template <int N, class T>
FP4_DEVICE_NOINLINE vec<T, N> gather(row_position<const T> from, i64 stride) noexcept {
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
FP4_DEVICE_NOINLINE void scatter(row_position<T> to, i64 stride, vec<T, N> x, nibbles which) noexcept {
  if (are_plain_elements<N>(to)) {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, to.at = to.at + stride) *reinterpret_cast<T*>(to.at.bytes) = x[lane];
  } else {
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane, to.at = to.at + stride) {
      if (to.has(lane) && is_among(to.at, which)) to.at.write(x[lane], which == nibbles::all_atomically);
    }
  }
}

/// `Count` pieces of `N` elements, each at most a chunk, as they were loaded. A thread waits for its loads only when it
/// calls `pieces`.
template <class T, int N, int Count>
class fetched {
  static constexpr int bits = N * element_bits<T>;

 public:
  /// Pieces of zeros.
  FP4_DEVICE fetched() noexcept : low_{} {}

  /// The pieces start `spacing` elements apart, a multiple of `N`. Elements outside the row are zero.
  FP4_DEVICE fetched(const row_position<const T>& from, int spacing, i64 stride = 1) noexcept {
    if (stride != 1) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) {
        const row_position<const T> own = from.ahead(i * spacing, stride);
        low_[i] = own.after > 0 ? reinterpret<chunk<bits>>(gather<N>(own, stride)) : chunk<bits>{};
      }
      return;
    }
    const auto row = from.template chunks<bits>();
    const int step = spacing * element_bits<T>;
    lead_ = from.template lead<bits>();
    if (Count > 1 && holds_for_active_lanes(row.covers(0, (Count - 1) * step + (lead_ != 0 ? bits : 0)))) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) low_[i] = load_aligned<chunk<bits>>(row.at(i * step));
      if (lead_ == 0) return;
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) high_[i] = load_aligned<chunk<bits>>(row.at(i * step) + bits / 8);
    } else {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) low_[i] = row.load(i * step);
      if (lead_ == 0) return;
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) high_[i] = row.load(i * step + bits);
    }
  }

  [[nodiscard]] FP4_DEVICE array<vec<T, N>, Count> pieces() const noexcept {
    auto result = low_;
    if (lead_ != 0) {
      FP4_UNROLL
      for (int i = 0; i < Count; ++i) result[i] = cut(low_[i], high_[i], lead_);
    }
    return reinterpret<array<vec<T, N>, Count>>(result);
  }

 private:
  array<chunk<bits>, Count> low_;
  array<chunk<bits>, Count> high_;  // set only if `lead_` is not zero
  int lead_ = 0;
};

/// A `vec<T, N>` of any size, as consecutive pieces.
template <class T, int N>
struct fetched_vec {
  static constexpr int lanes = smaller(N, chunk_lanes<T>);
  fetched<T, lanes, N / lanes> parts;

  fetched_vec() = default;
  FP4_DEVICE explicit fetched_vec(const row_position<const T>& from, i64 stride = 1) noexcept
      : parts(from, lanes, stride) {}

  [[nodiscard]] FP4_DEVICE vec<T, N> value() const noexcept { return reinterpret<vec<T, N>>(parts.pieces()); }
};

/// Elements `col` to `col + N - 1` of a row of `cols`; those outside it are zero.
template <int N, class T>
FP4_DEVICE vec<T, N> load_from_row(place<const T> row, i64 col, i64 cols, i64 stride) noexcept {
  if (col >= cols) return {};
  if (stride == 1 && col + N <= cols && bits_past<chunk_bits<T, N>>(row + col) == 0)
    return load_aligned<vec<T, N>>((row + col).bytes);
  return fetched_vec<T, N>(row_position<const T>::in_row(row, col, cols, stride), stride).value();
}

/// Writes the lanes that fall inside a contiguous row. `to` starts a chunk.
template <int N, class T>
FP4_DEVICE void store_to_row(const row_position<T>& to, const vec<T, N>& x) noexcept {
  constexpr int bits = chunk_bits<T, N>;
  to.template aligned_chunks<bits>().store_all(bits, reinterpret<array<chunk<bits>, N * element_bits<T> / bits>>(x));
}

}  // namespace FP4_NAMESPACE::detail
#endif
