// Every float, and every 16-bit pattern, against a model and against the host code of cuda_fp4.h and cuda_fp6.h.
#if defined(HAS_CUDA_FP4)
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#endif

#include "support/values.hpp"

namespace {

/// The model gives equal codes at both ends of a run of floats only if it does throughout, since it is monotonic and
/// each run lies on one side of infinity or starts at it.
template <class Rounding>
void sweep_floats(Rounding rounding, model::mode mode) {
  constexpr std::uint32_t run = 4096;
  const auto expected = [&](std::uint32_t pattern) { return model::e2m1.encode(with_bits<float>(pattern), mode); };
  for (std::uint64_t wide_start = 0; wide_start < 1ULL << 32; wide_start += run) {
    const auto start = static_cast<std::uint32_t>(wide_start);
    const unsigned first = expected(start);
    const bool constant = first == expected(start + run - 1);
    std::array<std::uint8_t, run> codes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    unsigned differences = 0;
    for (std::uint32_t i = 0; i < run; ++i) {
      codes[i] = fp4::reinterpret<std::uint8_t>(fp4::cast<f4>(fp4::reinterpret<float>(start + i), rounding));
      differences |= codes[i] ^ first;
    }
    if (constant && differences == 0) continue;
    for (std::uint32_t i = 0; i < run; ++i) ASSERT_EQ(codes[i], expected(start + i)) << std::hex << start + i;
  }
}

TEST(Sweep, EveryFloatMatchesTheModelInEveryMode) {
  for_each_rounding([](auto rounding, model::mode mode) { sweep_floats(rounding, mode); });
}

#if defined(HAS_CUDA_FP4)
template <class T>
void sweep_fp6(__nv_fp6_interpretation_t kind) {
  for (unsigned pattern = 0; pattern <= 0xFFFF; ++pattern) {
    const auto byte = static_cast<std::uint8_t>(pattern);
    ASSERT_EQ(bits(fp4::cast<f16>(with_bits<T>(byte))), __nv_cvt_fp6_to_halfraw(byte, kind).x) << pattern;
    for (const cudaRoundMode mode : {cudaRoundNearest, cudaRoundZero}) {
      const auto ours = [&](auto x) {
        return bits(mode == cudaRoundZero ? fp4::cast<T>(x, fp4::toward_zero) : fp4::cast<T>(x));
      };
      ASSERT_EQ(ours(with_bits<f16>(pattern)), __nv_cvt_halfraw_to_fp6(with_bits<__half>(pattern), kind, mode))
          << pattern;
      ASSERT_EQ(ours(with_bits<bf16>(pattern)),
                __nv_cvt_bfloat16raw_to_fp6(with_bits<__nv_bfloat16>(pattern), kind, mode))
          << pattern;
    }
  }
  for (std::uint64_t pattern = 0; pattern < 1ULL << 32; ++pattern) {
    const auto x = with_bits<float>(pattern);
    if (bits(fp4::cast<T>(x)) != __nv_cvt_float_to_fp6(x, kind, cudaRoundNearest)) FAIL() << std::hex << pattern;
  }
}

TEST(Sweep, Fp6MatchesCuda) {
  sweep_fp6<e2m3>(__NV_E2M3);
  sweep_fp6<e3m2>(__NV_E3M2);
}
#endif

TEST(Sweep, EveryPatternMatchesCuda) {
#if defined(HAS_CUDA_FP4)
  for (unsigned pattern = 0; pattern <= 0xFFFF; ++pattern) {
    ASSERT_EQ(bits(fp4::cast<f4>(with_bits<__half>(pattern))), __nv_fp4_e2m1(with_bits<__half>(pattern)).__x)
        << pattern;
    ASSERT_EQ(bits(fp4::cast<f4>(with_bits<__nv_bfloat16>(pattern))),
              __nv_fp4_e2m1(with_bits<__nv_bfloat16>(pattern)).__x)
        << pattern;
    const auto x = with_bits<float>(pattern << 16);
    ASSERT_EQ(bits(fp4::cast<f4>(x, fp4::toward_zero)), __nv_cvt_float_to_fp4(x, __NV_E2M1, cudaRoundZero)) << pattern;
  }
  for (std::uint64_t pattern = 0; pattern < 1ULL << 32; ++pattern) {
    const auto x = with_bits<float>(pattern);
    if (bits(fp4::cast<f4>(x)) != __nv_cvt_float_to_fp4(x, __NV_E2M1, cudaRoundNearest)) FAIL() << std::hex << pattern;
  }
#else
  GTEST_SKIP() << "cuda_fp4.h was not found";
#endif
}

}  // namespace
