// What AVX2 and AVX-512 share.
#pragma once

#include "fp4/cpu/simd/common.hpp"

#if defined(FP4_SIMD_X86)
#include <immintrin.h>

// Defines a float operation that fast math cannot fuse or approximate.
#define FP4_X86_EXACT(name, instruction)                                         \
  FP4_SIMD f32v name(f32v a, f32v b) noexcept {                                  \
    f32v result;                                                                 \
    asm(instruction " {%2, %1, %0|%0, %1, %2}" : "=v"(result) : "v"(a), "v"(b)); \
    return result;                                                               \
  }

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// While it lives, vector arithmetic rounds to nearest, keeps subnormals and does not trap.
class default_fpu_modes {
 public:
  default_fpu_modes() noexcept : saved_(_mm_getcsr()) {
    if (is_unusual()) _mm_setcsr(defaults);
  }
  default_fpu_modes(const default_fpu_modes&) = delete;
  default_fpu_modes& operator=(const default_fpu_modes&) = delete;
  ~default_fpu_modes() {
    if (is_unusual()) _mm_setcsr(saved_);
  }

 private:
  static constexpr u32 defaults = 0x1F80;
  static constexpr u32 exception_flags = 0x3F;
  [[nodiscard]] bool is_unusual() const noexcept { return (saved_ & ~exception_flags) != defaults; }

  u32 saved_;
};

/// Orders streaming stores before whatever follows.
inline void finish_streaming() noexcept { _mm_sfence(); }

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
