// One conversion of a vec, written as well as each library allows. fp4's types only carry the bits.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <cstring>
#include <fp4/core.hpp>
#include <type_traits>

#if defined(WITH_CUTLASS)
#if !defined(__CUDACC__)
// CUTLASS's device-only templates name these, which a host compiler must at least have seen.
// NOLINTBEGIN(bugprone-reserved-identifier)
int __dp4a(...);
unsigned __byte_perm(...);
__half2 __hfma2(...);
// NOLINTEND(bugprone-reserved-identifier)
#endif
#include <cutlass/numeric_conversion.h>
#endif

struct with_fp4 {
  template <class To, class From, int N, class Rounding = fp4::to_nearest_t>
  FP4_HOST_DEVICE static fp4::vec<To, N> convert(const fp4::vec<From, N>& x, Rounding rounding = {}) {
    return fp4::cast<fp4::vec<To, N>>(x, rounding);
  }
};

/// cuda_fp4.h converts pairs, and decodes to half, or on Blackwell also to bfloat16.
struct with_cuda {
  template <class To>
  FP4_HOST_DEVICE static fp4::vec<To, 2> decode(fp4::float4_e2m1fn_x2 pair) {
    using result = fp4::vec<To, 2>;
    [[maybe_unused]] const __half2 halves =
        __nv_cvt_fp4x2_to_halfraw2(fp4::reinterpret<__nv_fp4x2_storage_t>(pair), __NV_E2M1);
    if constexpr (std::is_same_v<To, fp4::float16>) {
      return fp4::reinterpret<result>(halves);
    } else if constexpr (std::is_same_v<To, fp4::bfloat16>) {
#if CUDART_VERSION >= 13020 && defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
      return fp4::reinterpret<result>(
          __nv_cvt_fp4x2_to_bf162raw(fp4::reinterpret<__nv_fp4x2_storage_t>(pair), __NV_E2M1));
#else
      return fp4::reinterpret<result>(__float22bfloat162_rn(__half22float2(halves)));
#endif
    } else if constexpr (std::is_same_v<To, float>) {
      return fp4::reinterpret<result>(__half22float2(halves));
    } else {
      return fp4::reinterpret<result>(__nv_cvt_halfraw2_to_fp8x2(halves, __NV_SATFINITE, __NV_E4M3));
    }
  }

  template <class From>
  FP4_HOST_DEVICE static __nv_fp4x2_storage_t encode(fp4::vec<From, 2> pair, cudaRoundMode mode) {
    if constexpr (std::is_same_v<From, fp4::float16>) {
      return __nv_cvt_halfraw2_to_fp4x2(fp4::reinterpret<__half2_raw>(pair), __NV_E2M1, mode);
    } else if constexpr (std::is_same_v<From, fp4::float8_e4m3fn>) {
      return __nv_cvt_halfraw2_to_fp4x2(
          __nv_cvt_fp8x2_to_halfraw2(fp4::reinterpret<__nv_fp8x2_storage_t>(pair), __NV_E4M3), __NV_E2M1, mode);
    } else if constexpr (std::is_same_v<From, fp4::bfloat16>) {
      return __nv_cvt_bfloat16raw2_to_fp4x2(fp4::reinterpret<__nv_bfloat162_raw>(pair), __NV_E2M1, mode);
    } else {
      return __nv_cvt_float2_to_fp4x2(fp4::reinterpret<float2>(pair), __NV_E2M1, mode);
    }
  }

  template <class To, class From, int N, class Rounding = fp4::to_nearest_t>
  FP4_HOST_DEVICE static fp4::vec<To, N> convert(const fp4::vec<From, N>& x, Rounding /*mode*/ = {}) {
    constexpr cudaRoundMode mode = std::is_same_v<Rounding, fp4::to_nearest_t> ? cudaRoundNearest : cudaRoundZero;
    constexpr int pair_bits = 8 * sizeof(fp4::vec<To, 2>);
    fp4::detail::words_for<fp4::vec<To, N>> words{};
    FP4_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      fp4::detail::words_for<fp4::vec<To, 2>> pair{};
      if constexpr (std::is_same_v<From, fp4::float4_e2m1fn>) {
        pair = fp4::detail::to_words(decode<To>(fp4::part<2>(x, i)));
      } else {
        pair[0] = encode(fp4::part<2>(x, i), mode);
      }
      words[i * pair_bits / 32] |= pair[0] << i * pair_bits % 32;
      if constexpr (pair_bits == 64) words[2 * i + 1] = pair[1];
    }
    return fp4::detail::from_words<fp4::vec<To, N>>(words);
  }
};

#if defined(WITH_CUTLASS)
struct with_cutlass {
  template <class T>
  using native = std::conditional_t<
      std::is_same_v<T, fp4::float4_e2m1fn>, cutlass::float_e2m1_t,
      std::conditional_t<
          std::is_same_v<T, fp4::float8_e4m3fn>, cutlass::float_e4m3_t,
          std::conditional_t<std::is_same_v<T, fp4::float16>, cutlass::half_t,
                             std::conditional_t<std::is_same_v<T, fp4::bfloat16>, cutlass::bfloat16_t, T>>>>;

  template <class To, class From, int N>
  FP4_HOST_DEVICE static fp4::vec<To, N> convert(const fp4::vec<From, N>& x, fp4::to_nearest_t /*mode*/ = {}) {
    const auto source = fp4::reinterpret<cutlass::Array<native<From>, N>>(x);
    return fp4::reinterpret<fp4::vec<To, N>>(cutlass::NumericArrayConverter<native<To>, native<From>, N>{}(source));
  }
};
#endif
