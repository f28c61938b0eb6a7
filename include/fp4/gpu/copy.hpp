// copy of block-scaled tensors, prepacked or not, in device memory. See gpu/elementwise.hpp for what all launchers
// promise.
#pragma once

#include "fp4/gpu/elementwise.hpp"
#include "fp4/gpu/single_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {

namespace detail {
namespace {

template <class Scheme>
FP4_KERNEL(cta_threads)
copy_block_scales(const const_tensor_view<Scheme, 3> sources, const tensor_view<Scheme, 3> targets) {
  const auto source = sources[grid_row()];
  const auto target = targets[grid_row()];
  for_own_blocks(source.rows(), source.blocks_per_row(),
                 [&](i64 row, i64 index) { target.grid()(row, index) = source.grid()(row, index); });
  target.zero_padding(thread_in_grid(), threads_in_grid());
}

/// The padding gets zeros.
template <class Scheme, class T>
FP4_KERNEL(cta_threads)
prepack_blocks(const const_tensor_view<Scheme> source, const prepacked_view<Scheme, T> target) {
  for_own_blocks(pad_to(source.rows(), fragment_rows), pad_to(source.cols(), fragment_cols) / Scheme::block_size,
                 [&](i64 row, i64 index) {
                   const bool inside = row < source.rows() && index < source.blocks_per_row();
                   target.store_block(row, index, inside ? source.load_block(row, index) : block<Scheme>{});
                 });
}

template <class Scheme, class T>
FP4_KERNEL(cta_threads)
unpack_blocks(const prepacked_view<Scheme, T> source, const tensor_view<Scheme> target, nibbles which) {
  for_own_blocks(target.rows(), target.blocks_per_row(), [&](i64 row, i64 index) {
    store_nibbles<Scheme>(target, row, index, source.load_block(row, index), which);
  });
  target.zero_padding(thread_in_grid(), threads_in_grid());
}

template <class Source, class Target>
status copy_tensor_scales(const Source& source, const Target& target, stream_t stream) noexcept {
  if constexpr (Source::scheme::has_tensor_scale) {
    if (!is_in_place(source.tensor_scales(), target.tensor_scales()))
      return gpu::copy(source.tensor_scales(), target.tensor_scales(), stream);
  }
  return {};
}

}  // namespace
}  // namespace detail

namespace gpu {

template <class From, class FromCode, class To, class ToCode, int Rank>
static status copy(const scaled_view<From, FromCode, Rank>& source, const scaled_view<To, ToCode, Rank>& target,
                   detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  status outcome = check_scaled_copy(source, target);
  if (outcome.ok()) outcome = copy_tensor_scales(source, target, stream);
  if (outcome.ok() && !is_in_place(source.qdata(), target.qdata()))
    outcome = gpu::copy(source.qdata(), target.qdata(), stream);
  if (!outcome.ok() || source.qdata().empty()) return outcome;
  return for_matrices(source.as_stack().extent(0), [&](index_t begin, index_t end) {
    return launch(copy_block_scales<To>, {ctas_for_blocks(source.rows(), source.blocks_per_row()), end - begin}, stream,
                  source.as_stack().slice(0, begin, end), target.as_stack().slice(0, begin, end));
  });
}

/// The two may point to the same tensor scale.
template <class Scheme, class Code, class T>
static status copy(const scaled_view<Scheme, Code, 2>& source, const prepacked_view<Scheme, T>& target,
                   detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  static_assert(!is_const<T>, "the target is a const view; the source comes first and the target second");
  status outcome = check_prepacked_copy(source, target);
  if (outcome.ok()) outcome = copy_tensor_scales(source, target, stream);
  if (!outcome.ok() || source.qdata().empty()) return outcome;
  return launch(prepack_blocks<Scheme, T>, {ctas_for_blocks(source.rows(), source.blocks_per_row())}, stream, source,
                target);
}

template <class Scheme, class T, class Code>
static status copy(const prepacked_view<Scheme, T>& source, const scaled_view<Scheme, Code, 2>& target,
                   detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  static_assert(!is_const<Code>, "the target is a const view; the source comes first and the target second");
  status outcome = first_failure(check_prepacked_copy(target, source), check_scaled_target(target),
                                 check_keeps_shared_scale(source, target));
  if (outcome.ok()) outcome = copy_tensor_scales(source, target, stream);
  if (!outcome.ok() || target.qdata().empty()) return outcome;
  return for_nibbles(target.qdata(), [&](nibbles which) {
    return launch(unpack_blocks<Scheme, const T>, {ctas_for_blocks(target.rows(), target.blocks_per_row())}, stream,
                  source, target, which);
  });
}

template <class Scheme, class Code, class T>
static status copy(const scaled_view<Scheme, Code, 3>& source, const prepacked_stack_view<Scheme, T>& target,
                   detail::stream_t stream = nullptr) noexcept {
  status outcome = detail::check_prepacked_copy(source, target);
  for (index_t i = 0; outcome.ok() && i < source.matrix_count(); ++i) outcome = gpu::copy(source[i], target[i], stream);
  return outcome;
}

template <class Scheme, class T, class Code>
static status copy(const prepacked_stack_view<Scheme, T>& source, const scaled_view<Scheme, Code, 3>& target,
                   detail::stream_t stream = nullptr) noexcept {
  status outcome =
      detail::first_failure(detail::check_prepacked_copy(target, source), detail::check_scaled_target(target));
  for (index_t i = 0; outcome.ok() && i < source.matrix_count(); ++i) outcome = gpu::copy(source[i], target[i], stream);
  return outcome;
}

}  // namespace gpu

}  // namespace FP4_NAMESPACE
#endif
