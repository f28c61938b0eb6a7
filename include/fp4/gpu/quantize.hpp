// quantize in device memory. See gpu/elementwise.hpp for what all launchers promise.
//
// With no memory of its own, it keeps each matrix's amax where its tensor scale belongs. The kernel that writes the
// blocks reads it from there, and a last one turns it into the scale.
#pragma once

#include "fp4/gpu/quantize_groups.hpp"
#include "fp4/gpu/requantize.hpp"
#include "fp4/gpu/square_tiles.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Scheme, class T>
using quantize_job = block_job<Scheme, const lane_t<format_of<T>>, element_t<Scheme>>;

/// Only the kernels of a `Stack` look for a tensor scale in each row.
template <class Options, bool Stack>
struct quantize_tiles {
  static constexpr int most_ctas =
      Stack || Options::rotates || searches<typename Options::recipe_type> || is_seeded<decltype(Options::rounding)>
          ? 2
          : 3;
  Options options;
  i64 first_index;  ///< The row-major index, in the whole stack, of the launch's first element.
  bool holds_amax;

  template <class Job, class Tiles>
  FP4_DEVICE void operator()(const Job& job, Tiles& tiles) const noexcept {
    using scheme = Job::scheme;
    using recipe_type = Options::recipe_type;
    auto quantizer = quantizer_for<scheme, recipe_type>(job.globals, grid_row(), holds_amax);
    do {
      if (Stack && job.globals_by_row)
        quantizer = quantizer_for<scheme, recipe_type>(job.globals, tiles.row(), holds_amax);
      const auto values = options.transformed(tiles.load_values());
      block<scheme> result{};
      if (tiles.has_values())
        result = quantizer(values, rounding_at<Job::size>(options.rounding, first_index + tiles.index()));
      tiles.store_blocks(result);
      tiles.advance();
    } while (tiles.has_tile());
  }
};

/// The amax after a transform, which needs whole blocks.
struct find_rotated_amax {
  static constexpr int most_ctas = 3;
  hadamard transform;
  u32* results;

  template <class Job, class Tiles>
  FP4_DEVICE void operator()(const Job& job, Tiles& tiles) const noexcept {
    u32 largest = 0;
    do {
      const u32 own = finite_amax_bits(transform(tiles.load_values()));
      if (tiles.has_values() && job.globals_by_row) atomic_max(results + tiles.row(), own);
      if (tiles.has_values() && !job.globals_by_row) largest = larger(largest, own);
      tiles.advance();
    } while (tiles.has_tile());
    largest = largest_in_warp(largest);
    if (lane_in_warp() == 0) atomic_max(results + grid_row(), largest);
  }
};

template <class Scheme, class Recipe>
FP4_KERNEL(cta_threads)
amax_to_tensor_scale(tensor_scale* stored, i64 count) {
  if (thread_in_grid() < count)
    stored[thread_in_grid()] = quantizer_for<Scheme, Recipe>(stored, thread_in_grid(), true).scale();
}

/// Turns each amax that is `stored` into its tensor scale.
template <class Scheme, class Options>
status launch_tensor_scales(tensor_scale* stored, i64 count, stream_t stream) noexcept {
  return launch(amax_to_tensor_scale<Scheme, typename Options::recipe_type>, {divide_up(count, cta_threads)}, stream,
                stored, count);
}

/// Leaves the amax of each matrix, or if they are `joined` of each row, where its tensor scale belongs.
template <int Rank, class T, class Scheme, class Options>
status launch_maxima(const view<const T, 3>& values, const tensor_view<Scheme, 3>& blocks,
                     [[maybe_unused]] const Options& options, bool joined, stream_t stream) noexcept {
  auto* const words = reinterpret_cast<u32*>(blocks.tensor_scales().mutable_data_ptr());
  const i64 count = values.extent(joined ? 1 : 0);
  if constexpr (Options::rotates) {
    const status cleared = status_of(enqueue_fill(words, 0, bytes_of<u32>(count), stream));
    if (!cleared.ok() || values.empty()) return cleared;
    return launch_block_tiles(quantize_job<Scheme, T>(values, blocks, joined),
                              find_rotated_amax{options.transform, words}, stream);
  } else {
    if constexpr (Rank == 3) {
      if (joined) return launch_row_amax(values[0], each_row{}, words, count, stream);
    }
    return launch_amax(values[0], count, values.stride(0), words, stream);
  }
}

/// For values that are not empty.
template <int Rank, class T, class Scheme, class Options>
status launch_blocks(const view<const T, 3>& values, const tensor_view<Scheme, 3>& blocks, const Options& options,
                     [[maybe_unused]] bool joined, i64 first_index, bool holds_amax, stream_t stream) noexcept {
  if constexpr (Options::has_squares) {
    // Squares are the same either way, so transposed values are read in the order of their memory.
    const bool turns = values.stride(1) == 1 && values.stride(2) != 1;
    array<tensor_view<Scheme, 3>, 2> targets{};
    targets[turns ? 1 : 0] = blocks;
    return launch_square_tiles<false>(turns ? values.transpose(1, 2) : values, targets, options, first_index,
                                      holds_amax, stream);
  } else {
    constexpr bool may_be_joined = Rank == 3 && Scheme::has_tensor_scale;
    if (const status padded = launch_padding<Scheme>(blocks, stream); !padded.ok()) return padded;
    return launch_block_tiles(quantize_job<Scheme, T>(values, blocks, joined),
                              quantize_tiles<Options, may_be_joined>{options, first_index, holds_amax}, stream);
  }
}

