// Opt-in: PyTorch's element types, and views of its tensors. Under the stable ABI, which TORCH_TARGET_VERSION or
// TORCH_STABLE_ONLY selects, it has only `torch::stable::Tensor`; otherwise also `at::Tensor`. It needs PyTorch 2.10.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/core/ScalarType.h>

#if !defined(TORCH_TARGET_VERSION) && !defined(TORCH_STABLE_ONLY)
#define FP4_HAS_ATEN
#include <ATen/core/Tensor.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#endif

#include <sstream>
#include <stdexcept>

#include "fp4/view/scaled_view.hpp"

// clang-format off
template <> struct fp4::float_traits<c10::Half>             : fp4::float_layout<fp4::e5m10> {};
template <> struct fp4::float_traits<c10::BFloat16>         : fp4::float_layout<fp4::e8m7> {};
template <> struct fp4::float_traits<c10::Float8_e4m3fn>    : fp4::float_layout<fp4::e4m3fn> {};
template <> struct fp4::float_traits<c10::Float8_e5m2>      : fp4::float_layout<fp4::e5m2> {};
template <> struct fp4::float_traits<c10::Float8_e8m0fnu>   : fp4::float_layout<fp4::e8m0fnu> {};
template <> struct fp4::float_traits<c10::Float4_e2m1fn_x2> : fp4::float_layout<fp4::e2m1fn, 2> {};
// clang-format on

namespace FP4_NAMESPACE {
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

/// The size of an integer dtype in bytes, and 0 for any other.
constexpr int integer_size(c10::ScalarType dtype) noexcept {
  using enum c10::ScalarType;
  if (dtype == Byte || dtype == Char) return 1;
  if (dtype == UInt16 || dtype == Short) return 2;
  if (dtype == UInt32 || dtype == Int) return 4;
  return dtype == UInt64 || dtype == Long ? 8 : 0;
}

/// The device that PyTorch's kernels would be launched on.
inline int current_index(const torch::stable::Device& /*device*/) {
  return torch::stable::accelerator::getCurrentDeviceIndex();
}
#if defined(FP4_HAS_ATEN)
inline int current_index(const c10::Device& device) {
  return c10::impl::getDeviceGuardImpl(device.type())->getDevice().index();
}
#endif

/// `fail(message)` throws. `Tensor` and `Device` are ATen's or the stable ABI's, which have these members in common.
template <class T, int Rank, class Tensor, class Device, class Fail>
view<T, Rank> view_of_torch(const Tensor& tensor, const Device& device, Fail fail) {
  const auto check = [&](bool holds, const auto&... parts) {
    if (holds) return;
    std::ostringstream message;
    ((message << "fp4: ") << ... << parts);
    fail(message.str());
  };
  check(tensor.defined(), "the tensor is undefined");
  constexpr c10::ScalarType dtype = torch_dtype<remove_const_t<T>>();
  const c10::ScalarType given = tensor.scalar_type();
  constexpr bool takes_integers = sizeof(T) == 1 && !is_same<const T, const u8>;
  const int per_item = (is_packed<T> ? 2 : 1) * (given == dtype ? 1 : takes_integers ? integer_size(given) : 0);
  check(per_item != 0, "expected dtype ", dtype, takes_integers ? " or an integer one" : "", ", but the tensor has ",
        given);
  if (tensor.dim() != Rank && (Rank != 1 || tensor.dim() != 0)) {
    std::string shape;
    for (const auto extent : tensor.sizes()) shape += (shape.empty() ? "" : ", ") + std::to_string(extent);
    check(false, "expected ", Rank, " dimensions, but the tensor has shape [", shape, "]");
  }
  const auto name_of = [](const Device& named) {
    return named.is_cpu() ? "cpu" : named.is_cuda() ? "cuda" : "another device";
  };
  check(tensor.device().type() == device.type(), "expected a tensor on ", name_of(device), ", but it is on ",
        name_of(tensor.device()));
  if (!device.is_cpu()) {
    const int index = device.has_index() ? device.index() : current_index(device);
    check(tensor.device().index() == index, "expected a tensor on device index ", index, ", but it is on ",
          int{tensor.device().index()});
  }
  check(tensor.layout() == c10::Layout::Strided, "the tensor is not strided; call to_dense()");

  dims<Rank> extents;
  dims<Rank> strides;
  for (int d = 0; d < Rank; ++d) {
    extents[d] = tensor.dim() == 0 ? 1 : tensor.size(d);
    strides[d] = tensor.dim() == 0 ? 1 : tensor.stride(d);
  }
  for (int parts = 1; parts < per_item; parts *= 2) {
    check(split_pairs(extents, strides), "each ", given, " holds ", per_item,
          " elements, so the tensor must be contiguous along the last dimension; view it before transposing it, and "
          "transpose the view");
  }
  using storage = view<T, Rank>::storage_type;
  if constexpr (is_const<T>) {
    return {static_cast<storage*>(tensor.const_data_ptr()), extents, strides};
  } else {
    return {static_cast<storage*>(tensor.mutable_data_ptr()), extents, strides};
  }
}

}  // namespace detail

/// A view of a tensor's memory, with its strides. It throws `std::runtime_error` if the tensor does not fit.
///
/// - For a const `T` it only reads, so a copy-on-write tensor is not copied.
/// - For `float4_e2m1fn` it doubles the last dimension, which PyTorch halves. `float4_e2m1fn_x2` keeps PyTorch's shape.
/// - FP4 and 8-bit floats also take the bytes of any integer dtype, as checkpoints store them. The last dimension is
///   multiplied by the item size.
/// - `tensor_scale` takes float32 multipliers.
/// - `device` is where the tensor must lie: name CUDA for `fp4::gpu` operations and kernels. Without an index that is
///   the current device, on which they are launched.
template <class T, int Rank>
[[nodiscard]] view<T, Rank> from_torch(const torch::stable::Tensor& tensor,
                                       torch::stable::Device device = c10::DeviceType::CPU) {
  return detail::view_of_torch<T, Rank>(tensor, device,
                                        [](const std::string& message) { throw std::runtime_error(message); });
}

template <class T, int Rank, class... Device>
void from_torch(torch::stable::Tensor&&,
                Device...) = delete;  // a temporary may free its memory at once: give it a name

#if defined(FP4_HAS_ATEN)
/// The same, but it throws `c10::Error`.
template <class T, int Rank>
[[nodiscard]] view<T, Rank> from_torch(const at::Tensor& tensor, c10::Device device = c10::DeviceType::CPU) {
  TORCH_CHECK_VALUE(!tensor.defined() || !tensor.is_neg(),
                    "fp4: the tensor's memory does not hold its values; call resolve_neg()");
  return detail::view_of_torch<T, Rank>(tensor, device,
                                        [](const std::string& message) { TORCH_CHECK_VALUE(false, message); });
}

/// A temporary such as `x.t()` is fine, but not one such as `x.float()`, whose memory goes with it.
template <class T, int Rank>
[[nodiscard]] view<T, Rank> from_torch(at::Tensor&& tensor, c10::Device device = c10::DeviceType::CPU) {
  const view<T, Rank> result = from_torch<T, Rank>(std::as_const(tensor), device);
  TORCH_CHECK_VALUE(result.empty() || tensor.use_count() > 1 || tensor.storage().use_count() > 1,
                    "fp4: the tensor is a temporary that frees its memory at once; give it a name");
  return result;
}
#endif

}  // namespace FP4_NAMESPACE

#undef FP4_HAS_ATEN
