// Runs code as a program linked with -ffast-math would.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

inline void set_flush_to_zero([[maybe_unused]] bool on) {
#if defined(__x86_64__)
  _mm_setcsr((_mm_getcsr() & ~0x8040U) | (on ? 0x8040U : 0U));
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{on} << 24) : "memory");
#endif
}

/// The result of `function` with subnormal operands and results flushed to zero.
template <class Function>
__attribute__((noinline)) auto with_flush_to_zero(Function function) {
  set_flush_to_zero(true);
  auto result = function();
  asm volatile("" : : "r"(&result) : "memory");
  set_flush_to_zero(false);
  return result;
}
