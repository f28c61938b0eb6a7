// quantize from one block-scaled tensor to another, in device memory. A thread has a block of the target.
#pragma once

#include "fp4/block/requantize.hpp"
#include "fp4/gpu/amax.hpp"
#include "fp4/gpu/block_tiles.hpp"
#include "fp4/gpu/single_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

template <class Scheme>
FP4_KERNEL(cta_threads)
find_tensor_amax(const const_tensor_view<Scheme, 3> sources, u32* results) {
  const auto source = sources[grid_row()];
  u32 largest = 0;
  for_own_blocks(source.rows(), source.blocks_per_row(), [&](i64 row, i64 index) {
    largest = larger(largest, finite_amax_bits(dequantize<float>(source.load_block(row, index))));
  });
  join_maxima(largest, results + grid_row());
}

/// For a source without tensor scales, each place holds an amax so far.
template <class From, class To>
FP4_KERNEL(cta_threads)
adopt_tensor_scales(const tensor_scale* given, tensor_scale* stored, i64 count) {
  const i64 i = thread_in_grid();
  if (i < count)
    stored[i] = From::has_tensor_scale ? given[i] : requantizer<From, To>::scale_for_amax(stored[i].multiplier());
}

template <class From, class To>
FP4_KERNEL(cta_threads)
requantize_blocks(const const_tensor_view<From, 3> sources, const tensor_view<To, 3> targets, nibbles which) {
  const auto source = sources[grid_row()];
  const auto target = targets[grid_row()];
  const requantizer<From, To> move{source.tensor_scale(), target.tensor_scale()};
  for_own_blocks(target.rows(), target.blocks_per_row(), [&](i64 row, i64 index) {
    store_nibbles<To>(target, row, index, move.block_at(source, row, index), which);
  });
}

template <quantize_steps Steps, class From, class FromCode, class To, class ToCode, int Rank, class Options>
status launch_quantize(const scaled_view<From, FromCode, Rank>& source, const scaled_view<To, ToCode, Rank>& target,
                       const Options& /*options*/, const trailing_stream& last) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && To::has_tensor_scale;
  const bool empty = source.qdata().empty();
  const status checked = first_failure(last.validity, check_requantize<Options>(source, target, finds_scale));
  if (!checked.ok() || (empty && !finds_scale)) return checked;
  return for_matrices(target.matrix_count(), [&](i64 begin, i64 end) {
    const const_tensor_view<From, 3> from = source.as_stack().slice(0, begin, end);
    const tensor_view<To, 3> to = target.as_stack().slice(0, begin, end);
    [[maybe_unused]] const auto grid_for = [&](const auto& stack) {
      return grid_size{ctas_for_blocks(stack.rows(), stack.blocks_per_row()), end - begin};
    };
    status launched;
    if constexpr (finds_scale) {
      tensor_scale* const stored = to.tensor_scales().mutable_data_ptr();
      if constexpr (!From::has_tensor_scale) {
        launched = status_of(enqueue_fill(stored, 0, bytes_of<u32>(end - begin), last.stream));
        if (launched.ok() && !empty)
          launched = launch(find_tensor_amax<From>, grid_for(from), last.stream, from, reinterpret_cast<u32*>(stored));
      }
      if (launched.ok()) {
        launched = launch(adopt_tensor_scales<From, To>, {divide_up(end - begin, cta_threads)}, last.stream,
                          from.tensor_scales().const_data_ptr(), stored, end - begin);
      }
    }
    if constexpr (Steps != quantize_steps::tensor_scale) {
      if (launched.ok() && !empty) launched = launch_padding<To>(to, last.stream);
      if (launched.ok() && !empty) {
        launched = for_nibbles(to.qdata(), [&](nibbles which) {
          return launch(requantize_blocks<From, To>, grid_for(to), last.stream, from, to, which);
        });
      }
    }
    return launched;
  });
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
