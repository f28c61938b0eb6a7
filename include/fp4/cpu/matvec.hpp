// matvec on the CPU: block-scaled weights times a vector, or a few.
#pragma once

#include <utility>

#include "fp4/cpu/block_tiles.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {

/// Asks `matvec` to round each block of the activations to 8-bit integers, which is faster.
struct int8_activations_t {};
inline constexpr int8_activations_t int8_activations{};

namespace detail {

namespace {

/// Works through the columns in panels that fit the first-level cache, and the rows in bands whose sums fit the stack.
template <class Scheme, bool Int8, int Batch>
class matvec_worker {
  using code = element_t<Scheme>;
  static constexpr i64 panel_cols = Batch == 1 ? elements_in<code>(4096) : 2048;
  static constexpr i64 band_rows = 1024;
  /// Rows that run together hide each other's latency.
  static constexpr int rows_at_once = Batch == 1 ? 4 : 2;
  /// They lie 32 apart in a strip: each reads memory as one long stream, and their tiled scales share cache lines.
  static constexpr i64 strip_rows = 32 * rows_at_once;
  static constexpr i64 panel_pitch = panel_cols + (rows_at_once - 1) * panel_granule;
  static_assert(panel_cols % panel_granule == 0);
  /// Activations are multiplied by this first. Even the least float then times any code and e4m3 block scale is a
  /// multiple of the least float, so that nothing underflows on the way. What overflows instead is summed again.
  static constexpr float lift = 0x1p20F;

 public:
  explicit matvec_worker(const const_tensor_view<Scheme>& weights) noexcept : weights_(weights) {}

  /// `in` and `out` have `Batch` rows at most.
  template <class In, class Out>
  void multiply(const view<In, 2>& in, const view<Out, 2>& out, i64 first_row, i64 end_row) noexcept {
    const auto global = cast<double>(weights_.tensor_scale().multiplier()) / lift;
    const i64 cols = weights_.cols();
    for (i64 top = first_row; top < end_row; top += band_rows) {
      const i64 rows = smaller(band_rows, end_row - top);
      all_finite_ = true;
      std::memset(sums_, 0, static_cast<u64>(rows) * sizeof sums_[0]);
      for (i64 left = 0; left < cols; left += panel_cols) {
        const i64 count = smaller(panel_cols, cols - left);
        if (top == first_row || cols > panel_cols) prepare(in.slice(1, left, left + count));
        for (i64 row = 0; row < rows; row += strip_rows)
          add_strip(top + row, smaller(strip_rows, rows - row), left, count, sums_ + row);
      }
      for (i64 b = 0; b < out.extent(0); ++b) {
        using lane = lane_t<format_of<Out>>;
        const place<lane> results = start_of<lane>(out) + (b * out.stride(0) + top * out.stride(1));
        const i64 step = out.stride(1);
        for (i64 row = 0; !all_finite_ && row < rows; ++row) {
          if (!is_finite<e11m52>(value_key(sums_[row][b]))) resum(in[b], top + row, sums_[row][b]);
        }
        for (i64 row = 0; row < rows; ++row)
          (results + row * step).write(cast<lane>(static_cast<float>(sums_[row][b] * global)));
      }
    }
  }

 private:
  /// Sums a row in doubles, unless a NaN or an infinity among the activations is why its `sum` is not finite.
  template <class In>
  FP4_NOINLINE void resum(const view<In, 1>& in, i64 row, double& sum) noexcept {
    using lane = lane_t<format_of<In>>;
    if (in.const_data_ptr() == last_not_finite_) return;
    double exact = 0;
    for (i64 k = 0; k < weights_.blocks_per_row(); ++k) {
      const block<Scheme> stored = weights_.load_block(row, k);
      const auto codes = cast<vec<double, Scheme::block_size>>(stored.codes);
      double block_sum = 0;
      for (i64 col = k * Scheme::block_size; col < smaller((k + 1) * Scheme::block_size, in.size()); ++col) {
        const lane x = (start_of<const lane>(in) + col * in.stride(0)).read();
        if (!is_finite<format_of<In>>(bits_of(x))) {
          last_not_finite_ = in.const_data_ptr();
          return;
        }
        block_sum += codes[static_cast<int>(col % Scheme::block_size)] * cast<double>(x);
      }
      if (isnan(stored.scale)) return;
      exact += block_sum * cast<double>(stored.scale);
    }
    sum = exact * lift;
  }

