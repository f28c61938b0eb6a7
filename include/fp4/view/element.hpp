// One element of a view: a reference to half a byte, and an iterator.
#pragma once

#include "fp4/arch/cuda_threads.hpp"
#include "fp4/core/arithmetic.hpp"
#include "fp4/core/compare.hpp"
#include "fp4/view/packing.hpp"

#if !defined(__CUDACC_RTC__)
#include <iterator>
#endif

namespace FP4_NAMESPACE {

/// An FP4 element of a mutable view, with the value that it had when it was made.
///
/// A view gives it const, and only a const one stores when assigned to. So `q[i] = x` and `auto&& e = q[i]; e = x`
/// write to the array, while `auto e = q[i]` is a copy that changes alone, just as for floats.
///
/// A store rewrites the whole byte, so no other thread may write the neighbour meanwhile; see `atomic_store`.
class packed_reference {
 public:
  FP4_HOST_DEVICE constexpr packed_reference(float4_e2m1fn_x2* pair, int lane) noexcept
      : pair_(pair), lane_(lane), value_((*pair)[lane]) {}
  FP4_INLINE constexpr packed_reference(const packed_reference&) noexcept = default;

  FP4_HOST_DEVICE constexpr operator float4_e2m1fn() const noexcept { return value_; }
  template <detail::scalar T>
    requires(!detail::is_same<T, float4_e2m1fn>)
  FP4_HOST_DEVICE constexpr explicit operator T() const noexcept {
    return cast<T>(value_);
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  FP4_HOST_DEVICE constexpr const packed_reference& operator=(float4_e2m1fn value) const& noexcept {
    pair_->set(lane_, value_ = value);
    return *this;
  }
  FP4_HOST_DEVICE constexpr packed_reference& operator=(float4_e2m1fn value) & noexcept {
    value_ = value;
    return *this;
  }
  // clang-format off
  FP4_HOST_DEVICE constexpr const packed_reference& operator=(const packed_reference& other) const& noexcept { return *this = other.value_; }
  FP4_HOST_DEVICE constexpr packed_reference& operator=(const packed_reference& other) & noexcept { return *this = other.value_; }
  // clang-format on
  // A temporary copy, such as a function returns through `auto`, would lose the write.
  void operator=(float4_e2m1fn) && = delete;
  void operator=(const packed_reference&) && = delete;
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)

  FP4_HOST_DEVICE friend constexpr void swap(const packed_reference& a, const packed_reference& b) noexcept {
    const float4_e2m1fn first = a;
    a = b;
    b = first;
  }

#if defined(FP4_HAS_WARPS)
  /// Stores an element in global or shared memory while other threads store its neighbours: `atomic_store(q[i], x)`.
  ///
  /// Two threads that store the same element leave a mix of their bits.
  ///
  /// GPUs have no atomics on single bytes, so this works on the aligned 4-byte word and leaves its other bits as they
  /// are. Round the buffer's size up to whole words, or a memory checker objects at its end.
  friend FP4_DEVICE void atomic_store(packed_reference element, float4_e2m1fn value) noexcept;
#endif

