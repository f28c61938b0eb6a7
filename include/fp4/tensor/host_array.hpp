// host_array: a dense array that owns its memory.
#pragma once

#include <new>
#include <utility>

#include "fp4/cpu/arrays.hpp"
#include "fp4/tensor/error.hpp"

FP4_BEGIN_NAMESPACE

/// Dense, row-major, aligned to a cache line, and zero at first. It moves; copying is `clone`. Like a container, a
/// const one gives const views.
template <class T, int Rank>
class host_array {
  using storage = detail::storage_t<T>;
  static constexpr std::align_val_t alignment{64};

 public:
  host_array() noexcept = default;

  FP4_INLINE explicit host_array(const dims<Rank>& extents) {
    throw_if_failed(detail::describe(detail::check_shape(extents, detail::dense_strides(extents))));
    const auto size = static_cast<std::size_t>((detail::element_count(extents) * detail::nibbles_of<T> + 1) / 2);
    view_ = {static_cast<storage*>(std::memset(::operator new(size, alignment), 0, size)), extents};
  }

  /// Without this, `host_array({count})` could also mean a move from a temporary.
  template <class Integer, detail::enable_if_t<Rank == 1 && detail::is_integer<Integer>> = 0>
  explicit host_array(const Integer (&extents)[1]) : host_array(dims<Rank>(extents[0])) {}

  host_array(host_array&& other) noexcept : view_(std::exchange(other.view_, {})) {}
  host_array& operator=(host_array&& other) noexcept {
    std::swap(view_, other.view_);
    return *this;
  }
  ~host_array() { ::operator delete(view_.mutable_data_ptr(), alignment); }

  [[nodiscard]] fp4::view<T, Rank> view() noexcept { return view_; }
  [[nodiscard]] fp4::view<const T, Rank> view() const noexcept { return view_; }

  [[nodiscard]] const dims<Rank>& extents() const noexcept { return view_.extents(); }
  [[nodiscard]] index_t extent(int dimension) const noexcept { return view_.extent(dimension); }
  [[nodiscard]] index_t size() const noexcept { return view_.size(); }
  [[nodiscard]] index_t byte_count() const noexcept { return (size() * detail::nibbles_of<T> + 1) / 2; }
  [[nodiscard]] const storage* const_data_ptr() const noexcept { return view_.const_data_ptr(); }
  [[nodiscard]] storage* mutable_data_ptr() noexcept { return view_.mutable_data_ptr(); }

  template <class... Indices>
  decltype(auto) operator()(Indices... indices) noexcept {
    return view()(indices...);
  }
  template <class... Indices>
  decltype(auto) operator()(Indices... indices) const noexcept {
    return view()(indices...);
  }

  [[nodiscard]] host_array clone() const {
    host_array result(extents());
    if (size() != 0)
      std::memcpy(static_cast<void*>(result.mutable_data_ptr()), const_data_ptr(),
                  static_cast<std::size_t>(byte_count()));
    return result;
  }

 private:
  fp4::view<T, Rank> view_;
};

/// A dense copy of any view.
template <class T, int Rank>
[[nodiscard]] static host_array<detail::remove_const_t<T>, Rank> clone(const view<T, Rank>& source) {
  host_array<detail::remove_const_t<T>, Rank> result(source.extents());
  throw_if_failed(copy(source, result.view()));
  return result;
}

/// A new array with the values as `To`.
template <class To, class From, int Rank, class Rounding = to_nearest_t,
          detail::enable_if_t<detail::is_deterministic<Rounding> || detail::is_seeded<Rounding>> = 0>
[[nodiscard]] static host_array<To, Rank> convert(const view<From, Rank>& source, Rounding rounding = {}) {
  host_array<To, Rank> result(source.extents());
  throw_if_failed(convert(source, result.view(), rounding));
  return result;
}

FP4_END_NAMESPACE
