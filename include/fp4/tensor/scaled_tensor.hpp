// NVFP4 and MXFP4 tensors that own their memory.
#pragma once

#include "fp4/cpu/blocks.hpp"
#include "fp4/tensor/host_array.hpp"

FP4_BEGIN_NAMESPACE

/// A matrix or a stack of them on the host: dense codes, block scales, and for NVFP4 the tensor scales. It moves;
/// copying is `clone`. A new one holds zeros, and its tensor scales are not set.
template <class Scheme, int Rank>
class scaled_tensor {
  static_assert(detail::check_scheme<Scheme>());
  using scale_type = Scheme::scale_type;

 public:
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
  [[nodiscard]] FP4_INLINE scaled_view<Scheme, float4_e2m1fn, Rank> view() & noexcept { return view_of<float4_e2m1fn>(*this); }
  [[nodiscard]] FP4_INLINE scaled_view<Scheme, const float4_e2m1fn, Rank> view() const& noexcept { return view_of<const float4_e2m1fn>(*this); }
  [[nodiscard]] FP4_INLINE fp4::view<float4_e2m1fn, Rank> qdata() & noexcept { return qdata_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const float4_e2m1fn, Rank> qdata() const& noexcept { return qdata_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<scale_type, 1> scales() & noexcept { return scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const scale_type, 1> scales() const& noexcept { return scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<fp4::tensor_scale, 1> tensor_scales() & noexcept { return tensor_scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::view<const fp4::tensor_scale, 1> tensor_scales() const& noexcept { return tensor_scales_.view(); }
  [[nodiscard]] FP4_INLINE fp4::tensor_scale tensor_scale() const noexcept { return view().tensor_scale(); }
  [[nodiscard]] FP4_INLINE dims<Rank> extents() const noexcept { return qdata_.extents(); }
  [[nodiscard]] FP4_INLINE index_t rows() const noexcept { return qdata_.extent(Rank - 2); }
  [[nodiscard]] FP4_INLINE index_t cols() const noexcept { return qdata_.extent(Rank - 1); }
  [[nodiscard]] FP4_INLINE scale_layout layout() const noexcept { return layout_; }
  // clang-format on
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

  host_array<float4_e2m1fn, Rank> qdata_;
  host_array<scale_type, 1> scales_;
  host_array<fp4::tensor_scale, 1> tensor_scales_;
  scale_layout layout_ = scale_layout::row_major;
};

using nvfp4_tensor = scaled_tensor<nvfp4, 2>;
using mxfp4_tensor = scaled_tensor<mxfp4, 2>;
using nvfp4_stack = scaled_tensor<nvfp4, 3>;
using mxfp4_stack = scaled_tensor<mxfp4, 3>;

/// Quantizes into a new tensor: `quantize<fp4::nvfp4>(x)`.
template <detail::block_scheme Scheme, class T, int Rank, detail::scale_recipe Recipe = recipe::standard_t>
[[nodiscard]] static scaled_tensor<Scheme, Rank> quantize(const view<T, Rank>& source, Recipe recipe = {},
                                                          scale_layout layout = scale_layout::row_major) {
  scaled_tensor<Scheme, Rank> result(source.extents(), layout);
  throw_if_failed(quantize(source, result.view(), recipe));
  return result;
}

template <class Scheme, class T, int Rank>
[[nodiscard]] static scaled_tensor<Scheme, Rank> quantize(const view<T, Rank>& source, scale_layout layout) {
  return quantize<Scheme>(source, recipe::standard, layout);
}

/// The values in a new array: `dequantize<float>(w.view())`.
template <class T, class Scheme, class Element, int Rank>
[[nodiscard]] static host_array<T, Rank> dequantize(const scaled_view<Scheme, Element, Rank>& source) {
  host_array<T, Rank> result(source.extents());
  throw_if_failed(dequantize(source, result.view()));
  return result;
}

/// A dense copy of a tensor or a slice of one, with its scales in `layout`.
template <class Scheme, class Element, int Rank>
[[nodiscard]] static scaled_tensor<Scheme, Rank> clone(const scaled_view<Scheme, Element, Rank>& source,
                                                       scale_layout layout) {
  scaled_tensor<Scheme, Rank> result(source.extents(), layout);
  throw_if_failed(copy(source, result.view()));
  return result;
}

template <class Scheme, class Element, int Rank>
[[nodiscard]] static scaled_tensor<Scheme, Rank> clone(const scaled_view<Scheme, Element, Rank>& source) {
  return clone(source, source.layout());
}

FP4_END_NAMESPACE
