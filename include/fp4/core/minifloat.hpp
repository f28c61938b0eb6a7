// minifloat: one number of a small format.
#pragma once

#include "fp4/core/reinterpret.hpp"

FP4_BEGIN_NAMESPACE

template <class To, class From>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept;

/// One number. Conversions are explicit and mean `cast`; only `reinterpret` deals in bits. Like a float it is trivial:
/// `minifloat<F>{}` is all zero bits, and a default-initialized one is indeterminate.
template <class Format>
class minifloat {
  template <class T>
  using if_scalar = detail::enable_if_t<detail::is_number<T> && detail::lanes_of<T> == 1>;

 public:
  using format = Format;

  minifloat() = default;
  minifloat(const minifloat&) = default;
  /// Only for lvalues, so that `packed[0] = x` does not compile and silently change a copy.
  minifloat& operator=(const minifloat&) & = default;

  template <class T, if_scalar<T> = 0>
  FP4_HOST_DEVICE constexpr explicit minifloat(const T& number) noexcept : minifloat(cast<minifloat>(number)) {}

  template <class T, if_scalar<T> = 0>
  FP4_HOST_DEVICE constexpr explicit operator T() const noexcept {
    return cast<T>(*this);
  }

  // Comparisons are by value, as for float: -0 equals 0, and NaN is unordered. See also `same_bits`.
  // clang-format off
  FP4_HOST_DEVICE friend constexpr bool operator==(minifloat a, minifloat b) noexcept { return ordered(a, b) && a.rank() == b.rank(); }
  FP4_HOST_DEVICE friend constexpr bool operator<(minifloat a, minifloat b) noexcept  { return ordered(a, b) && a.rank() < b.rank(); }
  FP4_HOST_DEVICE friend constexpr bool operator<=(minifloat a, minifloat b) noexcept { return ordered(a, b) && a.rank() <= b.rank(); }
  FP4_HOST_DEVICE friend constexpr bool operator!=(minifloat a, minifloat b) noexcept { return !(a == b); }
  FP4_HOST_DEVICE friend constexpr bool operator>(minifloat a, minifloat b) noexcept  { return b < a; }
  FP4_HOST_DEVICE friend constexpr bool operator>=(minifloat a, minifloat b) noexcept { return b <= a; }
  // clang-format on

 private:
  FP4_HOST_DEVICE static constexpr bool ordered(minifloat a, minifloat b) noexcept {
    return !detail::is_nan<Format>(a.bits_) && !detail::is_nan<Format>(b.bits_);
  }

  /// An integer that sorts as the value does.
  [[nodiscard]] FP4_HOST_DEVICE constexpr int rank() const noexcept {
    const int magnitude = detail::magnitude_of<Format>(bits_);
    return detail::is_negative<Format>(bits_) ? -magnitude : magnitude;
  }

  detail::bits_t<Format> bits_;
};

using float4_e2m1fn = minifloat<e2m1fn>;
using float8_e4m3fn = minifloat<e4m3fn>;
using float8_e5m2 = minifloat<e5m2>;
using float8_e8m0fnu = minifloat<e8m0fnu>;
using float16 = minifloat<e5m10>;
using bfloat16 = minifloat<e8m7>;

FP4_END_NAMESPACE
