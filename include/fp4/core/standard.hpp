// What the standard library asks of a type: structured bindings, and outside NVRTC also limits and hashes.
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
#include <limits>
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

template <class Format>
class std::numeric_limits<fp4::minifloat<Format>> {
  using type = fp4::minifloat<Format>;

  FP4_HOST_DEVICE static constexpr type with_bits(int bits) noexcept { return fp4::detail::from_bits<type>(bits); }
  FP4_HOST_DEVICE static constexpr type two_to(int exponent) noexcept {
    return fp4::cast<type>(fp4::reinterpret<double>(fp4::detail::power_of_two<fp4::e11m52>(exponent)));
  }
  /// exponent * log10(2), rounded toward zero.
  static constexpr int decimal(int exponent) noexcept { return exponent * 30103 / 100000; }

 public:
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = Format::has_sign;
  static constexpr bool is_integer = false;
  static constexpr bool is_exact = false;
  static constexpr bool is_bounded = true;
  static constexpr bool is_modulo = false;
  static constexpr bool is_iec559 = fp4::detail::is_same<Format, fp4::e5m10>;
  static constexpr bool has_infinity = Format::has_infinity;
  static constexpr bool has_quiet_NaN = Format::has_nan;
  static constexpr bool has_signaling_NaN = Format::has_infinity;
  static constexpr std::float_denorm_style has_denorm = Format::has_zero ? std::denorm_present : std::denorm_absent;
  static constexpr bool has_denorm_loss = false;
  static constexpr bool traps = false;
  static constexpr bool tinyness_before = false;
  static constexpr std::float_round_style round_style = std::round_to_nearest;
  static constexpr int radix = 2;
  static constexpr int digits = Format::mantissa_bits + 1;
  static constexpr int digits10 = decimal(digits - 1);
  static constexpr int max_digits10 = decimal(digits) + 2;
  static constexpr int min_exponent = Format::min_exponent + 1;
  static constexpr int max_exponent = Format::max_exponent + 1;
  static constexpr int min_exponent10 = decimal(Format::min_exponent);
  static constexpr int max_exponent10 = decimal(max_exponent);

  FP4_HOST_DEVICE static constexpr type min() noexcept { return two_to(Format::min_exponent); }
  FP4_HOST_DEVICE static constexpr type max() noexcept { return with_bits(Format::max_finite); }
  FP4_HOST_DEVICE static constexpr type lowest() noexcept {
    return with_bits(is_signed ? Format::max_finite | Format::sign_mask : 0);
  }
  FP4_HOST_DEVICE static constexpr type denorm_min() noexcept { return with_bits(Format::has_zero ? 1 : 0); }
  FP4_HOST_DEVICE static constexpr type epsilon() noexcept { return two_to(-Format::mantissa_bits); }
  FP4_HOST_DEVICE static constexpr type round_error() noexcept { return two_to(-1); }
  // All zero bits where the format has none, as for the standard's own types.
  FP4_HOST_DEVICE static constexpr type infinity() noexcept {
    return with_bits(has_infinity ? Format::max_ordered : 0);
  }
  FP4_HOST_DEVICE static constexpr type quiet_NaN() noexcept {
    return with_bits(has_quiet_NaN ? Format::magnitude_mask : 0);
  }
  FP4_HOST_DEVICE static constexpr type signaling_NaN() noexcept {
    return with_bits(has_signaling_NaN ? Format::max_ordered + 1 : 0);
  }
};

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
