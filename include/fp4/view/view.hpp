// view: a strided array in memory that someone else owns.
#pragma once

#include "fp4/view/element.hpp"
#include "fp4/view/shape.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// Raw bytes stand for any one-byte storage, and any integers for that of FP4 and FP8, which engines keep in words.
template <class Word, class T>
concept storage_for =
    sizeof(storage_t<T>) == 1 && (is_const<T> || !is_const<Word>) && !is_same<const T, const Word> &&
    (is_raw_byte<remove_const_t<Word>> || (integer<remove_const_t<Word>> && !is_same<const Word, const bool> &&
                                           is_number<T> && !integer<remove_const_t<T>>));

// span and mdspan, of std or cuda::std, are known by their members, so that no header of theirs is needed.

template <class T>
concept span_like = requires(T span) {
  typename T::element_type;
  span.data() + span.size_bytes();
};

/// Only one with strides, whose elements lie plainly in memory.
template <class T>
concept mdspan_like = T::is_always_strided() && is_same<typename T::data_handle_type, typename T::element_type*> &&
                      is_same<typename T::reference, typename T::element_type&>;

/// Its elements can be those of a view of `T`. Lone FP4 numbers cannot, since they are not packed.
template <class Source, class T>
concept has_elements_for =
    (is_same<typename Source::element_type, T> || mutable_form_of<typename Source::element_type, T>) && !is_packed<T>;

}  // namespace detail

/// Extents and strides count elements, also for `float4_e2m1fn`, which lies two to a byte with the first in the low
/// nibble. A view is trivially copyable, and a kernel takes it by value.
///
/// Bad arguments, such as a slice out of range, give an empty view that remembers the cause. `validity()` tells it,
/// and so does any operation that is given the view. Element access is unchecked.
template <class T, int Rank>
class view {
  static_assert(!detail::is_lone_fp4<T> || detail::is_packed<T>, "a packed array is a view of fp4::float4_e2m1fn");

 public:
  using element_type = T;
  using value_type = detail::remove_const_t<T>;
  /// `T`, or `float4_e2m1fn_x2` for FP4.
  using storage_type = detail::storage_t<T>;
  using iterator = view_iterator<T>;

  FP4_INLINE constexpr view() noexcept = default;

  /// Dense and row-major, as in ONNX: FP4 rows of odd length share a byte.
  FP4_HOST_DEVICE constexpr view(storage_type* data, const dims<Rank>& extents) noexcept
      : view(data, extents, detail::dense_strides(extents)) {}

  /// The first element lies `offset` elements from `data`, so for FP4 it may be a high nibble. Strides may be
  /// negative, or zero in a source.
  FP4_HOST_DEVICE constexpr view(storage_type* data, const dims<Rank>& extents, const dims<Rank>& strides,
                                 index_t offset = 0) noexcept
      : data_(data), extents_(extents), strides_(strides), fault_(detail::check_shape(extents, strides)) {
    if (fault_ == detail::fault::none && data == nullptr && !empty()) fault_ = detail::fault::null_pointer;
    if (detail::absolute(offset) > detail::max_elements) fault_ = detail::fault::too_large;
    if (fault_ != detail::fault::none) extents_ = {};
    advance(offset);
  }

  /// Extents and strides still count elements of `T`, whatever the pointer's type.
  template <detail::storage_for<T> Word>
  FP4_HOST_DEVICE view(Word* data, const dims<Rank>& extents) noexcept
      : view(reinterpret_cast<storage_type*>(data), extents) {}

  template <detail::storage_for<T> Word>
  FP4_HOST_DEVICE view(Word* data, const dims<Rank>& extents, const dims<Rank>& strides, index_t offset = 0) noexcept
      : view(reinterpret_cast<storage_type*>(data), extents, strides, offset) {}

  FP4_MAY_CALL_HOST
  template <detail::span_like Span>
    requires detail::has_elements_for<Span, T> && (Rank == 1)
  FP4_HOST_DEVICE constexpr view(const Span& span) noexcept : view(span.data(), {span.size()}) {}

  FP4_MAY_CALL_HOST
  template <detail::mdspan_like Mdspan>
    requires detail::has_elements_for<Mdspan, T> && (Rank == Mdspan::rank())
  FP4_HOST_DEVICE constexpr view(const Mdspan& mdspan) noexcept {
    for (int d = 0; d < Rank; ++d) {
      extents_[d] = static_cast<index_t>(mdspan.extent(static_cast<detail::size_t>(d)));
      strides_[d] = static_cast<index_t>(mdspan.stride(static_cast<detail::size_t>(d)));
    }
    *this = view(mdspan.data_handle(), extents_, strides_);
  }

