// Hands two NVFP4 tensors to cuBLASLt for a large matrix product. It needs a Blackwell GPU to run.
#include <cublasLt.h>

#include <cmath>
#include <fp4/fp4.hpp>

#include "example.cuh"
#include "weights.hpp"

void check(cublasStatus_t code) {
  if (code == CUBLAS_STATUS_SUCCESS) return;
  std::fprintf(stderr, "cuBLASLt: %s\n", cublasLtGetStatusString(code));
  std::exit(1);
}

constexpr std::size_t workspace_bytes = 32 << 20;  // what cuBLAS recommends from Hopper on

/// Whether cuBLASLt can take a tensor as it lies. Every row of codes must start on 16 bytes.
bool suits_cublaslt(const fp4::nvfp4_const_view& x) {
  const auto is_aligned = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) % 16 == 0; };
  return x.layout() == fp4::scale_layout::swizzled && x.scales().validity().ok() && x.qdata().is_contiguous() &&
         x.qdata().offset() == 0 && x.cols() % 32 == 0 && is_aligned(x.qdata().const_data_ptr()) &&
         is_aligned(x.scales().const_data_ptr());
}

/// y = x * transpose(w), all row-major. To cuBLASLt, which is column-major, that is transpose(w) * x: the "TN" form
/// that FP4 requires. The rows of y must start on 16 bytes too, so w has a multiple of 8 rows.
void linear(cublasLtHandle_t handle, void* workspace, const fp4::nvfp4_const_view& x, const fp4::nvfp4_const_view& w,
            float tensor_scales, fp4::bfloat16* y) {
  if (!suits_cublaslt(x) || !suits_cublaslt(w) || x.cols() != w.cols() || w.rows() % 8 != 0)
    check(CUBLAS_STATUS_NOT_SUPPORTED);
  cublasLtMatmulDesc_t product = nullptr;
  check(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(product, attribute, static_cast<const void*>(&value), sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, static_cast<const void*>(w.scales().const_data_ptr()));
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, static_cast<const void*>(x.scales().const_data_ptr()));

  const auto layout = [](cudaDataType type, fp4::index_t rows, fp4::index_t cols) {
    cublasLtMatrixLayout_t result = nullptr;
    check(cublasLtMatrixLayoutCreate(&result, type, static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(cols),
                                     rows));
    return result;
  };
  cublasLtMatrixLayout_t a = layout(CUDA_R_4F_E2M1, w.cols(), w.rows());
  cublasLtMatrixLayout_t b = layout(CUDA_R_4F_E2M1, x.cols(), x.rows());
  cublasLtMatrixLayout_t d = layout(CUDA_R_16BF, w.rows(), x.rows());
  const float beta = 0;
  check(cublasLtMatmul(handle, product, &tensor_scales, w.qdata().const_data_ptr(), a, x.qdata().const_data_ptr(), b,
                       &beta, y, d, y, d, nullptr, workspace, workspace_bytes, nullptr));
  for (cublasLtMatrixLayout_t used : {a, b, d}) cublasLtMatrixLayoutDestroy(used);
  cublasLtMatmulDescDestroy(product);
}

/// In memory that both sides can use.
fp4::nvfp4_view quantized(const fp4::view<const float, 2>& source) {
  constexpr auto swizzled = fp4::scale_layout::swizzled;
  const fp4::index_t count = fp4::scale_count<fp4::nvfp4>(source.extent(0), source.extent(1), swizzled);
  const fp4::nvfp4_view result({managed<std::uint8_t>(source.size() / 2), source.extents()},
                               {managed<std::uint8_t>(count), {count}}, managed<fp4::tensor_scale>(1), swizzled);
  fp4::throw_if_failed(fp4::quantize(source, result));
  return result;
}

int main() try {
  require_gpu();
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 10) return std::puts("skipped: FP4 matrix products need Blackwell") < 0 ? 1 : 77;

  // No two extents are equal, and the scales are padded both ways, so that a wrong layout cannot pass.
  constexpr fp4::index_t tokens = 48;
  constexpr fp4::index_t rows = 200;
  constexpr fp4::index_t cols = 352;
  const std::vector<float> source = generated_weights((tokens + rows) * cols);
  const fp4::view<const float, 2> all(source.data(), {tokens + rows, cols});
  const fp4::nvfp4_view x = quantized(all.slice(0, 0, tokens));
  const fp4::nvfp4_view w = quantized(all.slice(0, tokens, tokens + rows));
  const auto exact_x = fp4::dequantize<float>(x);
  const auto exact_w = fp4::dequantize<float>(w);

  auto* y = managed<fp4::bfloat16>(tokens * rows);
  cublasLtHandle_t handle = nullptr;
  void* workspace = nullptr;
  check(cublasLtCreate(&handle));
  check(cudaMalloc(&workspace, workspace_bytes));
  linear(handle, workspace, x, w, x.tensor_scale().multiplier() * w.tensor_scale().multiplier(), y);
  finish();

  // Every element may be off by its rounding to bfloat16, and by that of a sum in float.
  int wrong = 0;
  for (fp4::index_t i = 0; i < tokens * rows; ++i) {
    double sum = 0;
    double size = 0;
    for (fp4::index_t k = 0; k < cols; ++k) {
      const double term = double{exact_x(i / rows, k)} * exact_w(i % rows, k);
      sum += term;
      size += std::abs(term);
    }
    wrong += std::abs(fp4::cast<double>(y[i]) - sum) <= 0x1p-8 * std::abs(sum) + 0x1p-16 * size ? 0 : 1;
  }
  std::printf("%d elements are wrong\n", wrong);
  return wrong == 0 ? 0 : 1;
} catch (const fp4::error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
