// convert, copy, fill, trunc and swap_nibbles of arrays in device memory.
//
// Launchers do what their namesakes on the CPU do, on a stream. None allocates or synchronizes, so all can be captured
// in a graph. A status tells of bad arguments, in which case nothing was launched, or of a failed launch.
#pragma once

#include "fp4/gpu/transpose.hpp"
#include "fp4/view/checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {
namespace detail {
namespace {

template <class Op, int Capacity>
struct elementwise_job {
  Op op;
  place<const typename Op::from> source;
  place<typename Op::to> target;
  walk<Capacity> path;
  bool leaves_dangling;

  /// The most elements by which a row of the target starts beyond an aligned chunk of `N`.
  template <int N>
  [[nodiscard]] int target_lead() const noexcept {
    using to = Op::to;
    return largest_lead<chunk_bits<to, N>>(target + path.start.target, outer_strides(path, &offsets::target)) /
           element_bits<to>;
  }
};

template <class Op, int Capacity>
FP4_KERNEL(cta_threads)
apply_to_each_element(const elementwise_job<Op, Capacity> job, nibbles which) {
  for (i64 i = thread_in_grid(); i < job.path.count_from(0); i += threads_in_grid()) {
    const offsets at = job.path.position(0, i);
    if (is_among(job.target + at.target, which))
      (job.target + at.target).write(apply_to_element(job.op, job.source + at.source, {at.index, 0}));
  }
}

/// A piece is a widest chunk of the wider side.
template <class Op>
inline constexpr int lanes_for = smaller(chunk_lanes<typename Op::from>, chunk_lanes<typename Op::to>);

/// Pieces are aligned in the target. The launch bound keeps the ends of rows from costing the rest its occupancy.
template <class Op, int Capacity>
FP4_KERNEL(cta_threads, 4)
apply_to_rows(const elementwise_job<Op, Capacity> job, const row_tiles<lanes_for<Op>, Capacity> rows) {
  using to = Op::to;
  constexpr int n = lanes_for<Op>;
  const axis inner = rows.path.axes[0];
  rows.for_each_tile([&](const offsets& row, i64 column) {
    const place<to> target = job.target + row.target;
    const i64 first = column - lead_of<n>(target);
    const auto x = rows.fetch(job.source + row.source, first, inner.step.source).pieces();
    auto out = row_position<to>::in_row(target, first, inner.extent);
    if (job.leaves_dangling) out.leave_dangling();
    const counter index = counter{row.index, inner.step.index} + first;
    array<chunk<chunk_bits<to, n>>, pieces_per_thread> y;
    FP4_UNROLL
    for (int i = 0; i < pieces_per_thread; ++i)
      y[i] = reinterpret<chunk<chunk_bits<to, n>>>(job.op(x[i], index + i * rows.spacing()));
    out.template aligned_chunks<chunk_bits<to, n>>().store_all(rows.spacing() * element_bits<to>, y);
  });
}

template <class Op, int Capacity>
status launch_each_element(const elementwise_job<Op, Capacity>& job, nibbles which, stream_t stream) noexcept {
  return launch(apply_to_each_element<Op, Capacity>, {divide_up(job.path.count_from(0), cta_threads)}, stream, job,
                which);
}

/// For a target that is contiguous along axis 0.
template <class Op, int Rank, int Capacity>
status launch_rows(elementwise_job<Op, Capacity> job, stream_t stream) noexcept {
  if constexpr (Rank > 1 && !is_same<Op, fill_op<typename Op::to>>) {
    // A tile with fewer rows or columns than a thread's square would be nearly all padding.
    if (!job.path.has_dense_rows() && job.path.arrange_transpose() && job.path.axes[0].extent >= 8 &&
        job.path.axes[1].extent >= 8)
      return launch_transposed<Op>(job, stream);
  }
  const row_tiles<lanes_for<Op>, Capacity> rows(job.path, job.template target_lead<lanes_for<Op>>());
  return launch(apply_to_rows<Op, Capacity>, {rows.ctas()}, stream, job, rows);
}

template <class Op, class From, class To, int Rank>
status launch_elementwise(status checked, const Op& op, const view<From, Rank>& source, const view<To, Rank>& target,
                          stream_t stream) noexcept {
  using from = Op::from;
  using to = Op::to;
  if (!checked.ok() || target.empty()) return checked;
  elementwise_job<Op, larger(Rank, 2)> job{op, start_of<const from>(source), start_of<to>(target),
                                           make_walk(source, target, Op::needs_index), false};
  const axis inner = job.path.axes[0];
  // A thread's set-up for chunks costs as much as a few single elements.
  constexpr i64 shortest_row = 4;
  const bool whole_elements = is_packed<to> || address_of(job.target.bytes) % sizeof(to) == 0;
  if (inner.step.target != 1 || inner.extent < shortest_row || !whole_elements) {
    const status launched = launch_each_element(job, nibbles::low, stream);
    return launched.ok() && is_packed<to> ? launch_each_element(job, nibbles::high, stream) : launched;
  }

  // Nothing dangles unless some row starts mid-byte.
  if constexpr (is_packed<to>) job.leaves_dangling = job.path.rank > 1 && job.template target_lead<2>() != 0;
  const status launched = launch_rows<Op, Rank>(job, stream);
  if (!launched.ok() || !job.leaves_dangling) return launched;
  job.path = job.path.narrowed(0, inner.extent - 1, inner.extent);
  return launch_each_element(job, nibbles::low, stream);
}

}  // namespace
}  // namespace detail

namespace gpu {

template <class From, class To, int Rank, class Rounding>
  requires(!detail::stream_argument<Rounding>)
static status convert(const view<From, Rank>& source, const view<To, Rank>& target, Rounding rounding,
                      detail::stream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_elementwise(source, target),
                                    detail::make_convert_op<To, From>(rounding), source, target, stream);
}

template <class From, class To, int Rank>
static status convert(const view<From, Rank>& source, const view<To, Rank>& target,
                      detail::stream_t stream = nullptr) noexcept {
  return gpu::convert(source, target, to_nearest, stream);
}

template <class From, class To, int Rank>
static status copy(const view<From, Rank>& source, const view<To, Rank>& target,
                   detail::stream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_elementwise(source, target), detail::make_copy_op<To, From>(), source,
                                    target, stream);
}

template <class T, int Rank>
static status fill(const view<T, Rank>& target, typename view<T, Rank>::value_type value,
                   detail::stream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_target(target), detail::make_fill_op(value), target, target, stream);
}

template <class From, int Rank>
static status trunc(const view<From, Rank>& source, const view<float4_e2m1fn, Rank>& target,
                    detail::stream_t stream = nullptr) noexcept {
  return detail::launch_elementwise(detail::check_trunc(source, target), detail::trunc_op{}, source, target, stream);
}

template <class From, class To, int Rank>
static status swap_nibbles(const view<From, Rank>& source, const view<To, Rank>& target,
                           detail::stream_t stream = nullptr) noexcept {
  return detail::with_bytes_to_swap(source, target, [&](status checked, const auto& from, const auto& to) {
    return detail::launch_elementwise(checked, detail::swap_nibbles_op{}, from, to, stream);
  });
}

}  // namespace gpu
}  // namespace FP4_NAMESPACE
#endif
