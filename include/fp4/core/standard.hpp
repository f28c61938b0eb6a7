// Structured bindings of vecs, and outside NVRTC std::hash.
#pragma once

#include "fp4/core/compare.hpp"

#if defined(__CUDACC_RTC__)
namespace std {
template <class>
struct tuple_size;
template <fp4::detail::size_t, class>
struct tuple_element;
}  // namespace std
#else
#include <typeindex>  // the lightest header that declares std::hash
#include <utility>
#endif

template <class T, int N>
struct std::tuple_size<fp4::vec<T, N>> {
  static constexpr fp4::detail::size_t value = N;
};

/// FP4 lanes come by value. They are const so that `auto& [a, b] = pair; a = x;` does not compile and change a copy.
template <fp4::detail::size_t Lane, class T, int N>
struct std::tuple_element<Lane, fp4::vec<T, N>> {
  using type = fp4::detail::conditional_t<fp4::detail::is_lone_fp4<T>, const T, T>;
};

#if defined(__CUDACC_RTC__)
// Elsewhere <utility> derives these.
template <class T, int N>
struct std::tuple_size<const fp4::vec<T, N>> : std::tuple_size<fp4::vec<T, N>> {};
template <fp4::detail::size_t Lane, class T, int N>
struct std::tuple_element<Lane, const fp4::vec<T, N>> {
  using type = const T;
};
#else

/// Agrees with `==`: 0 and -0 hash alike.
template <class Format>
struct std::hash<fp4::minifloat<Format>> {
  FP4_HOST_DEVICE constexpr std::size_t operator()(fp4::minifloat<Format> x) const noexcept {
    return fp4::detail::value_key(x);
  }
};

template <class T, int N>
struct std::hash<fp4::vec<T, N>> {
  FP4_HOST_DEVICE constexpr std::size_t operator()(const fp4::vec<T, N>& x) const noexcept {
    constexpr std::uint64_t fnv_prime = 0x100000001B3;
    std::uint64_t result = 0;
    for (int lane = 0; lane < fp4::detail::lanes_of<fp4::vec<T, N>>; ++lane)
      result = (result ^ fp4::detail::value_key(fp4::detail::lane_at(x, lane))) * fnv_prime;
    return static_cast<std::size_t>(result ^ result >> 32);
  }
};
#endif
