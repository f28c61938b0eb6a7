// quantize in device memory. See gpu/elementwise.hpp for what all launchers promise.
//
// With no memory of its own, it keeps each matrix's amax where its tensor scale belongs. The kernel that writes the
// blocks reads it from there, and a last one turns it into the scale.
#pragma once

#include "fp4/gpu/quantize_groups.hpp"
#include "fp4/gpu/requantize.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

/// Only the kernels of a `Stack` look for a tensor scale in each row.
template <class Options, bool Stack>
struct quantize_tiles {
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
      const auto values = tiles.load_values();
      block<scheme> result{};
      if (tiles.has_values())
        result = quantizer(values, rounding_at<Job::size>(options.rounding, first_index + tiles.index()));
      tiles.store_blocks(result);
      tiles.advance();
    } while (tiles.has_tile());
  }
};

template <class Scheme, class Recipe>
FP4_KERNEL(cta_threads)
amax_to_tensor_scale(tensor_scale* stored, i64 count) {
  if (thread_in_grid() < count)
    stored[thread_in_grid()] = quantizer_for<Scheme, Recipe>(stored, thread_in_grid(), true).scale();
}

template <quantize_steps Steps, class T, class Scheme, class Code, int Rank, class Options>
status launch_quantize(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                       const Options& options, const trailing_stream& last) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && Scheme::has_tensor_scale;
  const status checked = first_failure(last.validity, check_quantize(source, target, finds_scale));
  if (!checked.ok() || (source.empty() && !finds_scale)) return checked;
  const view<const T, 3> stack = with_rank<3>(source);
  return for_stacks(stack, target.as_stack(), [&](const auto& values, const auto& blocks, i64 first, bool joined) {
    [[maybe_unused]] tensor_scale* const stored = blocks.tensor_scales().mutable_data_ptr();
    [[maybe_unused]] const i64 count = values.extent(joined ? 1 : 0);
    status launched;
    if constexpr (finds_scale) {
      auto* const words = reinterpret_cast<u32*>(stored);
      if constexpr (Rank == 3) {
        if (joined) launched = launch_row_amax(values[0], each_row{}, words, count, last.stream);
      }
      if (!joined) launched = launch_amax(values[0], count, values.stride(0), words, last.stream);
    }
    if constexpr (Steps != quantize_steps::tensor_scale) {
      if (launched.ok() && !source.empty()) launched = launch_padding<Scheme>(blocks, last.stream);
      if (launched.ok() && !source.empty()) {
        launched = launch_block_tiles(
            block_job<Scheme, const lane_t<format_of<T>>, Code>(values, blocks, joined), quantize_tiles < Options,
            Rank == 3 && Scheme::has_tensor_scale > {options, first * values[0].size(), finds_scale}, last.stream);
      }
    }
    if constexpr (finds_scale) {
      if (launched.ok()) {
        launched = launch(amax_to_tensor_scale<Scheme, typename Options::recipe_type>, {divide_up(count, cta_threads)},
                          last.stream, stored, count);
      }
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
template <class Source, class Target>
static status find_tensor_scale(const Source& source, const Target& target,
                                detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::tensor_scale>(source, target, read_quantize_options(),
                                                       trailing_stream(stream));
}

/// The tensor scale cannot be checked without a wait, so one that is zero, negative or not finite marks every block
/// NaN.
template <class Source, class Target, class... Options>
static status quantize_with_scale(const Source& source, const Target& target, Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::blocks>(source, target, read_launch_options(options...),
                                                 trailing_stream(options...));
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
