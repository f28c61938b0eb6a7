// Opt-in: GGUF's MXFP4 and NVFP4 blocks (ggml types 39 and 40), from and to our layout, on the CPU.
//
// Only nibbles move, so both directions are lossless. GGUF keeps NVFP4's tensor scale in a separate tensor
// `<name>.scale`, a multiplier, and these functions neither read nor write it.
#pragma once

#include "fp4/cpu/tiles.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {

/// A GGUF block is its scales and then its codes.
template <class Scheme>
struct gguf_block {
  static constexpr i64 scales = is_same<Scheme, nvfp4> ? 4 : 1;
  static constexpr i64 elements = scales * Scheme::block_size;
  static constexpr i64 bytes = scales + elements / 2;
};

}  // namespace detail

/// The size of `element_count` elements, a whole number of GGUF blocks: 32 each for MXFP4, and 64 for NVFP4.
template <class Scheme>
[[nodiscard]] constexpr index_t gguf_byte_count(index_t element_count) noexcept {
  return element_count / detail::gguf_block<Scheme>::elements * detail::gguf_block<Scheme>::bytes;
}

namespace detail {
namespace {

template <class Scaled, class Byte>
status check_gguf(const Scaled& tensor, const view<Byte, 1>& blocks) noexcept {
  using scheme = Scaled::scheme;
  return first_failure(tensor.validity(), blocks.validity(),
                       require(tensor.cols() % gguf_block<scheme>::elements == 0,
                               "GGUF rows are whole blocks: multiples of 32 columns for MXFP4, and of 64 for NVFP4"),
                       require(blocks.size() == gguf_byte_count<scheme>(tensor.qdata().size()),
                               "the GGUF data has the wrong size for the shape; see fp4::gguf_byte_count"),
                       require(blocks.is_contiguous(), "the GGUF data must be contiguous"),
                       refuse_overlap(touches(tensor, blocks)));
}

/// Toward GGUF if `Element` is const, and otherwise from it.
template <class Scheme, class Element, class Byte>
void move_gguf(const scaled_view<Scheme, Element, 2>& matrix, Byte* blocks) noexcept {
  using format = gguf_block<Scheme>;
  constexpr bool to_gguf = is_const<Element>;
  bool may_split = true;
  if constexpr (!to_gguf) {
    may_split = tiles_keep_apart(matrix.qdata());
    clear_padding(matrix);
  }
  for_each_tile<Scheme>(matrix.qdata(), may_split, true, [&](const block_tile<Scheme>& tile) {
    element_run<Element> codes(matrix.qdata(), tile);
    scale_run scales(matrix.grid(), tile);
    Byte* const theirs = blocks + gguf_byte_count<Scheme>(tile.top * matrix.cols() + tile.left);
    auto* const our_scales = scales.bytes();
    const i64 count = tile.count() / format::elements;
    for (i64 at = 0; at < format::elements / 2; at += 16) {
      dispatch([&](auto set) {
        if constexpr (to_gguf) {
          swap_nibble_order<Scheme::block_size, true>(set, codes.bytes() + at, format::elements / 2,
                                                      theirs + format::scales + at, format::bytes, count);
        } else {
          swap_nibble_order<Scheme::block_size, false>(set, theirs + format::scales + at, format::bytes,
                                                       codes.bytes() + at, format::elements / 2, count);
        }
      });
    }
    if constexpr (to_gguf) {
      for (i64 i = 0; i < count; ++i)
        memcpy(theirs + i * format::bytes, our_scales + i * format::scales, format::scales);
    } else {
      for (i64 i = 0; i < count; ++i)
        memcpy(our_scales + i * format::scales, theirs + i * format::bytes, format::scales);
      codes.commit();
      scales.commit();
    }
  });
}

template <class Scheme, class Element, class Byte>
status move_gguf(status checked, const scaled_view<Scheme, Element, 3>& stack, Byte* blocks) noexcept {
  if (!checked.ok() || stack.qdata().empty()) return checked;
  for (i64 i = 0; i < stack.extent(0); ++i)
    move_gguf(stack[i], blocks + i * gguf_byte_count<Scheme>(stack.rows() * stack.cols()));
  return checked;
}

}  // namespace
}  // namespace detail

template <class Scheme, int Rank>
static status from_gguf(const view<const std::uint8_t, 1>& blocks,
                        const scaled_view<Scheme, float4_e2m1fn, Rank>& target) noexcept {
  const status checked = detail::first_failure(detail::check_gguf(target, blocks), detail::check_scaled_target(target));
  return detail::move_gguf(checked, target.as_stack(), blocks.const_data_ptr());
}

/// ggml reads a NaN scale as a number: as zero for NVFP4, and as 2^128 for MXFP4.
template <class Scheme, class Element, int Rank>
static status to_gguf(const scaled_view<Scheme, Element, Rank>& source, const view<std::uint8_t, 1>& blocks) noexcept {
  return detail::move_gguf<Scheme, const float4_e2m1fn>(detail::check_gguf(source, blocks), source.as_stack(),
                                                        blocks.mutable_data_ptr());
}

FP4_END_NAMESPACE
