// A kernel that converts weights to FP4, checked against cuda_fp4.h.
//
//     cast_kernel [file of raw float32 values]
#include <cuda_fp4.h>

#include <cmath>
#include <fp4/core.hpp>

#include "example.cuh"
#include "weights.hpp"

__global__ void to_fp4(const float* weights, fp4::float4_e2m1fn_x2* packed, fp4::index_t count) {
  const fp4::index_t first = 8 * (fp4::index_t{blockIdx.x} * blockDim.x + threadIdx.x);
  if (first >= count) return;
  const auto values = fp4::load_partial<fp4::vec<float, 8>>(weights + first, count - first);
  fp4::store_partial(packed + first / 2, fp4::cast<fp4::float4_e2m1fn_x8>(values), count - first);
}

int main(int argc, char** argv) {
  require_gpu();
  const std::vector<float> source = argc > 1 ? read_weights(argv[1]) : generated_weights(100'003);
  const auto count = static_cast<fp4::index_t>(source.size());
  float largest = 0;
  for (const float weight : source) largest = std::fmax(largest, std::abs(weight));
  auto* weights = managed<float>(count);
  auto* packed = managed<fp4::float4_e2m1fn_x2>((count + 1) / 2);
  std::ranges::transform(source, weights, [&](float weight) { return weight / largest * 6; });

  to_fp4<<<static_cast<unsigned>(count / 8 / 256 + 1), 256>>>(weights, packed, count);
  finish();

  long long different = 0;
  for (fp4::index_t i = 0; i < count; ++i) {
    different +=
        fp4::reinterpret<unsigned char>(packed[i / 2][static_cast<int>(i % 2)]) == __nv_fp4_e2m1(weights[i]).__x ? 0
                                                                                                                 : 1;
  }
  std::printf("%zu weights, %lld codes differ from cuda_fp4.h's\n", source.size(), different);
  return different == 0 ? 0 : 1;
}
