// matvec in device memory. See gpu/elementwise.hpp for what all launchers promise.
#pragma once

#include "fp4/gpu/routed_matvec.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Out>
FP4_KERNEL(cta_threads)
add_parts(const float* partial_results, int parts, const view<Out, 2> out) {
  const i64 i = thread_in_grid();
  if (i >= out.size()) return;
  float sum = 0;
  for (int part = 0; part < parts; ++part) sum += partial_results[part * out.size() + i];
  using lane = lane_t<format_of<Out>>;
  matrix_of<lane>(out).at(i / out.extent(1), i % out.extent(1)).write(cast<lane>(sum));
}

template <class Weights, class In, class Out>
status launch_matvec(const Weights& weights, const view<const In, 2>& in, const view<Out, 2>& out,
                     const view<u8, 1>& spare, stream_t stream) noexcept {
  using job = matvec_job<Weights, In, Out>;
  const bool plain = is_plain(weights);
  const i64 skipped = smaller(static_cast<i64>(-address_of(spare.const_data_ptr()) % sizeof(float)), spare.size());
  auto* const partial_results = reinterpret_cast<float*>(spare.mutable_data_ptr() + skipped);
  // The order of the sums follows from the plan. For stored weights alone it must not depend on a shard's rows.
  const matvec_size size{.rows = prepacked<Weights> || !spare.empty() ? weights.rows() : any_rows,
                         .cols = weights.cols(),
                         .batch = in.extent(0),
                         .spare_sums = (spare.size() - skipped) / size_of<float>};
  matvec_plan plan{};
  if (const status planned = plan_for<Weights, In>(size, plain, plan); !planned.ok()) return planned;
  const i64 bands = divide_up(weights.rows(), plan.band_rows);
  if (bands > max_grid_ctas) return status::failure("too many rows for one launch; slice the weights");

  const status launched = for_matrices(divide_up(in.extent(0), plan.vectors), [&](i64 begin, i64 end) {
    const i64 first = begin * plan.vectors;
    const i64 last = smaller(end * plan.vectors, in.extent(0));
    return launch(kernel_for<job, Weights, In>(plan, plain), {bands * plan.parts, end - begin}, stream,
                  {weights, in.slice(0, first, last), out.slice(0, first, last), plan, partial_results, {}, nullptr});
  });
  if (!launched.ok() || plan.parts == 1) return launched;
  return launch(add_parts<Out>, {divide_up(out.size(), cta_threads)}, stream, partial_results, plan.parts, out);
}

template <class Weights, class In, class Out, int Rank>
status checked_matvec(const Weights& weights, const view<In, Rank>& in, const view<Out, Rank>& out,
                      const workspace& spare, stream_t stream) noexcept {
  using lane = lane_t<format_of<In>>;
  const bool apart = !touches(weights, spare.bytes) && !overlap(in, spare.bytes) && !overlap(out, spare.bytes);
  const status checked = first_failure(check_matvec(weights, in, out), spare.bytes.validity(),
                                       require(spare.bytes.is_contiguous(), "the workspace must be contiguous"),
                                       require(apart, "the workspace overlaps an operand"));
  if (!checked.ok() || out.empty()) return checked;
  return for_each_batch(in, out, [&](const auto& vectors, const auto& results) {
    const view<const lane, 2> lanes(reinterpret_cast<const lane*>(vectors.const_data_ptr()), vectors.extents(),
                                    vectors.strides(), 0);
    return launch_matvec(weights, lanes, results, spare.bytes, stream);
  });
}

/// Mutable and const weights share their kernels.
template <class In, class Scheme, class Element, int Rank>
const_tensor_view<Scheme, Rank> read_only_for(const scaled_view<Scheme, Element, Rank>& weights) noexcept {
  return weights;
}

template <class In, template <class, class> class Prepacked, class Scheme, class T>
Prepacked<Scheme, const T> read_only_for(const Prepacked<Scheme, T>& weights) noexcept {
  static_assert(is_same<format_of<T>, e8m7> || is_same<format_of<In>, e5m10>,
                "weights prepacked for half take only half; prepack them for bfloat16");
  return weights;
}

}  // namespace
}  // namespace detail

namespace gpu {

/// result = weights * in, for a vector or a batch of them in any leading dimensions. With a workspace, it may also
/// split the columns among CTAs, which fills the GPU when there are few rows. The same call gives the same bits on
/// every run.
template <class Weights, class In, class Out, int Rank>
static status matvec(const Weights& weights, const view<In, Rank>& in, const view<Out, Rank>& result,
                     const workspace& spare, detail::stream_t stream = nullptr) noexcept {
  static_assert(Weights::rank() == 2,
                "matvec takes one matrix; choose it from the stack with [], or pass fp4::routing");
  return detail::checked_matvec(detail::read_only_for<In>(weights), in, result, spare, stream);
}

/// Each vector goes to the matrix of a stack that its index names. An index out of range gives a result of NaN.
template <class Stack, class In, class Out, int Rank, class Index, int IndexRank>
static status matvec(const Stack& weights, const view<In, Rank>& in, const view<Out, Rank>& result,
                     const routing<Index, IndexRank>& route, detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  if (const status checked = check_routed_matvec(weights, in, result, route); !checked.ok() || result.empty())
    return checked;
  return launch_routed(read_only_for<In>(weights), routed_batch<lane_t<format_of<In>>, Out>(in, result, route), stream);
}

template <class Weights, class In, class Out, int Rank>
static status matvec(const Weights& weights, const view<In, Rank>& in, const view<Out, Rank>& result,
                     detail::stream_t stream = nullptr) noexcept {
  return gpu::matvec(weights, in, result, workspace{}, stream);
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
