// What the CPU that runs the program can do, and hints to its caches.
#pragma once

#include "fp4/arch/target.hpp"

// The SIMD loops need GNU vector extensions. Define FP4_NO_SIMD to leave them, and the intrinsic headers, out.
#if defined(FP4_GNU_HOST) && !defined(FP4_NO_SIMD) && defined(__x86_64__)
#define FP4_SIMD_X86
#elif defined(FP4_GNU_HOST) && !defined(FP4_NO_SIMD) && defined(__aarch64__)
#define FP4_SIMD_NEON
#endif

namespace FP4_NAMESPACE::detail {

inline constexpr int cache_line = 64;

/// The instruction sets that this CPU can run, and that this file has loops for.
struct cpu_features {
  bool avx2 = false;
  bool avx512 = false;
  bool neon = false;
};

FP4_INLINE cpu_features detect_cpu_features() noexcept {
  cpu_features has{};
#if defined(FP4_SIMD_X86)
  __builtin_cpu_init();  // for callers that run before the runtime's own constructor
  has.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
  has.avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
               __builtin_cpu_supports("avx512vnni");
#elif defined(FP4_SIMD_NEON)
  has.neon = true;
#endif
  return has;
}

/// Asks for a cache line, to the first-level cache or only near it. It touches nothing, so any address will do.
template <bool Writes = false, bool FirstLevel = true>
FP4_INLINE void prefetch_line([[maybe_unused]] u64 address) noexcept {
#if defined(FP4_GNU_HOST)
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), Writes ? 1 : 0, FirstLevel ? 3 : 2);
#endif
}

/// Orders stores that bypassed the caches before whatever follows.
FP4_INLINE void finish_streaming() noexcept {
#if defined(FP4_SIMD_X86)
  asm volatile("sfence" : : : "memory");
#endif
}

/// Tells g++ that memory holds something. It would report writing a nibble, which keeps its neighbour, as a use of an
/// uninitialized value.
template <class Memory>
FP4_INLINE void assume_written([[maybe_unused]] Memory& memory) noexcept {
#if defined(FP4_GNU_HOST) && !defined(__clang__)
  asm("" : "=m"(memory));
#endif
}

}  // namespace FP4_NAMESPACE::detail
