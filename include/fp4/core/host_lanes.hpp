// A vec to or from FP4 on a CPU. Left to vectorize a loop over lanes, compilers do well or badly by chance.
#pragma once

#include "fp4/core/scalar.hpp"
#include "fp4/core/vec.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// The two values of each byte of codes.
template <class To>
struct decoded_pairs {
  array<bits_t<format_of<To>>, 2> of_byte[256]{};

  FP4_HOST_DEVICE constexpr decoded_pairs() noexcept {
    for (int byte = 0; byte < 256; ++byte) {
      of_byte[byte] = {{convert_scalar<format_of<To>, e2m1fn>(static_cast<u8>(byte % 16)),
                        convert_scalar<format_of<To>, e2m1fn>(static_cast<u8>(byte / 16))}};
    }
  }
};

template <class To, int N>
FP4_HOST_DEVICE vec<To, N> decode_on_host(const vec<float4_e2m1fn, N>& from) noexcept {
  static constexpr decoded_pairs<To> pairs;
  const auto bytes = reinterpret<array<u8, N / 2>>(from);
  vec<To, N> result;
  FP4_ALWAYS_UNROLL
  for (int i = 0; i < N / 2; ++i) memcpy(static_cast<void*>(&result[2 * i]), &pairs.of_byte[bytes[i]], 2 * sizeof(To));
  return result;
}

/// Whether a lone code becomes a float through that table. Arithmetic is quicker only if the caller's loop is
/// vectorized, and SSE2's four lanes are too few for that. Not inline, since it differs between files.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool looks_up_floats = !target::is_device;
#else
constexpr bool looks_up_floats = false;
#endif

#if defined(__GNUC__) && !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)

template <class Lane, int Bytes>
struct gnu_vector {
  typedef Lane type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): nvcc drops it from an alias
};

/// Whether `encode_on_host` takes this conversion.
template <class From, int N, class Rounding>
inline constexpr bool encodes_in_vectors =
    N % 8 == 0 && is_deterministic<Rounding>&& is_one_of<From, float, float16, bfloat16, float8_e4m3fn, float8_e5m2>;

template <class Rounding, class From, int N>
FP4_HOST_DEVICE vec<float4_e2m1fn, N> encode_on_host(const vec<From, N>& from) noexcept {
  using format = format_of<From>;
  constexpr int size = size_of<vec<From, N>>;
  // Every CPU with vectors has 16 bytes. Wider ones would stall on the 16-byte moves by which g++ copies a vec.
  constexpr int step = smaller(16, size & -size);
  constexpr int shrink = 2 * size_of<From>;
  using words = typename gnu_vector<u64, step>::type;
  using codes = typename gnu_vector<uint_t<64 / shrink>, step / shrink>::type;

  vec<float4_e2m1fn, N> result;
  FP4_ALWAYS_UNROLL
  for (int at = 0; at < size; at += step) {
    typename gnu_vector<int_t<format::width>, step>::type numbers;
    memcpy(&numbers, reinterpret_cast<const u8*>(&from) + at, step);
    auto x = reinterpret_cast<words>(encode_e2m1_lanes<format, Rounding>(numbers));
    // Each round joins the codes of two neighbouring lanes, until all those of 64 bits lie at their low end.
    if constexpr (format::width == 8) x = (x | x >> 4) & 0x00FF00FF00FF00FF;
    if constexpr (format::width <= 16) x = (x | x >> (16 - 64 / format::width)) & 0x0000FFFF0000FFFF;
    const codes packed = __builtin_convertvector(x | x >> (32 - 128 / format::width), codes);
    memcpy(reinterpret_cast<u8*>(&result) + at / shrink, &packed, sizeof packed);
  }
  return result;
}

#else

template <class From, int N, class Rounding>
inline constexpr bool encodes_in_vectors = false;

template <class Rounding, class From, int N>
FP4_HOST_DEVICE vec<float4_e2m1fn, N> encode_on_host(const vec<From, N>& from) noexcept;

#endif

}  // namespace detail
FP4_END_NAMESPACE
