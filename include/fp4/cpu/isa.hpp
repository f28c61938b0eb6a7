// The instruction sets that the CPU operations can use, and the choice among them at run time.
#pragma once

#include <atomic>

#include "fp4/view/status.hpp"

// The SIMD loops need GNU vector extensions. Define FP4_NO_SIMD to leave them, and the intrinsic headers, out.
#if defined(__GNUC__) && !defined(FP4_NO_SIMD) && !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
#if defined(__x86_64__)
#define FP4_SIMD_X86
#elif defined(__aarch64__)
#define FP4_SIMD_NEON
#endif
#endif

FP4_BEGIN_NAMESPACE
namespace cpu {

enum class isa {
  portable,
  avx2,    ///< With FMA and F16C: Haswell, Zen and later.
  avx512,  ///< With VBMI and VNNI: Ice Lake, Zen 4 and later.
  neon,
};

inline constexpr isa all_isas[] = {isa::portable, isa::avx2, isa::avx512, isa::neon};

[[nodiscard]] constexpr const char* name(isa set) noexcept {
  return set == isa::avx2 ? "avx2" : set == isa::avx512 ? "avx512" : set == isa::neon ? "neon" : "portable";
}

/// Whether this CPU can run the set, and this file was built with it.
[[nodiscard]] static inline bool supports(isa set) noexcept {
#if defined(FP4_SIMD_X86)
  __builtin_cpu_init();  // for callers that run before the runtime's own constructor
  if (set == isa::avx2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
  if (set == isa::avx512) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
           __builtin_cpu_supports("avx512vnni");
  }
#elif defined(FP4_SIMD_NEON)
  if (set == isa::neon) return true;
#endif
  return set == isa::portable;
}

[[nodiscard]] static inline isa best_isa() noexcept {
  static const isa best = supports(isa::avx512) ? isa::avx512
                          : supports(isa::avx2) ? isa::avx2
                          : supports(isa::neon) ? isa::neon
                                                : isa::portable;
  return best;
}

}  // namespace cpu

namespace detail {
/// The set that `use_isa` named, or -1.
inline std::atomic<int> chosen_isa{-1};
}  // namespace detail

namespace cpu {

/// The set in use: the best one, unless `use_isa` named another.
[[nodiscard]] static inline isa active_isa() noexcept {
  const int chosen = detail::chosen_isa.load(std::memory_order_relaxed);
  return chosen < 0 ? best_isa() : static_cast<isa>(chosen);
}

/// Makes the whole program use one set, for tests and benchmarks. Only `matvec`'s last bits depend on it.
static inline status use_isa(isa set) noexcept {
  if (!supports(set)) return status::failure("this CPU or this build lacks the instruction set");
  detail::chosen_isa.store(static_cast<int>(set), std::memory_order_relaxed);
  return {};
}

}  // namespace cpu
FP4_END_NAMESPACE
