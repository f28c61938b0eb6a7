// cast: the same values as another type.
#pragma once

#include "fp4/core/device_cast.hpp"
#include "fp4/core/fast_stochastic.hpp"
#include "fp4/core/host_cast.hpp"

namespace FP4_NAMESPACE {

/// Converts each lane of `from`, rounding once. `To` is the whole result type and has as many lanes as `From`.
///
/// As in cuda_fp4.h, FP4 saturates at 6, keeps the sign of zero, and takes any NaN as +6. e4m3 saturates too; formats
/// with an infinity overflow as IEEE 754 says. Integers saturate, and take NaN as 0.
template <class To, class From, class Rounding>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from, Rounding rounding) noexcept {
  using namespace detail;
  using source = value_t<From>;
  constexpr int lanes = lanes_of<To>;
  constexpr bool known = is_number<To> && is_number<source>;
  static_assert(known, "fp4::cast does not know this type; specialize fp4::float_traits for it");
  static_assert(!known || lanes == lanes_of<source>,
                "fp4::cast keeps the lane count; name the whole result type, as in cast<fp4::vec<float, 8>>(x8)");
  static_assert(rounding_mode<Rounding>,
                "the rounding mode is fp4::to_nearest, toward_zero, upward, downward, stochastic{bits} or "
                "fast_stochastic{words}");

  if constexpr (!known || lanes != lanes_of<source> || !rounding_mode<Rounding>) {
    return To{};
  } else if constexpr (is_fast_stochastic<Rounding>) {
    if constexpr (target::has_cvt_rs && is_same<format_of<To>, e2m1fn> &&
                  is_one_of<format_of<source>, e8m23, e5m10, e8m7>) {
      if (!is_constant_evaluated())
        return reinterpret<To>(
            encode_by_cvt_rs<ptx>(cast<vec<float, lanes>>(from, to_nearest_t{}), random_words<lanes>(rounding)));
    }
    return cast<To>(from, bits_for_each_lane<lanes>(rounding));
  } else {
    if constexpr (target::is_device && has_route<To, source, Rounding>) {
      if (!is_constant_evaluated()) return convert_on_device<ptx, To, source>(from, rounding);
    }
#if defined(FP4_GNU_HOST)
    if constexpr (plan_on_host<format_of<To>, format_of<source>, lanes, Rounding>().route != host_route::each_lane) {
      if (!is_constant_evaluated()) return convert_on_host<To, source>(from, rounding);
    }
#endif
    using to_lane = lane_t<format_of<To>>;
    using from_lane = lane_t<format_of<source>>;
    if constexpr (lanes == 1) {
      return reinterpret<To>(convert_number<to_lane>(reinterpret<from_lane>(from), rounding_for_lane<1>(rounding, 0)));
    } else {
      return reinterpret<To>(convert_each_lane<to_lane>(reinterpret<vec<from_lane, lanes>>(from), rounding));
    }
  }
}

/// Rounds to nearest with ties to even or, to an integer, toward zero as C++ does.
template <class To, class From>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept {
  using rounding = detail::conditional_t<detail::is_integer_format<detail::format_of<To>>, toward_zero_t, to_nearest_t>;
  return cast<To>(from, rounding{});
}

}  // namespace FP4_NAMESPACE
