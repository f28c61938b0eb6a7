// A pair of views of one shape, reduced to the fewest dimensions and ordered as the target lies in memory.
#pragma once

#include "fp4/view/matrix.hpp"

namespace FP4_NAMESPACE::detail {

/// One step along a dimension, or a position as a sum of steps: in the source, the target and the row-major index.
struct offsets {
  i64 source;
  i64 target;
  i64 index;

  FP4_HOST_DEVICE constexpr offsets operator+(const offsets& other) const noexcept {
    return {source + other.source, target + other.target, index + other.index};
  }
  FP4_HOST_DEVICE constexpr offsets operator*(i64 count) const noexcept {
    return {source * count, target * count, index * count};
  }
};

struct axis {
  i64 extent = 1;
  offsets step{1, 1, 0};
};

/// Axes by rising target stride, all of them positive. Those beyond `rank` have extent 1.
template <int Capacity>
struct walk {
  array<axis, Capacity> axes;
  int rank;
  offsets start;

  /// The number of positions in the axes from `first` on.
  [[nodiscard]] FP4_HOST_DEVICE constexpr i64 count_from(int first) const noexcept {
    i64 count = 1;
    for (int d = first; d < Capacity; ++d) count *= axes[d].extent;
    return count;
  }

  /// The `number`-th position in the axes from `first` on.
  [[nodiscard]] FP4_HOST_DEVICE constexpr offsets position(int first, i64 number) const noexcept {
    offsets at = start;
    FP4_UNROLL
    for (int d = 0; d < Capacity; ++d) {
      if (d < first || d >= rank) continue;
      const i64 rest = d + 1 < rank ? number / axes[d].extent : 0;
      at = at + axes[d].step * (number - rest * axes[d].extent);
      number = rest;
    }
    return at;
  }

  /// Indices `begin` up to `end` of one axis, `step` apart.
  [[nodiscard]] FP4_HOST_DEVICE constexpr walk narrowed(int d, i64 begin, i64 end, i64 step = 1) const noexcept {
    walk result = *this;
    result.start = start + axes[d].step * begin;
    result.axes[d] = {divide_up(end - begin, step), axes[d].step * step};
    return result;
  }

  /// Axes 1 and 0 of one side, as the rows and columns of a matrix that starts at `first`.
  template <class T>
  [[nodiscard]] FP4_HOST_DEVICE constexpr matrix_ref<T> matrix_at(place<T> first, i64 offsets::* side) const noexcept {
    return {first, axes[1].extent, axes[0].extent, axes[1].step.*side, axes[0].step.*side};
  }

  /// Whether axis 0 is contiguous on both sides.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool has_dense_rows() const noexcept {
    return axes[0].step.source == 1 && axes[0].step.target == 1;
  }

  /// Whether this is a transpose: the target is contiguous along axis 0 and the source along another, which then
  /// becomes axis 1.
  FP4_HOST_DEVICE constexpr bool arrange_transpose() noexcept {
    for (int d = 1; d < rank && axes[0].step.target == 1; ++d) {
      if (axes[d].step.source != 1) continue;
      const axis contiguous_in_source = axes[d];
      axes[d] = axes[1];
      axes[1] = contiguous_in_source;
      return true;
    }
    return false;
  }
};

/// For views that are not empty. Without `needs_index` the index stays 0, which lets more dimensions merge.
template <class From, class To, int Rank>
FP4_HOST_DEVICE constexpr auto make_walk(const view<From, Rank>& source, const view<To, Rank>& target,
                                         bool needs_index) noexcept {
  walk<larger(Rank, 2)> result{};
  array<axis, Rank> sorted{};
  int count = 0;
  i64 index_step = needs_index ? 1 : 0;
  for (int d = Rank - 1; d >= 0; --d) {
    axis next{target.extent(d), {source.stride(d), target.stride(d), index_step}};
    index_step *= next.extent;
    if (next.extent == 1) continue;
    if (next.step.target < 0) {
      result.start = result.start + next.step * (next.extent - 1);
      next.step = next.step * -1;
    }
    int i = count++;
    for (; i > 0 && sorted[i - 1].step.target > next.step.target; --i) sorted[i] = sorted[i - 1];
    sorted[i] = next;
  }

  for (int i = 0; i < count; ++i) {
    axis& last = result.axes[larger(result.rank - 1, 0)];
    const offsets beyond = last.step * last.extent;
    const offsets step = sorted[i].step;
    if (i > 0 && step.source == beyond.source && step.target == beyond.target && step.index == beyond.index) {
      last.extent *= sorted[i].extent;
    } else {
      result.axes[result.rank++] = sorted[i];
    }
  }
  return result;
}

}  // namespace FP4_NAMESPACE::detail
