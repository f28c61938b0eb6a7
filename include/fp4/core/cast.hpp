// cast: the same values as another type.
#pragma once

#include "fp4/core/lanes.hpp"

FP4_BEGIN_NAMESPACE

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
  static_assert(is_deterministic<Rounding> || is_stochastic<Rounding>,
                "the rounding mode is fp4::to_nearest, toward_zero, upward, downward or stochastic{bits}");

  if constexpr (!known || lanes != lanes_of<source>) {
    return To{};
  } else {
    using to_lane = lane_t<format_of<To>>;
    using from_lane = lane_t<format_of<source>>;
    if constexpr (lanes == 1) {
      const auto number = reinterpret<from_lane>(from);
      if constexpr (target::is_device) {
        if (!is_constant_evaluated()) return reinterpret<To>(convert_one_on_device<ptx, to_lane>(number, rounding));
      }
      return reinterpret<To>(convert_lane<to_lane>(number, rounding_for_lane<1>(rounding, 0)));
    } else {
      const auto numbers = reinterpret<vec<from_lane, lanes>>(from);
      if constexpr (target::is_device && lanes % 2 == 0) {
        if (!is_constant_evaluated()) return reinterpret<To>(convert_on_device<ptx, to_lane>(numbers, rounding));
      }
      return reinterpret<To>(convert_each_lane<to_lane>(numbers, rounding));
    }
  }
}

/// Rounds to nearest with ties to even or, to an integer, toward zero as C++ does.
template <class To, class From>
[[nodiscard]] FP4_HOST_DEVICE constexpr To cast(const From& from) noexcept {
  using rounding = detail::conditional_t<detail::is_integer_format<detail::format_of<To>>, toward_zero_t, to_nearest_t>;
  return cast<To>(from, rounding{});
}

FP4_END_NAMESPACE
