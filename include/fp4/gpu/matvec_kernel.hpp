// The kernel of matvec: a CTA multiplies a band of rows by a pass of vectors.
//
// At half a byte a weight, plain float arithmetic cannot keep up with memory, so the products go to the tensor cores. A
// code times its block scale is exact as their operand.
#pragma once

#include "fp4/gpu/activations.hpp"
#include "fp4/gpu/weight_reader.hpp"
#include "fp4/view/scaled_checks.hpp"
#include "fp4/warp/mma.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// Half serves only where it holds all weights and activations.
template <class Weights, class In>
struct operand_for
    : identity<conditional_t<is_same<In, float16> && Weights::scheme::has_tensor_scale, float16, bfloat16>> {};
template <class Scheme, class T, class In>
struct operand_for<prepacked_view<Scheme, T>, In> : identity<lane_t<format_of<T>>> {};

/// Under a tensor scale, weights enter 2^shift times too small. In bfloat16 that is about their true size, so sums
/// overflow only if the result does.
template <class Scheme, class Operand>
class sum_scaling {
  static constexpr int least_shift =
      e8m23::bias - static_cast<int>(bits_of(mma_decoder<Scheme, Operand>::factor) >> e8m23::mantissa_bits);

 public:
  FP4_DEVICE explicit sum_scaling(tensor_scale global) noexcept
      : global_(Scheme::has_tensor_scale ? unit_of(float8_e4m3fn(1), global) : 1) {}

  [[nodiscard]] FP4_DEVICE float gain() const noexcept { return two_to(least_shift - shift()); }

  /// What a sum is multiplied by, in turn.
  [[nodiscard]] FP4_DEVICE array<float, 2> factors() const noexcept {
    if (global_ < 1) return {{times(global_, two_to(shift())), 1}};
    return {{global_, two_to(shift())}};
  }

 private:
  [[nodiscard]] FP4_DEVICE int shift() const noexcept {
    if constexpr (!Scheme::has_tensor_scale || is_same<Operand, float16>) return least_shift;
    return smaller(larger(e8m23::bias - static_cast<int>(bits_of(global_) >> e8m23::mantissa_bits), least_shift), 100);
  }

  float global_;
};

/// A CTA's share of a product.
template <class Weights, class In, class Out, bool Listed = false>
struct matvec_job {
  using scheme = Weights::scheme;
  using operand = operand_for<Weights, In>::type;
  static constexpr bool has_wide_operands = sizeof(In) == 4 || !is_fp4<element_t<scheme>>;

  Weights weights;
  view<const In, 2> in;
  view<Out, 2> out;
  matvec_plan plan;
  float* partial_results;  ///< By part, vector and row, if there are several parts.
  /// If `Listed`, the job is a single pass, and each vector lies where these say.
  listed_vectors inputs;
  const i64* output_offsets;

  // clang-format off
  [[nodiscard]] FP4_DEVICE int part() const noexcept { return static_cast<int>(cta_in_grid() % static_cast<u32>(plan.parts)); }
  [[nodiscard]] FP4_DEVICE i64 top() const noexcept { return i64{cta_in_grid() / static_cast<u32>(plan.parts)} * plan.band_rows; }
  [[nodiscard]] FP4_DEVICE i64 top_of_warp(warp_shape shape) const noexcept { return top() + (warp_in_cta() >> plan.side_bits) * shape.height * fragment_rows; }
  [[nodiscard]] FP4_DEVICE i64 first_vector() const noexcept { return Listed ? 0 : i64{grid_row()} * plan.vectors; }
  [[nodiscard]] FP4_DEVICE int vectors() const noexcept { return static_cast<int>(smaller<i64>(in.extent(0) - first_vector(), plan.vectors)); }
  // clang-format on

  [[nodiscard]] FP4_DEVICE place<const In> vector_at(int v) const noexcept {
    return start_of<const In>(in) + (Listed ? inputs.offsets[v] / size_of<In> : (first_vector() + v) * in.stride(0));
  }

