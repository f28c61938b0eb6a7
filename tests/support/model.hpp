// What the results should be, worked out with tables and doubles. Nothing here uses the library.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

namespace model {

enum class mode { nearest, toward_zero, upward, downward };

/// Unlike std::bit_cast it takes CUDA's types, which are not trivially copyable.
template <class To, class From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

/// A format as the list of its finite magnitudes, in the order of their codes.
struct format {
  std::vector<double> magnitudes;
  unsigned sign_bit;
  bool has_infinity;

  format(int exponent_bits, int mantissa_bits, unsigned finite_count, bool infinity)
      : sign_bit(1U << (exponent_bits + mantissa_bits)), has_infinity(infinity) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    for (unsigned code = 0; code < finite_count; ++code) {
      const int field = static_cast<int>(code >> mantissa_bits);
      const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
      magnitudes.push_back(field == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, field - bias));
    }
  }

  [[nodiscard]] double decode(unsigned code) const {
    const unsigned index = code & (sign_bit - 1);
    const bool infinite = has_infinity && index == magnitudes.size();
    const double magnitude = index < magnitudes.size() ? magnitudes[index] : infinite ? HUGE_VAL : std::nan("");
    return (code & sign_bit) != 0 ? -magnitude : magnitude;
  }

  /// The code of the largest magnitude that is not above |x|, and how far |x| is toward the next, from 0 to 1.
  [[nodiscard]] std::pair<unsigned, double> locate(double x) const {
    const auto above = std::ranges::upper_bound(magnitudes, std::abs(x));
    const auto code = static_cast<unsigned>(above - magnitudes.begin() - 1);
    if (above != magnitudes.end()) return {code, (std::abs(x) - above[-1]) / (*above - above[-1])};
    return {code, has_infinity ? (std::abs(x) - above[-1]) / (above[-1] - above[-2]) : 0};
  }

  [[nodiscard]] unsigned encode(double x, mode how = mode::nearest) const {
    if (std::isnan(x)) return sign_bit - 1;
    const auto [code, fraction] = locate(x);
    const bool away = how == (std::signbit(x) ? mode::downward : mode::upward);
    const bool up = how == mode::nearest ? fraction > 0.5 || (fraction == 0.5 && code % 2 == 1) : away && fraction > 0;
    return (code + (up || (has_infinity && std::isinf(x)) ? 1 : 0)) | (std::signbit(x) ? sign_bit : 0);
  }

  /// With `random` out of 2^bit_count, rounds up for the highest floor(fraction * 2^bit_count) values.
  [[nodiscard]] unsigned encode_stochastic(double x, std::uint32_t random, int bit_count) const {
    if (std::isnan(x)) return sign_bit - 1;
    const auto [code, fraction] = locate(x);
    const bool up = std::floor(std::ldexp(fraction, bit_count)) + random >= std::ldexp(1, bit_count);
    return (code + (up ? 1 : 0)) | (std::signbit(x) ? sign_bit : 0);
  }
};

inline const format e2m1(2, 1, 8, false);
inline const format e2m3(2, 3, 0x20, false);
inline const format e3m2(3, 2, 0x20, false);
inline const format e4m3(4, 3, 0x7F, false);
inline const format e5m2(5, 2, 0x7C, true);
inline const format half(5, 10, 0x7C00, true);
inline const format bf16(8, 7, 0x7F80, true);

/// The byte of the power of two that |x| rounds to, with ties upward.
inline unsigned encode_e8m0(double x, mode how) {
  if (std::isnan(x)) return 255;
  const double size = std::clamp(std::abs(x), 0x1p-127, 0x1p127);
  const double significand = std::ldexp(size, -std::ilogb(size));
  const bool up = how == mode::nearest ? significand >= 1.5 : how == mode::upward && significand > 1;
  return static_cast<unsigned>(std::ilogb(size) + 127 + (up ? 1 : 0));
}

/// NaN gives 0.
template <class Integer>
Integer round_to_integer(double x, mode how) {
  using limits = std::numeric_limits<Integer>;
  if (std::isnan(x)) return 0;
  const double whole = how == mode::nearest       ? std::nearbyint(x)
                       : how == mode::toward_zero ? std::trunc(x)
                       : how == mode::upward      ? std::ceil(x)
                                                  : std::floor(x);
  if (whole >= std::ldexp(1, limits::digits)) return limits::max();
  return whole <= static_cast<double>(limits::min()) ? limits::min() : static_cast<Integer>(whole);
}

/// By the host's own conversion, moved by a step if that went the wrong way.
inline float round_to_float(double x, mode how) {
  const auto nearest = static_cast<float>(x);
  const bool down = how == mode::downward || (how == mode::toward_zero && x > 0);
  if (how == mode::nearest || !(down ? nearest > x : nearest < x)) return nearest;
  return std::nextafter(nearest, down ? -HUGE_VALF : HUGE_VALF);
}

/// Equal, with the same sign of zero, or both NaN.
inline bool same(double a, double b) {
  return (std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b));
}

/// Every bfloat16 as a float with its two neighbours: each rounding boundary of a narrower format, from both sides.
inline std::vector<float> boundary_floats() {
  std::vector<float> floats;
  for (std::uint32_t high = 0; high <= 0xFFFF; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0x1000U, 0x8000U, 0xFFFFU})
      floats.push_back(bit_cast<float>(high << 16 | low));
  }
  return floats;
}

}  // namespace model