  /// Out of line, so that its stage is not on the stack while `add_strip` gathers codes.
  template <class In>
  FP4_NOINLINE void prepare(const view<In, 2>& in) noexcept {
    using lane = lane_t<format_of<In>>;
    const i64 count = in.extent(1);
    const i64 padded = divide_up(count, panel_granule) * panel_granule;
    for (i64 b = 0; b < Batch; ++b) {
      float* panel = panels_[b];
      const i64 given = b < in.extent(0) ? count : 0;
      if (given != 0) {
        staged_values<const lane> values(matrix_of<const lane>(in), block_tile<Scheme>{{b, 0, 1, count}, false});
        dispatch([&](auto set) { widen_run<lane>(set, values.bytes(), panel, count, lift); });
      }
      std::memset(panel + given, 0, static_cast<u64>(padded - given) * sizeof(float));
      dispatch([&](auto set) { prepare_panel<Scheme, Int8, rows_at_once>(set, panel, count); });
    }
  }

  void add_strip(i64 top, i64 rows, i64 left, i64 count, double (*totals)[Batch]) noexcept {
    const auto grid = weights_.grid();
    const auto codes = matrix_of<const code>(weights_.qdata()).part({top, left, rows, count});
    const i64 first_block = left / Scheme::block_size;
    const scale_tile layout = tile_of(grid.layout);
    const bool stages_scales = layout.is_padded() && grid.first_block % scale_group != 0;

    // The rows in the order in which they run. The last fills any idle places.
    const i64 spacing = divide_up(rows, rows_at_once);
    const auto row_at = [&](i64 i, int r) { return smaller(i + r * spacing, rows - 1); };
    weight_row in_order[strip_rows];
    for (int r = 0; r < rows_at_once; ++r) {
      for (i64 i = 0; i < spacing; ++i) {
        in_order[i * rows_at_once + r] = {codes.at(row_at(i, r), 0).bytes,
                                          reinterpret_cast<const u8*>(&grid(top + row_at(i, r), first_block))};
      }
    }

    // The stages hold only the rows that run together.
    const bool stages_any = stages_scales || !codes.rows_start_on_bytes();
    const i64 turns_at_once = stages_any ? 1 : spacing;
    float sums[strip_rows * Batch];
    for (i64 i = 0; i < spacing; i += turns_at_once) {
      weight_row* const own = in_order + i * rows_at_once;
      for (int r = 0; stages_any && r < rows_at_once; ++r) {
        if (const auto row = codes.part({row_at(i, r), 0, 1, count}); !row.rows_start_on_bytes()) {
          using lane = opaque_t<code>;
          copy_tile<false>(row.template as<const lane>(), staged_codes_[r].template matrix<lane>(1, count, 0));
          own[r].codes = staged_codes_[r].bytes;
        }
        if (stages_scales) {
          copy_scales(grid, {top + row_at(i, r), first_block, 1, block_count<Scheme>(count)}, staged_scales_[r].bytes,
                      0);
          own[r].scales = staged_scales_[r].bytes;
        }
      }
      all_finite_ &= dispatch([&](auto set) {
        return dot_rows<Scheme, Int8, rows_at_once, Batch>(
            set, own, turns_at_once * rows_at_once, stages_scales ? scale_group : layout.group_step(), panels_[0],
            panel_pitch, count, sums + i * rows_at_once * Batch);
      });
    }
    for (int r = 0; r < rows_at_once; ++r) {
      for (i64 i = 0; i < smaller(spacing, rows - r * spacing); ++i) {
        for (int b = 0; b < Batch; ++b) totals[i + r * spacing][b] += sums[(i * rows_at_once + r) * Batch + b];
      }
    }
  }