  [[nodiscard]] FP4_DEVICE step_range steps() const noexcept {
    const step_range whole{part() * plan.part_steps, (part() + 1) * plan.part_steps, plan.step_bits};
    return {whole.first, whole.end_for(0, weights.cols()), whole.bits};
  }

  /// Writes `result(v)` to a row, for the vectors of the pass from `first` on that lie `step` apart.
  template <class Result>
  FP4_DEVICE void write(i64 row, int first, int step, Result result) const noexcept {
    using lane = lane_t<format_of<Out>>;
    if constexpr (Listed) {
      for (int v = first; v < vectors(); v += step)
        (start_of<lane>(out) + (output_offsets[v] + row * out.stride(1))).write(cast<lane>(result(v)));
      return;
    }
    const auto write_to = [&]<class T>(place<T> start, i64 vector_stride) {
      place<T> at = start + (first_vector() + first) * vector_stride;
      const i64 distance = step * vector_stride;
      FP4_KEEP_LOOP
      for (int v = first, end = vectors(); v < end; v += step, at = at + distance) at.write(cast<T>(result(v)));
    };
    if (plan.parts == 1) return write_to(start_of<lane>(out) + row * out.stride(1), out.stride(0));
    write_to(place<float>{reinterpret_cast<u8*>(partial_results + part() * out.size() + row), 0}, out.extent(1));
  }
};

/// For a GPU without bfloat16: a warp for each row, in float.
template <class Job>
FP4_DEVICE void multiply_by_rows(const Job& job) noexcept {
  constexpr int size = Job::scheme::block_size;
  const tensor_scale global = job.weights.tensor_scale();
  const step_range steps = job.steps();
  const i64 end = smaller(steps.col_of(steps.end), job.weights.cols());
  for (i64 row = job.top() + warp_in_cta(); row < smaller(job.top() + job.plan.band_rows, job.weights.rows());
       row += cta_warps) {
    for (int vector = 0; vector < job.vectors(); ++vector) {
      float sum = 0;
      for (i64 col = steps.col_of(steps.first) + lane_in_warp() * size; col < end; col += warp_lanes * size) {
        const auto w = dequantize_block<float>(job.weights.load_block(row, col / size), global);
        const auto x =
            cast<vec<float, size>>(load_from_row<size>(job.vector_at(vector), col, job.in.extent(1), job.in.stride(1)));
        float block_sum = 0;
        FP4_UNROLL
        for (int i = 0; i < size; ++i) block_sum += w[i] * x[i];
        sum += block_sum;
      }
      for (int distance = warp_lanes / 2; distance > 0; distance /= 2) sum += warp::shuffle_xor(sum, distance);
      if (lane_in_warp() == 0) job.write(row, vector, job.vectors(), [&](int) { return sum; });
    }
  }
}

template <warp_shape Shape>
using warp_sums = array<array<array<float, 4>, Shape.groups>, Shape.height>;

/// Adds a warp's products of one step. `own` is the lane's part of its first slab, and there are `count` slabs for each
/// fragment's columns.
template <warp_shape Shape, class Operand, class Fragments>
FP4_DEVICE void multiply_step(warp_sums<Shape>& sums, const Fragments& stored, float gain, const u8* own,
                              int count) noexcept {
  const auto weights = [&](int i) {
    return array<operand_row, 2>{{decode_row<Operand>(stored[i][0], gain), decode_row<Operand>(stored[i][1], gain)}};
  };
  const auto activations = [&](int across, int group) {
    return slab::read(own + (across * count + 8 * group) * size_of<slab>);
  };
  // Whichever operand takes fewer registers stays in them.
  if constexpr (Shape.groups <= 2) {
    FP4_UNROLL
    for (int across = 0; across < Shape.width; ++across) {
      array<operand_row, Shape.groups> b;
      FP4_UNROLL
      for (int group = 0; group < Shape.groups; ++group) b[group] = activations(across, group);
      FP4_UNROLL
      for (int down = 0; down < Shape.height; ++down) {
        const auto a = weights(down * Shape.width + across);
        FP4_UNROLL
        for (int group = 0; group < Shape.groups; ++group) add_products<Operand>(sums[down][group], a, b[group]);
      }
    }
  } else {
    static_assert(Shape.height == 2 && Shape.width == 1);
    const array<array<operand_row, 2>, 2> a{{weights(0), weights(1)}};
    FP4_UNROLL
    for (int group = 0; group < Shape.groups; ++group) {
      if (group % 2 == 0 && group > 2 && 8 * group >= count) break;
      const operand_row b = activations(0, group);
      add_products<Operand>(sums[0][group], a[0], b);
      add_products<Operand>(sums[1][group], a[1], b);
    }
  }
}

