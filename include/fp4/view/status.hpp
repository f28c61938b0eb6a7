// status: the outcome of a bulk operation.
#pragma once

#include "fp4/detail/traits.hpp"

namespace FP4_NAMESPACE {

/// Success, or the reason why nothing was written.
class [[nodiscard]] status {
 public:
  FP4_INLINE constexpr status() noexcept = default;

  /// `cause` must outlive the status, as a string literal does.
  FP4_HOST_DEVICE static constexpr status failure(const char* cause) noexcept {
    status result;
    result.cause_ = cause;
    return result;
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr bool ok() const noexcept { return cause_ == nullptr; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr const char* message() const noexcept { return ok() ? "ok" : cause_; }

 private:
  const char* cause_ = nullptr;
};

/// The answer of a comparison of arrays. It is true, and ok, only if they are equal; otherwise its message says whether
/// they differ or why they could not be compared.
class [[nodiscard]] comparison : public status {
 public:
  FP4_HOST_DEVICE constexpr comparison(status checked, bool equal) noexcept
      : status(checked.ok() && !equal ? failure("the arrays differ") : checked), differ_(checked.ok() && !equal) {}

  FP4_HOST_DEVICE constexpr explicit operator bool() const noexcept { return ok(); }
  /// Whether they were compared and are not equal. After an error this is false too.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool differ() const noexcept { return differ_; }

 private:
  bool differ_;
};

namespace detail {

FP4_HOST_DEVICE constexpr status require(bool condition, const char* cause) noexcept {
  return condition ? status{} : status::failure(cause);
}

/// The first failure among the arguments, which are all evaluated.
template <class... More>
FP4_HOST_DEVICE constexpr status first_failure(status first, More... more) noexcept {
  ((first = first.ok() ? more : first), ...);
  return first;
}

/// What is wrong with a view. It is a number rather than a message so that it means the same on the host and a GPU.
enum class fault : u8 {
  none,
  null_pointer,
  negative_extent,
  too_large,
  bad_dimension,
  bad_slice,
  bad_index,
  bad_reshape,
  strided_reshape,
  scale_count,
  scale_shape,
  strided_scales,
  no_tensor_scale,
  tensor_scale_count,
  scales_of_shard,
  split_block,
  bad_offsets,
  bad_layout,
};

FP4_COLD constexpr status name_fault(fault problem) noexcept {
  // clang-format off
  switch (problem) {
    case fault::none: return {};
    case fault::null_pointer: return status::failure("null pointer in a view of non-zero size");
    case fault::negative_extent: return status::failure("negative extent in a view");
    case fault::too_large: return status::failure("the extents or strides of a view overflow 64-bit addresses");
    case fault::bad_dimension: return status::failure("dimension out of range for the rank of a view");
    case fault::bad_slice: return status::failure("slice out of range: it needs 0 <= begin <= end <= extent and a step above 0");
    case fault::bad_index: return status::failure("index out of range in select");
    case fault::bad_reshape: return status::failure("reshape to a shape with another number of elements");
    case fault::strided_reshape: return status::failure("reshape across dimensions that are not contiguous; copy the view first");
    case fault::scale_count: return status::failure("the scale buffer has the wrong size for the shape and layout; see fp4::scale_count");
    case fault::scale_shape: return status::failure("the scales have the wrong size: for codes of R rows and B blocks they are R x B, that padded to multiples of 128 x 4, or one row for each block size of rows");
    case fault::strided_scales: return status::failure("the tiled scales of a matrix must be contiguous; only row-major ones take strides");
    case fault::no_tensor_scale: return status::failure("missing tensor scale: the scheme needs one, but the pointer is null");
    case fault::tensor_scale_count: return status::failure("the scheme needs a contiguous view of one tensor scale for each matrix");
    case fault::scales_of_shard: return status::failure("these scales are strided, or a shard's, and so not a buffer of their own; use grid(), or clone the shard or tensor");
    case fault::split_block: return status::failure("the slice splits a block: columns are cut only at multiples of the block size");
    case fault::bad_offsets: return status::failure("offsets out of range: they must not fall, and must lie from 0 to the number of rows");
    case fault::bad_layout: break;
  }
  // clang-format on
  return status::failure("unknown scale layout");
}

FP4_HOST_DEVICE constexpr status describe(fault problem) noexcept {
  return problem == fault::none ? status{} : name_fault(problem);
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