  /// A mutable view serves as a const one.
  template <detail::mutable_form_of<T> Mutable>
  FP4_HOST_DEVICE constexpr view(const view<Mutable, Rank>& other) noexcept
      : data_(other.data_),
        extents_(other.extents_),
        strides_(other.strides_),
        offset_(other.offset_),
        fault_(other.fault_) {}

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE static constexpr int rank() noexcept { return Rank; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<Rank> extents() const noexcept { return extents_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<Rank> strides() const noexcept { return strides_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t extent(int dimension) const noexcept { return extents_[dimension]; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t stride(int dimension) const noexcept { return strides_[dimension]; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t size() const noexcept { return detail::element_count(extents_); }
  /// 1 if the first element is the high nibble of the byte that the data pointer gives, and otherwise 0.
  [[nodiscard]] FP4_HOST_DEVICE constexpr int offset() const noexcept { return detail::is_packed<T> ? offset_ : 0; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr const storage_type* const_data_ptr() const noexcept { return data_; }
  FP4_HOST_DEVICE constexpr status validity() const noexcept { return detail::describe(fault_); }
  // clang-format on

  [[nodiscard]] FP4_HOST_DEVICE constexpr storage_type* mutable_data_ptr() const noexcept
    requires(!detail::is_const<T>)
  {
    return data_;
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr bool empty() const noexcept {
    bool result = false;
    FP4_ALWAYS_UNROLL
    for (int d = 0; d < Rank; ++d) result |= extents_[d] == 0;
    return result;
  }

  /// Whether the elements lie in row-major order with no gaps.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_contiguous() const noexcept {
    if (empty()) return true;
    index_t expected = 1;
    FP4_ALWAYS_UNROLL
    for (int d = Rank - 1; d >= 0; --d) {
      if (extents_[d] != 1 && strides_[d] != expected) return false;
      expected *= extents_[d];
    }
    return true;
  }

  /// One element: a `T&`, or for FP4 a `packed_reference` or, if const, a value.
  template <class... Indices>
  FP4_HOST_DEVICE constexpr decltype(auto) operator()(Indices... indices) const noexcept {
    static_assert(sizeof...(Indices) == Rank, "give one index for each dimension, or use select");
    index_t position = offset();
    int d = 0;
    ((position += static_cast<index_t>(indices) * strides_[d++]), ...);
    return detail::element_at<T>(data_, position);
  }

  /// An element of a view of rank 1, and otherwise `select(0, index)`.
  FP4_HOST_DEVICE constexpr decltype(auto) operator[](index_t index) const noexcept {
    if constexpr (Rank == 1) {
      return (*this)(index);
    } else {
      return select(0, index);
    }
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr iterator begin() const noexcept
    requires(Rank == 1)
  {
    return {data_, offset(), strides_[0]};
  }
  [[nodiscard]] FP4_HOST_DEVICE constexpr iterator end() const noexcept
    requires(Rank == 1)
  {
    return begin() + extents_[0];
  }

  /// Every `step`-th index from `begin` up to `end`. An FP4 slice may start mid-byte.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view slice(int dimension, index_t begin, index_t end,
                                                     index_t step = 1) const noexcept {
    if (!has(dimension)) return failed<Rank>(detail::fault::bad_dimension);
    if (begin < 0 || begin > end || end > extents_[dimension] || step < 1)
      return failed<Rank>(detail::fault::bad_slice);
    view result = *this;
    result.extents_[dimension] = detail::divide_up(end - begin, step);
    if (result.empty()) return result;
    if (result.extents_[dimension] > 1) result.strides_[dimension] *= step;
    result.advance(begin * strides_[dimension]);
    return result;
  }

  /// The elements at one index of a dimension, which the result no longer has.
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto select(int dimension, index_t index) const noexcept {
    static_assert(Rank > 1, "select needs two dimensions or more; use [] for an element");
    if (!has(dimension)) return failed<Rank - 1>(detail::fault::bad_dimension);
    if (index < 0 || index >= extents_[dimension]) return failed<Rank - 1>(detail::fault::bad_index);
    view<T, Rank - 1> result = same_start<Rank - 1>();
    FP4_ALWAYS_UNROLL
    for (int d = 0; d < Rank - 1; ++d) {
      result.extents_[d] = d < dimension ? extents_[d] : extents_[d + 1];
      result.strides_[d] = d < dimension ? strides_[d] : strides_[d + 1];
    }
    if (!result.empty()) result.advance(index * strides_[dimension]);
    return result;
  }

  /// Two dimensions exchanged. No data moves; `copy` the result to move it.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view transpose(int first, int second) const noexcept {
    if (!has(first) || !has(second)) return failed<Rank>(detail::fault::bad_dimension);
    view result = *this;
    result.extents_[first] = extents_[second];
    result.extents_[second] = extents_[first];
    result.strides_[first] = strides_[second];
    result.strides_[second] = strides_[first];
    return result;
  }

  /// The same elements in the same order under other extents: `reshape({2, 3, 4})`. It never copies, so dimensions
  /// that it joins must be contiguous with each other.
  template <int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, NewRank> reshape(const dims<NewRank>& extents) const noexcept {
    view<T, NewRank> result = same_start<NewRank>();
    result.extents_ = extents;
    result.strides_ = detail::dense_strides(result.extents_);
    const detail::fault problem =
        fault_ != detail::fault::none ? fault_ : detail::check_shape(result.extents_, result.strides_);
    if (problem != detail::fault::none) return failed<NewRank>(problem);
    if (result.size() != size()) return failed<NewRank>(detail::fault::bad_reshape);
    if (empty() || detail::restride(extents_, strides_, result.extents_, result.strides_)) return result;
    return failed<NewRank>(detail::fault::strided_reshape);
  }

  /// Braces give the rank only as an array: of one integer type, or else of `index_t`.
  template <detail::integer Integer, int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, NewRank> reshape(const Integer (&extents)[NewRank]) const noexcept {
    dims<NewRank> own;
    FP4_ALWAYS_UNROLL
    for (int d = 0; d < NewRank; ++d) own[d] = static_cast<index_t>(extents[d]);
    return reshape(own);
  }
  template <int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, NewRank> reshape(const index_t (&extents)[NewRank]) const noexcept {
    return reshape<index_t, NewRank>(extents);
  }

  /// With a new outermost dimension of extent 1.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, Rank + 1> unsqueeze() const noexcept {
    view<T, Rank + 1> result = same_start<Rank + 1>();
    result.extents_[0] = 1;
    FP4_ALWAYS_UNROLL
    for (int d = 0; d < Rank; ++d) {
      result.extents_[d + 1] = extents_[d];
      result.strides_[d + 1] = strides_[d];
    }
    return result;
  }

 private:
  template <class, int>
  friend class view;
  template <class, class, int>
  friend class scaled_view;

  /// Elements that are known to exist.
  FP4_HOST_DEVICE static constexpr view unchecked(storage_type* data, const dims<Rank>& extents,
                                                  const dims<Rank>& strides) noexcept {
    view result;
    result.data_ = data;
    result.extents_ = extents;
    result.strides_ = strides;
    return result;
  }

  FP4_HOST_DEVICE static constexpr bool has(int dimension) noexcept { return dimension >= 0 && dimension < Rank; }

  FP4_HOST_DEVICE constexpr void advance(index_t elements) noexcept {
    if (empty()) return;
    const detail::location at = detail::locate<T>(offset() + elements);
    data_ += at.index;
    offset_ = static_cast<detail::u8>(at.lane);
  }

  template <int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, NewRank> same_start() const noexcept {
    view<T, NewRank> result;
    result.data_ = data_;
    result.offset_ = offset_;
    result.fault_ = fault_;
    return result;
  }

  /// An empty view with the first fault that it met.
  template <int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<T, NewRank> failed(detail::fault problem) const noexcept {
    view<T, NewRank> result;
    result.fault_ = fault_ == detail::fault::none ? problem : fault_;
    return result;
  }

  storage_type* data_ = nullptr;
  dims<Rank> extents_;
  dims<Rank> strides_;
  detail::u8 offset_ = 0;
  detail::fault fault_ = detail::fault::none;
};

template <detail::span_like Span>
view(const Span&) -> view<typename Span::element_type, 1>;
template <detail::mdspan_like Mdspan>
view(const Mdspan&) -> view<typename Mdspan::element_type, static_cast<int>(Mdspan::rank())>;

namespace detail {

/// The first element of a view, as a `Lane` of the same size.
template <class Lane, class T, int Rank>
FP4_HOST_DEVICE place<Lane> start_of(const view<T, Rank>& v) noexcept {
  if constexpr (is_const<Lane>) {
    return {reinterpret_cast<const u8*>(v.const_data_ptr()), v.offset()};
  } else {
    return {reinterpret_cast<u8*>(v.mutable_data_ptr()), v.offset()};
  }
}

/// A view of one or two dimensions fewer than `Rank`, with leading extents of 1.
template <int Rank, class T, int Given>
FP4_HOST_DEVICE constexpr view<T, Rank> with_rank(const view<T, Given>& v) noexcept {
  if constexpr (Given == Rank) {
    return v;
  } else {
    return with_rank<Rank>(v.unsqueeze());
  }
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
