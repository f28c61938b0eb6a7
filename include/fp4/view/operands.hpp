// What the CPU's operations take as an operand: a view, or an owner, which stands for its view.
#pragma once

#include "fp4/view/grouped_view.hpp"

namespace FP4_NAMESPACE {

template <class T, int Rank>
class host_array;
template <class Scheme, int Rank>
class scaled_tensor;

namespace detail {

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): the results are used within the call that was given them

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

// quantize takes values or a tensor, and fills a tensor or groups of rows.
// clang-format off
template <array_operand T> FP4_INLINE decltype(auto) source_of(const T& operand) noexcept { return view_of(operand); }
template <tensor_operand T> FP4_INLINE decltype(auto) source_of(const T& operand) noexcept { return tensor_of(operand); }
template <tensor_operand T> FP4_INLINE decltype(auto) target_of(T&& operand) noexcept { return tensor_of(static_cast<T&&>(operand)); }
template <class Scheme> FP4_INLINE const grouped_view<Scheme>& target_of(const grouped_view<Scheme>& v) noexcept { return v; }
// clang-format on

// NOLINTEND(bugprone-return-const-ref-from-parameter)

template <class T>
concept source_operand = array_operand<T> || tensor_operand<T>;
template <class T>
concept target_operand = requires(T& operand) { detail::target_of(operand); };

}  // namespace detail

}  // namespace FP4_NAMESPACE
