// Kernels on 32 elements of block-scaled tensors, whose SASS blocks.py counts.
#include "instructions/counted.cuh"

template <class Scheme, class T>
struct placed {
  fp4::mma_codes<T> codes[4];
  unsigned scales[2];  // as two loads of a byte leave them
};

template <class Scheme, class T>
__device__ __forceinline__ fp4::vec<T, 32> operands(const placed<Scheme, T>& in) {
  const auto part = [&](int i) {
    if constexpr (sizeof(T) == 1) {
      return fp4::mma_decoder<Scheme, T>()(in.codes[i]);
    } else {
      return fp4::mma_decoder<Scheme, T>(fp4::reinterpret<typename Scheme::scale_type>(
          static_cast<unsigned char>(in.scales[8 * i / Scheme::block_size])))(in.codes[i]);
    }
  };
  return fp4::concat(part(0), part(1), part(2), part(3));
}

#define COUNT_OPERANDS(name, Scheme, T)  \
  using name##_to = fp4::vec<T, 32>;     \
  using name##_from = placed<Scheme, T>; \
  COUNT(name, name##_to, name##_from, operands(x))
COUNT_OPERANDS(nvfp4_to_bf16, fp4::nvfp4, bf16)
COUNT_OPERANDS(nvfp4_to_half, fp4::nvfp4, f16)
COUNT_OPERANDS(mxfp4_to_bf16, fp4::mxfp4, bf16)
COUNT_OPERANDS(unscaled_e4m3, fp4::nvfp4, e4m3)

template <class X>
struct dot_operands {
  fp4::float4_e2m1fn_x32 codes;
  X x;
  fp4::vec<e4m3, 4> scales;
  fp4::tensor_scale global;
  float unused[2];

  template <class... Precision>
  [[nodiscard]] __device__ __forceinline__ float product(int k, Precision... precision) const {
    const fp4::block<fp4::nvfp4> weights{fp4::part<16>(codes, k), scales[k]};
    if constexpr (sizeof x == sizeof codes) {
      return fp4::dot(weights, global, {fp4::part<16>(x, k), scales[2 + k]}, global);
    } else {
      return fp4::dot(weights, global, fp4::part<16>(x, k), precision...);
    }
  }
};
using with_halves = dot_operands<fp4::vec<f16, 32>>;
using with_bytes = dot_operands<fp4::vec<signed char, 32>>;
using with_codes = dot_operands<fp4::float4_e2m1fn_x32>;
COUNT(dot_in_half, float, with_halves, x.product(0, fp4::half_precision) + x.product(1, fp4::half_precision))
COUNT(dot_with_int8, float, with_bytes, x.product(0) + x.product(1))
COUNT(dot_with_nvfp4, float, with_codes, x.product(0) + x.product(1))

/// The quantizer is made beforehand.
template <class Recipe, class T>
struct unquantized {
  fp4::vec<T, 32> values;
  fp4::block_quantizer<fp4::nvfp4, Recipe> quantizer;
};

struct quantized {
  fp4::float4_e2m1fn_x16 codes[2];
  unsigned scales[2];
};

template <class Recipe, class T>
__device__ __forceinline__ quantized quantize(const unquantized<Recipe, T>& in) {
  const auto first = in.quantizer(fp4::part<16>(in.values, 0));
  const auto second = in.quantizer(fp4::part<16>(in.values, 1));
  return {{first.codes, second.codes},
          {fp4::reinterpret<unsigned char>(first.scale), fp4::reinterpret<unsigned char>(second.scale)}};
}

#define COUNT_QUANTIZE(name, T)                                    \
  using name##_##T##_from = unquantized<fp4::recipe::name##_t, T>; \
  COUNT(name##_from_##T, quantized, name##_##T##_from, quantize(x))
COUNT_QUANTIZE(vllm, bf16)
COUNT_QUANTIZE(vllm, float)
COUNT_QUANTIZE(standard, bf16)
COUNT_QUANTIZE(standard, float)
COUNT_QUANTIZE(torchao, bf16)
COUNT_QUANTIZE(transformer_engine, bf16)

struct with_words : unquantized<fp4::recipe::transformer_engine_t, bf16> {
  fp4::vec<unsigned, 4> words[2];
};

__device__ __forceinline__ quantized quantize(const with_words& in) {
  const auto first = in.quantizer(fp4::part<16>(in.values, 0), fp4::fast_stochastic{in.words[0]});
  const auto second = in.quantizer(fp4::part<16>(in.values, 1), fp4::fast_stochastic{in.words[1]});
  return {{first.codes, second.codes},
          {fp4::reinterpret<unsigned char>(first.scale), fp4::reinterpret<unsigned char>(second.scale)}};
}
COUNT(transformer_engine_fast_stochastic, quantized, with_words, quantize(x))
