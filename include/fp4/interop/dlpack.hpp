// Opt-in: views from and to DLPack tensors.
#pragma once

#include <dlpack/dlpack.h>

#include "fp4/tensor/host_array.hpp"

namespace FP4_NAMESPACE {

/// The three ways in which DLPack describes FP4.
enum class dlpack_form {
  packed,  ///< One lane of 4 bits, with the logical shape.
  pairs,   ///< Two lanes, with the last dimension halved, the only form that PyTorch takes. The default.
  padded,  ///< One code per byte, under a flag. Here that is a view of `std::uint8_t`.
};

namespace detail {

template <class T>
constexpr DLDataType dlpack_dtype() noexcept {
  using format = format_of<T>;
  static_assert(
      is_number<T> && (!is_integer<T> || is_same<T, u8>) && (lanes_of<T> == 1 || (is_fp4<T> && sizeof(T) == 1)),
      "DLPack interop takes scalar float types, std::uint8_t and FP4 types");
  const DLDataTypeCode code = is_fp4<T>                  ? kDLFloat4_e2m1fn
                              : is_same<format, e4m3fn>  ? kDLFloat8_e4m3fn
                              : is_same<format, e5m2>    ? kDLFloat8_e5m2
                              : is_same<format, e8m0fnu> ? kDLFloat8_e8m0fnu
                              : is_same<format, e8m7>    ? kDLBfloat
                              : is_same<T, u8>           ? kDLUInt
                                                         : kDLFloat;
  return {static_cast<u8>(code), is_fp4<T> ? 4 : 8 * sizeof(T), lanes_of<T>};
}

inline bool operator==(DLDataType a, DLDataType b) noexcept {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

/// The size of an integer dtype in bytes, and 0 for any other.
inline int integer_size(DLDataType dtype) noexcept {
  const bool is_word = dtype.bits == 8 || dtype.bits == 16 || dtype.bits == 32 || dtype.bits == 64;
  return (dtype.code == kDLInt || dtype.code == kDLUInt) && dtype.lanes == 1 && is_word ? dtype.bits / 8 : 0;
}

template <class T>
status check_dlpack_dtype(DLDataType given, bool padded) noexcept {
  const bool single = given == dlpack_dtype<float4_e2m1fn>();
  const bool pairs = given == dlpack_dtype<float4_e2m1fn_x2>();
  if (padded && (single || pairs)) {
    return require(single && is_same<T, u8>,
                   "the DLPack tensor has one FP4 code per byte; view it as std::uint8_t and fp4::convert that");
  }
  const bool raw_bytes = sizeof(T) == 1 && !is_same<T, u8> && integer_size(given) != 0;
  return require(given == dlpack_dtype<T>() || (is_packed<T> && pairs) || raw_bytes,
                 "the DLPack tensor's dtype is not that of the view");
}

template <class T, int Rank>
status read_dlpack(const DLTensor& tensor, u64 flags, DLDevice device, view<T, Rank>& result) noexcept {
  // As a number, since a foreign tensor may name a device that this version of DLPack does not know.
  const auto lies_on = reinterpret<i32>(load<vec<i32, 1>>(reinterpret_cast<const u8*>(&tensor.device.device_type)));
  const bool is_mapped = (lies_on == kDLCUDAHost || lies_on == kDLCUDAManaged) &&
                         (device.device_type == kDLCPU || device.device_type == kDLCUDA);
  const bool reachable = is_mapped || (lies_on == device.device_type &&
                                       (lies_on == kDLCPU || tensor.device.device_id == device.device_id));
  const status checked = first_failure(
      check_dlpack_dtype<remove_const_t<T>>(tensor.dtype, (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) != 0),
      require(tensor.ndim == Rank && tensor.shape != nullptr,
              "the DLPack tensor's shape does not have the view's rank"),
      require(reachable, "the DLPack tensor lies on another device, or device index, than the one named"),
      require(is_const<T> || (flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0,
              "the DLPack tensor is read-only; use a const view"),
      tensor.byte_offset > max_elements ? describe(fault::too_large) : status{});
  if (!checked.ok()) return checked;

  dims<Rank> extents;
  for (int d = 0; d < Rank; ++d) extents[d] = tensor.shape[d];
  dims<Rank> strides = dense_strides(extents);
  for (int d = 0; tensor.strides != nullptr && d < Rank; ++d) strides[d] = tensor.strides[d];
  if (const fault problem = check_shape(extents, strides); problem != fault::none) return describe(problem);
  const bool has_pairs = is_packed<T> && tensor.dtype != dlpack_dtype<float4_e2m1fn>();
  const int per_item = (has_pairs ? 2 : 1) * larger(integer_size(tensor.dtype), 1);
  for (int parts = 1; parts < per_item; parts *= 2) {
    if (!split_pairs(extents, strides))
      return status::failure(
          "items of several elements must be contiguous along the last dimension; view the tensor before transposing "
          "it, and transpose the view");
  }

  void* start = tensor.data == nullptr ? nullptr : static_cast<u8*>(tensor.data) + tensor.byte_offset;
  using storage = view<T, Rank>::storage_type;
  if (element_count(extents) == 0) start = nullptr;
  if (address_of(start) % alignof(storage) != 0)
    return status::failure("the DLPack tensor's data and byte_offset are not aligned to its element type");
  const view<T, Rank> made(static_cast<storage*>(start), extents, strides);
  if (made.validity().ok()) result = made;
  return made.validity();
}

/// A DLPack tensor with the arrays that it points to, and whatever keeps its data alive.
template <int Rank, class Owner>
struct dlpack_export {
  DLManagedTensorVersioned managed;
  dims<Rank> shape;
  dims<Rank> strides;
  Owner owner;
};

template <class T, int Rank, class Owner>
DLManagedTensorVersioned* export_dlpack(const view<T, Rank>& source, dlpack_form form, DLDevice device, Owner&& owner) {
  using value = remove_const_t<T>;
  using holder = dlpack_export<Rank, Owner>;
  dims<Rank> shape = source.extents();
  dims<Rank> strides = source.strides();
  const bool pairs = is_packed<T> && form == dlpack_form::pairs;
  const bool padded = form == dlpack_form::padded;
  throw_if_failed(first_failure(
      source.validity(), require(source.offset() == 0, "DLPack cannot start mid-byte; clone the view first"),
      require(!padded || is_same<value, u8>, "the padded form takes a view of std::uint8_t; fp4::convert to one first"),
      require(
          !pairs || join_pairs(shape, strides),
          "the pairs form needs rows that are whole, contiguous bytes; clone the view, or name dlpack_form::packed")));

  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): it is filled in below
  auto* held = new holder{{}, shape, strides, std::forward<Owner>(owner)};
  const DLDataType dtype = pairs    ? dlpack_dtype<float4_e2m1fn_x2>()
                           : padded ? dlpack_dtype<float4_e2m1fn>()
                                    : dlpack_dtype<value>();
  const u64 flags =
      (is_const<T> ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) | (padded ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0);
  void* data = source.empty() ? nullptr : const_cast<void*>(static_cast<const void*>(source.const_data_ptr()));
  held->managed = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                   held,
                   [](DLManagedTensorVersioned* self) { delete static_cast<holder*>(self->manager_ctx); },
                   flags,
                   {data, device, Rank, dtype, &held->shape[0], &held->strides[0], 0}};
  return &held->managed;
}

}  // namespace detail

/// Points `result` at a tensor's memory, which must lie on `device`. A view of `float4_e2m1fn` takes the packed and the
/// pairs form. FP4 and 8-bit floats also take the bytes of any integer dtype, with the last dimension multiplied by the
/// item size. The caller still owns the tensor.
template <class T, int Rank>
status from_dlpack(const DLManagedTensorVersioned& tensor, view<T, Rank>& result,
                   DLDevice device = {kDLCPU, 0}) noexcept {
  if (tensor.version.major != DLPACK_MAJOR_VERSION)
    return status::failure("the DLPack tensor has another major version");
  return detail::read_dlpack(tensor.dl_tensor, tensor.flags, device, result);
}

/// A bare tensor has no flags, so it is neither padded nor read-only.
template <class T, int Rank>
status from_dlpack(const DLTensor& tensor, view<T, Rank>& result, DLDevice device = {kDLCPU, 0}) noexcept {
  return detail::read_dlpack(tensor, 0, device, result);
}

/// Describes a view. The consumer calls the result's deleter, and the data must outlive that. Throws `error`.
template <class T, int Rank>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(const view<T, Rank>& source, dlpack_form form = dlpack_form::pairs,
                                                  DLDevice device = {kDLCPU, 0}) {
  return detail::export_dlpack(source, form, device, nullptr);
}

/// Hands an array over: the deleter frees it.
template <class T, int Rank>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(host_array<T, Rank>&& source, dlpack_form form = dlpack_form::pairs) {
  const view<T, Rank> whole = source.view();
  return detail::export_dlpack(whole, form, {kDLCPU, 0}, std::move(source));
}

}  // namespace FP4_NAMESPACE
