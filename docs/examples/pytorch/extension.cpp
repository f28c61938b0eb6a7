// A PyTorch extension, torch.ops.fp4: it quantizes and decodes matrices on the CPU, and converts GGUF's blocks.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <fp4/fp4.hpp>
#include <fp4/interop/gguf.hpp>
#include <fp4/interop/torch.hpp>

namespace {

using f4 = fp4::float4_e2m1fn;
using stored = std::tuple<at::Tensor, at::Tensor, at::Tensor>;  // qdata, block scales, tensor scale

void check(fp4::status outcome) { TORCH_CHECK_VALUE(outcome.ok(), "fp4: ", outcome.message()); }

/// `Element` is `f4`, or const to leave copy-on-write tensors shared.
template <class Scheme, class Element>
auto view_of(const stored& tensors) {
  using result = fp4::scaled_view<Scheme, Element, 2>;
  const auto& [qdata, scales, global] = tensors;
  const auto codes = fp4::from_torch<Element, 2>(qdata);
  const auto block_scales = fp4::from_torch<typename result::scale_type, 2>(scales);
  if constexpr (Scheme::has_tensor_scale) {
    return result(codes, block_scales, fp4::from_torch<typename result::tensor_scale_type, 1>(global));
  } else {
    return result(codes, block_scales);
  }
}

template <class Scheme>
stored allocate(fp4::index_t rows, fp4::index_t cols) {
  const auto scale_type = Scheme::has_tensor_scale ? at::kFloat8_e4m3fn : at::kFloat8_e8m0fnu;
  return {at::empty({rows, cols / 2}, at::kByte), at::empty({rows, fp4::block_count<Scheme>(cols)}, scale_type),
          at::empty({}, at::kFloat).fill_(1)};
}

template <class Scheme, class Recipe>
stored quantize_as(const at::Tensor& x, Recipe recipe) {
  TORCH_CHECK_VALUE(x.dim() == 2 && x.size(1) % 2 == 0, "fp4: expected a matrix with an even number of columns");
  stored result = allocate<Scheme>(x.size(0), x.size(1));
  const auto target = view_of<Scheme, f4>(result);
  check(x.scalar_type() == at::kBFloat16 ? fp4::quantize(fp4::from_torch<const c10::BFloat16, 2>(x), target, recipe)
                                         : fp4::quantize(fp4::from_torch<const float, 2>(x), target, recipe));
  return result;
}

stored quantize(const at::Tensor& x, const std::string& recipe) {
  if (recipe == "nvfp4.standard") return quantize_as<fp4::nvfp4>(x, fp4::recipe::standard);
  if (recipe == "nvfp4.torchao") return quantize_as<fp4::nvfp4>(x, fp4::recipe::torchao);
  if (recipe == "nvfp4.transformer_engine") return quantize_as<fp4::nvfp4>(x, fp4::recipe::transformer_engine);
  if (recipe == "nvfp4.vllm") return quantize_as<fp4::nvfp4>(x, fp4::recipe::vllm);
  if (recipe == "nvfp4.min_error") return quantize_as<fp4::nvfp4>(x, fp4::recipe::min_error);
  if (recipe == "mxfp4.standard") return quantize_as<fp4::mxfp4>(x, fp4::recipe::standard);
  if (recipe == "mxfp4.even") return quantize_as<fp4::mxfp4>(x, fp4::recipe::even);
  if (recipe == "mxfp4.ceil") return quantize_as<fp4::mxfp4>(x, fp4::recipe::ceil);
  if (recipe == "mxfp4.rceil") return quantize_as<fp4::mxfp4>(x, fp4::recipe::rceil);
  TORCH_CHECK_VALUE(recipe == "mxfp4.min_error", "fp4: unknown recipe ", recipe);
  return quantize_as<fp4::mxfp4>(x, fp4::recipe::min_error);
}

/// The scales' dtype names the scheme: e8m0 for MXFP4, which ignores `global`, and any other for NVFP4.
at::Tensor dequantize(const at::Tensor& qdata, const at::Tensor& scales, const at::Tensor& global) {
  const auto codes = fp4::from_torch<const f4, 2>(qdata);
  at::Tensor values = at::empty({codes.extent(0), codes.extent(1)}, at::kFloat);
  const auto target = fp4::from_torch<float, 2>(values);
  check(scales.scalar_type() == at::kFloat8_e8m0fnu
            ? fp4::dequantize(view_of<fp4::mxfp4, const f4>({qdata, scales, global}), target)
            : fp4::dequantize(view_of<fp4::nvfp4, const f4>({qdata, scales, global}), target));
  return values;
}

/// A tensor scale from and to the divisor that compressed-tensors stores.
double from_divisor(double divisor) {
  return fp4::tensor_scale::from_divisor(static_cast<float>(divisor)).multiplier();
}
double to_divisor(double multiplier) {
  return fp4::tensor_scale::from_multiplier(static_cast<float>(multiplier)).divisor();
}

/// `blocks` is flat bytes. NVFP4 is told from MXFP4 by having a tensor scale.
stored from_gguf(const at::Tensor& blocks, fp4::index_t rows, fp4::index_t cols,
                 const std::optional<at::Tensor>& global) {
  const auto source = fp4::from_torch<const std::uint8_t, 1>(blocks);
  stored result = global ? allocate<fp4::nvfp4>(rows, cols) : allocate<fp4::mxfp4>(rows, cols);
  check(global ? fp4::from_gguf(source, fp4::from_torch<const fp4::tensor_scale, 1>(*global),
                                view_of<fp4::nvfp4, f4>(result))
               : fp4::from_gguf(source, view_of<fp4::mxfp4, f4>(result)));
  return result;
}

/// The blocks as flat bytes, and the tensor scale to store beside NVFP4's.
std::tuple<at::Tensor, at::Tensor> to_gguf(const at::Tensor& qdata, const at::Tensor& scales,
                                           const at::Tensor& global) {
  const bool is_mx = scales.scalar_type() == at::kFloat8_e8m0fnu;
  const fp4::index_t count = fp4::from_torch<const f4, 2>(qdata).size();
  const at::Tensor blocks =
      at::empty({is_mx ? fp4::gguf_byte_count<fp4::mxfp4>(count) : fp4::gguf_byte_count<fp4::nvfp4>(count)}, at::kByte);
  const at::Tensor scale = at::empty({1}, at::kFloat).fill_(1);
  const auto target = fp4::from_torch<std::uint8_t, 1>(blocks);
  check(is_mx ? fp4::to_gguf(view_of<fp4::mxfp4, const f4>({qdata, scales, global}), target)
              : fp4::to_gguf(view_of<fp4::nvfp4, const f4>({qdata, scales, global}), target,
                             fp4::from_torch<fp4::tensor_scale, 1>(scale)));
  return {blocks, scale};
}

}  // namespace

TORCH_LIBRARY(fp4, library) {
  library.def("quantize", quantize);
  library.def("dequantize", dequantize);
  library.def("from_divisor", from_divisor);
  library.def("to_divisor", to_divisor);
  library.def("from_gguf", from_gguf);
  library.def("to_gguf", to_gguf);
}