  alignas(cache_line) float panels_[Batch][panel_pitch];
  stage<bytes_of<code>(panel_cols)> staged_codes_[rows_at_once];
  stage<panel_cols / Scheme::block_size> staged_scales_[rows_at_once];
  double sums_[band_rows][Batch];
  bool all_finite_ = true;
  const void* last_not_finite_ = nullptr;  // spares looking through a vector again for each row
  const const_tensor_view<Scheme>& weights_;
};

/// Out of line, so that only one worker is on the stack at a time.
template <bool Int8, int Batch, class Scheme, class In, class Out>
FP4_NOINLINE void multiply_rows(const const_tensor_view<Scheme>& weights, const view<In, 2>& in,
                                const view<Out, 2>& out, i64 begin, i64 end) noexcept {
  matvec_worker<Scheme, Int8, Batch>(weights).multiply(in, out, begin, end);
}

template <bool Int8, class Scheme, class In, class Out>
void multiply_batch(const const_tensor_view<Scheme>& weights, const view<In, 2>& in, const view<Out, 2>& out) noexcept {
  constexpr i64 wide_batch = 4;
  const i64 batch = in.extent(0);
  [[maybe_unused]] const default_fpu_modes modes;
  split_among_threads(weights.rows(), 16, capped_product(weights.qdata().size(), batch), [&](i64 begin, i64 end) {
    for (i64 b = 0; b < batch;) {
      // Vectors that run together share the decoding of the weights, which pays even if one of the four is idle.
      const i64 next = batch - b >= wide_batch - 1 ? smaller(b + wide_batch, batch) : b + 1;
      if (next - b == 1) {
        multiply_rows<Int8, 1, Scheme>(weights, in.slice(0, b, next), out.slice(0, b, next), begin, end);
      } else {
        multiply_rows<Int8, wide_batch, Scheme>(weights, in.slice(0, b, next), out.slice(0, b, next), begin, end);
      }
      b = next;
    }
  });
}

template <bool Int8, class Scheme, class Element, class In, class Out, int Rank>
status checked_matvec(const scaled_view<Scheme, Element, 2>& weights, const view<In, Rank>& in,
                      const view<Out, Rank>& out) noexcept {
  static_assert(!Int8 || is_packed<Element>, "int8_activations needs FP4 weights, which 8-bit integers can hold");
  const status checked = first_failure(check_matvec(weights, in, out), check_tensor_scales(weights.tensor_scales()));
  if (!checked.ok() || out.empty()) return checked;
  return for_each_batch(view<const In, Rank>(in), out, [&](const auto& vectors, const auto& results) {
    multiply_batch<Int8, Scheme>(weights, vectors, results);
    return status{};
  });
}

}  // namespace
}  // namespace detail

/// result = weights * in, straight from the stored layout. `in` and `result` hold float, half or bfloat16, and are
/// vectors, or batches of them in any leading dimensions. A NaN block makes its row's result NaN.
///
/// The option `int8_activations` first rounds each block of `in` to multiples of 1/127 of its largest magnitude.
template <detail::tensor_operand Weights, detail::array_operand In, detail::array_operand Result, class... Options>
static FP4_INLINE status matvec(const Weights& weights, const In& in, Result&& result,
                                const Options&... /*options*/) noexcept {
  using namespace detail;
  constexpr bool int8 = is_one_of<int8_activations_t, Options...>;
  static_assert(sizeof...(Options) == (int8 ? 1 : 0), "the only option of matvec is fp4::int8_activations");
  return checked_matvec<int8>(tensor_of(weights), view_of(in), view_of(std::forward<Result>(result)));
}

}  // namespace FP4_NAMESPACE
