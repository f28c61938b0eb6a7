// Whether views share memory. The answer is exact, so that interleaved slices of one buffer can be used together.
#pragma once

#include "fp4/view/view.hpp"

namespace FP4_NAMESPACE::detail {

/// The size of an element in nibbles, the unit of all addresses in this file.
template <class T>
inline constexpr int nibbles_of = element_bits<T> / 4;

/// `stride * x`, where x may be any whole number from 0 to `last`.
struct term {
  i64 stride;
  i64 last;
};

/// The most that some terms add up to.
FP4_HOST_DEVICE i64 largest_sum(const term* terms, int count) noexcept {
  i64 sum = 0;
  for (int i = 0; i < count; ++i) sum += terms[i].stride * terms[i].last;
  return sum;
}

/// Whether terms with positive, rising strides can add up to `goal`. It tries each multiple of the largest stride that
/// leaves the others a goal within their reach.
FP4_COLD bool sorted_terms_reach(const term* terms, int count, i64 goal, i64& steps_left) noexcept {
  if (count == 0 || goal < 0) return goal == 0;
  // The terms from `split` on add only multiples of their common divisor, so those below must cover the remainder.
  i64 divisor = 0;
  for (int split = count - 1; split >= 0; --split) {
    for (i64 other = terms[split].stride; other != 0;) {  // Euclid
      const i64 remainder = divisor % other;
      divisor = other;
      other = remainder;
    }
    if (goal % divisor > largest_sum(terms, split)) return false;
  }
  const term top = terms[count - 1];
  const i64 rest = largest_sum(terms, count - 1);
  for (i64 x = smaller(top.last, goal / top.stride); x >= 0 && goal - x * top.stride <= rest; --x) {
    if (--steps_left < 0 || sorted_terms_reach(terms, count - 1, goal - x * top.stride, steps_left)) return true;
  }
  return false;
}

/// Whether any terms can add up to `goal`; it overwrites them. Slices of a dense array take a few steps. In general the
/// problem is NP-hard, so after a million steps the answer is a cautious yes.
FP4_COLD bool terms_reach(term* terms, int count, i64 goal) noexcept {
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    if (terms[i].stride == 0 || terms[i].last == 0) continue;
    goal -= smaller<i64>(terms[i].stride * terms[i].last, 0);
    const term next{absolute(terms[i].stride), terms[i].last};
    int at = 0;
    while (at < kept && terms[at].stride < next.stride) ++at;
    if (at < kept && terms[at].stride == next.stride) {
      terms[at].last += next.last;
    } else {
      for (int j = kept++; j > at; --j) terms[j] = terms[j - 1];
      terms[at] = next;
    }
  }
  i64 steps_left = 1 << 20;
  return sorted_terms_reach(terms, kept, goal, steps_left);
}

/// The nibbles of a view that is not empty lie from `low` to `high`, counted from its data pointer.
struct nibble_span {
  i64 low;
  i64 high;
};

template <class T, int Rank>
FP4_HOST_DEVICE constexpr nibble_span span_of(const view<T, Rank>& v) noexcept {
  nibble_span span{v.offset(), v.offset() + nibbles_of<T> - 1};
  FP4_ALWAYS_UNROLL
  for (int d = 0; d < Rank; ++d) {
    const i64 reach = (v.extent(d) - 1) * v.stride(d) * nibbles_of<T>;
    span = {span.low + smaller<i64>(reach, 0), span.high + larger<i64>(reach, 0)};
  }
  return span;
}

/// Whether the offset of some nibble of `a`, less that of one of `b`, makes up for the distance between the views.
template <class A, int RankA, class B, int RankB>
FP4_COLD bool share_a_nibble(const view<A, RankA> a, const view<B, RankB> b, i64 a_less_b) noexcept {
  term terms[RankA + RankB + 2] = {{1, nibbles_of<A> - 1}, {-1, nibbles_of<B> - 1}};
  for (int d = 0; d < RankA; ++d) terms[2 + d] = {a.extent(d) > 1 ? a.stride(d) * nibbles_of<A> : 0, a.extent(d) - 1};
  for (int d = 0; d < RankB; ++d)
    terms[2 + RankA + d] = {b.extent(d) > 1 ? -b.stride(d) * nibbles_of<B> : 0, b.extent(d) - 1};
  return terms_reach(terms, RankA + RankB + 2, b.offset() - a.offset() - a_less_b);
}

template <class A, int RankA, class B, int RankB>
FP4_HOST_DEVICE bool overlap(const view<A, RankA>& a, const view<B, RankB>& b) noexcept {
  if (a.empty() || b.empty()) return false;
  const auto a_less_b = static_cast<i64>(2 * (address_of(a.const_data_ptr()) - address_of(b.const_data_ptr())));
  const nibble_span in_a = span_of(a);
  const nibble_span in_b = span_of(b);
  if (a_less_b > in_b.high - in_a.low || a_less_b < in_b.low - in_a.high) return false;
  return share_a_nibble(a, b, a_less_b);
}

/// Whether each dimension steps over everything that those with smaller strides reach, as in any slice of a dense
/// array.
template <class T, int Rank>
FP4_HOST_DEVICE constexpr bool is_nested(const view<T, Rank>& v) noexcept {
  FP4_ALWAYS_UNROLL
  for (int d = 0; d < Rank; ++d) {
    i64 reach = 0;
    FP4_ALWAYS_UNROLL
    for (int inner = 0; inner < Rank; ++inner) {
      if (inner != d && absolute(v.stride(inner)) <= absolute(v.stride(d)))
        reach += (v.extent(inner) - 1) * absolute(v.stride(inner));
    }
    if (v.extent(d) > 1 && absolute(v.stride(d)) <= reach) return false;
  }
  return true;
}

/// Two indices with one address agree before some dimension, differ in it by 1 or more, and differ by anything after
/// it.
template <class T, int Rank>
FP4_COLD bool repeats_an_element(const view<T, Rank> v) noexcept {
  for (int d = 0; d < Rank; ++d) {
    if (v.extent(d) == 1) continue;
    array<term, Rank> terms{};
    terms[d] = {v.stride(d), v.extent(d) - 2};
    i64 goal = -v.stride(d);
    for (int later = d + 1; later < Rank; ++later) {
      terms[later] = {v.stride(later), 2 * (v.extent(later) - 1)};
      goal += (v.extent(later) - 1) * v.stride(later);
    }
    if (terms_reach(terms.items, Rank, goal)) return true;
  }
  return false;
}

template <class T, int Rank>
FP4_HOST_DEVICE bool overlaps_itself(const view<T, Rank>& v) noexcept {
  return !v.empty() && !is_nested(v) && repeats_an_element(v);
}

}  // namespace FP4_NAMESPACE::detail
