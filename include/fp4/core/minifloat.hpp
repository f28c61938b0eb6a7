// minifloat: one number of a small format.
#pragma once

#include "fp4/core/reinterpret.hpp"

namespace FP4_NAMESPACE {

template <class To, class From>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept;

/// One number. Conversions are explicit and mean `cast`; only `reinterpret` deals in bits. Like a float it is trivial:
/// `minifloat<F>{}` is all zero bits, and a default-initialized one is indeterminate.
template <class Format>
class minifloat {
 public:
  using format = Format;

  minifloat() = default;
  minifloat(const minifloat&) = default;
  /// Only for lvalues, so that `packed[0] = x` does not compile and silently change a copy.
  minifloat& operator=(const minifloat&) & = default;

  template <detail::scalar T>
  FP4_HOST_DEVICE constexpr explicit minifloat(const T& number) noexcept : minifloat(cast<minifloat>(number)) {}

  template <detail::scalar T>
  FP4_HOST_DEVICE constexpr explicit operator T() const noexcept {
    return cast<T>(*this);
  }

 private:
  detail::bits_t<Format> bits_;
};

using float4_e2m1fn = minifloat<e2m1fn>;
using float6_e2m3fn = minifloat<e2m3fn>;
using float6_e3m2fn = minifloat<e3m2fn>;
using float8_e4m3fn = minifloat<e4m3fn>;
using float8_e5m2 = minifloat<e5m2>;
using float8_e8m0fnu = minifloat<e8m0fnu>;
using float16 = minifloat<e5m10>;
using bfloat16 = minifloat<e8m7>;

}  // namespace FP4_NAMESPACE
