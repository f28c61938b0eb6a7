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
    clear_if_different(place<const float4_e2m1fn> a, place<const float4_e2m1fn> b, const walk<Capacity> path,
                       bool* equal) {
  constexpr int n = chunk_lanes<float4_e2m1fn>;
  const axis inner = path.axes[0];
  const i64 chunks = divide_up(inner.extent, n);
  u32 differences = 0;
  for (i64 i = thread_in_grid(); i < chunks * path.count_from(1); i += threads_in_grid()) {
    const i64 row = path.rank > 1 ? i / chunks : 0;
    const offsets at = path.position(1, row);
    auto x = to_words(read_chunk<n>(a + at.source, (i - row * chunks) * n, inner.extent, inner.step.source));
    const auto y = to_words(read_chunk<n>(b + at.target, (i - row * chunks) * n, inner.extent, inner.step.target));
    FP4_UNROLL
    for (int word = 0; word < n / 8; ++word) {
      mark_differences<ByValue>(x[word], y[word]);
      differences |= x[word];
    }
  }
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
  return launch(clear_if_different<ByValue, larger(Rank, 2)>,
                grid_for(divide_up(a.size(), 2 * chunk_lanes<A> * cta_threads)), cta_threads, stream,
                start_of<const float4_e2m1fn>(a), start_of<const float4_e2m1fn>(b), make_walk(a, b, false), result);
}

/// Tells an option, such as a rounding mode or a recipe, from a stream given as `0` or `nullptr`.
template <class Option>
using if_option = enable_if_t<__is_class(Option) && (__is_empty(Option) || is_seeded<Option> || is_stochastic<Option>)>;

}  // namespace
}  // namespace detail

namespace gpu {

template <class From, class To, int Rank, class Rounding, detail::if_option<Rounding> = 0>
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
