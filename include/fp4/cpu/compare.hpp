// Comparison of FP4 arrays on the CPU.
#pragma once

#include "fp4/cpu/copy_tile.hpp"
#include "fp4/view/checks.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/walk.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Compares the rows in place if they are long runs, and otherwise tiles, whose staged rows are padded to whole bytes.
template <bool ByValue, class Code>
FP4_INLINE bool matrices_differ(matrix_ref<Code> a, matrix_ref<Code> b) noexcept {
  constexpr i64 capacity = 16384;
  constexpr i64 square = line_elements<Code>;
  const auto compare_runs = [](const u8* x, const u8* y, i64 count) {
    return dispatch([&](auto set) { return runs_differ<ByValue>(set, x, y, count / 2); });
  };
  if (a.rows_start_on_bytes() && b.rows_start_on_bytes() && (a.cols >= square || a.rows == 1)) {
    for (i64 row = 0; row < a.rows; ++row) {
      for (i64 col = 0; col < a.cols; col += 16 * capacity) {  // in pieces, to stop soon after a difference
        if (compare_runs(a.at(row, col).bytes, b.at(row, col).bytes, smaller(a.cols - col, 16 * capacity))) return true;
      }
    }
    if (a.cols % 2 == 0) return false;
    a = a.part({0, a.cols - 1, a.rows, 1});
    b = b.part({0, b.cols - 1, b.rows, 1});
  }
  const i64 rows = a.has_dense_rows() && b.has_dense_rows() && a.cols >= square ? 1 : smaller(a.rows, square);
  bool differ = false;
  for_each_tile(a.rows, a.cols, {rows, capacity / rows & -square}, [&](const tile& area) {
    if (differ) return;
    const i64 pitch = pad_to(area.cols, 2);
    const auto is_run = [&](const matrix_ref<Code>& m) {
      return m.is_dense() && !m.start.is_mid_byte() && m.cols == pitch;
    };
    staged_tile<Code, capacity> x(a.part(area), pitch, is_run(a.part(area)));
    staged_tile<Code, capacity> y(b.part(area), pitch, is_run(b.part(area)));
    differ = compare_runs(x.bytes(), y.bytes(), area.rows * pitch);
  });
  return differ;
}

template <bool ByValue, class A, class B, int Rank>
comparison compare(const view<A, Rank>& a, const view<B, Rank>& b) noexcept {
  const status checked = check_comparison(a, b);
  if (!checked.ok() || a.empty()) return {checked, true};
  auto path = make_walk(a, b, false);
  if (!path.has_dense_rows()) path.arrange_transpose();
  std::atomic<bool> differ{false};
  for_each_part(path.count_from(2), path.axes[1].extent, path.axes[0].extent, [&](i64 index, const tile& part) {
    const offsets at = path.position(2, index);
    if (!differ.load(std::memory_order_relaxed) &&
        matrices_differ<ByValue>(path.matrix_at(start_of<const A>(a) + at.source, &offsets::source).part(part),
                                 path.matrix_at(start_of<const B>(b) + at.target, &offsets::target).part(part))) {
      differ.store(true, std::memory_order_relaxed);
    }
  });
  return {checked, !differ.load(std::memory_order_relaxed)};
}

}  // namespace
}  // namespace detail

/// Whether two FP4 arrays have equal values, so that -0 equals 0.
template <detail::array_operand A, detail::array_operand B>
static comparison equal(const A& a, const B& b) noexcept {
  return detail::compare<true>(detail::view_of(a), detail::view_of(b));
}

/// Whether two FP4 arrays have the same codes.
template <detail::array_operand A, detail::array_operand B>
static comparison same_bits(const A& a, const B& b) noexcept {
  return detail::compare<false>(detail::view_of(a), detail::view_of(b));
}

}  // namespace FP4_NAMESPACE
