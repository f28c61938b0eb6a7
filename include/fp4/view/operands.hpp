// What the CPU's operations take as an operand: a view, or an owner, which stands for its view.
#pragma once

#include "fp4/view/scaled_view.hpp"

namespace FP4_NAMESPACE {

template <class T, int Rank>
class host_array;
template <class Scheme, int Rank>
class scaled_tensor;

namespace detail {

// An owner that is const or a temporary gives a const view, so it cannot be a target.
// clang-format off
template <class T, int Rank> FP4_INLINE const view<T, Rank>& view_of(const view<T, Rank>& v) noexcept { return v; }
template <class T, int Rank> FP4_INLINE view<T, Rank> view_of(host_array<T, Rank>& owner) noexcept { return owner.view(); }
template <class T, int Rank> FP4_INLINE view<const T, Rank> view_of(const host_array<T, Rank>& owner) noexcept { return owner.view(); }

template <class Scheme, class T, int Rank> FP4_INLINE const scaled_view<Scheme, T, Rank>& tensor_of(const scaled_view<Scheme, T, Rank>& v) noexcept { return v; }
template <class Scheme, int Rank> FP4_INLINE tensor_view<Scheme, Rank> tensor_of(scaled_tensor<Scheme, Rank>& owner) noexcept { return owner.view(); }
template <class Scheme, int Rank> FP4_INLINE const_tensor_view<Scheme, Rank> tensor_of(const scaled_tensor<Scheme, Rank>& owner) noexcept { return owner.view(); }
// clang-format on

template <class T>
concept array_operand = requires(T& operand) { detail::view_of(operand); };
template <class T>
concept tensor_operand = requires(T& operand) { detail::tensor_of(operand); };

}  // namespace detail

}  // namespace FP4_NAMESPACE
