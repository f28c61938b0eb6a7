// What the kernels of block operations are told of their tensors. Each row of the grid has one matrix.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/scaled_checks.hpp"
#include "fp4/warp/tile.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// A thread takes up to this many tiles, one in each "round".
inline constexpr int max_rounds = 8;

/// More rounds spread a thread's set-up more thinly, as long as `ctas` remain to fill any GPU.
inline u32 rounds_for(i64 block_count, i64 ctas) noexcept {
  return static_cast<u32>(smaller<i64>(max_rounds, 1 + block_count / (ctas * cta_threads)));
}

template <class T>
struct stack_ref {
  matrix_ref<T> first;
  i64 matrix_stride;

  template <class Element>
  explicit stack_ref(const view<Element, 3>& stack) noexcept
      : first(matrix_of<T>(stack)), matrix_stride(stack.extent(0) > 1 ? stack.stride(0) : 0) {}

  /// The most bits by which a row starts beyond a chunk of `N` elements.
  template <int N>
  [[nodiscard]] int lead() const noexcept {
    return largest_lead<chunk_bits<T, N>>(first.start, matrix_stride | first.row_stride);
  }

  /// A row of this thread's matrix, and those below it.
  [[nodiscard]] FP4_DEVICE matrix_ref<T> from_row(i64 row) const noexcept {
    return {first.start + (grid_row() * matrix_stride + row * first.row_stride), first.rows - row, first.cols,
            first.row_stride, first.col_stride};
  }
};

/// Values, and their blocks. `Value` is const for quantize, and `Code` for dequantize.
template <class Scheme, class Value, class Code>
struct block_job {
  static constexpr int size = Scheme::block_size;
  static constexpr bool quantizes = is_const<Value>;
  using scheme = Scheme;
  using value = Value;
  using code = Code;
  using scale_type = const_like<Code, typename Scheme::scale_type>;

  stack_ref<Value> values;
  stack_ref<Code> codes;
  scale_grid<scale_type> grid;
  i64 scale_matrix_stride;
  const tensor_scale* globals;
  bool globals_by_row;  ///< Whether it is a `stack_of_rows`, joined.
  i64 matrix_count;
  i64 rows;
  i64 cols;

  /// For a stack that is not empty, of no more matrices than a grid has rows.
  template <class T>
  block_job(const view<T, 3>& plain, const scaled_view<Scheme, Code, 3>& scaled, bool joined) noexcept
      : values(plain),
        codes(scaled.qdata()),
        grid(scaled[0].grid()),
        scale_matrix_stride(scaled.strided_scales().stride(0)),
        globals(scaled.tensor_scales().const_data_ptr()),
        globals_by_row(Scheme::has_tensor_scale && joined),
        matrix_count(scaled.extent(0)),
        rows(scaled.rows()),
        cols(scaled.cols()) {}

  [[nodiscard]] i64 blocks_per_row() const noexcept { return block_count<Scheme>(cols); }
  [[nodiscard]] i64 scales_per_period() const noexcept { return grid.offset_of(period_rows, 0); }

  [[nodiscard]] FP4_DEVICE scale_type* scale_at(i64 row, i64 block) const noexcept {
    return &grid(row, block) + grid_row() * scale_matrix_stride;
  }

  /// The row-major index of an element in the stack.
  [[nodiscard]] FP4_DEVICE i64 index_at(i64 row, i64 col) const noexcept {
    return (grid_row() * rows + row) * cols + col;
  }

  /// The warp's stage, which its values and its codes use in turn.
  [[nodiscard]] FP4_DEVICE static warp::stage<Value, size>& own_stage() noexcept {
    FP4_SHARED warp::stage<Value, size> stages[cta_warps];
    return stages[warp_in_cta()];
  }
};

/// Calls `launch_some(values, blocks, first, joined)` with parts of two stacks that fit a grid, from matrix `first` on.
/// A `stack_of_rows` comes `joined`, as one matrix.
template <bool MayJoin = true, class T, class Scaled, class Launch>
status for_stacks(const view<T, 3>& values, const Scaled& blocks, Launch launch_some) noexcept {
  if (MayJoin && stack_of_rows::describes(blocks))
    return launch_some(values.transpose(0, 1), stack_of_rows::joined(blocks).as_stack(), 0, true);
  return for_matrices(blocks.extent(0), [&](i64 begin, i64 end) {
    return launch_some(values.slice(0, begin, end), blocks.slice(0, begin, end), begin, false);
  });
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
