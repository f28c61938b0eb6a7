// The memory of the owning types.
#pragma once

#include <cstdlib>
#include <utility>

#include "fp4/tensor/error.hpp"

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace FP4_NAMESPACE::detail {

/// Zeros that start on a cache line. A large `calloc` gets fresh pages and does not write them a second time.
class zeroed_memory {
 public:
  FP4_INLINE zeroed_memory() noexcept = default;

  FP4_INLINE explicit zeroed_memory(std::size_t size) : block_(static_cast<u8*>(std::calloc(size + line, 1))) {
    throw_if_failed(require(block_ != nullptr, "out of memory"));
#if defined(MADV_HUGEPAGE)
    // Faulting in small pages takes longer than any conversion takes to fill them. It is only advice, and may fail.
    constexpr std::size_t huge_page = 2 << 20;
    if (size >= 2 * huge_page)
      madvise(next_multiple(huge_page), size - (0 - address_of(block_)) % huge_page, MADV_HUGEPAGE);
#endif
  }

  FP4_INLINE zeroed_memory(zeroed_memory&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  FP4_INLINE zeroed_memory& operator=(zeroed_memory&& other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  FP4_INLINE ~zeroed_memory() { std::free(block_); }

  [[nodiscard]] FP4_INLINE void* data() const noexcept { return next_multiple(line); }

 private:
  static constexpr std::size_t line = 64;

  [[nodiscard]] FP4_INLINE u8* next_multiple(std::size_t alignment) const noexcept {
    return block_ + (0 - address_of(block_)) % alignment;
  }

  u8* block_ = nullptr;
};

}  // namespace FP4_NAMESPACE::detail
