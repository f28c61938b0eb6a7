// How a grid goes through rows. A team is 2^k neighbouring lanes of a warp, and takes one tile of one row at a time.
#pragma once

#include "fp4/gpu/launch.hpp"
#include "fp4/view/walk.hpp"
#include "fp4/warp/row.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// The most bits by which a row starts beyond a chunk. `strides` is the OR of the distances between rows.
template <int Bits, class T>
int largest_lead(place<T> first_row, i64 strides) noexcept {
  const auto bits = static_cast<int>(strides & (Bits - 1)) * element_bits<T> | Bits;
  const int period = bits & -bits;
  return Bits - period + bits_past<Bits>(first_row) % period;
}

/// The OR of one side's steps in all axes but the first.
template <int Capacity>
i64 outer_strides(const walk<Capacity>& path, i64 offsets::* side) noexcept {
  i64 strides = 0;
  for (int d = 1; d < path.rank; ++d) strides |= path.axes[d].step.*side;
  return strides;
}

/// The tiles of `length` pieces that cover `pieces`, if each but the first repeats the last `overlap` before it.
///
/// A misaligned row is written in chunks that each have the end of one piece and the start of the next. With an overlap
/// of one, a tile has the piece before its own.
inline i64 tiles_for(i64 pieces, int length, int overlap) noexcept {
  return pieces <= length ? 1 : divide_up(pieces - overlap, length - overlap);
}

struct team_plan {
  int bits = 0;  ///< k
  i64 per_row = 0;

  /// For rows of `pieces`, of which a lane takes `pieces_per_lane`. Teams are whole warps, unless smaller ones leave
  /// notably fewer lanes idle. Those of fewer than 8 lanes use parts of sectors, so they serve only short rows.
  static team_plan for_rows(i64 pieces, int pieces_per_lane, int overlap = 0) noexcept {
    int smallest = pieces <= 4 * pieces_per_lane ? 2 : 3;
    while (smallest > 0 && pieces <= 1 << (smallest - 1)) --smallest;
    team_plan best;
    for (int bits = warp_bits; bits >= smallest; --bits) {
      const team_plan next{bits, tiles_for(pieces, pieces_per_lane << bits, overlap)};
      if (best.per_row == 0 || next.lanes_per_row() * 16 < best.lanes_per_row() * 15) best = next;
    }
    return best;
  }

  static team_plan of_warps(i64 pieces, int pieces_per_lane) noexcept {
    return {warp_bits, tiles_for(pieces, pieces_per_lane << warp_bits, 0)};
  }

  [[nodiscard]] i64 lanes_per_row() const noexcept { return per_row << bits; }
  [[nodiscard]] i64 ctas_for(i64 rows) const noexcept { return divide_up(rows * per_row, cta_threads >> bits); }

  [[nodiscard]] FP4_DEVICE int size() const noexcept { return 1 << bits; }
  [[nodiscard]] FP4_DEVICE int member() const noexcept { return lane_in_warp() & (size() - 1); }
  [[nodiscard]] FP4_DEVICE i64 own_team() const noexcept { return thread_in_grid() >> bits; }
};

/// Each thread has this many loads in flight.
inline constexpr int pieces_per_thread = 4;

/// The rows of a walk, for operations that need no blocks. A thread takes pieces of `N` elements, in memory order. A
/// row may be led in by up to `lead` elements, to align its pieces.
template <int N, int Capacity>
struct row_tiles {
  walk<Capacity> path;
  team_plan teams;
  i64 count;

  row_tiles(const walk<Capacity>& rows, int lead) noexcept
      : path(rows),
        teams(team_plan::for_rows(divide_up(rows.axes[0].extent + lead, N), pieces_per_thread)),
        count(teams.per_row * rows.count_from(1)) {}

  [[nodiscard]] i64 ctas() const noexcept { return teams.ctas_for(path.count_from(1)); }

  /// The elements from one of a thread's pieces to its next.
  [[nodiscard]] FP4_DEVICE int spacing() const noexcept { return N << teams.bits; }

  /// Calls `visit(row, col)` for each tile of this thread's team, with the start of the row and the column of the
  /// thread's first piece.
  template <class Visit>
  FP4_DEVICE void for_each_tile(Visit visit) const noexcept {
    for (i64 team = teams.own_team(); team < count; team += threads_in_grid() >> teams.bits) {
      const i64 row = path.rank > 1 ? team / teams.per_row : 0;
      visit(path.position(1, row), (team - row * teams.per_row) * (pieces_per_thread * spacing()) + teams.member() * N);
    }
  }

  /// A thread's pieces, from column `col` of a row on.
  template <class T>
  [[nodiscard]] FP4_DEVICE fetched<T, N, pieces_per_thread> fetch(place<const T> row, i64 col,
                                                                  i64 stride) const noexcept {
    return {row_position<const T>::in_row(row, col, path.axes[0].extent, stride), spacing(), stride};
  }
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
