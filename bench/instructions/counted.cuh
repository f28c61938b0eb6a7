// COUNT(name, To, From, expression of x) defines a kernel that loads the words of a From, evaluates the expression and
// stores the words of a To, and a baseline that only loads and stores.
#pragma once

#include <fp4/kernel.hpp>

namespace {

/// Each thread has its own words, or ptxas would move some of the work to the uniform datapath.
__device__ __forceinline__ unsigned own_offset() { return threadIdx.x * 128 + blockIdx.x; }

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

#define COUNT(name, To, From, ...)                                                                  \
  extern "C" __global__ void name(const volatile unsigned* in, volatile unsigned* out) {            \
    const unsigned own = own_offset();                                                              \
    measured<To, From>(in + own, out + own, [](const From& x) { return __VA_ARGS__; });             \
  }                                                                                                 \
  extern "C" __global__ void baseline_##name(const volatile unsigned* in, volatile unsigned* out) { \
    const unsigned own = own_offset();                                                              \
    baseline<To, From>(in + own, out + own);                                                        \
  }
