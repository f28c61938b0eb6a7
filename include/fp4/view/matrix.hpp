// Matrices and tiles as the bulk operations see them, once the arguments have been checked.
#pragma once

#include "fp4/view/view.hpp"

namespace FP4_NAMESPACE::detail {

/// A rectangle of a matrix's elements.
struct tile {
  i64 top;
  i64 left;
  i64 rows;
  i64 cols;
};

/// Addresses at which a writer has both halves of each byte to itself.
struct owned_bytes {
  u64 begin = 0;
  u64 end = ~u64{0};

  [[nodiscard]] FP4_HOST_DEVICE bool has(const u8* byte) const noexcept {
    return address_of(byte) >= begin && address_of(byte) < end;
  }
};

template <class T>
struct matrix_ref {
  place<T> start;
  i64 rows;
  i64 cols;
  i64 row_stride;
  i64 col_stride;
  owned_bytes owned{};

  [[nodiscard]] FP4_HOST_DEVICE place<T> at(i64 row, i64 col) const noexcept {
    return start + (row * row_stride + col * col_stride);
  }
  [[nodiscard]] FP4_HOST_DEVICE matrix_ref part(const tile& area) const noexcept {
    return {at(area.top, area.left), area.rows, area.cols, row_stride, col_stride, owned};
  }
  [[nodiscard]] FP4_HOST_DEVICE matrix_ref transposed() const noexcept {
    return {start, cols, rows, col_stride, row_stride, owned};
  }
  /// The same memory, as another type of the same size.
  template <class Lane>
  [[nodiscard]] FP4_HOST_DEVICE matrix_ref<Lane> as() const noexcept {
    return {{start.bytes, start.nibble}, rows, cols, row_stride, col_stride, owned};
  }

  /// Whether the elements of each row are contiguous, and whether those of all rows are.
  [[nodiscard]] FP4_HOST_DEVICE bool has_dense_rows() const noexcept { return col_stride == 1 || cols == 1; }
  [[nodiscard]] FP4_HOST_DEVICE bool is_dense() const noexcept {
    return has_dense_rows() && (row_stride == cols || rows == 1);
  }
  /// Whether each row is contiguous, and starts on a byte.
  [[nodiscard]] FP4_HOST_DEVICE bool rows_start_on_bytes() const noexcept {
    return has_dense_rows() && !start.is_mid_byte() && (rows == 1 || !at(1, 0).is_mid_byte());
  }

  /// This matrix for one thread to write, while others may write any element outside it.
  [[nodiscard]] FP4_HOST_DEVICE matrix_ref claimed() const noexcept {
    matrix_ref result = *this;
    if constexpr (is_packed<T>) {
      if (is_dense() || transposed().is_dense()) {
        result.owned = {address_of((start + 1).bytes), address_of((start + rows * cols).bytes)};
      } else if (!(rows_start_on_bytes() && cols % 2 == 0) && !(transposed().rows_start_on_bytes() && rows % 2 == 0)) {
        result.owned = {0, 0};
      }
    }
    return result;
  }
};

/// A matrix, or one of a stack, as `Lane`s.
template <class Lane, class T, int Rank>
FP4_HOST_DEVICE matrix_ref<Lane> matrix_of(const view<T, Rank>& v, i64 index = 0) noexcept {
  // The stride of an extent of 1 means nothing, so it gets the value that suits the loops best.
  const i64 rows = v.extent(Rank - 2);
  const i64 cols = v.extent(Rank - 1);
  return {start_of<Lane>(v) + (Rank == 3 ? index * v.stride(0) : 0), rows, cols, rows > 1 ? v.stride(Rank - 2) : 0,
          cols > 1 ? v.stride(Rank - 1) : 1};
}

}  // namespace FP4_NAMESPACE::detail
