// Any cast as a careful user of CUDA's intrinsics writes it: on whole words, a pair of lanes at a time, by the most
// direct intrinsic there is. fp4's types only name the formats.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <fp4/core.hpp>
#include <type_traits>

namespace intrinsics {

using fp4::detail::format_of;
using int8 = format_of<std::int8_t>;

template <class T>
struct alignas(T) words {
  fp4::detail::uint_t<(sizeof(T) < 4 ? 8 * sizeof(T) : 32)> at[(sizeof(T) + 3) / 4];
};

template <class To, class From>
__device__ __forceinline__ To as(From from) {
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <class Format>
constexpr auto fp8_kind = std::is_same_v<Format, fp4::e4m3fn> ? __NV_E4M3 : __NV_E5M2;
template <class Format>
constexpr auto fp6_kind = std::is_same_v<Format, fp4::e2m3fn> ? __NV_E2M3 : __NV_E3M2;

/// The low bits of `bits`, a pair of `From`, as __half2, __nv_bfloat162 or float2: `Wanted` if one intrinsic gives it.
template <class From, class Wanted>
__device__ __forceinline__ auto widen(unsigned bits) {
  const auto bytes = static_cast<unsigned short>(bits);
  const auto codes = static_cast<unsigned char>(bits);
  if constexpr (std::is_same_v<From, fp4::e5m10>)
    return as<__half2>(bits);
  else if constexpr (std::is_same_v<From, fp4::e8m7>)
    return as<__nv_bfloat162>(bits);
  else if constexpr (std::is_same_v<From, fp4::e8m0fnu>)
    return __nv_bfloat162(__nv_cvt_e8m0x2_to_bf162raw(bytes));
  else if constexpr (std::is_same_v<From, int8>)
    return float2{static_cast<float>(static_cast<std::int8_t>(bits)),
                  static_cast<float>(static_cast<std::int8_t>(bits >> 8))};
#if CUDART_VERSION >= 13020 && defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
  else if constexpr (std::is_same_v<Wanted, fp4::e8m7> && From::width == 8)
    return __nv_bfloat162(__nv_cvt_fp8x2_to_bf162raw(bytes, fp8_kind<From>));
  else if constexpr (std::is_same_v<Wanted, fp4::e8m7> && From::width == 6)
    return __nv_bfloat162(__nv_cvt_fp6x2_to_bf162raw(bytes, fp6_kind<From>));
  else if constexpr (std::is_same_v<Wanted, fp4::e8m7>)
    return __nv_bfloat162(__nv_cvt_fp4x2_to_bf162raw(codes, __NV_E2M1));
#endif
  else if constexpr (From::width == 8)
    return __half2(__nv_cvt_fp8x2_to_halfraw2(bytes, fp8_kind<From>));
  else if constexpr (From::width == 6)
    return __half2(__nv_cvt_fp6x2_to_halfraw2(bytes, fp6_kind<From>));
  else
    return __half2(__nv_cvt_fp4x2_to_halfraw2(codes, __NV_E2M1));
}

__device__ __forceinline__ float2 floats(float2 x) { return x; }
__device__ __forceinline__ float2 floats(const __half2& x) { return __half22float2(x); }
__device__ __forceinline__ float2 floats(const __nv_bfloat162& x) { return __bfloat1622float2(x); }

template <bool Nearest, class T>
__device__ __forceinline__ unsigned to_int8(T x) {
  if constexpr (std::is_same_v<T, __half> && !Nearest) return static_cast<unsigned char>(__half2char_rz(x));
  int whole = 0;
  if constexpr (std::is_same_v<T, __half>)
    whole = __half2int_rn(x);
  else
    whole = Nearest ? __float2int_rn(x) : __float2int_rz(x);
  return static_cast<unsigned char>(max(-128, min(127, whole)));
}

/// A result of `widen` as a pair of `To`, which is not float, in the low bits.
template <class To, class Rounding, class Pair>
__device__ __forceinline__ unsigned narrow(Pair x) {
  constexpr bool halves = std::is_same_v<Pair, __half2>;
  constexpr bool bfloats = std::is_same_v<Pair, __nv_bfloat162>;
  constexpr bool nearest = std::is_same_v<Rounding, fp4::to_nearest_t>;
  constexpr cudaRoundMode mode = nearest                                   ? cudaRoundNearest
                                 : std::is_same_v<Rounding, fp4::upward_t> ? cudaRoundPosInf
                                                                           : cudaRoundZero;
  if constexpr (std::is_same_v<To, int8>)
    return to_int8<nearest>(x.x) | to_int8<nearest>(x.y) << 8;
  else if constexpr (std::is_same_v<To, fp4::e5m10>)
    return halves ? as<unsigned>(x) : as<unsigned>(__float22half2_rn(floats(x)));
  else if constexpr (std::is_same_v<To, fp4::e8m7>)
    return bfloats ? as<unsigned>(x) : as<unsigned>(__float22bfloat162_rn(floats(x)));
  else if constexpr (To::mantissa_bits == 0 && bfloats)
    return __nv_cvt_bfloat162raw_to_e8m0x2(x, __NV_SATFINITE, mode);
  else if constexpr (To::mantissa_bits == 0)
    return __nv_cvt_float2_to_e8m0x2(floats(x), __NV_SATFINITE, mode);
  else if constexpr (To::width == 8 && halves)
    return __nv_cvt_halfraw2_to_fp8x2(x, __NV_SATFINITE, fp8_kind<To>);
  else if constexpr (To::width == 8 && bfloats)
    return __nv_cvt_bfloat16raw2_to_fp8x2(x, __NV_SATFINITE, fp8_kind<To>);
  else if constexpr (To::width == 8)
    return __nv_cvt_float2_to_fp8x2(x, __NV_SATFINITE, fp8_kind<To>);
  else if constexpr (To::width == 6 && halves)
    return __nv_cvt_halfraw2_to_fp6x2(x, fp6_kind<To>, mode);
  else if constexpr (To::width == 6 && bfloats)
    return __nv_cvt_bfloat16raw2_to_fp6x2(x, fp6_kind<To>, mode);
  else if constexpr (To::width == 6)
    return __nv_cvt_float2_to_fp6x2(x, fp6_kind<To>, mode);
  else if constexpr (halves)
    return __nv_cvt_halfraw2_to_fp4x2(x, __NV_E2M1, mode);
  else if constexpr (bfloats)
    return __nv_cvt_bfloat16raw2_to_fp4x2(x, __NV_E2M1, mode);
  else
    return __nv_cvt_float2_to_fp4x2(x, __NV_E2M1, mode);
}

/// `To` and `From` are one number or a vec. The compiler drops the idle lane of one number.
template <class To, class From, class Rounding>
__device__ __forceinline__ words<To> convert(const words<From>& x) {
  using to = format_of<To>;
  using from = format_of<From>;
  constexpr int lanes = fp4::detail::lanes_of<To>;
  constexpr int bits_in = 2 * fp4::detail::lane_bits<from>;
  constexpr int bits_out = 2 * fp4::detail::lane_bits<to>;
  words<To> y{};
#pragma unroll
  for (int i = 0; i < (lanes + 1) / 2; ++i) {
    const auto pair = [&] {
      if constexpr (bits_in == 64)
        return float2{as<float>(x.at[2 * i]), lanes == 1 ? 0 : as<float>(x.at[(2 * i + 1) % lanes])};
      else
        return widen<from, to>(unsigned{x.at[i * bits_in / 32]} >> i * bits_in % 32);
    }();
    if constexpr (bits_out == 64) {
      y.at[2 * i] = as<unsigned>(floats(pair).x);
      if constexpr (lanes > 1) y.at[2 * i + 1] = as<unsigned>(floats(pair).y);
    } else {
      using word = std::remove_cvref_t<decltype(y.at[0])>;
      y.at[i * bits_out / 32] |= static_cast<word>(narrow<to, Rounding>(pair) << i * bits_out % 32);
    }
  }
  return y;
}

}  // namespace intrinsics
