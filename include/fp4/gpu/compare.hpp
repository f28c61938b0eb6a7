// Comparison of FP4 arrays in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/checks.hpp"
#include "fp4/view/operations.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {
namespace detail {
namespace {

template <bool ByValue, int Capacity>
FP4_KERNEL(cta_threads)
clear_if_different(place<const float4_e2m1fn> a, place<const float4_e2m1fn> b,
                   const row_tiles<chunk_lanes<float4_e2m1fn>, Capacity> rows, bool* equal) {
  const offsets step = rows.path.axes[0].step;
  u32 differences = 0;
  rows.for_each_tile([&](const offsets& row, i64 first) {
    const auto of_a = rows.fetch(a + row.source, first, step.source);
    const auto of_b = rows.fetch(b + row.target, first, step.target);
    auto x = to_words(of_a.pieces());
    const auto y = to_words(of_b.pieces());
    FP4_UNROLL
    for (int word = 0; word < size_of<decltype(x)> / 4; ++word) {
      mark_differences<ByValue>(x[word], y[word]);
      differences |= x[word];
    }
  });
  if (holds_for_any_lane(differences != 0) && lane_in_warp() == 0) *equal = false;
}

template <bool ByValue, class A, class B, int Rank>
status launch_comparison(const view<A, Rank>& a, const view<B, Rank>& b, bool* result, stream_t stream) noexcept {
  const view<bool, 1> answer(result, {1});
  status outcome =
      first_failure(check_comparison(a, b), answer.validity(), check_apart(a, answer), check_apart(b, answer));
  if (outcome.ok()) outcome = status_of(enqueue_fill(result, 1, sizeof *result, stream));
  if (!outcome.ok() || a.empty()) return outcome;
  const row_tiles<chunk_lanes<A>, larger(Rank, 2)> rows(make_walk(a, b, false), 0);
  return launch(clear_if_different<ByValue, larger(Rank, 2)>, {rows.ctas()}, stream, start_of<const float4_e2m1fn>(a),
                start_of<const float4_e2m1fn>(b), rows, result);
}

}  // namespace
}  // namespace detail

namespace gpu {

/// `result` points to device memory.
template <class A, class B, int Rank>
static status equal(const view<A, Rank>& a, const view<B, Rank>& b, bool* result,
                    detail::stream_t stream = nullptr) noexcept {
  return detail::launch_comparison<true>(a, b, result, stream);
}

template <class A, class B, int Rank>
static status same_bits(const view<A, Rank>& a, const view<B, Rank>& b, bool* result,
                        detail::stream_t stream = nullptr) noexcept {
  return detail::launch_comparison<false>(a, b, result, stream);
}

}  // namespace gpu
}  // namespace FP4_NAMESPACE
#endif
