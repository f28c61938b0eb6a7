// dims: the extents or strides of a view, and the arithmetic on them that must not overflow.
#pragma once

#include "fp4/view/status.hpp"

namespace FP4_NAMESPACE {

/// One number for each dimension, outermost first, from any integer types: `{rows, cols}`.
template <int Rank>
class dims {
  static_assert(Rank >= 1, "a view has at least one dimension");

 public:
  FP4_INLINE constexpr dims() noexcept = default;

  template <detail::integer... Integers>
    requires(sizeof...(Integers) == Rank)
  FP4_HOST_DEVICE constexpr dims(Integers... values) noexcept : values_{{static_cast<index_t>(values)...}} {}

  FP4_HOST_DEVICE constexpr index_t& operator[](int dimension) noexcept { return values_[dimension]; }
  FP4_HOST_DEVICE constexpr index_t operator[](int dimension) const noexcept { return values_[dimension]; }

  FP4_HOST_DEVICE friend constexpr bool operator==(const dims& a, const dims& b) noexcept {
    bool equal = true;
    FP4_ALWAYS_UNROLL
    for (int d = 0; d < Rank; ++d) equal &= a[d] == b[d];
    return equal;
  }

 private:
  detail::array<index_t, Rank> values_{};
};

namespace detail {

/// No view counts or spans more elements than this, so sums of a few offsets in nibbles fit 64 bits.
inline constexpr i64 max_elements = i64{1} << 56;

/// The product of two numbers that are not negative, or something above `max_elements` if it is.
FP4_HOST_DEVICE constexpr i64 capped_product(i64 a, i64 b) noexcept {
  const bool fits = ((a | b) >> 28) == 0 || b == 0 || a <= max_elements / b;
  return fits ? a * b : max_elements + 1;
}

FP4_HOST_DEVICE constexpr i64 absolute(i64 x) noexcept { return x < 0 ? -larger(x, -max_elements - 1) : x; }

template <int Rank>
FP4_HOST_DEVICE constexpr i64 element_count(const dims<Rank>& extents) noexcept {
  i64 count = larger<i64>(extents[0], 0);
  FP4_ALWAYS_UNROLL
  for (int d = 1; d < Rank; ++d) count = capped_product(count, larger<i64>(extents[d], 0));
  return count;
}

/// Row-major with no gaps, so FP4 rows of odd length share a byte.
template <int Rank>
FP4_HOST_DEVICE constexpr dims<Rank> dense_strides(const dims<Rank>& extents) noexcept {
  dims<Rank> strides;
  strides[Rank - 1] = 1;
  FP4_ALWAYS_UNROLL
  for (int d = Rank - 1; d > 0; --d) strides[d - 1] = capped_product(strides[d], larger<i64>(extents[d], 1));
  return strides;
}

template <int Rank>
FP4_HOST_DEVICE constexpr fault check_shape(const dims<Rank>& extents, const dims<Rank>& strides) noexcept {
  i64 span = 0;
  FP4_ALWAYS_UNROLL
  for (int d = 0; d < Rank; ++d) {
    if (extents[d] < 0) return fault::negative_extent;
    span += capped_product(larger<i64>(extents[d] - 1, 0), absolute(strides[d]));
  }
  const i64 count = element_count(extents);
  return count > max_elements || (count != 0 && span > max_elements) ? fault::too_large : fault::none;
}

/// From a valid shape of FP4 pairs, with the last dimension halved as PyTorch has it, to the shape of the numbers.
/// It fails unless the pairs of a row are contiguous.
template <int Rank>
FP4_HOST_DEVICE constexpr bool split_pairs(dims<Rank>& extents, dims<Rank>& strides) noexcept {
  if (element_count(extents) != 0 && extents[Rank - 1] > 1 && strides[Rank - 1] != 1) return false;
  for (int d = 0; d < Rank - 1; ++d) strides[d] = extents[d] > 1 && element_count(extents) != 0 ? 2 * strides[d] : 0;
  extents[Rank - 1] = 2 * smaller(extents[Rank - 1], max_elements);
  strides[Rank - 1] = 1;
  return true;
}

/// The reverse. It fails unless each row is whole, contiguous bytes.
template <int Rank>
FP4_HOST_DEVICE constexpr bool join_pairs(dims<Rank>& extents, dims<Rank>& strides) noexcept {
  bool whole = extents[Rank - 1] % 2 == 0 && (extents[Rank - 1] == 0 || strides[Rank - 1] == 1);
  for (int d = 0; d < Rank - 1; ++d) {
    whole &= extents[d] <= 1 || extents[Rank - 1] == 0 || strides[d] % 2 == 0;
    strides[d] /= 2;
  }
  extents[Rank - 1] /= 2;
  return whole;
}

/// Finds strides under which `extents` visits the same elements in the same order. The element counts are equal and
/// not zero.
template <int Rank, int OldRank>
FP4_HOST_DEVICE constexpr bool restride(const dims<OldRank>& old_extents, const dims<OldRank>& old_strides,
                                        const dims<Rank>& extents, dims<Rank>& strides) noexcept {
  // From the inside out, old dimensions join a run of `length` evenly spaced elements, which new ones use up.
  int old = OldRank;
  i64 length = 1;
  i64 stride = 1;
  for (int d = Rank - 1; d >= 0; --d) {
    while (length % extents[d] != 0) {
      if (old_extents[--old] == 1) continue;
      if (length == 1) stride = old_strides[old];
      if (old_strides[old] != stride * length) return false;
      length *= old_extents[old];
    }
    strides[d] = stride;
    stride *= extents[d];
    length /= extents[d];
  }
  return true;
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