 private:
  float4_e2m1fn_x2* pair_;
  int lane_;
  mutable float4_e2m1fn value_;
};

// The templates for all formats cannot deduce one from an element.
// clang-format off
[[nodiscard]] FP4_HOST_DEVICE constexpr float4_e2m1fn min(float4_e2m1fn a, float4_e2m1fn b) noexcept { return detail::extreme<false>(a, b); }
[[nodiscard]] FP4_HOST_DEVICE constexpr float4_e2m1fn max(float4_e2m1fn a, float4_e2m1fn b) noexcept { return detail::extreme<true>(a, b); }
// clang-format on

#if defined(FP4_HAS_WARPS)
FP4_DEVICE void atomic_store(packed_reference element, float4_e2m1fn value) noexcept {
  detail::place<float4_e2m1fn>{reinterpret_cast<detail::u8*>(element.pair_), element.lane_}.write(value, true);
}
#endif

namespace detail {

template <>
struct value_for<packed_reference> : identity<float4_e2m1fn> {};
template <>
struct value_for<const packed_reference> : identity<float4_e2m1fn> {};
template <>
struct layout<packed_reference> : float_layout<e2m1fn> {};

/// The element that lies `offset` elements, which may be negative, from the start of `data`.
template <class T>
FP4_HOST_DEVICE constexpr decltype(auto) element_at(storage_t<T>* data, i64 offset) noexcept {
  const location at = locate<T>(offset);
  if constexpr (!is_packed<T>) {
    return data[at.index];
  } else if constexpr (is_const<T>) {
    return data[at.index][at.lane];
  } else {
    using reference = const packed_reference;
    return reference(data + at.index, at.lane);
  }
}

}  // namespace detail

/// The random-access iterator of a view of rank 1. It stays valid after the view is gone.
template <class T>
class view_iterator {
 public:
  using value_type = detail::remove_const_t<T>;
  using difference_type = index_t;
  using reference = decltype(detail::element_at<T>(nullptr, 0));
  using pointer = void;
#if !defined(__CUDACC_RTC__)
  using iterator_category = std::random_access_iterator_tag;
#endif

  FP4_INLINE constexpr view_iterator() noexcept = default;
  FP4_HOST_DEVICE constexpr view_iterator(detail::storage_t<T>* data, index_t offset, index_t stride) noexcept
      : data_(data), offset_(offset), stride_(stride) {}

  // clang-format off
  FP4_HOST_DEVICE constexpr reference operator[](index_t n) const noexcept { return detail::element_at<T>(data_, offset_ + (index_ + n) * stride_); }
  FP4_HOST_DEVICE constexpr reference operator*() const noexcept { return (*this)[0]; }
  FP4_HOST_DEVICE constexpr view_iterator& operator+=(index_t n) noexcept { index_ += n; return *this; }
  FP4_HOST_DEVICE constexpr view_iterator& operator-=(index_t n) noexcept { return *this += -n; }
  FP4_HOST_DEVICE constexpr view_iterator& operator++() noexcept { return *this += 1; }
  FP4_HOST_DEVICE constexpr view_iterator& operator--() noexcept { return *this -= 1; }
  FP4_HOST_DEVICE constexpr view_iterator operator++(int) noexcept { return ++*this - 1; }
  FP4_HOST_DEVICE constexpr view_iterator operator--(int) noexcept { return --*this + 1; }
  FP4_HOST_DEVICE friend constexpr view_iterator operator+(view_iterator i, index_t n) noexcept { return i += n; }
  FP4_HOST_DEVICE friend constexpr view_iterator operator+(index_t n, view_iterator i) noexcept { return i += n; }
  FP4_HOST_DEVICE friend constexpr view_iterator operator-(view_iterator i, index_t n) noexcept { return i -= n; }
  FP4_HOST_DEVICE friend constexpr index_t operator-(view_iterator a, view_iterator b) noexcept { return a.index_ - b.index_; }
  FP4_HOST_DEVICE friend constexpr bool operator==(view_iterator a, view_iterator b) noexcept { return a - b == 0; }
  FP4_HOST_DEVICE friend constexpr bool operator<(view_iterator a, view_iterator b) noexcept { return a - b < 0; }
  FP4_HOST_DEVICE friend constexpr bool operator>(view_iterator a, view_iterator b) noexcept { return a - b > 0; }
  FP4_HOST_DEVICE friend constexpr bool operator<=(view_iterator a, view_iterator b) noexcept { return a - b <= 0; }
  FP4_HOST_DEVICE friend constexpr bool operator>=(view_iterator a, view_iterator b) noexcept { return a - b >= 0; }
  // clang-format on

 private:
  detail::storage_t<T>* data_ = nullptr;
  index_t offset_ = 0;
  index_t stride_ = 0;
  index_t index_ = 0;
};

}  // namespace FP4_NAMESPACE
