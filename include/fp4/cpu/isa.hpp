// The instruction sets that the CPU operations can use, and the choice among them at run time.
#pragma once

#include <atomic>

#include "fp4/arch/cpu.hpp"
#include "fp4/view/status.hpp"

namespace FP4_NAMESPACE {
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
  const detail::cpu_features has = detail::detect_cpu_features();
  return set == isa::avx2     ? has.avx2
         : set == isa::avx512 ? has.avx512
         : set == isa::neon   ? has.neon
                              : set == isa::portable;
}

[[nodiscard]] FP4_NOINLINE static inline isa best_isa() noexcept {
  return supports(isa::avx512) ? isa::avx512
         : supports(isa::avx2) ? isa::avx2
         : supports(isa::neon) ? isa::neon
                               : isa::portable;
}

}  // namespace cpu

namespace detail {
/// The set that `use_isa` named, or -1.
inline std::atomic<int> chosen_isa{-1};
/// The best set that this file has loops for, or -1 before its first operation.
static std::atomic<int> detected_isa{-1};
}  // namespace detail

namespace cpu {

/// The set in use: the best one, unless `use_isa` named another.
[[nodiscard]] static inline isa active_isa() noexcept {
  int set = detail::chosen_isa.load(std::memory_order_relaxed);
  if (set < 0) set = detail::detected_isa.load(std::memory_order_relaxed);
  if (set < 0) detail::detected_isa.store(set = static_cast<int>(best_isa()), std::memory_order_relaxed);
  return static_cast<isa>(set);
}

/// Makes the whole program use one set, for tests and benchmarks. Only `matvec`'s last bits depend on it.
static inline status use_isa(isa set) noexcept {
  if (!supports(set)) return status::failure("this CPU or this build lacks the instruction set");
  detail::chosen_isa.store(static_cast<int>(set), std::memory_order_relaxed);
  return {};
}

}  // namespace cpu
}  // namespace FP4_NAMESPACE
