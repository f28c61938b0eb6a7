// The argument checks of element-wise operations, for the CPU and the GPU alike.
#pragma once

#include "fp4/view/overlap.hpp"

namespace FP4_NAMESPACE::detail {

template <class A, class B>
FP4_HOST_DEVICE constexpr status check_same_shape(const A& a, const B& b) noexcept {
  static_assert(A::rank() == B::rank(), "the views differ in rank; reshape one of them");
  return first_failure(a.validity(), b.validity(),
                       require(a.extents() == b.extents(), "mismatched shapes: the extents of the views differ"));
}

template <class T, int Rank>
FP4_HOST_DEVICE status check_target(const view<T, Rank>& target) noexcept {
  static_assert(!is_const<T>, "the target is a const view; the source comes first and the target second");
  return first_failure(
      target.validity(),
      require(!overlaps_itself(target), "the target overlaps itself: its strides give two elements one address"));
}

FP4_HOST_DEVICE constexpr status refuse_overlap(bool overlapping) noexcept {
  return require(!overlapping, "the target overlaps its source");
}

template <class Source, class Target>
FP4_HOST_DEVICE status check_apart(const Source& source, const Target& target) noexcept {
  return refuse_overlap(overlap(source, target));
}

template <class Source, class Target>
FP4_HOST_DEVICE status check_elementwise(const Source& source, const Target& target) noexcept {
  return first_failure(check_same_shape(source, target), check_target(target), check_apart(source, target));
}

template <class Source, class Target>
FP4_HOST_DEVICE bool is_in_place(const Source& source, const Target& target) noexcept {
  return source.const_data_ptr() == target.const_data_ptr() && source.offset() == target.offset() &&
         source.strides() == target.strides();
}

/// As `check_elementwise`, but the target may be the source itself.
template <class Source, class Target>
FP4_HOST_DEVICE status check_elementwise_or_in_place(const Source& source, const Target& target) noexcept {
  return first_failure(check_same_shape(source, target), check_target(target),
                       is_in_place(source, target) ? status{} : check_apart(source, target));
}

template <class From, class To, int Rank>
FP4_HOST_DEVICE status check_trunc(const view<From, Rank>& source, const view<To, Rank>& target) noexcept {
  static_assert(is_packed<From> && is_packed<To>, "this trunc takes views of float4_e2m1fn");
  return check_elementwise_or_in_place(source, target);
}

/// Calls `swap(checked, from, to)` with the bytes of two views of codes.
template <class From, class To, int Rank, class Swap>
FP4_INLINE status with_bytes_to_swap(const view<From, Rank>& source, const view<To, Rank>& target, Swap swap) noexcept {
  static_assert(
      sizeof(storage_t<From>) == 1 && is_same<const From, const To> && (is_fp4<To> || integer<remove_const_t<To>>),
      "swap_nibbles takes two views of float4_e2m1fn, of float4_e2m1fn_x2, or of bytes");
  status checked = check_elementwise_or_in_place(source, target);
  if (!checked.ok() || target.empty()) return checked;
  dims<Rank> extents = target.extents();
  array<dims<Rank>, 2> strides{{source.strides(), target.strides()}};
  if constexpr (is_packed<To>) {
    if (source.is_contiguous() && target.is_contiguous()) {  // one long row, since rows may share bytes
      for (int d = 0; d < Rank; ++d) extents[d] = d == 0 ? target.size() : 1;
      strides[0][0] = strides[1][0] = 1;
    }
    bool whole = source.offset() == 0 && target.offset() == 0;
    int paired = 0;
    for (int d = 0; d < Rank; ++d) {
      if (extents[d] == 1) continue;
      const bool has_pairs = strides[0][d] == 1 && strides[1][d] == 1;
      paired += has_pairs ? 1 : 0;
      whole &= (has_pairs ? extents[d] : strides[0][d] | strides[1][d]) % 2 == 0;
      if (has_pairs) extents[d] /= 2;
      for (dims<Rank>& own : strides.items) own[d] /= has_pairs ? 1 : 2;
    }
    checked = require(whole && paired == 1,
                      "swap_nibbles needs whole bytes: both views must have both codes of each, in the same order");
  }
  return swap(checked, view<const u8, Rank>(start_of<const u8>(source).bytes, extents, strides[0]),
              view<u8, Rank>(start_of<u8>(target).bytes, extents, strides[1]));
}

template <class A, class B, int Rank>
FP4_HOST_DEVICE status check_comparison(const view<A, Rank>& a, const view<B, Rank>& b) noexcept {
  static_assert(is_packed<A> && is_packed<B>, "this compares views of float4_e2m1fn");
  return check_same_shape(a, b);
}

}  // namespace FP4_NAMESPACE::detail
