// The host's registers, as the build's flags have them.
#pragma once

#include "fp4/arch/target.hpp"

namespace FP4_NAMESPACE::detail {

// These are not inline variables, since they differ between files.
#if defined(__AVX512BW__) && defined(__AVX512VL__)
constexpr int host_vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int host_vector_bytes = 32;
#else
constexpr int host_vector_bytes = 16;
#endif
/// Whether each lane can be shifted by its own count.
#if defined(__AVX2__) || defined(__aarch64__)
constexpr bool has_lane_shifts = true;
#else
constexpr bool has_lane_shifts = false;
#endif

/// Whether the compiler vectorizes a loop over short vecs as well as one over numbers, as g++ does with AVX-512.
#if defined(__clang__)
constexpr bool vectorizes_short_vecs = false;
#else
constexpr bool vectorizes_short_vecs = host_vector_bytes == 64;
#endif

/// Hides a value from the optimizer, which then cannot fuse, reorder or approximate the operations around it.
template <class Real>
FP4_HOST_DEVICE void hide([[maybe_unused]] Real& value) noexcept {
#if defined(FP4_GNU_HOST) && defined(__x86_64__)
  asm volatile("" : "+x"(value));
#elif defined(FP4_GNU_HOST) && defined(__aarch64__)
  asm volatile("" : "+w"(value));
#elif defined(FP4_GNU_HOST)
  asm volatile("" : "+m"(value));
#endif
}

/// Keeps clang from seeing that an integer holds the bits of a float.
template <class Bits>
FP4_HOST_DEVICE void hide_bits([[maybe_unused]] Bits& bits) noexcept {
#if defined(FP4_GNU_HOST) && defined(__clang__)
  asm("" : "+r"(bits));
#endif
}

}  // namespace FP4_NAMESPACE::detail
