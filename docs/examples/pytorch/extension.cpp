// A PyTorch extension: torch.ops.fp4.quantize and torch.ops.fp4.dequantize, for matrices on the CPU.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <fp4/fp4.hpp>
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

template <class Scheme, class Recipe>
stored quantize_as(const at::Tensor& x, Recipe recipe) {
  TORCH_CHECK_VALUE(x.dim() == 2 && x.size(1) % 2 == 0, "fp4: expected a matrix with an even number of columns");
  const auto scale_type = Scheme::has_tensor_scale ? at::kFloat8_e4m3fn : at::kFloat8_e8m0fnu;
  stored result{at::empty({x.size(0), x.size(1) / 2}, at::kByte),
                at::empty({x.size(0), fp4::block_count<Scheme>(x.size(1))}, scale_type),
                at::empty({}, at::kFloat).fill_(1)};
  const auto target = view_of<Scheme, f4>(result);
  check(x.scalar_type() == at::kBFloat16 ? fp4::quantize(fp4::from_torch<const c10::BFloat16, 2>(x), target, recipe)
                                         : fp4::quantize(fp4::from_torch<const float, 2>(x), target, recipe));
  return result;
}

stored quantize(const at::Tensor& x, const std::string& recipe) {
  if (recipe == "nvfp4.standard") return quantize_as<fp4::nvfp4>(x, fp4::recipe::standard);
  if (recipe == "nvfp4.torchao") return quantize_as<fp4::nvfp4>(x, fp4::recipe::torchao);
  if (recipe == "nvfp4.transformer_engine") return quantize_as<fp4::nvfp4>(x, fp4::recipe::transformer_engine);
  if (recipe == "nvfp4.min_error") return quantize_as<fp4::nvfp4>(x, fp4::recipe::min_error);
  if (recipe == "mxfp4.standard") return quantize_as<fp4::mxfp4>(x, fp4::recipe::standard);
  if (recipe == "mxfp4.even") return quantize_as<fp4::mxfp4>(x, fp4::recipe::even);
  if (recipe == "mxfp4.ceil") return quantize_as<fp4::mxfp4>(x, fp4::recipe::ceil);
  if (recipe == "mxfp4.rceil") return quantize_as<fp4::mxfp4>(x, fp4::recipe::rceil);
  TORCH_CHECK_VALUE(recipe == "mxfp4.min_error", "fp4: unknown recipe ", recipe);
  return quantize_as<fp4::mxfp4>(x, fp4::recipe::min_error);
}

at::Tensor dequantize(const at::Tensor& qdata, const at::Tensor& scales, const at::Tensor& global) {
  at::Tensor values = at::empty({qdata.size(0), 2 * qdata.size(-1)}, at::kFloat);
  const auto target = fp4::from_torch<float, 2>(values);
  check(scales.scalar_type() == at::kFloat8_e8m0fnu
            ? fp4::dequantize(view_of<fp4::mxfp4, const f4>({qdata, scales, global}), target)
            : fp4::dequantize(view_of<fp4::nvfp4, const f4>({qdata, scales, global}), target));
  return values;
}

}  // namespace

TORCH_LIBRARY(fp4, library) {
  library.def("quantize", quantize);
  library.def("dequantize", dequantize);
}
