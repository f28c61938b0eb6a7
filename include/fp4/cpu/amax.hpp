// The largest finite magnitude of an array on the CPU.
#pragma once

#include "fp4/cpu/copy_tile.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/scaled_checks.hpp"
#include "fp4/view/walk.hpp"

namespace FP4_NAMESPACE {

namespace detail {
namespace {

inline void raise_to(std::atomic<u32>& largest, u32 other) noexcept {
  for (u32 seen = largest.load(); seen < other && !largest.compare_exchange_weak(seen, other);) {
  }
}

template <class T>
FP4_NOINLINE float matrix_amax(matrix_ref<const T> matrix) noexcept {
  constexpr i64 capacity = 4096;
  if (matrix.rows == 0 || matrix.cols == 0) return 0;
  // The order does not matter, so rows go the way that memory does, and are joined if they can be.
  if (matrix.rows > 1 && (matrix.cols == 1 || absolute(matrix.row_stride) < absolute(matrix.col_stride)))
    matrix = matrix.transposed();
  if (matrix.is_dense()) matrix = {matrix.start, 1, matrix.rows * matrix.cols, 0, 1};
  const traffic hint = traffic::of(bytes_of<T>(matrix.rows * matrix.cols), 0);
  const bool in_place = matrix.has_dense_rows() && (matrix.cols >= 64 || matrix.rows == 1);
  const tile_shape shape =
      in_place ? tile_shape{1, matrix.cols} : tile_shape{larger<i64>(capacity / matrix.cols, 1), capacity};

  std::atomic<u32> result{0};
  for_each_part(1, matrix.rows, matrix.cols, [&](i64 /*index*/, const tile& part) {
    u32 largest = 0;
    for_each_tile(part.rows, part.cols, shape, [&](const tile& area) {
      staged_tile<const T, capacity> values(matrix.part(part).part(area), area.cols, in_place);
      largest = larger<u32>(largest, dispatch([&](auto set) {
                              return finite_amax<T>(set, values.bytes(), area.rows * area.cols, hint);
                            }));
    });
    raise_to(result, largest);
  });
  return cast<float>(from_bits<T>(result.load()));
}

template <class T, int Rank>
status view_amax(const view<T, Rank>& source, float* result) noexcept {
  using lane = lane_t<format_of<T>>;
  if (const status checked = check_amax(source, result); !checked.ok()) return checked;
  *result = 0;
  if (source.empty()) return {};
  const auto path = make_walk(source, source, false);
  for (i64 i = 0; i < path.count_from(2); ++i) {
    const auto start = start_of<const lane>(source) + path.position(2, i).source;
    *result = combine_amax(*result, matrix_amax(path.matrix_at(start, &offsets::source)));
  }
  return {};
}

}  // namespace
}  // namespace detail

/// Stores the largest finite magnitude of an array of float, half or bfloat16, or 0 if it has none. That is what
/// `from_amax` takes.
template <detail::array_operand Source>
static status amax(const Source& source, float* result) noexcept {
  return detail::view_amax(detail::view_of(source), result);
}

}  // namespace FP4_NAMESPACE
