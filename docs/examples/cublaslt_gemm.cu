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

/// y = x * transpose(w), all row-major. To cuBLASLt, which is column-major, that is transpose(w) * x: the "TN" form
/// that FP4 requires. Both tensors are dense, with swizzled scales and a multiple of 32 columns.
void linear(cublasLtHandle_t handle, const fp4::nvfp4_const_view& x, const fp4::nvfp4_const_view& w,
            float tensor_scales, fp4::bfloat16* y) {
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
                       &beta, y, d, y, d, nullptr, nullptr, 0, nullptr));
  for (cublasLtMatrixLayout_t used : {a, b, d}) cublasLtMatrixLayoutDestroy(used);
  cublasLtMatmulDescDestroy(product);
}

int main() {
  require_gpu();
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major < 10) return std::puts("skipped: FP4 matrix products need Blackwell") < 0 ? 1 : 77;

  constexpr fp4::index_t size = 256;
  constexpr auto swizzled = fp4::scale_layout::swizzled;
  constexpr fp4::index_t scale_count = fp4::scale_count<fp4::nvfp4>(size, size, swizzled);
  const std::vector<float> source = generated_weights(size * size);
  const fp4::nvfp4_view w({managed<std::uint8_t>(size * size / 2), {size, size}},
                          {managed<std::uint8_t>(scale_count), {scale_count}}, managed<fp4::tensor_scale>(1), swizzled);
  if (!fp4::quantize(fp4::view<const float, 2>(source.data(), {size, size}), w).ok()) return 1;
  auto* y = managed<fp4::bfloat16>(size * size);
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle));
  linear(handle, w, w, w.tensor_scale().multiplier() * w.tensor_scale().multiplier(), y);
  finish();
  // A row times itself is about size * 0.02^2.
  return std::abs(fp4::cast<float>(y[0]) / (size * 0.0004F) - 1) < 0.3F ? 0 : 1;
}
