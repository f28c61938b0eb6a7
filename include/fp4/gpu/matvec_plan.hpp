// How a product is shared out among warps, CTAs and passes.
//
// A CTA takes a "band" of rows, in steps of some columns, and a "pass" of vectors. Few rows in a band give more CTAs,
// but each has to read all of the activations. An activation may be split into several "terms", each of which takes the
// place of a vector on the tensor cores.
#pragma once

#include "fp4/gpu/launch.hpp"
#include "fp4/warp/fragment.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// In each step a warp takes `height` by `width` fragments of weights, and multiplies them by `groups` times 8 terms.
struct warp_shape {
  int height;
  int width;
  int groups;
};

inline constexpr int max_groups = 8;

/// The shape for up to this many groups. For one, it has the fewest rows; the others use each fragment of activations
/// twice.
FP4_HOST_DEVICE constexpr warp_shape shape_for(int groups) noexcept {
  return groups == 1 ? warp_shape{1, 2, 1} : warp_shape{2, 1, groups == 2 ? 2 : max_groups};
}

/// Shared memory holds a step of activations as "slabs" of 128 columns of one term, and at most this many.
inline constexpr int max_slabs = 64;

/// The steps that a CTA takes. Step i starts at column `i << bits`.
struct step_range {
  int first;
  int end;
  int bits;

  [[nodiscard]] FP4_DEVICE i64 col_of(int step) const noexcept { return i64{step} << bits; }

  /// The end of those in which the column that lies `offset` into the step is one of `cols`.
  [[nodiscard]] FP4_DEVICE int end_for(int offset, i64 cols) const noexcept {
    return work_out_once(smaller(static_cast<int>((cols - offset + (1 << bits) - 1) >> bits), end));
  }
};

struct matvec_plan {
  int groups;     ///< Of the warps' shape.
  int vectors;    ///< In a pass.
  int side_bits;  ///< 2^this warps work side by side on the same rows.
  int parts;      ///< The CTAs that share out the columns of a band, if there is a workspace.
  int part_steps;
  int step_bits;
  int band_rows;
};

/// Asks for a plan that is the same for any number of rows.
inline constexpr i64 any_rows = -1;

struct matvec_size {
  i64 rows;  ///< Those to plan for. A plan is right for any number.
  i64 cols;
  i64 batch;
  i64 spare_sums = 0;  ///< The floats that the workspace holds.
  int terms = 1;       ///< Of one vector.
  int most_groups = 1;
  int multiprocessors = 1;
};

/// The plan whose busiest multiprocessor finishes first, by a rough count of its cycles.
inline matvec_plan plan_matvec(const matvec_size& size) noexcept {
  matvec_plan best{};
  i64 least_cycles = 0;
  for (int groups = 1; groups <= size.most_groups; groups *= 2) {
    if (groups == 2 && size.terms == 3) continue;  // splitting floats would spill that kernel's registers
    const warp_shape shape = shape_for(groups);
    const auto vectors = static_cast<int>(smaller<i64>(size.batch, 8 * groups / size.terms));
    const i64 passes = divide_up(size.batch, vectors);
    for (int side_bits = 0; 1 << side_bits <= cta_warps; ++side_bits) {
      const int slabs = vectors * size.terms * shape.width << side_bits;
      // With several groups a warp reads them whole, and so beyond the last term.
      if (slabs + (groups > 1 ? 8 * groups - vectors * size.terms : 0) > max_slabs) break;
      const int band_rows = shape.height * fragment_rows * cta_warps >> side_bits;
      const i64 bands = divide_up(size.rows, band_rows);
      const int step_cols = shape.width * fragment_cols << side_bits;
      const i64 steps = divide_up(size.cols, step_cols);
      const auto consider = [&](i64 wanted_parts) {
        const i64 part_steps = divide_up(steps, wanted_parts);
        const i64 parts = wanted_parts > 1 ? divide_up(steps, part_steps) : 1;
        const i64 ctas = divide_up(bands * passes * parts, size.multiprocessors);
        // One CTA alone cannot hide the latency of memory, and parts take a second launch.
        const i64 step_cycles = larger<i64>(ctas * (700 + 120 * groups + 4 * slabs), 1400);
        const i64 cycles = part_steps * step_cycles + ctas * (700 + 100 * groups) + (parts > 1 ? 4000 : 0);
        if (least_cycles != 0 && cycles >= least_cycles) return;
        least_cycles = cycles;
        best = {shape.groups,          vectors,  side_bits, static_cast<int>(parts), static_cast<int>(part_steps),
                floor_log2(step_cols), band_rows};
      };
      consider(1);
      const i64 most_parts = smaller(steps, size.spare_sums / (size.rows * size.batch));
      for (int ctas = 1; ctas <= 2 && most_parts > 1; ++ctas)
        consider(larger<i64>(smaller(ctas * size.multiprocessors / (bands * passes), most_parts), 1));
    }
    if (passes == 1) break;
  }
  return best;
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