/// The sums of one fragment of each warp, by term and row. The gap avoids bank conflicts.
template <warp_shape Shape>
using cta_sums = float[cta_warps][8 * Shape.groups][fragment_rows + 4];

/// Adds up the warps that worked side by side and each vector's terms, in a fixed order, and writes the results.
template <warp_shape Shape, int Terms, class Job>
FP4_DEVICE void write_sums(const Job& job, const warp_sums<Shape>& sums, i64 top, const array<float, 2>& factors,
                           cta_sums<Shape>& shared) noexcept {
  const int side = 1 << job.plan.side_bits;
  const auto row = static_cast<int>(thread_in_cta()) % fragment_rows;
  const auto team = static_cast<int>(thread_in_cta()) / fragment_rows;
  const int own_warp = warp_in_cta();
  const int own_term = lane_in_warp() % 4 * 2;
  const int own_row = row_in_fragment();
  const int first_warp = own_warp & -side;
  FP4_UNROLL
  for (int down = 0; down < Shape.height; ++down) {
    sync_cta();
    FP4_UNROLL
    for (int i = 0; i < 4 * Shape.groups; ++i)
      shared[own_warp][i / 4 * 8 + i % 2 + own_term][own_row + i / 2 % 2 * 8] = sums[down][i / 4][i % 4];
    sync_cta();
    const i64 written = top + down * fragment_rows + row;
    if (written >= job.weights.rows()) continue;
    job.write(written, team & (2 * side - 1), 2 * side, [&](int v) {
      const auto of_warp = [&](int warp) {
        float sum = shared[warp][v * Terms + Terms - 1][row];
        FP4_UNROLL
        for (int term = Terms - 2; term >= 0; --term) sum += shared[warp][v * Terms + term][row];
        return sum;
      };
      float sum = of_warp(first_warp);
      FP4_KEEP_LOOP
      for (int warp = first_warp + 1; warp < first_warp + side; ++warp) sum += of_warp(warp);
      return times(times(sum, factors[0]), factors[1]);
    });
  }
}

