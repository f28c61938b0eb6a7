// What the kernels of quantize and dequantize are told of their tensors.
#pragma once

#include "fp4/gpu/teams.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// The rows after which both scale layouts repeat, and so does the alignment of any row.
inline constexpr int period_rows = 128;

inline constexpr int max_rounds = 8;

/// More rounds spread a thread's set-up more thinly, as long as `ctas` remain to fill any GPU.
inline u32 rounds_for(i64 block_count, i64 ctas) noexcept {
  return static_cast<u32>(smaller<i64>(max_rounds, 1 + block_count / (ctas * cta_threads)));
}

/// A stack of matrices, with none of a view's checks.
template <class T>
struct matrices {
  place<T> start;
  dims<3> strides;

  template <class Element>
  explicit matrices(const view<Element, 3>& stack) noexcept : start(start_of<T>(stack)) {
    // The stride of an extent of 1 means nothing, so it gets the value that suits the kernels best.
    for (int d = 0; d < 3; ++d) strides[d] = stack.extent(d) > 1 ? stack.stride(d) : d == 2 ? 1 : 0;
  }

  [[nodiscard]] FP4_HOST_DEVICE bool has_runs() const noexcept { return strides[2] == 1; }

  /// The most nibbles by which a row starts beyond a unit of `Nibbles`.
  template <int Nibbles>
  [[nodiscard]] int lead() const noexcept {
    return largest_lead<Nibbles>(start, strides[0] | strides[1]);
  }

  /// A row of matrix `blockIdx.y`.
  [[nodiscard]] __device__ FP4_INLINE place<T> row(i64 index) const noexcept {
    return start + (blockIdx.y * strides[0] + index * strides[1]);
  }

  [[nodiscard]] __device__ FP4_INLINE spot<T> at(i64 index, i64 col, i64 cols) const noexcept {
    return spot<T>::in_row(row(index), col, cols, strides[2]);
  }

  [[nodiscard]] FP4_HOST_DEVICE i64 bytes_per_period() const noexcept {
    return period_rows / 2 * nibbles_of<T> * strides[1];
  }
};

/// Values, and their blocks. `Wide` is const for quantize, and `Code` for dequantize.
template <class Scheme, class Wide, class Code>
struct block_job {
  static constexpr int size = Scheme::block_size;
  using wide = Wide;
  using code = Code;
  using scale_type = const_like<Code, typename Scheme::scale_type>;

  matrices<Wide> values;
  matrices<Code> codes;
  scale_grid<scale_type> grid;
  i64 scales_per_matrix;
  const tensor_scale* globals;
  i64 matrix_count;
  i64 rows;
  i64 cols;

  /// For a stack that is not empty, of no more matrices than a grid has rows.
  template <class T>
  block_job(const view<T, 3>& plain, const scaled_view<Scheme, Code, 3>& scaled) noexcept
      : values(plain),
        codes(scaled.qdata()),
        grid(scaled[0].grid()),
        scales_per_matrix(scaled[0].shared_scales().size()),
        globals(scaled.tensor_scales().const_data_ptr()),
        matrix_count(scaled.extent(0)),
        rows(scaled.rows()),
        cols(scaled.cols()) {}

  [[nodiscard]] i64 blocks_per_row() const noexcept { return block_count<Scheme>(cols); }
  [[nodiscard]] i64 scales_per_period() const noexcept { return scale_offset(period_rows, 0, grid.pitch, grid.layout); }

  /// A scale of matrix `blockIdx.y`.
  [[nodiscard]] __device__ FP4_INLINE scale_type* scale_at(i64 row, i64 block) const noexcept {
    return &grid(row, block) + blockIdx.y * scales_per_matrix;
  }

  /// The row-major index in the stack of an element of matrix `blockIdx.y`.
  [[nodiscard]] __device__ FP4_INLINE i64 index_at(i64 row, i64 col) const noexcept {
    return (blockIdx.y * rows + row) * cols + col;
  }
};

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
