// Kernels whose SASS count.py counts. Each loads the words of its input, does one thing, and stores the result's words.
// It is compiled once per library, with LIBRARY naming one of the structs in peers/conversions.hpp.

#include "instructions/counted.cuh"
#include "peers/conversions.hpp"

#define COUNT_CAST(name, To, From, lanes, rounding) \
  using name##_to = fp4::vec<To, lanes>;            \
  using name##_from = fp4::vec<From, lanes>;        \
  COUNT(name, name##_to, name##_from, LIBRARY::convert<To>(x, rounding))

#define COUNT_WIDTH(lanes)                                                 \
  COUNT_CAST(x##lanes##_to_half, f16, e2m1, lanes, fp4::to_nearest_t{})    \
  COUNT_CAST(x##lanes##_to_bf16, bf16, e2m1, lanes, fp4::to_nearest_t{})   \
  COUNT_CAST(x##lanes##_to_e4m3, e4m3, e2m1, lanes, fp4::to_nearest_t{})   \
  COUNT_CAST(x##lanes##_from_half, e2m1, f16, lanes, fp4::to_nearest_t{})  \
  COUNT_CAST(x##lanes##_from_bf16, e2m1, bf16, lanes, fp4::to_nearest_t{}) \
  COUNT_CAST(x##lanes##_from_float, e2m1, float, lanes, fp4::to_nearest_t{})

#define COUNT_TO_FLOAT(lanes) COUNT_CAST(x##lanes##_to_float, float, e2m1, lanes, fp4::to_nearest_t{})

#define COUNT_ROUNDING(name, rounding)                   \
  COUNT_CAST(name##_from_half, e2m1, f16, 32, rounding)  \
  COUNT_CAST(name##_from_bf16, e2m1, bf16, 32, rounding) \
  COUNT_CAST(name##_from_float, e2m1, float, 32, rounding)

COUNT_WIDTH(32)
COUNT_WIDTH(16)
COUNT_WIDTH(8)
COUNT_WIDTH(4)
COUNT_WIDTH(2)
COUNT_TO_FLOAT(32)
COUNT_TO_FLOAT(16)
COUNT_TO_FLOAT(8)

/// Two NVFP4 blocks times 32 activations.
template <class T>
struct dot_operands {
  fp4::float4_e2m1fn_x32 codes;
  fp4::vec<T, 32> x;
  fp4::vec<e4m3, 4> scales;
  fp4::tensor_scale global;
  float unused[2];
};

template <class T>
__device__ __forceinline__ float dot(const dot_operands<T>& in) {
  float sum = 0;
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    if constexpr (std::is_same_v<LIBRARY, with_fp4>) {
      sum +=
          fp4::dot(fp4::block<fp4::nvfp4>{fp4::part<16>(in.codes, k), in.scales[k]}, in.global, fp4::part<16>(in.x, k));
    } else {
      const auto weights = LIBRARY::convert<float>(fp4::part<16>(in.codes, k));
      const auto x = fp4::cast<fp4::vec<float, 16>>(fp4::part<16>(in.x, k));
      float block_sum = 0;
#pragma unroll
      for (int i = 0; i < 16; ++i) block_sum += weights[i] * x[i];
      sum += block_sum * (fp4::cast<float>(in.scales[k]) * in.global.multiplier());
    }
  }
  return sum;
}
COUNT(dot_from_half, float, dot_operands<f16>, dot(x))
COUNT(dot_from_bf16, float, dot_operands<bf16>, dot(x))
COUNT(dot_from_float, float, dot_operands<float>, dot(x))

// CUTLASS has neither of these: it decodes to float only in eights, and rounds only to nearest.
#if !defined(WITH_CUTLASS)
COUNT_TO_FLOAT(4)
COUNT_TO_FLOAT(2)
COUNT_ROUNDING(toward_zero, fp4::toward_zero_t{})
#endif

#if defined(ALL_OPERATIONS)
COUNT_CAST(x32_to_int8, std::int8_t, e2m1, 32, fp4::toward_zero_t{})
COUNT_ROUNDING(upward, fp4::upward_t{})
COUNT_ROUNDING(downward, fp4::downward_t{})

template <class T, class Random>
struct with_random {
  fp4::vec<T, 32> values;
  fp4::vec<Random, 32> random;
};
#define COUNT_STOCHASTIC(name, From, Random)       \
  using name##_from = with_random<From, Random>;   \
  COUNT(name, fp4::float4_e2m1fn_x32, name##_from, \
        fp4::cast<fp4::float4_e2m1fn_x32>(x.values, fp4::stochastic{x.random}))
COUNT_STOCHASTIC(stochastic16_from_half, f16, unsigned short)
COUNT_STOCHASTIC(stochastic16_from_bf16, bf16, unsigned short)
COUNT_STOCHASTIC(stochastic16_from_float, float, unsigned short)
COUNT_STOCHASTIC(stochastic32_from_float, float, unsigned)
#endif
