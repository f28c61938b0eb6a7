// Whole registers through the GPU's conversion instructions.
#pragma once

#include "fp4/core/device_encode.hpp"

namespace FP4_NAMESPACE::detail {

/// Whether the target converts a pair of lanes in one instruction. The four forms are those of the rows in ptx_cvt.hpp.
template <class Ops, class To, class From, class Rounding>
concept has_pair_cvt =
    lane_bits<To> <= 16 && lane_bits<From> <= 32 && !is_integer_format<To> &&
    (requires { Ops::cvt(To{}, From{}, Rounding{}, 0U, 0U); } || requires { Ops::cvt(To{}, From{}, Rounding{}, u16{}); } ||
     requires { Ops::cvt(To{}, From{}, Rounding{}, 0U, constant<0>{}); } ||
     requires { Ops::cvt(To{}, From{}, Rounding{}, array<u32, 8>{}, constant<8>{}); });

/// Lanes `2 * pair` and the next, to anything but FP4.
template <class Ops, class To, class Rounding, int Pair = 0, class From, int N>
FP4_HOST_DEVICE uint_t<2 * lane_bits<To>> cvt_pair(const registers<From, N>& x, int pair) noexcept {
  if constexpr (lane_bits<From> == 32) {
    return Ops::cvt(To{}, From{}, Rounding{}, x[2 * pair], x[2 * pair + 1]);
  } else if constexpr (lane_bits<From> == 16) {
    return Ops::cvt(To{}, From{}, Rounding{}, x[pair]);
  } else if constexpr (lane_bits<From> == 8) {
    return Ops::cvt(To{}, From{}, Rounding{}, half_word<Ops>(x, pair));
  } else {
    if constexpr (Pair < 3) {  // the instruction takes the pair as a constant
      if (pair % 4 != Pair) return cvt_pair<Ops, To, Rounding, Pair + 1>(x, pair);
    }
    return Ops::cvt(To{}, From{}, Rounding{}, x[pair / 4], constant<Pair>{});
  }
}

template <class Ops, class To, class Rounding, class From, int N>
FP4_HOST_DEVICE registers<To, N> cvt_pairs(const registers<From, N>& x) noexcept {
  return make_registers<To, N>([&](int i) -> u32 {
    if constexpr (lane_bits<To> == 4) {
      return Ops::cvt(To{}, From{}, Rounding{}, words_of_eight(x, i), constant<smaller(N, 8)>{});
    } else if constexpr (lane_bits<To> == 8) {
      const u16 first = cvt_pair<Ops, To, Rounding>(x, 2 * i);
      return 4 * i + 2 < N ? Ops::join_halves(first, cvt_pair<Ops, To, Rounding>(x, 2 * i + 1)) : first;
    } else {
      return cvt_pair<Ops, To, Rounding>(x, i);
    }
  });
}

/// The hardware stops at the largest finite e5m2. This turns that into infinity where `x` calls for it.
template <class Ops, class Rounding, class From, int N>
FP4_HOST_DEVICE registers<e5m2, N> restore_infinities(const registers<e5m2, N>& saturated,
                                                      const registers<From, N>& x) noexcept {
  if constexpr (is_same<From, e8m23>) {  // cut to half, a float stays on its side of the threshold
    return restore_infinities<Ops, Rounding>(saturated, cvt_pairs<Ops, e5m10, toward_zero_t>(x));
  } else {
    // 61440 lies halfway from e5m2's largest number to 2^16, and that tie rounds up.
    constexpr u32 threshold =
        is_same<Rounding, to_nearest_t> ? recode<From, e8m23>(bit_cast<u32>(61440.0F)) : From::max_ordered;
    const auto overflows =
        make_registers<From, N>([&](int i) { return Ops::reaches(From{}, x[i], both_halves(threshold)); });
    return make_registers<e5m2, N>([&](int i) {
      return saturated[i] ^
             (gather_bytes<Ops, 0>(overflows, i) & in_each_lane<e5m2>(e5m2::max_finite ^ e5m2::max_ordered));
    });
  }
}

/// Floats to integers of up to 32 bits.
template <class Ops, class Integer, class Rounding, int N>
FP4_HOST_DEVICE registers<integer_format<Integer>, N> cvt_to_integers(const registers<e8m23, N>& x) noexcept {
  using plain = conditional_t<is_signed<Integer>, int_t<8 * size_of<Integer>>, uint_t<8 * size_of<Integer>>>;
  const auto whole = [&](int lane) {
    return Ops::cvt(conditional_t<is_same<plain, u32>, u32, i32>{}, e8m23{}, Rounding{}, x[lane]);
  };
  return make_registers<integer_format<Integer>, N>([&](int i) {
    if constexpr (sizeof(Integer) == 1) {
      const u32 above = 4 * i + 2 < N ? Ops::pack_saturated(plain{}, whole(4 * i + 2), whole(4 * i + 3), 0) : 0;
      return Ops::pack_saturated(plain{}, whole(4 * i), whole(4 * i + 1), above);
    } else if constexpr (sizeof(Integer) == 2) {
      return Ops::pack_saturated(plain{}, whole(2 * i), whole(2 * i + 1));
    } else {
      return whole(i);
    }
  });
}

/// For a single pair of halves that is shorter than going through floats.
template <class Ops, class Rounding>
FP4_HOST_DEVICE registers<integer_format<i8>, 2> cvt_pair_to_bytes(const registers<e5m10, 2>& x) noexcept {
  const auto whole = [&](int lane) { return Ops::cvt(i8{}, e5m10{}, Rounding{}, half_word<Ops>(x, lane)); };
  return {{{(whole(0) & 0xFF) | whole(1) << 8}}};
}

/// Integers of up to 32 bits to the nearest floats.
template <class Ops, class Integer, int N>
FP4_HOST_DEVICE registers<e8m23, N> cvt_from_integers(const registers<integer_format<Integer>, N>& x) noexcept {
  constexpr int per_word = 4 / size_of<Integer>;
  return make_registers<e8m23, N>([&](int lane) {
    const u32 word = N > 2 ? Ops::opaque(x[lane / per_word]) : x[lane / per_word];
    return bit_cast<u32>(static_cast<float>(static_cast<Integer>(word >> lane % per_word * 32 / per_word)));
  });
}

/// Doubles to floats. `ToOdd` cuts them, and sets the last bit if that lost anything, so that they can be rounded
/// again.
template <class Ops, class Rounding, bool ToOdd, int N>
FP4_HOST_DEVICE registers<e8m23, N> cvt_from_doubles(const registers<e11m52, N>& x) noexcept {
  return make_registers<e8m23, N>([&](int lane) {
    const auto bits = reinterpret<u64>(array<u32, 2>{{x[2 * lane], x[2 * lane + 1]}});
    const u32 result = Ops::cvt(e8m23{}, e11m52{}, conditional_t<ToOdd, toward_zero_t, Rounding>{}, bits);
    if constexpr (ToOdd) return result | (Ops::cvt(e11m52{}, e8m23{}, to_nearest_t{}, result) != bits ? 1 : 0);
    return is_nan<e8m23>(result) ? e8m23::magnitude_mask : result;  // these instructions keep a NaN's sign and payload
  });
}

template <class Ops, int N>
FP4_HOST_DEVICE registers<e11m52, N> cvt_to_doubles(const registers<e8m23, N>& x) noexcept {
  return make_registers<e11m52, N>([&](int i) {
    const u64 bits =
        is_nan<e8m23>(x[i / 2]) ? e11m52::magnitude_mask : Ops::cvt(e11m52{}, e8m23{}, to_nearest_t{}, x[i / 2]);
    return static_cast<u32>(bits >> i % 2 * 32);
  });
}

}  // namespace FP4_NAMESPACE::detail
