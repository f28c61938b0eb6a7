// Calls a loop of the instruction set in use.
#pragma once

#include "fp4/cpu/simd/avx2.hpp"
#include "fp4/cpu/simd/avx512.hpp"
#include "fp4/cpu/simd/neon.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// `call(tag)`, with the tag of the active set.
template <class Call>
FP4_INLINE auto dispatch(Call call) noexcept {
  [[maybe_unused]] const cpu::isa set = cpu::active_isa();
#if defined(FP4_SIMD_X86)
  if (set == cpu::isa::avx512) return call(avx512::tag{});
  if (set == cpu::isa::avx2) return call(avx2::tag{});
#elif defined(FP4_SIMD_NEON)
  if (set == cpu::isa::neon) return call(neon::tag{});
#endif
  return call(portable::tag{});
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail

#undef FP4_SIMD
#undef FP4_SIMD_ENTRY
#undef FP4_X86_EXACT
