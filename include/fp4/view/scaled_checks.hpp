// The argument checks of operations on block-scaled tensors, for the CPU and the GPU alike.
#pragma once

#include "fp4/view/checks.hpp"
#include "fp4/view/grouped_view.hpp"
#include "fp4/view/options.hpp"
#include "fp4/view/prepacked_view.hpp"

namespace FP4_NAMESPACE::detail {

template <class Scaled, class T, int Rank>
FP4_COLD bool overlaps_strided_scales(const Scaled tensor, const view<T, Rank> other) noexcept {
  return overlap(tensor.strided_scales(), other);
}

/// Scales that are a plain buffer are mostly cleared by that alone, which is quicker.
template <class Scaled, class T, int Rank>
FP4_HOST_DEVICE bool touches_scales(const Scaled& tensor, const view<T, Rank>& other) noexcept {
  const auto buffer = tensor.shared_scales();
  return (buffer.empty() || overlap(buffer, other)) && overlaps_strided_scales(tensor, other);
}

template <class Scaled, class T, int Rank>
FP4_HOST_DEVICE bool touches(const Scaled& tensor, const view<T, Rank>& other) noexcept {
  return overlap(tensor.qdata(), other) || touches_scales(tensor, other) || overlap(tensor.tensor_scales(), other);
}

template <class Scaled>
FP4_COLD bool repeats_a_scale(const Scaled tensor) noexcept {
  return tensor.rows_share_scales() || overlaps_itself(tensor.strided_scales());
}

template <class T>
concept prepacked = requires(T weights) { weights.bytes(); };

template <prepacked Weights, class T, int Rank>
FP4_HOST_DEVICE bool touches(const Weights& weights, const view<T, Rank>& other) noexcept {
  return overlap(weights.bytes(), other) || overlap(weights.tensor_scales(), other);
}

/// Whether a tensor is whole, and has a tensor scale to read or write. A default-constructed one has none.
template <class Scaled>
FP4_HOST_DEVICE constexpr status check_tensor(const Scaled& tensor) noexcept {
  const bool complete = !Scaled::scheme::has_tensor_scale || tensor.tensor_scales().size() == tensor.matrix_count();
  return first_failure(tensor.validity(), complete ? status{} : describe(fault::no_tensor_scale));
}

template <class Scaled>
FP4_HOST_DEVICE status check_scaled_target(const Scaled& tensor) noexcept {
  const bool apart = !touches_scales(tensor, tensor.qdata()) && !overlap(tensor.qdata(), tensor.tensor_scales()) &&
                     !touches_scales(tensor, tensor.tensor_scales());
  return first_failure(
      check_tensor(tensor), check_target(tensor.qdata()),
      require(!tensor.shared_scales().empty() || !repeats_a_scale(tensor),
              "blocks of the target share a scale, so it can only be read"),
      require(apart, "the target overlaps itself: its codes, block scales and tensor scale must lie apart"));
}

FP4_HOST_DEVICE constexpr status check_tensor_scale(tensor_scale global) noexcept {
  return first_failure(
      require(!is_unset(global),
              "the tensor scale is zero, so not set; assign it, or call find_tensor_scale with the whole source"),
      require(global.is_valid(), "invalid tensor scale: it must be positive and finite"));
}

/// Reads the tensor scales, so it is only for memory on the host.
template <class Scale>
FP4_HOST_DEVICE status check_tensor_scales(const view<Scale, 1>& globals) noexcept {
  status outcome;
  for (i64 i = 0; i < globals.size() && outcome.ok(); ++i) outcome = check_tensor_scale(globals[i]);
  return outcome;
}

template <class T, int Rank>
FP4_HOST_DEVICE status check_amax(const view<T, Rank>& source, float* result) noexcept {
  check_block_element<T>();
  const view<float, 1> answer(result, {1});
  return first_failure(source.validity(), answer.validity(), check_apart(source, answer));
}

template <class Scaled, class Scheme, class Element, int Rank>
FP4_HOST_DEVICE bool touches(const Scaled& tensor, const scaled_view<Scheme, Element, Rank>& other) noexcept {
  // Two tensors may have the very same tensor scales, as the shards of one do.
  return touches(tensor, other.qdata()) || touches(tensor, other.strided_scales()) ||
         (!is_in_place(tensor.tensor_scales(), other.tensor_scales()) && touches(tensor, other.tensor_scales()));
}

FP4_HOST_DEVICE constexpr status check_whole_blocks(i64 cols, int block_size) noexcept {
  return require(cols % block_size == 0, "a Hadamard transform needs rows of whole blocks; pad them with zeros");
}

/// `source` is a view of values, or a tensor.
template <class Options, class Source, class Scaled>
FP4_HOST_DEVICE status check_quantize(const Source& source, const Scaled& target, bool finds_scale) noexcept {
  static_assert(!is_const<typename Scaled::scale_type>,
                "the target is a const view; the source comes first and the target second");
  if constexpr (!requires { typename Source::scheme; }) check_block_element<typename Source::element_type>();
  return first_failure(check_same_shape(source, target), check_scaled_target(target),
                       refuse_overlap(touches(target, source)),
                       Options::rotates ? check_whole_blocks(target.cols(), Scaled::scheme::block_size) : status{},
                       require(!(finds_scale && target.is_window()),
                               "a slice shares its tensor scale with the rest of the matrix; call find_tensor_scale on "
                               "the whole, and then quantize_with_scale"));
}

template <class Options, class Source, class Target>
FP4_HOST_DEVICE status check_requantize(const Source& source, const Target& target, bool finds_scale) noexcept {
  static_assert(is_same<Options, quantize_options<recipe::standard_t, to_nearest_t>>,
                "a block-scaled source takes no recipe or other option; dequantize it first to use one");
  return first_failure(check_tensor(source), check_quantize<Options>(source, target, finds_scale));
}

template <class Options, class T, int Rank, class First, class Second>
FP4_HOST_DEVICE status check_quantize_both(const view<T, Rank>& source, const First& by_rows, const Second& by_columns,
                                           bool finds_scale) noexcept {
  static_assert(is_same<First, Second>, "the two targets of quantize_both are mutable tensors of one scheme and rank");
  // Given tensor scales may be the very same; found ones are written for each.
  const bool apart =
      !touches(by_rows, by_columns) && !(finds_scale && overlap(by_rows.tensor_scales(), by_columns.tensor_scales()));
  return first_failure(check_quantize<typename Options::without_hadamard_t>(source, by_rows, finds_scale),
                       check_quantize<Options>(source.transpose(Rank - 2, Rank - 1), by_columns, finds_scale),
                       require(apart, "the two targets overlap"));
}

template <int Size, class From, class To, int Rank>
FP4_HOST_DEVICE status check_rotate(const view<From, Rank>& source, const view<To, Rank>& target) noexcept {
  check_block_element<From>();
  check_block_element<To>();
  static_assert(Size == 16 || Size == 32, "a Hadamard transform spans a block of 16 or 32 elements");
  static_assert(Rank <= 3, "rotate takes up to three dimensions; reshape the views");
  const bool in_place = sizeof(From) == sizeof(To) &&
                        static_cast<const void*>(source.const_data_ptr()) == target.const_data_ptr() &&
                        source.strides() == target.strides();
  return first_failure(check_same_shape(source, target), check_target(target),
                       in_place ? status{} : check_apart(source, target),
                       check_whole_blocks(target.extent(Rank - 1), Size));
}

/// The offsets themselves are left to the back end.
template <class Options, class T, class Scheme>
FP4_HOST_DEVICE status check_quantize_groups(const view<T, 2>& source, const grouped_view<Scheme>& target) noexcept {
  check_block_element<T>();
  static_assert(!Options::rotates && !Options::has_squares,
                "groups take no hadamard or square_blocks; rotate the source first");
  const auto meets_target = [&](const auto& other) {
    return overlap(target.qdata(), other) || overlap(target.scales(), other) || overlap(target.tensor_scales(), other);
  };
  const bool apart = !overlap(target.qdata(), target.scales()) && !overlap(target.qdata(), target.tensor_scales()) &&
                     !overlap(target.scales(), target.tensor_scales()) && !meets_target(target.offset_bytes());
  return first_failure(check_same_shape(source, target), check_target(target.qdata()),
                       refuse_overlap(meets_target(source)),
                       require(apart, "the target overlaps itself: its codes, scales and offsets must lie apart"));
}

template <class Scaled, class T, int Rank>
FP4_HOST_DEVICE status check_dequantize(const Scaled& source, const view<T, Rank>& target) noexcept {
  check_block_element<T>();
  return first_failure(check_same_shape(source, target), check_tensor(source), check_target(target),
                       refuse_overlap(touches(source, target)));
}

/// Whether two tensors are slices of one, which share a buffer of tiled scales but no byte of it if their codes lie
/// apart.
template <class A, class B>
FP4_HOST_DEVICE bool share_scales(const A& a, const B& b) noexcept {
  return a.is_window() && b.is_window() && a.layout() == b.layout() && tile_of(a.layout()).is_padded() &&
         a.strided_scales().const_data_ptr() == b.strided_scales().const_data_ptr();
}

template <class Source, class Target>
FP4_HOST_DEVICE status check_keeps_shared_scale(const Source& source, const Target& target) noexcept {
  return require(is_in_place(source.tensor_scales(), target.tensor_scales()) || !target.is_window(),
                 "a slice shares its tensor scale with the rest of the matrix; copy into it only from a view with the "
                 "same tensor scale pointer");
}

template <class Source, class Target>
FP4_HOST_DEVICE status check_scaled_copy(const Source& source, const Target& target) noexcept {
  static_assert(is_same<typename Source::scheme, typename Target::scheme>,
                "fp4::copy keeps the scheme; quantize changes it");
  // The two may have the very same codes, which converts only the scale layout, or the very same tensor scales.
  const bool same_global = is_in_place(source.tensor_scales(), target.tensor_scales());
  const bool scales_apart = share_scales(source, target) ? !overlap(source.qdata(), target.qdata())
                                                         : !touches(source, target.strided_scales());
  const bool apart = scales_apart && !overlap(source.strided_scales(), target.qdata()) &&
                     !overlap(source.tensor_scales(), target.qdata()) &&
                     (same_global || !touches(source, target.tensor_scales()));
  return first_failure(check_elementwise_or_in_place(source.qdata(), target.qdata()), check_tensor(source),
                       check_scaled_target(target), refuse_overlap(!apart), check_keeps_shared_scale(source, target));
}

/// For a copy in either direction.
template <class Scaled, class Prepacked>
FP4_HOST_DEVICE status check_prepacked_copy(const Scaled& tensor, const Prepacked& prepacked) noexcept {
  const bool apart =
      !touches(tensor, prepacked.bytes()) && !overlap(prepacked.bytes(), prepacked.tensor_scales()) &&
      (is_in_place(tensor.tensor_scales(), prepacked.tensor_scales()) || !touches(tensor, prepacked.tensor_scales()));
  return first_failure(check_same_shape(tensor, prepacked), check_tensor(tensor), check_tensor(prepacked),
                       refuse_overlap(!apart));
}

template <class Scaled, class In, class Out, int Rank>
FP4_HOST_DEVICE status check_matvec(const Scaled& weights, const view<In, Rank>& in,
                                    const view<Out, Rank>& out) noexcept {
  check_block_element<In>();
  check_block_element<Out>();
  bool fits = in.extent(Rank - 1) == weights.cols() && out.extent(Rank - 1) == weights.rows();
  for (int d = 0; d < Rank - 1; ++d) fits &= in.extent(d) == out.extent(d);
  return first_failure(check_tensor(weights), in.validity(), check_target(out),
                       require(fits,
                               "mismatched shapes: the input needs an element for each column, the result one for each "
                               "row, and their other extents must agree"),
                       refuse_overlap(touches(weights, out) || overlap(in, out)));
}

/// The indices themselves are left to the back end.
template <class Stack, class In, class Out, int Rank, class Index, int IndexRank>
FP4_HOST_DEVICE status check_routed_matvec(const Stack& weights, const view<In, Rank>& in, const view<Out, Rank>& out,
                                           const routing<Index, IndexRank>& route) noexcept {
  static_assert(Stack::rank() == 3, "fp4::routing chooses among the matrices of a stack");
  static_assert((Rank == 2 || Rank == 3) && IndexRank == Rank - 1,
                "with fp4::routing the batch has one or two dimensions, and so have the indices");
  bool fits = true;
  for (int d = 0; d < IndexRank; ++d) fits &= route.experts.extent(d) == out.extent(d);
  return first_failure(check_matvec(weights, in, out), route.experts.validity(),
                       require(fits, "mismatched shapes: the routing needs an index for each vector"),
                       check_apart(route.experts, out));
}

/// Calls `multiply(in, out)`, which returns a status, with batches of vectors as the rows of matrices. All dimensions
/// but the last count as the batch, and are joined where their strides allow. `out` is not empty.
FP4_MAY_CALL_HOST
template <class In, class Out, int Rank, class Multiply>
FP4_HOST_DEVICE status for_each_batch(const view<In, Rank>& in, const view<Out, Rank>& out,
                                      const Multiply& multiply) noexcept {
  if constexpr (Rank <= 2) {
    return multiply(with_rank<2>(in), with_rank<2>(out));
  } else {
    const i64 batch = out.size() / out.extent(Rank - 1);
    const auto all_in = in.reshape({batch, in.extent(Rank - 1)});
    const auto all_out = out.reshape({batch, out.extent(Rank - 1)});
    if (all_in.validity().ok() && all_out.validity().ok()) return multiply(all_in, all_out);
    status outcome;
    for (i64 i = 0; i < out.extent(0) && outcome.ok(); ++i) outcome = for_each_batch(in[i], out[i], multiply);
    return outcome;
  }
}

}  // namespace FP4_NAMESPACE::detail