/// While the warps multiply one step, the next one's weights are on their way to registers, and its activations to the
/// other half of shared memory.
template <warp_shape Shape, bool Plain, class Weights, class In, class Out, bool Listed>
FP4_DEVICE void multiply_on_tensor_cores(const matvec_job<Weights, In, Out, Listed>& job) noexcept {
  using operand = matvec_job<Weights, In, Out>::operand;
  constexpr int terms = terms_of<In, operand>;
  FP4_SHARED union alignas(16) {
    slab slabs[2][max_slabs];
    cta_sums<Shape> sums;
  } shared;
  const int count = job.vectors() * terms;
  const int across = (warp_in_cta() & ((1 << job.plan.side_bits) - 1)) * Shape.width;
  const step_range steps = job.steps();

  weight_reader<Weights, Shape, Plain> weights(job.weights, job.top_of_warp(Shape), across * fragment_cols, steps);
  weights.fetch(steps.first);
  constexpr bool spare_registers = prepacked<Weights> && terms == 1 && !Listed;
  activation_stager<In, operand, Listed, spare_registers> activations(job.in, job.first_vector(), job.vectors(), steps,
                                                                      job.inputs);
  activations.stage(reinterpret_cast<u8*>(shared.slabs), steps.first);
  using scaling = sum_scaling<typename Weights::scheme, operand>;

  // Terms beyond `count` are never written out, so they may be read from any slab.
  const int term = Shape.groups == 1 ? smaller(row_in_fragment(), count - 1) : row_in_fragment();
  const u8* const own = keep_in_register(shared.slabs[0][across * count + term].part_of_lane());

  warp_sums<Shape> sums{};
  const float gain = scaling(job.weights.tensor_scale()).gain();

  constexpr int half = sizeof shared.slabs[0];
  for (int step = steps.first + 1, in_use = 0; step <= steps.end; ++step, in_use ^= half) {
    const auto stored = weights.take();
    if constexpr (Plain) weights.fetch(step);
    finish_copies();
    sync_cta();
    if (step < steps.end) {
      activations.stage(reinterpret_cast<u8*>(shared.slabs) + (in_use ^ half), step);
      if constexpr (!Plain) weights.fetch(step);  // this late, since it takes twice the registers
    }
    multiply_step<Shape, operand>(sums, stored, gain, own + in_use, count);
  }
  finish_copies();
  write_sums<Shape, terms>(job, sums, job.top_of_warp(Shape), scaling(job.weights.tensor_scale()).factors(),
                           shared.sums);
}

template <int Groups, bool Plain, class Weights, class In, class Out, bool Listed>
FP4_DEVICE void run(const matvec_job<Weights, In, Out, Listed>& job) noexcept {
  if constexpr (target::has_bfloat16) {
    multiply_on_tensor_cores<shape_for(Groups), Plain>(job);
  } else {
    multiply_by_rows(job);
  }
}

/// Two CTAs share a multiprocessor where their registers allow it.
template <int Groups, bool Plain, class Job>
FP4_KERNEL(cta_threads, Groups > 2 || (!Plain && Job::has_wide_operands) ? 1 : 2)
multiply_band(const Job job) {
  run<Groups, Plain>(job);
}

/// The kernel for a plan. `plain` says whether the weights are prepacked, or have plain chunks.
template <class Job, class Weights, class In>
auto kernel_for(const matvec_plan& plan, bool plain) noexcept {
  auto kernel = multiply_band<1, true, Job>;
  if constexpr (!prepacked<Weights>) kernel = plain ? kernel : multiply_band<1, false, Job>;
  if constexpr (is_fp4<element_t<typename Weights::scheme>>) {
    if constexpr (!is_same<In, float>) kernel = plan.groups == 2 ? multiply_band<2, true, Job> : kernel;
    if (plan.groups == max_groups) kernel = multiply_band<max_groups, true, Job>;
  }
  return kernel;
}

template <class Weights>
bool is_plain(const Weights& matrix) noexcept {
  if constexpr (prepacked<Weights>) {
    return true;
  } else {
    return has_plain_chunks<typename Weights::scheme>(matrix);
  }
}

/// Completes a size with what the weights and the GPU allow, and plans for it.
template <class Weights, class In>
status plan_for(matvec_size size, bool plain, matvec_plan& plan) noexcept {
  if (size.cols > i64{1} << 36) return status::failure("too many columns for one launch; slice the weights");
  if (const status asked = status_of(count_multiprocessors(size.multiprocessors)); !asked.ok()) return asked;
  if (size.rows == any_rows) size.rows = 64 * size.multiprocessors;
  size.terms = terms_of<In, typename operand_for<Weights, In>::type>;
  // Only plain FP4 leaves enough registers for more than 8 terms.
  size.most_groups = plain && is_fp4<element_t<typename Weights::scheme>> ? max_groups : 1;
  plan = plan_matvec(size);
  return {};
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
