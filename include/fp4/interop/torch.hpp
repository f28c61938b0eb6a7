// Opt-in: PyTorch's element types, and views of its tensors.
#pragma once

#include <ATen/core/Tensor.h>

#include "fp4/view/scaled_view.hpp"

// clang-format off
template <> struct fp4::float_traits<c10::Half>             : fp4::float_layout<fp4::e5m10> {};
template <> struct fp4::float_traits<c10::BFloat16>         : fp4::float_layout<fp4::e8m7> {};
template <> struct fp4::float_traits<c10::Float8_e4m3fn>    : fp4::float_layout<fp4::e4m3fn> {};
template <> struct fp4::float_traits<c10::Float8_e5m2>      : fp4::float_layout<fp4::e5m2> {};
template <> struct fp4::float_traits<c10::Float8_e8m0fnu>   : fp4::float_layout<fp4::e8m0fnu> {};
template <> struct fp4::float_traits<c10::Float4_e2m1fn_x2> : fp4::float_layout<fp4::e2m1fn, 2> {};
// clang-format on

FP4_BEGIN_NAMESPACE
namespace detail {

template <class T>
constexpr c10::ScalarType torch_dtype() noexcept {
  using format = conditional_t<is_same<T, tensor_scale>, e8m23, format_of<T>>;
  static_assert(!is_same<format, void> && (!is_integer<T> || is_same<T, u8>) &&
                    (lanes_of<T> == 1 || (is_fp4<T> && sizeof(T) == 1)),
                "PyTorch has no dtype for this element type; use a scalar float type, std::uint8_t or an FP4 type");
  if (is_same<format, e2m1fn>) return c10::ScalarType::Float4_e2m1fn_x2;
  if (is_same<format, e4m3fn>) return c10::ScalarType::Float8_e4m3fn;
  if (is_same<format, e5m2>) return c10::ScalarType::Float8_e5m2;
  if (is_same<format, e8m0fnu>) return c10::ScalarType::Float8_e8m0fnu;
  if (is_same<format, e5m10>) return c10::ScalarType::Half;
  if (is_same<format, e8m7>) return c10::ScalarType::BFloat16;
  if (is_same<format, e8m23>) return c10::ScalarType::Float;
  return is_same<format, e11m52> ? c10::ScalarType::Double : c10::ScalarType::Byte;
}

}  // namespace detail

/// A view of a tensor's memory, with its strides. It throws `c10::Error` if the tensor does not fit.
///
/// - For a const `T` it only reads, so a copy-on-write tensor is not copied.
/// - For `float4_e2m1fn` it doubles the last dimension, which PyTorch halves. `float4_e2m1fn_x2` keeps PyTorch's shape.
/// - One-byte types also take `uint8`, as checkpoints store them. `tensor_scale` takes float32 multipliers.
/// - `device` is where the tensor must lie: name `c10::kCUDA` for `fp4::gpu` operations and kernels.
template <class T, int Rank>
[[nodiscard]] view<T, Rank> from_torch(const at::Tensor& tensor, c10::DeviceType device = c10::DeviceType::CPU) {
  using storage = view<T, Rank>::storage_type;
  constexpr c10::ScalarType dtype = detail::torch_dtype<detail::remove_const_t<T>>();
  TORCH_CHECK(tensor.defined(), "fp4: the tensor is undefined");
  TORCH_CHECK_TYPE(tensor.scalar_type() == dtype || (sizeof(T) == 1 && tensor.scalar_type() == c10::ScalarType::Byte),
                   "fp4: expected dtype ", dtype, ", but the tensor has ", tensor.scalar_type());
  TORCH_CHECK_VALUE(tensor.dim() == Rank || (Rank == 1 && tensor.dim() == 0), "fp4: expected ", Rank,
                    " dimensions, but the tensor has shape ", tensor.sizes());
  TORCH_CHECK_VALUE(tensor.device().type() == device, "fp4: expected a tensor on ", device, ", but it is on ",
                    tensor.device());
  TORCH_CHECK_VALUE(tensor.layout() == c10::kStrided && !tensor.is_neg(),
                    "fp4: the tensor's memory does not hold its values; call to_dense() or resolve_neg()");

  dims<Rank> extents;
  dims<Rank> strides;
  for (int d = 0; d < Rank; ++d) {
    extents[d] = tensor.dim() == 0 ? 1 : tensor.size(d);
    strides[d] = tensor.dim() == 0 ? 1 : tensor.stride(d);
  }
  if constexpr (detail::is_packed<T>) {
    TORCH_CHECK_VALUE(detail::split_pairs(extents, strides),
                      "fp4: FP4 pairs must be contiguous along the last dimension, but the strides are ",
                      tensor.strides(), "; view the tensor before transposing it, and transpose the view");
  }
  if constexpr (detail::is_const<T>) {
    return {static_cast<storage*>(tensor.const_data_ptr()), extents, strides};
  } else {
    return {static_cast<storage*>(tensor.mutable_data_ptr()), extents, strides};
  }
}

FP4_END_NAMESPACE
