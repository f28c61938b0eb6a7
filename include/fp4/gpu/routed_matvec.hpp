// matvec on a stack, with an expert's index for each vector, which only the device can read.
//
// A CTA has a band of one expert's rows. It finds that expert's vectors within a window of the batch, and takes them in
// passes, so each weight is decoded once for as many vectors as it is in a plain product.
#pragma once

#include "fp4/gpu/matvec_kernel.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

template <class Stack, class In, class Out>
struct routed_job {
  using matrix = decltype(Stack{}[0]);
  using pass = matvec_job<matrix, In, Out, true>;
  static constexpr bool has_wide_operands = pass::has_wide_operands;
  static constexpr int window = routed_batch<In, Out>::window;

  Stack weights;
  routed_batch<In, Out> batch;
  /// All of a pass but its weights and its vectors.
  pass common;
  /// The rows of the grid for each window: one for each expert, or if there are fewer vectors, one for each of those.
  int slots;
  i64 first_slot;

  /// The vectors of a window that go to one expert, in their order.
  struct members {
    array<u32, window / warp_lanes> masks;
    array<u16, window> vectors;
  };

  /// Fills `found`, and returns their number. All threads of the CTA must call it. With `marks_strays`, vectors that
  /// have no expert get NaN in this CTA's rows.
  FP4_DEVICE int find(i64 expert, i64 first, int count, bool marks_strays, members& found) const noexcept {
    using lane = lane_t<format_of<Out>>;
    const int words = (count + warp_lanes - 1) / warp_lanes;
    for (int word = warp_in_cta(); word < words; word += cta_warps) {
      const int v = word * warp_lanes + lane_in_warp();
      const i64 own = v < count ? batch.expert_of(first + v) : 0;
      const bool stray = own < 0 || own >= weights.matrix_count();
      const u32 mask = lanes_where(v < count && !stray && own == expert);
      if (lane_in_warp() == 0) found.masks[word] = mask;
      if (v >= count || !stray || !marks_strays) continue;
      const place<lane> results = start_of<lane>(batch.out) + batch.offset_of(first + v, batch.out);
      for (i64 row = common.top(); row < smaller(common.top() + common.plan.band_rows, weights.rows()); ++row)
        (results + row * batch.out.stride(2)).write(cast<lane>(bit_cast<float>(e8m23::magnitude_mask)));
    }
    sync_cta();
    int total = 0;
    for (int word = 0; word < words; total += count_bits(found.masks[word++])) {
      const u32 mask = found.masks[word];
      if (word % cta_warps == warp_in_cta() && (mask >> lane_in_warp() & 1) != 0)
        found.vectors[total + count_bits(mask & lowest_bits(lane_in_warp()))] =
            static_cast<u16>(word * warp_lanes + lane_in_warp());
    }
    sync_cta();
    return total;
  }
};

template <int Groups, bool Plain, class Stack, class In, class Out>
FP4_DEVICE void run(const routed_job<Stack, In, Out>& job) noexcept {
  using job_type = routed_job<Stack, In, Out>;
  // The pass lies in shared memory, where it takes no registers, as a plain product's does among the arguments.
  FP4_SHARED struct alignas(16) {
    u8 pass[sizeof job.common];
    array<array<i64, 8 * max_groups>, 2> offsets;
    job_type::members found;
  } shared;
  auto& pass = *reinterpret_cast<job_type::pass*>(shared.pass);

  const i64 first = (job.first_slot + grid_row()) / job.slots * job_type::window;
  const auto slot = static_cast<int>((job.first_slot + grid_row()) % job.slots);
  const auto count = static_cast<int>(smaller<i64>(job.batch.size() - first, job_type::window));
  const bool by_expert = job.slots == job.weights.matrix_count();
  if (!by_expert && slot >= count) return;
  const i64 expert = by_expert ? slot : job.batch.expert_of(first + slot);
  const int total = job.find(expert, first, count, slot == 0, shared.found);
  if (total == 0 || (!by_expert && shared.found.vectors[0] != slot)) return;

  for (int done = 0; done < total; done += job.common.plan.vectors) {
    const int vectors = smaller(total - done, job.common.plan.vectors);
    const auto v = static_cast<int>(thread_in_cta());
    if (v < vectors) {
      const i64 vector = first + shared.found.vectors[done + v];
      shared.offsets[0][v] = job.batch.offset_of(vector, job.batch.in) * size_of<In>;
      shared.offsets[1][v] = job.batch.offset_of(vector, job.batch.out);
    } else if (v == cta_threads - 1) {
      pass = job.common;
      pass.weights = job.weights[expert];
      pass.plan.vectors = vectors;
      pass.inputs.offsets = shared.offsets[0].items;
      pass.output_offsets = shared.offsets[1].items;
    }
    sync_cta();
    run<Groups, Plain>(pass);
    sync_cta();
  }
}

template <class Stack, class In, class Out>
status launch_routed(const Stack& weights, const routed_batch<In, Out>& batch, stream_t stream) noexcept {
  using job = routed_job<Stack, In, Out>;
  const i64 in_window = smaller<i64>(batch.size(), job::window);
  const i64 slots = larger<i64>(smaller(weights.matrix_count(), in_window), 1);
  // Matrices are evenly spaced, so the first two speak for all.
  const bool plain = is_plain(weights[0]) && (weights.matrix_count() < 2 || is_plain(weights[1]));
  // Room for twice an even share lets most experts finish in one pass.
  const matvec_size size{.rows = weights.rows() * slots,
                         .cols = weights.cols(),
                         .batch = smaller(in_window, 2 * divide_up(in_window, slots))};
  matvec_plan plan{};
  if (const status planned = plan_for<typename job::matrix, In>(size, plain, plan); !planned.ok()) return planned;
  const i64 bands = divide_up(weights.rows(), plan.band_rows);
  if (bands > max_grid_ctas) return status::failure("too many rows for one launch; slice the weights");

  const auto as_first = [&]<class T>(const view<T, 3>& side, T* data) {
    return view<T, 2>(data, {plan.vectors, side.extent(2)}, {0, side.stride(2)});
  };
  const bool aligned = bytes_of<In>(batch.in.stride(0) | batch.in.stride(1)) % 16 == 0;
  const typename job::pass common{{},
                                  as_first(batch.in, batch.in.const_data_ptr()),
                                  as_first(batch.out, batch.out.mutable_data_ptr()),
                                  plan,
                                  nullptr,
                                  {nullptr, aligned},
                                  nullptr};
  return for_matrices(divide_up(batch.size(), job::window) * slots, [&](i64 begin, i64 end) {
    return launch(kernel_for<job, typename job::matrix, In>(plan, plain), {bands, end - begin}, stream,
                  {weights, batch, common, static_cast<int>(slots), begin});
  });
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
