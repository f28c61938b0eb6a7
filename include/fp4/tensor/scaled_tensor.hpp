// Block-scaled tensors that own their memory.
#pragma once

#include "fp4/cpu/copy.hpp"
#include "fp4/cpu/dequantize.hpp"
#include "fp4/cpu/quantize.hpp"
#include "fp4/tensor/host_array.hpp"

namespace FP4_NAMESPACE {

/// A matrix or a stack of them on the host: dense codes, block scales, and any tensor scales. It moves;
/// copying is `clone`. A new one holds zeros, and its tensor scales are not set.
template <class Scheme, int Rank>
class scaled_tensor {
  static_assert(detail::check_scheme<Scheme>());
  using element_type = Scheme::element_type;
  using scale_type = Scheme::scale_type;

 public:
  using scheme = Scheme;
  FP4_INLINE scaled_tensor() noexcept = default;
  FP4_INLINE scaled_tensor(scaled_tensor&&) noexcept = default;
  FP4_INLINE scaled_tensor& operator=(scaled_tensor&&) noexcept = default;
  FP4_INLINE ~scaled_tensor() = default;

  FP4_INLINE explicit scaled_tensor(const dims<Rank>& extents, scale_layout layout = scale_layout::row_major)
      : qdata_(extents),
        scales_({qdata_.size() == 0
                     ? 0
                     : matrix_count() * scale_count<Scheme>(extents[Rank - 2], extents[Rank - 1], layout)}),
        tensor_scales_({Scheme::has_tensor_scale ? matrix_count() : 0}),
        layout_(layout) {}

  // clang-format off
  [[nodiscard]] FP4_INLINE scaled_view<Scheme, element_type, Rank> view() & noexcept { return view_of<element_type>(*this); }
  [[nodiscard]] FP4_INLINE scaled_view<Scheme, const element_type, Rank> view() const& noexcept { return view_of<const element_type>(*this); }
  [[nodiscard]] FP4_INLINE fp4::view<element_type, Rank> qdata() & noexcept { return qdata_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const element_type, Rank> qdata() const& noexcept { return qdata_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<scale_type, 1> scales() & noexcept { return scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const scale_type, 1> scales() const& noexcept { return scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<fp4::tensor_scale, 1> tensor_scales() & noexcept { return tensor_scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const fp4::tensor_scale, 1> tensor_scales() const& noexcept { return tensor_scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::tensor_scale tensor_scale() const noexcept { return view().tensor_scale(); }
  [[nodiscard]] FP4_INLINE static constexpr int rank() noexcept { return Rank; }
  [[nodiscard]] FP4_INLINE dims<Rank> extents() const noexcept { return qdata_.extents(); }
  [[nodiscard]] FP4_INLINE index_t rows() const noexcept { return qdata_.extent(Rank - 2); }
  [[nodiscard]] FP4_INLINE index_t cols() const noexcept { return qdata_.extent(Rank - 1); }
  [[nodiscard]] FP4_INLINE scale_layout layout() const noexcept { return layout_; }
  template <class Element> FP4_INLINE operator scaled_view<Scheme, Element, Rank>() & noexcept { return view(); }
  FP4_INLINE operator const_tensor_view<Scheme, Rank>() const& noexcept { return view(); }
  // clang-format on
  operator const_tensor_view<Scheme, Rank>() const&& =
      delete;                             // a temporary frees its memory at once: give the tensor a name
  void view() const&& = delete;           // a temporary frees its memory at once: give the tensor a name
  void qdata() const&& = delete;          // a temporary frees its memory at once: give the tensor a name
  void scales() const&& = delete;         // a temporary frees its memory at once: give the tensor a name
  void tensor_scales() const&& = delete;  // a temporary frees its memory at once: give the tensor a name

  /// Throws `error` for a tensor scale that is set, but not valid.
  [[nodiscard]] FP4_INLINE scaled_tensor clone() const {
    for (const fp4::tensor_scale& global : tensor_scales()) {
      if (!detail::is_unset(global)) throw_if_failed(detail::check_tensor_scale(global));
    }
    scaled_tensor result;
    result.qdata_ = qdata_.clone();
    result.scales_ = scales_.clone();
    result.tensor_scales_ = tensor_scales_.clone();
    result.layout_ = layout_;
    return result;
  }

 private:
  [[nodiscard]] FP4_INLINE index_t matrix_count() const noexcept { return Rank == 3 ? qdata_.extent(0) : 1; }

  template <class Element, class Self>
  FP4_INLINE static scaled_view<Scheme, Element, Rank> view_of(Self& self) noexcept {
    if constexpr (!Scheme::has_tensor_scale) {
      return {self.qdata(), self.scales(), self.layout_};
    } else {
      return {self.qdata(), self.scales(), self.tensor_scales(), self.layout_};
    }
  }

  host_array<element_type, Rank> qdata_;
  host_array<scale_type, 1> scales_;
  host_array<fp4::tensor_scale, 1> tensor_scales_;
  scale_layout layout_ = scale_layout::row_major;
};

using nvfp4_tensor = scaled_tensor<nvfp4, 2>;
using mxfp4_tensor = scaled_tensor<mxfp4, 2>;
using mxfp8_tensor = scaled_tensor<mxfp8, 2>;
using nvfp4_stack = scaled_tensor<nvfp4, 3>;
using mxfp4_stack = scaled_tensor<mxfp4, 3>;
using mxfp8_stack = scaled_tensor<mxfp8, 3>;

/// Quantizes into a new tensor: `quantize<fp4::nvfp4>(x)`. It also takes a `scale_layout` among its options.
template <detail::block_scheme Scheme, detail::source_operand Source, class... Options>
[[nodiscard]] static scaled_tensor<Scheme, Source::rank()> quantize(const Source& source, const Options&... options) {
  using namespace detail;
  scaled_tensor<Scheme, Source::rank()> result(source.extents(),
                                               find_option<option_kind::layout>(scale_layout::row_major, options...));
  throw_if_failed(quantize_views<quantize_steps::both>(
      source_of(source), result.view(),
      read_quantize_options<count_of_kind<option_kind::layout, Options...>>(options...)));
  return result;
}

/// The values in a new array: `dequantize<float>(w)`.
template <class T, detail::tensor_operand Source>
[[nodiscard]] static host_array<T, Source::rank()> dequantize(const Source& source) {
  host_array<T, Source::rank()> result(source.extents());
  throw_if_failed(dequantize(source, result));
  return result;
}

/// A dense copy of a tensor or a slice of one, with its scales in `layout`.
template <detail::tensor_operand Source>
[[nodiscard]] static auto clone(const Source& source, scale_layout layout) {
  scaled_tensor<typename Source::scheme, Source::rank()> result(source.extents(), layout);
  throw_if_failed(copy(source, result));
  return result;
}

template <detail::tensor_operand Source>
[[nodiscard]] static auto clone(const Source& source) {
  return clone(source, source.layout());
}

}  // namespace FP4_NAMESPACE
