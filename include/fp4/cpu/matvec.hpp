// matvec on the CPU: block-scaled weights times a vector, or a few.
#pragma once

#include <algorithm>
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

/// Vectors that run together, and where their results go. Each is a matrix of one row.
template <class In, class Out, int Batch>
struct vector_batch {
  array<matrix_ref<const In>, Batch> in;
  array<matrix_ref<Out>, Batch> out;
  int count;
};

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

  template <class In, class Out>
  void multiply(const vector_batch<In, Out, Batch>& batch, i64 first_row, i64 end_row) noexcept {
    const auto global = cast<double>(weights_.tensor_scale().multiplier()) / lift;
    const i64 cols = weights_.cols();
    for (i64 top = first_row; top < end_row; top += band_rows) {
      const i64 rows = smaller(band_rows, end_row - top);
      all_finite_ = true;
      std::memset(sums_, 0, static_cast<u64>(rows) * sizeof sums_[0]);
      for (i64 left = 0; left < cols; left += panel_cols) {
        const i64 count = smaller(panel_cols, cols - left);
        if (top == first_row || cols > panel_cols) prepare(batch.in, batch.count, left, count);
        for (i64 row = 0; row < rows; row += strip_rows)
          add_strip(top + row, smaller(strip_rows, rows - row), left, count, sums_ + row);
      }
      for (int b = 0; b < batch.count; ++b) {
        const place<Out> results = batch.out[b].at(0, top);
        const i64 step = batch.out[b].col_stride;
        for (i64 row = 0; !all_finite_ && row < rows; ++row) {
          if (!is_finite<e11m52>(value_key(sums_[row][b]))) resum(batch.in[b], top + row, sums_[row][b]);
        }
        for (i64 row = 0; row < rows; ++row)
          (results + row * step).write(cast<Out>(static_cast<float>(sums_[row][b] * global)));
      }
    }
  }

 private:
  /// Sums a row in doubles, unless a NaN or an infinity among the activations is why its `sum` is not finite.
  template <class In>
  FP4_NOINLINE void resum(const matrix_ref<const In>& in, i64 row, double& sum) noexcept {
    if (in.start.bytes == last_not_finite_) return;
    double exact = 0;
    for (i64 k = 0; k < weights_.blocks_per_row(); ++k) {
      const block<Scheme> stored = weights_.load_block(row, k);
      const auto codes = cast<vec<double, Scheme::block_size>>(stored.codes);
      double block_sum = 0;
      for (i64 col = k * Scheme::block_size; col < smaller((k + 1) * Scheme::block_size, in.cols); ++col) {
        const In x = in.at(0, col).read();
        if (!is_finite<format_of<In>>(bits_of(x))) {
          last_not_finite_ = in.start.bytes;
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
  FP4_NOINLINE void prepare(const array<matrix_ref<const In>, Batch>& in, int vectors, i64 left, i64 count) noexcept {
    const i64 padded = divide_up(count, panel_granule) * panel_granule;
    for (int b = 0; b < Batch; ++b) {
      float* panel = panels_[b];
      const i64 given = b < vectors ? count : 0;
      if (given != 0) {
        staged_values<const In> values(in[b], block_tile<Scheme>{{0, left, 1, count}, false});
        dispatch([&](auto set) { widen_run<In>(set, values.bytes(), panel, count, lift); });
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
    const bool stages_scales = layout.is_padded() ? grid.first_block % scale_group != 0 : grid.block_stride != 1;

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
template <bool Int8, class Scheme, class In, class Out, int Batch>
FP4_NOINLINE void multiply_rows(const const_tensor_view<Scheme>& weights, const vector_batch<In, Out, Batch>& batch,
                                i64 begin, i64 end) noexcept {
  matvec_worker<Scheme, Int8, Batch>(weights).multiply(batch, begin, end);
}

/// `vector_at(i)` gives each of `count` vectors, as a batch of one.
template <bool Int8, class Scheme, class In, class Out, class VectorAt>
void multiply_vectors(const const_tensor_view<Scheme>& weights, i64 count, const VectorAt& vector_at) noexcept {
  constexpr int wide = 4;
  split_among_threads(weights.rows(), 16, capped_product(weights.qdata().size(), count), [&](i64 begin, i64 end) {
    i64 done = 0;
    // Vectors that run together share the decoding of the weights, which pays even if one of the four is idle.
    while (count - done >= wide - 1) {
      vector_batch<In, Out, wide> batch{};
      for (; batch.count < wide && done < count; ++batch.count) {
        const vector_batch<In, Out, 1> next = vector_at(done++);
        batch.in[batch.count] = next.in[0];
        batch.out[batch.count] = next.out[0];
      }
      multiply_rows<Int8, Scheme>(weights, batch, begin, end);
    }
    for (; done < count; ++done) multiply_rows<Int8, Scheme>(weights, vector_at(done), begin, end);
  });
}

/// The vector that starts `offset` elements into a view.
template <class Lane, class T, int Rank>
FP4_INLINE matrix_ref<Lane> vector_in(const view<T, Rank>& side, i64 offset) noexcept {
  const i64 length = side.extent(Rank - 1);
  return {start_of<Lane>(side) + (length != 0 ? offset : 0), 1, length, 0, length > 1 ? side.stride(Rank - 1) : 1};
}

template <bool Int8, class Scheme, class Element, int StackRank, class In, class Out, int Rank>
status checked_matvec(const scaled_view<Scheme, Element, StackRank>& weights, const view<In, Rank>& in,
                      const view<Out, Rank>& out, no_option /*routing*/) noexcept {
  static_assert(StackRank == 2, "matvec takes one matrix; choose it from the stack with [], or pass fp4::routing");
  using from = lane_t<format_of<In>>;
  using to = lane_t<format_of<Out>>;
  const status checked = first_failure(check_matvec(weights, in, out), check_tensor_scales(weights.tensor_scales()));
  if (!checked.ok() || out.empty()) return checked;
  [[maybe_unused]] const default_fpu_modes modes;
  return for_each_batch(view<const In, Rank>(in), out, [&](const view<const In, 2>& x, const view<Out, 2>& y) {
    multiply_vectors<Int8, Scheme, from, to>(weights, x.extent(0), [&](i64 i) {
      return vector_batch<from, to, 1>{
          {{vector_in<const from>(x, i * x.stride(0))}}, {{vector_in<to>(y, i * y.stride(0))}}, 1};
    });
    return status{};
  });
}

template <bool Int8, class Stack, class In, class Out, int Rank, class Index, int IndexRank>
status checked_matvec(const Stack& weights, const view<In, Rank>& in, const view<Out, Rank>& out,
                      const routing<Index, IndexRank>& route) noexcept {
  using from = lane_t<format_of<In>>;
  using to = lane_t<format_of<Out>>;
  const status checked =
      first_failure(check_routed_matvec(weights, in, out, route), check_tensor_scales(weights.tensor_scales()));
  if (!checked.ok() || out.empty()) return checked;
  const routed_batch<from, Out> batch(in, out, route);
  for (i64 i = 0; i < batch.size(); ++i) {
    if (batch.expert_of(i) < 0 || batch.expert_of(i) >= weights.matrix_count())
      return status::failure("expert index out of range: it must be that of a matrix of the stack");
  }

  [[maybe_unused]] const default_fpu_modes modes;
  constexpr int window = decltype(batch)::window;
  for (i64 first = 0; first < batch.size(); first += window) {
    // Sorted by expert, so that each matrix is read once.
    array<u64, window> keys;
    const auto count = static_cast<int>(smaller<i64>(batch.size() - first, window));
    for (int i = 0; i < count; ++i) keys[i] = static_cast<u64>(batch.expert_of(first + i) * window + i);
    std::sort(keys.items, keys.items + count);
    for (int begin = 0, end = 0; begin < count; begin = end) {
      while (end < count && keys[end] / window == keys[begin] / window) ++end;
      multiply_vectors<Int8, typename Stack::scheme, from, to>(
          weights[static_cast<i64>(keys[begin] / window)], end - begin, [&](i64 i) {
            const i64 vector = first + static_cast<i64>(keys[begin + static_cast<int>(i)] % window);
            return vector_batch<from, to, 1>{{{vector_in<const from>(batch.in, batch.offset_of(vector, batch.in))}},
                                             {{vector_in<to>(batch.out, batch.offset_of(vector, batch.out))}},
                                             1};
          });
    }
  }
  return {};
}

}  // namespace
}  // namespace detail

/// result = weights * in, straight from the stored layout. `in` and `result` hold float, half or bfloat16, and are
/// vectors, or batches of them in any leading dimensions. A NaN block makes its row's result NaN.
///
/// The option `int8_activations` first rounds each block of `in` to multiples of 1/127 of its largest magnitude.
/// With the option `routing`, the weights are a stack, and each vector goes to the matrix that its index names.
template <detail::tensor_operand Weights, detail::array_operand In, detail::array_operand Result, class... Options>
static FP4_INLINE status matvec(const Weights& weights, const In& in, Result&& result,
                                const Options&... options) noexcept {
  using namespace detail;
  constexpr bool int8 = is_one_of<int8_activations_t, Options...>;
  static_assert(sizeof...(Options) == (int8 ? 1 : 0) + count_of_kind<option_kind::routing, Options...>,
                "the options of matvec are fp4::int8_activations and fp4::routing");
  static_assert(!int8 || is_packed<element_t<typename Weights::scheme>>,
                "int8_activations needs FP4 weights, which 8-bit integers can hold");
  return checked_matvec<int8>(tensor_of(weights), view_of(in), view_of(std::forward<Result>(result)),
                              find_option<option_kind::routing>(no_option{}, options...));
}

}  // namespace FP4_NAMESPACE
