// Opt-in: GGUF's MXFP4 and NVFP4 blocks (ggml types 39 and 40), from and to our layout, on the CPU.
//
// Both directions keep the values as ggml reads them. GGUF has NVFP4's tensor scale, a multiplier, in a tensor of its
// own: `x.scale` for the weight `x.weight`.
#pragma once

#include <algorithm>
#include <utility>

#include "fp4/cpu/block_tiles.hpp"
#include "fp4/view/operands.hpp"
#include "fp4/view/scaled_checks.hpp"

namespace FP4_NAMESPACE {
namespace detail {

/// A GGUF block is its scales and then its codes.
template <class Scheme>
struct gguf_block {
  static_assert(is_one_of<Scheme, nvfp4, mxfp4>, "GGUF has blocks only for fp4::nvfp4 and fp4::mxfp4");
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

/// The largest of some bytes under a mask.
template <u8 Mask>
u8 largest_byte(const u8* bytes, i64 count) noexcept {
  constexpr int step = 16;  // a fixed count, which compilers vectorize even at -O2
  array<u8, step> largest{};
  i64 i = 0;
  for (; i + step <= count; i += step) {
    for (int j = 0; j < step; ++j) largest[j] = larger<u8>(largest[j], bytes[i + j] & Mask);
  }
  u8 result = 0;
  for (; i < count; ++i) result = larger<u8>(result, bytes[i] & Mask);
  for (const u8 byte : largest.items) result = larger(result, byte);
  return result;
}

/// ggml would read a NaN scale as a number.
template <class Scheme>
status check_no_nan_scale(const scaled_view<Scheme, const float4_e2m1fn, 3>& stack) noexcept {
  using format = format_of<typename Scheme::scale_type>;
  bool found = false;
  for (i64 i = 0; !stack.qdata().empty() && i < stack.extent(0); ++i) {
    for_each_scale_tile<Scheme>(stack[i], [&](const tile& blocks, const u8* scales) {
      found |= largest_byte<format::magnitude_mask>(scales, blocks.rows * blocks.cols) > format::max_finite;
    });
  }
  return require(!found, "a block scale is NaN, which ggml would read as a number; the source had NaN or infinity");
}

/// ggml ignores the sign of an NVFP4 scale, so in the GGUF blocks it moves to the codes.
inline void move_signs_to_codes(u8* blocks, i64 count) noexcept {
  using format = gguf_block<nvfp4>;
  for (i64 i = 0; i < count * format::scales; ++i) {
    u8* const block = blocks + i / format::scales * format::bytes;
    u8* const codes = block + format::scales + i % format::scales * nvfp4::block_size / 2;
    if (is_negative<e4m3fn>(block[i % format::scales])) store(codes, -load<float4_e2m1fn_x16>(codes));
    block[i % format::scales] = magnitude_of<e4m3fn>(block[i % format::scales]);
  }
}

/// The scale that ggml takes an NVFP4 scale byte for. It reads 0xFF as 480, which e4m3 lacks, so that stays NaN.
inline u8 scale_as_ggml_reads(u8 byte) noexcept {
  return byte == e4m3fn::magnitude_mask ? 0 : magnitude_of<e4m3fn>(byte);
}

using portable::swap_nibble_order;  // without it, clang 22 does not find the name from inside two lambdas

/// Toward GGUF if `Element` is const, and otherwise from it.
template <class Scheme, class Element, class Byte>
void move_gguf(const scaled_view<Scheme, Element, 2>& matrix, Byte* blocks) noexcept {
  using format = gguf_block<Scheme>;
  constexpr bool to_gguf = is_const<Element>;
  for_each_block_tile(
      matrix, matrix_of<Element>(matrix.qdata()), {false, true}, [&](const block_tile<Scheme>& area, auto& ours) {
        Byte* const theirs = blocks + gguf_byte_count<Scheme>(area.top * matrix.cols() + area.left);
        auto* const our_codes = ours.codes.bytes();
        auto* const our_scales = ours.scales.bytes();
        const i64 count = area.count() / format::elements;
        const auto has_unusual_scales = [&] {
          return is_same<Scheme, nvfp4> && largest_byte<0xFF>(our_scales, count * format::scales) > e4m3fn::max_finite;
        };
        for (i64 at = 0; at < format::elements / 2; at += 16) {
          dispatch([&](auto set) {
            if constexpr (to_gguf) {
              swap_nibble_order<Scheme::block_size, true>(set, our_codes + at, format::elements / 2,
                                                          theirs + format::scales + at, format::bytes, count);
            } else {
              swap_nibble_order<Scheme::block_size, false>(set, theirs + format::scales + at, format::bytes,
                                                           our_codes + at, format::elements / 2, count);
            }
          });
        }
        if constexpr (to_gguf) {
          for (i64 i = 0; i < count; ++i)
            memcpy(theirs + i * format::bytes, our_scales + i * format::scales, format::scales);
          if (has_unusual_scales()) move_signs_to_codes(theirs, count);
        } else {
          for (i64 i = 0; i < count; ++i)
            memcpy(our_scales + i * format::scales, theirs + i * format::bytes, format::scales);
          if (has_unusual_scales())
            std::transform(our_scales, our_scales + count * format::scales, our_scales, scale_as_ggml_reads);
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

/// A tensor's scales must be as many as its matrices, and apart from everything that the call touches but themselves.
template <class Scale, class Scaled, class Byte>
status check_gguf_scales(const view<Scale, 1>& scales, const Scaled& tensor, const view<Byte, 1>& blocks) noexcept {
  static_assert(Scaled::scheme::has_tensor_scale, "MXFP4 has no tensor scale; leave the argument out");
  return first_failure(check_tensor(tensor), scales.validity(),
                       scales.size() == tensor.matrix_count() ? status{} : describe(fault::tensor_scale_count),
                       refuse_overlap(overlap(scales, blocks) ||
                                      (touches(tensor, scales) && !is_in_place(scales, tensor.tensor_scales()))));
}

template <class Scheme, int Rank>
status read_gguf(status checked, const view<const u8, 1>& blocks,
                 const scaled_view<Scheme, float4_e2m1fn, Rank>& target) noexcept {
  return move_gguf(first_failure(check_gguf(target, blocks), check_scaled_target(target), checked), target.as_stack(),
                   blocks.const_data_ptr());
}

template <class Scheme>
status write_gguf(status checked, const scaled_view<Scheme, const float4_e2m1fn, 3>& source,
                  const view<u8, 1>& blocks) noexcept {
  checked = first_failure(check_gguf(source, blocks), checked);
  return move_gguf(checked.ok() ? check_no_nan_scale(source) : checked, source, blocks.mutable_data_ptr());
}

}  // namespace
}  // namespace detail

template <detail::tensor_operand Target>
static status from_gguf(const view<const std::uint8_t, 1>& blocks, Target&& target) noexcept {
  const auto& tensor = detail::tensor_of(std::forward<Target>(target));
  static_assert(!std::remove_cvref_t<Target>::scheme::has_tensor_scale, "pass the tensor scale before the target");
  return detail::read_gguf({}, blocks, tensor);
}

/// NVFP4, with a tensor scale for each matrix, which goes into the target's. Where a file has none, it is 1. A shard
/// takes only the tensor scale that its matrix has, unless that is not set yet.
template <detail::tensor_operand Target>
static status from_gguf(const view<const std::uint8_t, 1>& blocks, const view<const tensor_scale, 1>& scales,
                        Target&& target) noexcept {
  using namespace detail;
  const auto& tensor = tensor_of(std::forward<Target>(target));
  const view<tensor_scale, 1> stored = tensor.tensor_scales();
  const auto differs = [&](index_t i) { return bits_of(stored[i].multiplier()) != bits_of(scales[i].multiplier()); };
  status outcome = first_failure(check_gguf_scales(scales, tensor, blocks), check_tensor_scales(scales));
  for (index_t i = 0; outcome.ok() && tensor.is_window() && i < scales.size(); ++i)
    outcome = require(is_unset(stored[i]) || !differs(i),
                      "a slice shares its tensor scale with the rest of the matrix, which has another");
  outcome = read_gguf(outcome, blocks, tensor);
  for (index_t i = 0; outcome.ok() && i < scales.size(); ++i) {
    if (differs(i)) stored[i] = scales[i];
  }
  return outcome;
}

template <detail::tensor_operand Target>
static status from_gguf(const view<const std::uint8_t, 1>& blocks, tensor_scale scale, Target&& target) noexcept {
  return from_gguf(blocks, view<const tensor_scale, 1>(&scale, {1}), std::forward<Target>(target));
}

/// It refuses a NaN block, which GGUF cannot hold.
template <detail::tensor_operand Source>
static status to_gguf(const Source& source, const view<std::uint8_t, 1>& blocks) noexcept {
  static_assert(!Source::scheme::has_tensor_scale, "pass a place for the tensor scale last");
  return detail::write_gguf<typename Source::scheme>({}, detail::tensor_of(source).as_stack(), blocks);
}

/// NVFP4. `scales` gets the tensor scale of each matrix, which the file must have too.
template <detail::tensor_operand Source>
static status to_gguf(const Source& source, const view<std::uint8_t, 1>& blocks,
                      const view<tensor_scale, 1>& scales) noexcept {
  using namespace detail;
  const auto& tensor = tensor_of(source);
  const status outcome =
      write_gguf<typename Source::scheme>(first_failure(check_gguf_scales(scales, tensor, blocks), check_target(scales),
                                                        check_tensor_scales(tensor.tensor_scales())),
                                          tensor.as_stack(), blocks);
  for (index_t i = 0; outcome.ok() && i < scales.size(); ++i) scales[i] = tensor.tensor_scales()[i];
  return outcome;
}

template <detail::tensor_operand Source>
static status to_gguf(const Source& source, const view<std::uint8_t, 1>& blocks, tensor_scale& scale) noexcept {
  return to_gguf(source, blocks, view<tensor_scale, 1>(&scale, {1}));
}

}  // namespace FP4_NAMESPACE
