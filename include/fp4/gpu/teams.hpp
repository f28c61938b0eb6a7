// How threads share out rows. A team is 2^k neighbouring lanes of a warp, and takes one segment of one row.
#pragma once

#include "fp4/gpu/chunks.hpp"
#include "fp4/view/walk.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// The most nibbles by which a row starts beyond a unit. `strides` is the OR of the distances between rows.
template <int Nibbles, class T>
int largest_lead(place<T> first_row, i64 strides) noexcept {
  const auto bits = static_cast<int>(strides & (Nibbles - 1)) * nibbles_of<T> | Nibbles;
  const int period = bits & -bits;
  return Nibbles - period + nibbles_past<Nibbles / 2>(first_row) % period;
}

/// The OR of one side's steps in all axes but the first.
template <int Capacity>
i64 outer_strides(const walk<Capacity>& path, i64 offsets::* side) noexcept {
  i64 strides = 0;
  for (int d = 1; d < path.rank; ++d) strides |= path.axes[d].step.*side;
  return strides;
}

/// The segments of `length` slots that cover `slots`, if each but the first repeats the last `overlap` before it.
///
/// A misaligned row is written in aligned units, each with the end of one slot and the start of the next. An overlap
/// of one lets a segment see the slot before its own.
inline i64 segments_for(i64 slots, int length, int overlap) noexcept {
  return slots <= length ? 1 : divide_up(slots - overlap, length - overlap);
}

struct team_plan {
  int bits = 0;  ///< k
  i64 per_row = 0;

  /// For rows of `slots`, of which a lane takes `slots_per_lane`. Teams are whole warps, unless smaller ones leave
  /// notably fewer lanes idle. Those of fewer than 8 lanes use parts of sectors, so they serve only short rows.
  static team_plan for_rows(i64 slots, int slots_per_lane, int overlap = 0) noexcept {
    int smallest = slots <= 4 * slots_per_lane ? 2 : 3;
    while (smallest > 0 && slots <= 1 << (smallest - 1)) --smallest;
    team_plan best;
    for (int bits = warp_bits; bits >= smallest; --bits) {
      const team_plan next{bits, segments_for(slots, slots_per_lane << bits, overlap)};
      if (best.per_row == 0 || next.lanes_per_row() * 16 < best.lanes_per_row() * 15) best = next;
    }
    return best;
  }

  [[nodiscard]] i64 lanes_per_row() const noexcept { return per_row << bits; }
  [[nodiscard]] i64 ctas_for(i64 rows) const noexcept { return divide_up(rows * per_row, cta_threads >> bits); }

  [[nodiscard]] __device__ FP4_INLINE int size() const noexcept { return 1 << bits; }
  [[nodiscard]] __device__ FP4_INLINE int member() const noexcept { return thread_in_cta() & (size() - 1); }
  [[nodiscard]] __device__ FP4_INLINE i64 own_team() const noexcept { return thread_in_grid() >> bits; }
};

/// Each thread has this many loads in flight.
inline constexpr int chunks_per_thread = 4;

/// The rows of a walk in chunks of `N` elements. A row may be led in by up to `lead` elements, to align its chunks.
template <int N, int Capacity>
struct chunked_rows {
  walk<Capacity> path;
  team_plan teams;
  i64 team_count;

  chunked_rows(const walk<Capacity>& rows, int lead) noexcept
      : path(rows),
        teams(team_plan::for_rows(divide_up(rows.axes[0].extent + lead, N), chunks_per_thread)),
        team_count(teams.per_row * rows.count_from(1)) {}

  [[nodiscard]] unsigned ctas() const noexcept { return grid_for(teams.ctas_for(path.count_from(1))); }

  /// The elements from one of a thread's chunks to its next.
  [[nodiscard]] __device__ FP4_INLINE int spacing() const noexcept { return N << teams.bits; }

  /// Calls `visit(row, first)` for each segment of this thread's team, with the start of the row and the column of the
  /// thread's first chunk.
  template <class Visit>
  __device__ FP4_INLINE void for_each_segment(Visit visit) const noexcept {
    for (i64 team = teams.own_team(); team < team_count; team += threads_in_grid() >> teams.bits) {
      const i64 row = path.rank > 1 ? team / teams.per_row : 0;
      visit(path.position(1, row), (team - row * teams.per_row) * (chunks_per_thread * spacing()) + teams.member() * N);
    }
  }

  /// A thread's chunks, from column `first` of a row on.
  template <class T>
  [[nodiscard]] __device__ FP4_INLINE fetched<T, N, chunks_per_thread> fetch(place<const T> row, i64 first,
                                                                             i64 stride) const noexcept {
    return {spot<const T>::in_row(row, first, path.axes[0].extent, stride), spacing(), stride};
  }
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
