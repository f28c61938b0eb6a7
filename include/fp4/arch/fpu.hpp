// Keeps the caller's floating-point modes out of the bulk operations.
#pragma once

#include <cfenv>

#include "fp4/arch/target.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

#if defined(FP4_GNU_HOST) && defined(__x86_64__)
/// MXCSR. Bits 0 to 5 only record exceptions, and bits 7 to 12, the ones set by default, keep those from trapping.
struct fpu_modes {
  static constexpr u32 defaults = 0x3F << 7;
  static bool differ(u32 bits) noexcept { return (bits & ~0x3FU) != defaults; }
  static u32 read() noexcept {
    u32 bits = 0;
    asm volatile("stmxcsr %0" : "=m"(bits));
    return bits;
  }
  static void write(u32 bits) noexcept { asm volatile("ldmxcsr %0" : : "m"(bits) : "memory"); }
};
#elif defined(FP4_GNU_HOST) && defined(__aarch64__)
struct fpu_modes {
  static constexpr u64 defaults = 0;
  static bool differ(u64 bits) noexcept { return bits != defaults; }
  static u64 read() noexcept {
    u64 bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void write(u64 bits) noexcept { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
};
#else
/// Only the portable loops run here, and flushing does not change their results.
struct fpu_modes {
  static constexpr int defaults = FE_TONEAREST;
  static bool differ(int direction) noexcept { return direction != defaults; }
  static int read() noexcept { return std::fegetround(); }
  static void write(int direction) noexcept { std::fesetround(direction); }
};
#endif

/// While it lives, arithmetic rounds to nearest, keeps subnormals and does not trap.
class default_fpu_modes {
 public:
  default_fpu_modes() noexcept {
    if (fpu_modes::differ(saved_)) fpu_modes::write(fpu_modes::defaults);
  }
  default_fpu_modes(const default_fpu_modes&) = delete;
  default_fpu_modes& operator=(const default_fpu_modes&) = delete;
  ~default_fpu_modes() {
    if (fpu_modes::differ(saved_)) fpu_modes::write(saved_);
  }

 private:
  decltype(fpu_modes::read()) saved_ = fpu_modes::read();
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
