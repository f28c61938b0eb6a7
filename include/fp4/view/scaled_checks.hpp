// The argument checks of operations on block-scaled tensors, for the CPU and the GPU alike.
#pragma once

#include "fp4/view/scaled_view.hpp"

FP4_BEGIN_NAMESPACE

namespace detail {

template <class Scaled, class T, int Rank>
FP4_HOST_DEVICE bool touches(const Scaled& tensor, const view<T, Rank>& other) noexcept {
  return overlap(tensor.qdata(), other) || overlap(tensor.scales(), other) || overlap(tensor.tensor_scales(), other);
}

/// Whether a tensor is whole, and has a tensor scale to read or write. A default-constructed one has none.
template <class Scaled>
FP4_HOST_DEVICE constexpr status check_tensor(const Scaled& tensor) noexcept {
  const bool complete = !Scaled::scheme::has_tensor_scale || tensor.tensor_scales().size() == tensor.matrix_count();
  return first_failure(tensor.validity(), complete ? status{} : describe(fault::no_tensor_scale));
}

template <class Scaled>
FP4_HOST_DEVICE status check_scaled_target(const Scaled& tensor) noexcept {
  const bool apart = !overlap(tensor.qdata(), tensor.scales()) && !overlap(tensor.qdata(), tensor.tensor_scales()) &&
                     !overlap(tensor.scales(), tensor.tensor_scales());
  return first_failure(
      check_tensor(tensor), check_target(tensor.qdata()),
      require(apart, "the target overlaps itself: its codes, block scales and tensor scale must lie apart"));
}

/// Reads the tensor scales, so it is only for memory on the host.
template <class Scaled>
FP4_HOST_DEVICE status check_tensor_scales(const Scaled& tensor) noexcept {
  for (const tensor_scale& global : tensor.tensor_scales()) {
    if (!global.is_valid()) return status::failure("invalid tensor scale: it must be positive and finite");
  }
  return {};
}

template <class Rounding, class T, int Rank, class Scaled>
FP4_HOST_DEVICE status check_quantize(const view<T, Rank>& source, const Scaled& target, bool finds_scale) noexcept {
  static_assert(is_same<Rounding, to_nearest_t> || is_seeded<Rounding>,
                "blocks round to nearest, or by a fp4::stochastic_seed");
  check_block_element<T>();
  return first_failure(check_same_shape(source, target), check_scaled_target(target),
                       refuse_overlap(touches(target, source)),
                       require(!(finds_scale && Scaled::scheme::has_tensor_scale && target.is_window()),
                               "a slice shares its tensor scale with the rest of the matrix; use quantize_with_scale"));
}

template <class Scaled, class T, int Rank>
FP4_HOST_DEVICE status check_dequantize(const Scaled& source, const view<T, Rank>& target) noexcept {
  check_block_element<T>();
  return first_failure(check_same_shape(source, target), check_tensor(source), check_target(target),
                       refuse_overlap(touches(source, target)));
}

/// Whether two tensors are slices of one, which share their scale buffer but no byte of it if their codes lie apart.
template <class A, class B>
FP4_HOST_DEVICE bool share_scales(const A& a, const B& b) noexcept {
  return a.is_window() && b.is_window() && a.layout() == b.layout() &&
         a.scales().const_data_ptr() == b.scales().const_data_ptr();
}

template <class Source, class Target>
FP4_HOST_DEVICE status check_scaled_copy(const Source& source, const Target& target) noexcept {
  static_assert(is_same<typename Source::scheme, typename Target::scheme>,
                "fp4::copy keeps the scheme; dequantize and quantize to change it");
  // The two may have the very same codes, which converts only the scale layout, or the very same tensor scales.
  const bool same_global = is_in_place(source.tensor_scales(), target.tensor_scales());
  const bool scales_apart =
      share_scales(source, target) ? !overlap(source.qdata(), target.qdata()) : !touches(source, target.scales());
  const bool apart = scales_apart && !overlap(source.scales(), target.qdata()) &&
                     !overlap(source.tensor_scales(), target.qdata()) &&
                     (same_global || !touches(source, target.tensor_scales()));
  return first_failure(check_elementwise_or_in_place(source.qdata(), target.qdata()), check_tensor(source),
                       check_scaled_target(target), refuse_overlap(!apart),
                       require(same_global || !target.is_window(),
                               "a slice shares its tensor scale with the rest of the matrix; copy into it only from a "
                               "view with the same tensor scale pointer"));
}

template <class Scaled, class In, class Out, int Rank>
FP4_HOST_DEVICE status check_matvec(const Scaled& weights, const view<In, Rank>& in,
                                    const view<Out, Rank>& out) noexcept {
  check_block_element<In>();
  check_block_element<Out>();
  static_assert(Scaled::rank() == 2, "matvec takes one matrix; choose it from the stack with []");
  static_assert(Rank <= 2, "matvec takes a vector, or a batch of vectors as the rows of a matrix");
  const bool fits = in.extent(Rank - 1) == weights.cols() && out.extent(Rank - 1) == weights.rows() &&
                    (Rank == 1 || in.extent(0) == out.extent(0));
  return first_failure(
      check_tensor(weights), in.validity(), check_target(out),
      require(fits, "mismatched shapes: the input needs an element for each column, and the result one for each row"),
      refuse_overlap(touches(weights, out) || overlap(in, out)));
}

}  // namespace detail
FP4_END_NAMESPACE
