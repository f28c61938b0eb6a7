// Runs code in the floating-point modes that other code in a program may have set.
#pragma once

#include <array>
#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

inline constexpr std::array rounding_directions{FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};

inline void set_flush_to_zero([[maybe_unused]] bool on) {
#if defined(__x86_64__)
  _mm_setcsr((_mm_getcsr() & ~0x8040U) | (on ? 0x8040U : 0U));
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{on} << 24) : "memory");
#endif
}

/// The result of `function` in a rounding direction, with or without subnormals flushed to zero as -ffast-math has it.
template <class Function>
__attribute__((noinline)) auto with_fpu_modes(int direction, bool flushes, Function function) {
  set_flush_to_zero(flushes);
  std::fesetround(direction);
  auto result = function();
  asm volatile("" : : "r"(&result) : "memory");
  std::fesetround(FE_TONEAREST);
  set_flush_to_zero(false);
  return result;
}

/// One of the eight combinations, by turns.
template <class Function>
auto with_fpu_modes(int turn, Function function) {
  return with_fpu_modes(rounding_directions[static_cast<unsigned>(turn) / 2 % 4], turn % 2 == 0, function);
}
