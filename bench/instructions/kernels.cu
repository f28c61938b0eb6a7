// Kernels whose SASS count.py counts. Each loads the words of its input, does one thing, and stores the result's words.
// It is compiled once per library, with LIBRARY naming one of the structs in peers/conversions.hpp.

#include "peers/conversions.hpp"

namespace {

/// Each thread has its own words, or ptxas would move some of the work to the uniform datapath.
__device__ __forceinline__ unsigned own_offset() {
  return threadIdx.x * 128 + blockIdx.x;
}

template <class T>
constexpr int word_count = static_cast<int>(sizeof(T) + 3) / 4;

template <class T>
__device__ __forceinline__ T load_words(const volatile unsigned* in) {
  fp4::detail::words_for<T> words;
#pragma unroll
  for (int i = 0; i < word_count<T>; ++i) words[i] = in[i];
  return fp4::detail::from_words<T>(words);
}

template <class To, class From, class Operation>
__device__ __forceinline__ void measured(const volatile unsigned* in, volatile unsigned* out, Operation operation) {
  const auto words = fp4::detail::to_words<To>(operation(load_words<From>(in)));
#pragma unroll
  for (int i = 0; i < word_count<To>; ++i) out[i] = words[i];
}

/// The same loads and stores, with nothing between them.
template <class To, class From>
__device__ __forceinline__ void baseline(const volatile unsigned* in, volatile unsigned* out) {
  unsigned words[word_count<From>];
#pragma unroll
  for (int i = 0; i < word_count<From>; ++i) words[i] = in[i];
#pragma unroll
  for (int i = 0; i < word_count<To>; ++i) out[i] = words[i % word_count<From>];
}

using e2m1 = fp4::float4_e2m1fn;
using e4m3 = fp4::float8_e4m3fn;
using bf16 = fp4::bfloat16;
using f16 = fp4::float16;

}  // namespace

#define COUNT(name, To, From, ...)                                                                          \
  extern "C" __global__ void name(const volatile unsigned* in, volatile unsigned* out) {                    \
    const unsigned own = own_offset(); measured<To, From>(in + own, out + own, [](const From& x) { return __VA_ARGS__; });                                 \
  }                                                                                                         \
  extern "C" __global__ void baseline_##name(const volatile unsigned* in, volatile unsigned* out) {         \
    const unsigned own = own_offset(); baseline<To, From>(in + own, out + own);                                                                            \
  }

#define COUNT_CAST(name, To, From, lanes, rounding) \
  using name##_to = fp4::vec<To, lanes>;            \
  using name##_from = fp4::vec<From, lanes>;        \
  COUNT(name, name##_to, name##_from, LIBRARY::convert<To>(x, rounding))

#define COUNT_WIDTH(lanes)                                                 \
  COUNT_CAST(x##lanes##_to_half, f16, e2m1, lanes, fp4::to_nearest_t{})    \
  COUNT_CAST(x##lanes##_to_bf16, bf16, e2m1, lanes, fp4::to_nearest_t{})   \
  COUNT_CAST(x##lanes##_to_float, float, e2m1, lanes, fp4::to_nearest_t{}) \
  COUNT_CAST(x##lanes##_to_e4m3, e4m3, e2m1, lanes, fp4::to_nearest_t{})   \
  COUNT_CAST(x##lanes##_from_half, e2m1, f16, lanes, fp4::to_nearest_t{})  \
  COUNT_CAST(x##lanes##_from_bf16, e2m1, bf16, lanes, fp4::to_nearest_t{}) \
  COUNT_CAST(x##lanes##_from_float, e2m1, float, lanes, fp4::to_nearest_t{})

#define COUNT_ROUNDING(name, rounding)                  \
  COUNT_CAST(name##_from_half, e2m1, f16, 32, rounding)  \
  COUNT_CAST(name##_from_bf16, e2m1, bf16, 32, rounding) \
  COUNT_CAST(name##_from_float, e2m1, float, 32, rounding)

COUNT_WIDTH(32)

#if !defined(WITH_CUTLASS)
COUNT_WIDTH(2)
COUNT_ROUNDING(toward_zero, fp4::toward_zero_t{})
#endif

#if defined(ALL_OPERATIONS)
COUNT_WIDTH(4)
COUNT_WIDTH(8)
COUNT_WIDTH(16)
COUNT_ROUNDING(upward, fp4::upward_t{})
COUNT_ROUNDING(downward, fp4::downward_t{})

template <class T, class Random>
struct with_random {
  fp4::vec<T, 32> values;
  fp4::vec<Random, 32> random;
};
#define COUNT_STOCHASTIC(name, From, Random)  \
  using name##_from = with_random<From, Random>; \
  COUNT(name, fp4::float4_e2m1fn_x32, name##_from, fp4::cast<fp4::float4_e2m1fn_x32>(x.values, fp4::stochastic{x.random}))
COUNT_STOCHASTIC(stochastic16_from_half, f16, unsigned short)
COUNT_STOCHASTIC(stochastic16_from_bf16, bf16, unsigned short)
COUNT_STOCHASTIC(stochastic16_from_float, float, unsigned short)
COUNT_STOCHASTIC(stochastic32_from_float, float, unsigned)
#endif
