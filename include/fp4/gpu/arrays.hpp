// convert, copy, fill, trunc and comparison of arrays in device memory.
//
// They do what their namesakes on the CPU do, on a stream. None allocates or synchronizes, so all can be captured in a
// graph. A status tells of bad arguments, in which case nothing was launched, or of a failed launch.
#pragma once

#include "fp4/gpu/elementwise.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <bool ByValue, int Capacity>
__global__ void __launch_bounds__(cta_threads)
    clear_if_different(place<const float4_e2m1fn> a, place<const float4_e2m1fn> b,
                       const chunked_rows<chunk_lanes<float4_e2m1fn>, Capacity> rows, bool* equal) {
  const offsets step = rows.path.axes[0].step;
  u32 differences = 0;
  rows.for_each_segment([&](const offsets& row, i64 first) {
    const auto of_a = rows.fetch(a + row.source, first, step.source);
    const auto of_b = rows.fetch(b + row.target, first, step.target);
    auto x = to_words(of_a.chunks());
    const auto y = to_words(of_b.chunks());
    FP4_UNROLL
    for (int word = 0; word < size_of<decltype(x)> / 4; ++word) {
      mark_differences<ByValue>(x[word], y[word]);
      differences |= x[word];
    }
  });
  if (__any_sync(whole_warp, differences != 0) && lane_in_warp() == 0) *equal = false;
}

template <bool ByValue, class A, class B, int Rank>
status launch_comparison(const view<A, Rank>& a, const view<B, Rank>& b, bool* result, cudaStream_t stream) noexcept {
  static_assert(is_packed<A> && is_packed<B>, "this compares views of float4_e2m1fn");
  const view<bool, 1> answer(result, {1});
  status outcome =
      first_failure(check_same_shape(a, b), answer.validity(), check_apart(a, answer), check_apart(b, answer));
  if (outcome.ok()) outcome = status_of(cudaMemsetAsync(result, 1, sizeof *result, stream));
  if (!outcome.ok() || a.empty()) return outcome;
  const chunked_rows<chunk_lanes<A>, larger(Rank, 2)> rows(make_walk(a, b, false), 0);
  return launch(clear_if_different<ByValue, larger(Rank, 2)>, rows.ctas(), cta_threads, stream,
                start_of<const float4_e2m1fn>(a), start_of<const float4_e2m1fn>(b), rows, result);
}

}  // namespace
}  // namespace detail

namespace gpu {

template <class From, class To, int Rank, detail::launch_option Rounding>
static status convert(const view<From, Rank>& source, const view<To, Rank>& target, Rounding rounding,
                      cudaStream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_elementwise(source, target),
                                    detail::make_convert_op<To, From>(rounding), source, target, stream);
}

template <class From, class To, int Rank>
static status convert(const view<From, Rank>& source, const view<To, Rank>& target,
                      cudaStream_t stream = nullptr) noexcept {
  return gpu::convert(source, target, to_nearest, stream);
}

template <class From, class To, int Rank>
static status copy(const view<From, Rank>& source, const view<To, Rank>& target,
                   cudaStream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_elementwise(source, target), detail::make_copy_op<To, From>(), source,
                                    target, stream);
}

template <class T, int Rank>
static status fill(const view<T, Rank>& target, typename view<T, Rank>::value_type value,
                   cudaStream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_target(target), detail::make_fill_op(value), target, target, stream);
}

template <class From, int Rank>
static status trunc(const view<From, Rank>& source, const view<float4_e2m1fn, Rank>& target,
                    cudaStream_t stream = nullptr) noexcept {
  static_assert(detail::is_packed<From>, "this trunc takes views of float4_e2m1fn");
  return detail::launch_elementwise(detail::check_elementwise_or_in_place(source, target), detail::trunc_op{}, source,
                                    target, stream);
}

/// `result` points to device memory.
template <class A, class B, int Rank>
static status equal(const view<A, Rank>& a, const view<B, Rank>& b, bool* result,
                    cudaStream_t stream = nullptr) noexcept {
  return detail::launch_comparison<true>(a, b, result, stream);
}

template <class A, class B, int Rank>
static status same_bits(const view<A, Rank>& a, const view<B, Rank>& b, bool* result,
                        cudaStream_t stream = nullptr) noexcept {
  return detail::launch_comparison<false>(a, b, result, stream);
}

}  // namespace gpu
FP4_END_NAMESPACE
#endif
