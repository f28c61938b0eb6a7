// The random bits of bulk stochastic rounding: a function of the seed and an element's index, and of nothing else.
#pragma once

#include "fp4/core/rounding.hpp"
#include "fp4/core/vec.hpp"

namespace FP4_NAMESPACE {

/// Asks a bulk operation to round stochastically, with 16 random bits for each element. They depend only on the seed
/// and the element's row-major index, and repeat after 2^32 elements. Use a new seed for each call.
class stochastic_seed {
 public:
  FP4_HOST_DEVICE constexpr explicit stochastic_seed(detail::u64 seed) noexcept : key_(seed + 0x9E3779B97F4A7C15) {
    // The SplitMix64 finalizer, so that consecutive seeds give unrelated keys.
    key_ = (key_ ^ key_ >> 30) * 0xBF58476D1CE4E5B9;
    key_ = (key_ ^ key_ >> 27) * 0x94D049BB133111EB;
    key_ ^= key_ >> 31;
  }

  /// The bits for `N` elements from `first_index` on. With them a kernel's `cast` matches the bulk operations.
  template <int N>
  [[nodiscard]] FP4_HOST_DEVICE constexpr stochastic<vec<detail::u16, N>> bits(index_t first_index,
                                                                               index_t step = 1) const noexcept {
    vec<detail::u16, N> random{};
    FP4_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      auto word = static_cast<detail::u32>(first_index + lane * step);
      mix(word);
      random[lane] = static_cast<detail::u16>(word >> 16);
    }
    return stochastic<vec<detail::u16, N>>{random};
  }

  /// Replaces an index, or each of a SIMD vector of them, with a hash whose high half is the element's bits.
  /// Half of the key enters midway, so that no seed's sequence is a shift of another's.
  template <class Words>
  FP4_HOST_DEVICE constexpr void mix(Words& x) const noexcept {
    x = x * 0x9E3779B1U + static_cast<detail::u32>(key_);
    x = (x ^ x >> 16) * 0x85EBCA6BU;
    x = (x ^ x >> 13 ^ static_cast<detail::u32>(key_ >> 32)) * 0xC2B2AE35U;
  }

 private:
  detail::u64 key_;
};

/// The same for `quantize`, in the mode `fast_stochastic`. Each four elements of a row share a word, which depends on
/// the row-major index of the first.
class fast_stochastic_seed {
 public:
  FP4_HOST_DEVICE constexpr explicit fast_stochastic_seed(detail::u64 seed) noexcept : seed_(seed) {}

  template <int N>
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto bits(index_t first_index, index_t /*step*/ = 1) const noexcept {
    vec<detail::u32, N / 4> words{};
    FP4_UNROLL
    for (int i = 0; i < N / 4; ++i) {
      auto word = static_cast<detail::u32>(first_index + 4 * i);
      mix(word);
      words[i] = word;
    }
    return fast_stochastic{words};
  }

  /// Replaces an index, or each of a SIMD vector of them, with its word.
  template <class Words>
  FP4_HOST_DEVICE constexpr void mix(Words& x) const noexcept {
    seed_.mix(x);
    x ^= x >> 16;
  }

 private:
  stochastic_seed seed_;
};

namespace detail {

template <class Rounding>
inline constexpr bool is_seeded = is_one_of<Rounding, stochastic_seed, fast_stochastic_seed>;

/// How a bulk operation may round.
template <class T>
concept bulk_rounding = is_deterministic<T> || is_seeded<T>;

/// The mode that `cast` takes for `N` elements of a bulk operation.
template <int N, class Rounding>
FP4_HOST_DEVICE constexpr auto rounding_at(const Rounding& rounding, [[maybe_unused]] i64 index,
                                           [[maybe_unused]] i64 step = 1) noexcept {
  static_assert(bulk_rounding<Rounding>,
                "the rounding mode is fp4::to_nearest, toward_zero, upward, downward or stochastic_seed{seed}");
  if constexpr (is_seeded<Rounding>) {
    return rounding.template bits<N>(index, step);
  } else {
    return rounding;
  }
}

}  // namespace detail
}  // namespace FP4_NAMESPACE
