// The route of a cast on a CPU. A vec that fills SIMD registers is converted in them. A short one stays scalar code
// without branches, so that the compiler can vectorize the caller's loop, or uses a table where that would not pay.
#pragma once

#include "fp4/core/host_vectors.hpp"

#if defined(FP4_GNU_HOST)
namespace FP4_NAMESPACE::detail {

/// The two values of each byte of codes. A lone code is the first.
template <class To, class Rounding>
consteval auto tabulate_pairs() noexcept {
  constexpr auto values = parts_of_codes<uint_t<lane_bits<To>>, 16, To, Rounding>(0);
  array<array<uint_t<lane_bits<To>>, 2>, 256> pairs{};
  for (int byte = 0; byte < 256; ++byte) pairs[byte] = {{values[byte % 16], values[byte / 16]}};
  return pairs;
}

template <class To, class Rounding, int N>
FP4_INLINE auto decode_by_table(const u8* from) noexcept {
  static constexpr auto pairs = tabulate_pairs<To, Rounding>();
  return read_lanes<uint_t<smaller(N * lane_bits<To>, 64)>, lane_bits<To> == 64 ? N : 1>(&pairs[*from]);
}

template <class Format>
concept simd_format = is_one_of<Format, e8m23, e5m10, e8m7, e4m3fn, e5m2, e2m3fn, e3m2fn> || small_integer<Format, 16>;

enum class host_route { each_lane, encode, decode, formula, table, recode };

/// A route, and how many lanes it takes at a time.
struct host_plan {
  host_route route;
  int step;
};

/// The most lanes of `bits` each that fit a register and divide `N`.
template <int N>
FP4_INLINE constexpr int fitting(int bits, int register_bytes) noexcept {
  return smaller(N & -N, 8 * register_bytes / bits);
}

template <class To, class From, int N, class Rounding>
consteval host_plan plan_on_host() noexcept {
  using enum host_route;
  constexpr bool avx512 = host_vector_bytes == 64;
  // SSE2's four lanes are too few for a vectorized loop over single codes to beat the table.
  if (N == 1 && is_same<From, e2m1fn> && is_same<To, e8m23> && !has_lane_shifts && is_deterministic<Rounding>)
    return {table, 1};
  if (!is_deterministic<Rounding> || is_same<To, From> || N == 1) return {each_lane, N};
  if (is_same<To, e2m1fn>) {
    const int step = fitting<N>(smaller(lane_bits<From>, 16), host_vector_bytes);
    const bool pays = vectorizes_short_vecs ? step * smaller(lane_bits<From>, 16) == 512 : step >= 8;
    if (pays && is_one_of<From, e8m23, e5m10, e8m7, e4m3fn, e5m2>) return {encode, step};
  } else if (is_same<From, e2m1fn>) {
    // Before AVX-512, only 32-bit lanes can be looked up across more than 16 bytes.
    const int step = fitting<N>(lane_bits<To>, avx512 || lane_bits<To> == 32 ? host_vector_bytes : 16);
    if (has_lane_shifts && simd_format<To> && step >= 8 && step * lane_bits<To> >= 128) return {decode, step};
    const bool has_formula = is_one_of<To, e8m23, e5m10, e8m7, e4m3fn, e5m2>;
    return has_formula && (vectorizes_short_vecs || (has_lane_shifts && N == 2 && lane_bits<To> < 32))
               ? host_plan{formula, 1}
               : host_plan{table, 2};
  } else if ((simd_format<From> || is_same<From, e8m0fnu>) && simd_format<To> &&
             !(is_integer_format<To> && is_integer_format<From>)) {
    const int floats = fitting<N>(32, host_vector_bytes);
    const bool only_moves = is_same<To, e8m23> && (is_same<From, e8m7> || is_integer_format<From>);
    if (only_moves && floats < 16) return {recode, 1};
    if (vectorizes_short_vecs && floats < 8) return {recode, 1};
    if (N % 4 == 0 && (has_lane_shifts || is_one_of<To, e8m23, e8m7>)) return {recode, floats};
  }
  return {each_lane, N};
}

/// `N` lanes, a power of two, in one register. Left in memory, the pieces would stall the load that takes them all.
template <host_plan Plan, class To, class From, class Rounding, int N>
FP4_INLINE auto convert_to_register(const u8* first, int lane) noexcept {
  const u8* from = first + lane * lane_bits<From> / 8;
  if constexpr (N > Plan.step) {
    constexpr int half_bits = N / 2 * lane_bits<To>;
    constexpr int words = larger(half_bits / 64, 1);
    using word = uint_t<smaller(half_bits, 64)>;
    const auto low = as_lanes<word, words>(convert_to_register<Plan, To, From, Rounding, N / 2>(first, lane));
    const auto high = as_lanes<word, words>(convert_to_register<Plan, To, From, Rounding, N / 2>(first, lane + N / 2));
    if constexpr (half_bits < 64)
      return static_cast<uint_t<2 * half_bits>>(u64{high} << half_bits | low);
    else if constexpr (words == 1)
      return simd<u64, 2>{low, high};
    else if constexpr (words == 2)
      return simd<u64, 4>{low[0], low[1], high[0], high[1]};
    else
      return simd<u64, 8>{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
  } else if constexpr (Plan.route == host_route::encode) {
    return encode_lanes<From, Rounding, N>(from);
  } else if constexpr (Plan.route == host_route::decode) {
    return decode_lanes<To, Rounding, N>(from);
  } else if constexpr (Plan.route == host_route::formula) {
    return decode_e2m1<To>(static_cast<u8>(*from >> lane % 2 * 4));
  } else if constexpr (Plan.route == host_route::table) {
    return decode_by_table<To, Rounding, N>(from);
  } else {
    return recode_lanes<To, From, Rounding, N>(from);
  }
}

/// `To` and `From` are whole types.
template <class To, class From, class Rounding>
FP4_INLINE To convert_on_host(const From& from, Rounding /*rounding*/) noexcept {
  using to = format_of<To>;
  using source = format_of<From>;
  constexpr int lanes = lanes_of<To>;
  constexpr host_plan plan = plan_on_host<to, source, lanes, Rounding>();
  constexpr int step = plan.step == 1 ? 1 : fitting<lanes>(lane_bits<to>, host_vector_bytes);
  vec<lane_t<to>, lanes> result;
  FP4_ALWAYS_UNROLL
  for (int lane = 0; lane < lanes; lane += step) {
    const auto bits = convert_to_register<plan, to, source, Rounding, step>(reinterpret_cast<const u8*>(&from), lane);
    memcpy(reinterpret_cast<u8*>(&result) + lane * lane_bits<to> / 8, &bits, sizeof bits);
  }
  return reinterpret<To>(result);
}

}  // namespace FP4_NAMESPACE::detail
#endif