template <quantize_steps Steps, class T, class Scheme, class Code, int Rank, class Options>
status launch_quantize(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                       const Options& options, const trailing_stream& last) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  const status checked = first_failure(last.validity, check_quantize<Options>(source, target, finds_scale));
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;
  const view<const T, 3> stack = with_rank<3>(source);
  return for_stacks<!Options::has_squares>(
      stack, target.as_stack(),
      [&]([[maybe_unused]] const auto& values, [[maybe_unused]] const auto& blocks, [[maybe_unused]] i64 first,
          [[maybe_unused]] bool joined) {
        status launched;
        if constexpr (finds_scale) launched = launch_maxima<Rank>(values, blocks, options, joined, last.stream);
        if constexpr (Steps != quantize_steps::tensor_scale) {
          if (launched.ok() && !source.empty())
            launched = launch_blocks<Rank>(values, blocks, options, joined, first * values[0].size(), finds_scale,
                                           last.stream);
        }
        if constexpr (finds_scale) {
          if (launched.ok())
            launched = launch_tensor_scales<Scheme, Options>(blocks.tensor_scales().mutable_data_ptr(),
                                                             values.extent(joined ? 1 : 0), last.stream);
        }
        return launched;
      });
}

template <quantize_steps Steps, class T, int Rank, class First, class Second, class Options>
status launch_quantize_both(const view<T, Rank>& source, const First& by_rows, const Second& by_columns,
                            const Options& options, const trailing_stream& last) noexcept {
  using scheme = First::scheme;
  constexpr bool finds_scale = Steps != quantize_steps::blocks && scheme::has_tensor_scale;
  const status checked =
      first_failure(last.validity, check_quantize_both<Options>(source, by_rows, by_columns, finds_scale));
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;
  return for_matrices(by_rows.matrix_count(), [&](i64 begin, i64 end) {
    const view<const T, 3> values = with_rank<3>(source).slice(0, begin, end);
    const array<tensor_view<scheme, 3>, 2> targets{
        {by_rows.as_stack().slice(0, begin, end), by_columns.as_stack().slice(0, begin, end)}};
    [[maybe_unused]] const auto stored = [&](int side) { return targets[side].tensor_scales().mutable_data_ptr(); };
    const i64 first_index = begin * values[0].size();
    status launched;
    if constexpr (finds_scale) {
      for (int side = 0; side < 2 && launched.ok(); ++side)
        launched = status_of(enqueue_fill(stored(side), 0, bytes_of<u32>(end - begin), last.stream));
      if (launched.ok() && !source.empty())
        launched = launch_square_tiles<true>(values, targets, options, first_index, true, last.stream);
    }
    if (launched.ok() && !source.empty())
      launched = launch_square_tiles<false>(values, targets, options, first_index, finds_scale, last.stream);
    if constexpr (finds_scale) {
      for (int side = 0; side < 2 && launched.ok(); ++side)
        launched = launch_tensor_scales<scheme, Options>(stored(side), end - begin, last.stream);
    }
    return launched;
  });
}

}  // namespace
}  // namespace detail

namespace gpu {

/// The source is a view of values or a `scaled_view`, and the target a `scaled_view` or a `grouped_view`. The tensor
/// scale stays in device memory, so finding it needs no synchronization. The options may be followed by a stream.
template <class Source, class Target, class... Options>
static status quantize(const Source& source, const Target& target, Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::both>(source, target, read_launch_options(options...),
                                               trailing_stream(options...));
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale`.
template <class Source, class Target, class... Options>
static status find_tensor_scale(const Source& source, const Target& target, Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::tensor_scale>(source, target, read_launch_options(options...),
                                                       trailing_stream(options...));
}

/// The tensor scale cannot be checked without a wait, so one that is zero, negative or not finite marks every block
/// NaN.
template <class Source, class Target, class... Options>
static status quantize_with_scale(const Source& source, const Target& target, Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::blocks>(source, target, read_launch_options(options...),
                                                 trailing_stream(options...));
}

/// It reads the source twice: for the tensor scales, and for the blocks.
template <class T, int Rank, class First, class Second, class... Options>
static status quantize_both(const view<T, Rank>& source, const First& by_rows, const Second& by_columns,
                            Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize_both<quantize_steps::both>(source, by_rows, by_columns, read_launch_options(options...),
                                                    trailing_stream(options...));
}

template <class T, int Rank, class First, class Second, class... Options>
static status quantize_both_with_scale(const view<T, Rank>& source, const First& by_rows, const Second& by_columns,
                                       Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize_both<quantize_steps::blocks>(source, by_rows, by_columns, read_launch_options(options...),
                                                      trailing_stream(options...));
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
