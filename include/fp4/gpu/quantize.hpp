// quantize in device memory. See gpu/elementwise.hpp for what all launchers promise.
//
// With no memory of its own, it keeps each matrix's amax where its tensor scale belongs. The kernel that writes the
// blocks reads it from there, and a last one turns it into the scale.
#pragma once

#include "fp4/gpu/amax.hpp"
#include "fp4/gpu/block_tiles.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Scheme, class Recipe>
FP4_DEVICE block_quantizer<Scheme, Recipe> quantizer_for(const tensor_scale* stored, i64 matrix,
                                                         bool holds_amax) noexcept {
  using quantizer = block_quantizer<Scheme, Recipe>;
  if constexpr (Scheme::has_tensor_scale) {
    return holds_amax ? quantizer::from_amax(stored[matrix].multiplier()) : quantizer(stored[matrix]);
  } else {
    return {};
  }
}

template <class Options>
struct quantize_tiles {
  Options options;
  i64 first_index;  ///< The row-major index, in the whole stack, of the launch's first element.
  bool holds_amax;

  template <class Job, class Tiles>
  FP4_DEVICE void operator()(const Job& job, Tiles& tiles) const noexcept {
    using scheme = Job::scheme;
    const auto quantizer = quantizer_for<scheme, typename Options::recipe_type>(job.globals, grid_row(), holds_amax);
    do {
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
  return for_matrices(target.as_stack().extent(0), [&](i64 begin, i64 end) {
    const view<const T, 3> values = with_rank<3>(source).slice(0, begin, end);
    const auto blocks = target.as_stack().slice(0, begin, end);
    [[maybe_unused]] tensor_scale* const stored = blocks.tensor_scales().mutable_data_ptr();
    status launched;
    if constexpr (finds_scale)
      launched = launch_amax(values[0], end - begin, values.stride(0), reinterpret_cast<u32*>(stored), last.stream);
    if constexpr (Steps != quantize_steps::tensor_scale) {
      if (launched.ok() && !source.empty()) launched = launch_padding<Scheme>(blocks, last.stream);
      if (launched.ok() && !source.empty()) {
        launched =
            launch_block_tiles(block_job<Scheme, const lane_t<format_of<T>>, Code>(values, blocks),
                               quantize_tiles<Options>{options, begin * values[0].size(), finds_scale}, last.stream);
      }
    }
    if constexpr (finds_scale) {
      if (launched.ok()) {
        launched = launch(amax_to_tensor_scale<Scheme, typename Options::recipe_type>,
                          {divide_up(end - begin, cta_threads)}, last.stream, stored, end - begin);
      }
    }
    return launched;
  });
}

}  // namespace
}  // namespace detail

namespace gpu {

/// The tensor scale stays in device memory, so finding it needs no synchronization. The options may be followed by a
/// stream.
template <class T, class Scheme, class Code, int Rank, class... Options>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                       Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::both>(source, target, read_launch_options(options...),
                                               trailing_stream(options...));
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale`.
template <class T, class Scheme, class Code, int Rank>
static status find_tensor_scale(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                                detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::tensor_scale>(source, target, read_quantize_options(),
                                                       trailing_stream(stream));
}

/// The tensor scale cannot be checked without a wait, so one that is zero, negative or not finite marks every block
/// NaN.
template <class T, class Scheme, class Code, int Rank, class... Options>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, Code, Rank>& target,
                                  Options&&... options) noexcept {
  using namespace detail;
  return launch_quantize<quantize_steps::blocks>(source, target, read_launch_options(options...),
                                                 trailing_stream(options...));
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
