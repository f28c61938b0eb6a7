// Whether views share memory. The answer is exact, so that interleaved slices of one buffer can be used together.
#pragma once

#include "fp4/view/view.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// The size of an element in nibbles, the unit of all addresses in this file.
template <class T>
inline constexpr int nibbles_of = is_packed<T> ? 1 : 2 * size_of<T>;

// Its members are too long to force inline, so internal linkage keeps each file to its own copy.
namespace {

/// The sums `first + stride[0] * x[0] + stride[1] * x[1] + ...` with each x from 0 to its `last`.
template <int Capacity>
class lattice {
 public:
  FP4_ANY_TARGET constexpr explicit lattice(i64 first) noexcept : first_(first) {}

  FP4_ANY_TARGET constexpr void add(i64 stride, i64 last) noexcept {
    if (stride == 0 || last == 0) return;
    first_ += smaller<i64>(stride * last, 0);
    stride = absolute(stride);
    for (int i = 0; i < count_; ++i) {
      if (terms_[i].stride != stride) continue;
      terms_[i].last += last;
      return;
    }
    int i = count_++;
    for (; i > 0 && terms_[i - 1].stride > stride; --i) terms_[i] = terms_[i - 1];
    terms_[i] = {stride, last};
  }

  /// Whether one of the sums is 0. The search takes a few steps for slices of a dense array. In general the problem is
  /// NP-hard, so after a million steps the answer is a cautious yes.
  [[nodiscard]] FP4_ANY_TARGET constexpr bool reaches_zero() const noexcept {
    i64 steps_left = 1 << 20;
    return reaches<Capacity>(-first_, steps_left);
  }

 private:
  struct term {
    i64 stride;
    i64 last;
  };

  /// Whether the `Count` smallest terms can add up to `goal`.
  template <int Count>
  FP4_ANY_TARGET constexpr bool reaches(i64 goal, i64& steps_left) const noexcept {
    if constexpr (Count == 0) {
      return goal == 0;
    } else {
      if (Count > count_) return reaches<Count - 1>(goal, steps_left);
      const term top = terms_[Count - 1];
      i64 reach_of_rest = 0;
      for (int i = 0; i < Count - 1; ++i) reach_of_rest += terms_[i].stride * terms_[i].last;
      if (goal < 0 || !has_remainder_of<Count>(goal)) return false;
      for (i64 x = smaller(top.last, goal / top.stride); x >= 0 && goal - x * top.stride <= reach_of_rest; --x) {
        if (--steps_left < 0 || reaches<Count - 1>(goal - x * top.stride, steps_left)) return true;
      }
      return false;
    }
  }

  /// The larger terms add only multiples of their common divisor, so the smaller ones must cover the remainder.
  template <int Count>
  [[nodiscard]] FP4_ANY_TARGET constexpr bool has_remainder_of(i64 goal) const noexcept {
    i64 divisor = 0;
    for (int split = Count - 1; split >= 0; --split) {
      for (i64 other = terms_[split].stride; other != 0;) {  // Euclid
        const i64 remainder = divisor % other;
        divisor = other;
        other = remainder;
      }
      i64 reach = 0;
      for (int i = 0; i < split; ++i) reach += terms_[i].stride * terms_[i].last;
      if (goal % divisor > reach) return false;
    }
    return true;
  }

  i64 first_;
  array<term, Capacity> terms_{};  // by rising stride
  int count_ = 0;
};

}  // namespace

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

template <class A, int RankA, class B, int RankB>
FP4_COLD bool share_a_nibble(const view<A, RankA> a, const view<B, RankB> b, i64 a_less_b) noexcept {
  lattice<RankA + RankB + 1> differences(a_less_b + a.offset() - b.offset());
  differences.add(1, nibbles_of<A> - 1);
  differences.add(-1, nibbles_of<B> - 1);
  for (int d = 0; d < RankA; ++d) differences.add(a.extent(d) > 1 ? a.stride(d) * nibbles_of<A> : 0, a.extent(d) - 1);
  for (int d = 0; d < RankB; ++d) differences.add(b.extent(d) > 1 ? -b.stride(d) * nibbles_of<B> : 0, b.extent(d) - 1);
  return differences.reaches_zero();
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

/// Two indices that meet agree before some dimension, differ in it, and are free after it.
template <class T, int Rank>
FP4_COLD bool repeats_an_element(const view<T, Rank> v) noexcept {
  for (int d = 0; d < Rank; ++d) {
    if (v.extent(d) == 1) continue;
    i64 first = v.stride(d);
    for (int later = d + 1; later < Rank; ++later) first -= (v.extent(later) - 1) * v.stride(later);
    lattice<Rank> differences(first);
    differences.add(v.stride(d), v.extent(d) - 2);
    for (int later = d + 1; later < Rank; ++later) differences.add(v.stride(later), 2 * (v.extent(later) - 1));
    if (differences.reaches_zero()) return true;
  }
  return false;
}

template <class T, int Rank>
FP4_HOST_DEVICE bool overlaps_itself(const view<T, Rank>& v) noexcept {
  return !v.empty() && !is_nested(v) && repeats_an_element(v);
}

}  // namespace detail
FP4_END_NAMESPACE
