// The kernels that a careful user of cuda_fp4.h or CUTLASS would write, with 128-bit accesses.
#pragma once

#include "peers/conversions.hpp"

namespace peer {

constexpr int threads = 256;
constexpr int chunks_per_thread = 4;

// These have no bounds checks: the benchmark gives them whole CTAs.

template <class Library, class To, class From, int N>
__global__ void convert(const fp4::vec<From, N>* in, fp4::vec<To, N>* out) {
  const std::size_t first = std::size_t{blockIdx.x} * threads * chunks_per_thread + threadIdx.x;
  fp4::vec<From, N> x[chunks_per_thread];
#pragma unroll
  for (int i = 0; i < chunks_per_thread; ++i) x[i] = fp4::load_aligned<fp4::vec<From, N>>(in + first + i * threads);
#pragma unroll
  for (int i = 0; i < chunks_per_thread; ++i)
    fp4::store_aligned(out + first + i * threads, Library::template convert<To>(x[i]));
}

/// bfloat16 to NVFP4 with approximate reciprocals, as inference engines do it: cheaper than any exact recipe.
template <class Library>
__global__ void quantize(const fp4::vec<fp4::bfloat16, 16>* in, const float* global, fp4::float4_e2m1fn_x16* codes,
                         __nv_fp8_storage_t* scales) {
  const std::size_t i = std::size_t{blockIdx.x} * threads + threadIdx.x;
  const auto pairs = fp4::reinterpret<fp4::vec<unsigned, 8>>(fp4::load_aligned<fp4::vec<fp4::bfloat16, 16>>(in + i));
  __nv_bfloat162 largest = __habs2(fp4::reinterpret<__nv_bfloat162>(pairs[0]));
#pragma unroll
  for (int j = 1; j < 8; ++j) largest = __hmax2(largest, __habs2(fp4::reinterpret<__nv_bfloat162>(pairs[j])));
  const __nv_fp8_storage_t scale = __nv_cvt_float_to_fp8(
      __fdividef(__bfloat162float(__hmax(largest.x, largest.y)), 6 * *global), __NV_SATFINITE, __NV_E4M3);
  const float factor = __fdividef(1, __half2float(__nv_cvt_fp8_to_halfraw(scale, __NV_E4M3)) * *global);
  auto x = fp4::cast<fp4::vec<float, 16>>(fp4::reinterpret<fp4::vec<fp4::bfloat16, 16>>(pairs));
#pragma unroll
  for (int j = 0; j < 16; ++j) x[j] *= factor;
  fp4::store_aligned(codes + i, Library::template convert<fp4::float4_e2m1fn>(x));
  scales[i] = scale;
}

template <class Library>
__global__ void dequantize(const fp4::float4_e2m1fn_x8* codes, const __nv_fp8_storage_t* scales, const float* global,
                           fp4::vec<fp4::bfloat16, 8>* out) {
#pragma unroll
  for (int round = 0; round < chunks_per_thread; ++round) {
    const std::size_t i = (std::size_t{blockIdx.x} * chunks_per_thread + round) * threads + threadIdx.x;
    const float unit = __half2float(__nv_cvt_fp8_to_halfraw(__ldg(scales + i / 2), __NV_E4M3)) * __ldg(global);
    auto x = Library::template convert<float>(
        fp4::reinterpret<fp4::float4_e2m1fn_x8>(__ldg(reinterpret_cast<const unsigned*>(codes) + i)));
#pragma unroll
    for (int j = 0; j < 8; ++j) x[j] *= unit;
    fp4::store_aligned(out + i, fp4::cast<fp4::vec<fp4::bfloat16, 8>>(x));
  }
}

}  // namespace peer
