// The kernels of element-wise operations for contiguous target rows and for any strides, and the choice of a kernel.
#pragma once

#include "fp4/gpu/transpose.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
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
    return largest_lead<2 * alignof(vec<to, N>)>(target + path.start.target, outer_strides(path, &offsets::target)) /
           nibbles_of<to>;
  }
};

template <class Op, int Capacity>
__global__ void __launch_bounds__(cta_threads)
    apply_to_each_element(const elementwise_job<Op, Capacity> job, nibbles which) {
  for (i64 i = thread_in_grid(); i < job.path.count_from(0); i += threads_in_grid()) {
    const offsets at = job.path.position(0, i);
    if (is_among(job.target + at.target, which))
      (job.target + at.target).write(apply_to_element(job.op, job.source + at.source, {at.index, 0}));
  }
}

/// A chunk is 128 bits of the wider side.
template <class Op>
inline constexpr int lanes_for = smaller(chunk_lanes<typename Op::from>, chunk_lanes<typename Op::to>);

/// Chunks are aligned in the target. The launch bound keeps the ends of rows from costing the rest its occupancy.
template <class Op, int Capacity>
__global__ void __launch_bounds__(cta_threads, 4)
    apply_to_rows(const elementwise_job<Op, Capacity> job, const chunked_rows<lanes_for<Op>, Capacity> rows) {
  using to = Op::to;
  constexpr int n = lanes_for<Op>;
  const axis inner = rows.path.axes[0];
  rows.for_each_segment([&](const offsets& row, i64 column) {
    const place<to> target = job.target + row.target;
    const i64 first = column - lead_of<n>(target);
    const auto x = rows.fetch(job.source + row.source, first, inner.step.source).chunks();
    auto out = spot<to>::in_row(target, first, inner.extent);
    if (job.leaves_dangling) out.leave_dangling();
    const counter index = counter{row.index, inner.step.index} + first;
    array<unit<n * nibbles_of<to>>, chunks_per_thread> y;
    FP4_UNROLL
    for (int i = 0; i < chunks_per_thread; ++i)
      y[i] = reinterpret<unit<n * nibbles_of<to>>>(job.op(x[i], index + i * rows.spacing()));
    store_units(out.template aligned_units<n * nibbles_of<to>>(), rows.spacing() * nibbles_of<to>, y);
  });
}

template <class Op, int Capacity>
status launch_each_element(const elementwise_job<Op, Capacity>& job, nibbles which, cudaStream_t stream) noexcept {
  return launch(apply_to_each_element<Op, Capacity>, grid_for(divide_up(job.path.count_from(0), cta_threads)),
                cta_threads, stream, job, which);
}

/// For a target that is contiguous along axis 0.
template <class Op, int Rank, int Capacity>
status launch_rows(elementwise_job<Op, Capacity> job, cudaStream_t stream) noexcept {
  if constexpr (Rank > 1 && !is_same<Op, fill_op<typename Op::to>>) {
    // A tile with fewer rows or columns than a thread's square would be nearly all padding.
    if (!job.path.has_runs() && job.path.arrange_transpose() && job.path.axes[0].extent >= 8 &&
        job.path.axes[1].extent >= 8)
      return launch_transposed<Op>(job, stream);
  }
  const chunked_rows<lanes_for<Op>, Capacity> rows(job.path, job.template target_lead<lanes_for<Op>>());
  return launch(apply_to_rows<Op, Capacity>, rows.ctas(), cta_threads, stream, job, rows);
}

template <class Op, class From, class To, int Rank>
status launch_elementwise(status checked, const Op& op, const view<From, Rank>& source, const view<To, Rank>& target,
                          cudaStream_t stream) noexcept {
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
FP4_END_NAMESPACE
#endif
