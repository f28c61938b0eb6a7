// Writing part of a byte while other threads write the rest.
#pragma once

#include "fp4/arch/target.hpp"

#if !defined(__CUDACC_RTC__)
#include <atomic>
#endif

namespace FP4_NAMESPACE::detail {

/// Gives the bits of `byte` under `mask` those of `value`. No other thread may write those bits meanwhile.
///
/// GPUs have no atomics on single bytes, so there it works on the aligned 4-byte word, and leaves its other bits alone.
FP4_HOST_DEVICE void merge_atomically(u8* byte, u8 value, u8 mask) noexcept {
#if FP4_ARCH
  const auto index = static_cast<int>(address_of(byte) % 4);
  auto* const word = reinterpret_cast<u32*>(byte - index);
  atomicAnd(word, ~(u32{mask} << 8 * index));
  atomicOr(word, static_cast<u32>(value & mask) << 8 * index);
#else
  const std::atomic_ref<u8> shared(*byte);
  shared.fetch_xor(static_cast<u8>((shared.load(std::memory_order_relaxed) ^ value) & mask), std::memory_order_relaxed);
#endif
}

}  // namespace FP4_NAMESPACE::detail
