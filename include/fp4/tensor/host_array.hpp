// host_array: a dense array that owns its memory.
#pragma once

#include <utility>

#include "fp4/cpu/elementwise.hpp"
#include "fp4/tensor/zeroed_memory.hpp"

namespace FP4_NAMESPACE {

/// Dense, row-major, aligned to a cache line, and zero at first. It moves; copying is `clone`. Like a container, a
/// const one gives const views.
template <class T, int Rank>
class host_array {
  using storage = detail::storage_t<T>;

 public:
  using value_type = T;

  FP4_INLINE host_array() noexcept = default;

  FP4_INLINE explicit host_array(const dims<Rank>& extents) {
    throw_if_failed(detail::describe(detail::check_shape(extents, detail::dense_strides(extents))));
    const auto size = static_cast<std::size_t>(detail::bytes_of<T>(detail::element_count(extents)));
    memory_ = detail::zeroed_memory(size);
    view_ = {static_cast<storage*>(memory_.data()), extents};
  }

  /// Without this, `host_array({count})` could also mean a move from a temporary.
  template <detail::integer Integer>
    requires(Rank == 1)
  FP4_INLINE explicit host_array(const Integer (&extents)[1]) : host_array(dims<Rank>(extents[0])) {}

  FP4_INLINE host_array(host_array&& other) noexcept : memory_(std::move(other.memory_)), view_(other.view_) {
    other.view_ = {};
  }
  FP4_INLINE host_array& operator=(host_array&& other) noexcept {
    const fp4::view<T, Rank> own = view_;
    view_ = other.view_;
    other.view_ = own;
    memory_ = std::move(other.memory_);  // which swaps too
    return *this;
  }
  FP4_INLINE ~host_array() = default;

  [[nodiscard]] FP4_INLINE fp4::view<T, Rank> view() & noexcept { return view_; }
  [[nodiscard]] FP4_INLINE fp4::view<const T, Rank> view() const& noexcept { return view_; }
  [[nodiscard]] FP4_INLINE const storage* const_data_ptr() const& noexcept { return view_.const_data_ptr(); }
  [[nodiscard]] FP4_INLINE storage* mutable_data_ptr() & noexcept { return view_.mutable_data_ptr(); }
  template <class U>
    requires detail::is_same<const U, const T>
  FP4_INLINE operator fp4::view<U, Rank>() & noexcept {
    return view_;
  }
  FP4_INLINE operator fp4::view<const T, Rank>() const& noexcept { return view_; }
  operator fp4::view<const T, Rank>() const&& = delete;  // a temporary frees its memory at once: give the array a name
  void view() const&& = delete;                          // a temporary frees its memory at once: give the array a name
  void const_data_ptr() const&& = delete;                // a temporary frees its memory at once: give the array a name

  [[nodiscard]] FP4_INLINE static constexpr int rank() noexcept { return Rank; }
  [[nodiscard]] FP4_INLINE dims<Rank> extents() const noexcept { return view_.extents(); }
  [[nodiscard]] FP4_INLINE index_t extent(int dimension) const noexcept { return view_.extent(dimension); }
  [[nodiscard]] FP4_INLINE index_t size() const noexcept { return view_.size(); }
  [[nodiscard]] FP4_INLINE index_t byte_count() const noexcept { return detail::bytes_of<T>(size()); }

  /// An element, as the view gives it. That of a temporary comes by value.
  // clang-format off
  template <class... Indices> FP4_INLINE decltype(auto) operator()(Indices... indices) & noexcept { return view()(indices...); }
  template <class... Indices> FP4_INLINE decltype(auto) operator()(Indices... indices) const& noexcept { return view()(indices...); }
  template <class... Indices> FP4_INLINE T operator()(Indices... indices) const&& noexcept { return view()(indices...); }
  // clang-format on

  [[nodiscard]] FP4_INLINE host_array clone() const {
    host_array result(extents());
    if (size() != 0)
      std::memcpy(static_cast<void*>(result.mutable_data_ptr()), const_data_ptr(),
                  static_cast<std::size_t>(byte_count()));
    return result;
  }

 private:
  detail::zeroed_memory memory_;
  fp4::view<T, Rank> view_;
};

/// A dense copy of any array.
template <detail::array_operand Source>
[[nodiscard]] static auto clone(const Source& source) {
  host_array<typename Source::value_type, Source::rank()> result(source.extents());
  throw_if_failed(copy(source, result));
  return result;
}

/// A new array with the values as `To`.
template <class To, detail::array_operand Source, detail::bulk_rounding Rounding = to_nearest_t>
[[nodiscard]] static host_array<To, Source::rank()> convert(const Source& source, Rounding rounding = {}) {
  host_array<To, Source::rank()> result(source.extents());
  throw_if_failed(convert(source, result, rounding));
  return result;
}

}  // namespace FP4_NAMESPACE
