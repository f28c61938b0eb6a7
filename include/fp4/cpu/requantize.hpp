// quantize from one block-scaled tensor to another, on the CPU. See cpu/elementwise.hpp for what all operations
// promise.
#pragma once

#include "fp4/block/requantize.hpp"
#include "fp4/cpu/amax.hpp"
#include "fp4/cpu/block_tiles.hpp"
#include "fp4/view/options.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// Tiles whose values fit the stack. They start on blocks of any scheme, and rows go together only if they are short.
inline tile_shape shape_for_decoding(i64 cols) noexcept {
  constexpr i64 capacity = run_capacity / 2;
  return {larger<i64>(capacity / pad_to(cols, 32), 1), capacity};
}

/// A tile of a tensor, with its rows padded to a multiple of 32 elements so that it is a run in any scheme.
template <class Scheme, class Code>
struct padded_tile {
  static constexpr i64 capacity = run_capacity / 2;

  i64 count;
  scale_grid<const_like<Code, typename Scheme::scale_type>> grid;
  staged_tile<Code, capacity> codes;
  staged_scales<const_like<Code, typename Scheme::scale_type>, capacity / Scheme::block_size> scales;

  /// `own_codes` are those of the tile.
  padded_tile(const scaled_view<Scheme, Code, 2>& matrix, const matrix_ref<Code>& own_codes, const tile& area) noexcept
      : count(area.rows * pad_to(area.cols, 32)),
        grid(matrix.grid()),
        codes(own_codes, count / area.rows,
              area.cols % 32 == 0 && own_codes.is_dense() && !own_codes.start.is_mid_byte()),
        scales(grid, block_tile<Scheme>{area, false}.in_blocks(), count / area.rows / Scheme::block_size,
               area.cols % 32 == 0) {}
};

/// Calls `body(blocks, area, part)` for tiles that cover a matrix, from several threads if it is large. A tile's `area`
/// lies within its thread's `part`.
template <class Scheme, class Body>
void for_each_source_tile(const const_tensor_view<Scheme>& source, const Body& body) noexcept {
  using code = const element_t<Scheme>;
  for_each_part(1, source.rows(), source.cols(), [&](i64 /*index*/, const tile& part) {
    for_each_tile(part.rows, part.cols, shape_for_decoding(part.cols), [&](const tile& own) {
      const tile area{part.top + own.top, part.left + own.left, own.rows, own.cols};
      padded_tile<Scheme, code> blocks(source, matrix_of<code>(source.qdata()).part(area), area);
      body(blocks, area, part);
    });
  });
}

template <class Scheme>
struct decoded_tile : stage<bytes_of<float>(run_capacity / 2)> {
  decoded_tile(padded_tile<Scheme, const element_t<Scheme>>& from, tensor_scale global) noexcept {
    dispatch([&](auto set) {
      dequantize_run<float, Scheme>(set, from.codes.bytes(), from.scales.bytes(), global, this->bytes, from.count,
                                    traffic{});
    });
  }
};

template <class Scheme>
float tensor_amax(const const_tensor_view<Scheme>& source) noexcept {
  std::atomic<u32> result{0};
  if (source.qdata().empty()) return 0;
  for_each_source_tile<Scheme>(source, [&](auto& blocks, const tile& /*area*/, const tile& /*part*/) {
    const decoded_tile<Scheme> values(blocks, source.tensor_scale());
    raise_to(result,
             dispatch([&](auto set) { return finite_amax<float>(set, values.bytes, blocks.count, traffic{}); }));
  });
  return bit_cast<float>(result.load());
}

template <class From, class To>
FP4_NOINLINE void requantize_matrix(const const_tensor_view<From>& source, const tensor_view<To>& target) noexcept {
  using mover = requantizer<From, To>;
  using code = element_t<To>;
  constexpr int size = To::block_size;
  const mover move{source.tensor_scale(), target.tensor_scale()};
  array<i16, 256> kept_scales;
  for (int byte = 0; byte < 256; ++byte)
    kept_scales[byte] = static_cast<i16>(move.kept_scale(from_bits<typename From::scale_type>(static_cast<u8>(byte))));
  if (tile_of(target.layout()).is_padded()) clear_padding<To>(target);

  for_each_source_tile<From>(source, [&](auto& from, const tile& area, const tile& part) {
    const auto claimed = matrix_of<code>(target.qdata()).part(part).claimed();
    padded_tile<To, code> to(target, claimed.part({area.top - part.top, area.left - part.left, area.rows, area.cols}),
                             area);
    const u8* const old_codes = from.codes.bytes();
    const u8* const old_scales = from.scales.bytes();
    u8* const codes = to.codes.bytes();
    u8* const scales = to.scales.bytes();
    const auto kept_scale = [&](u64 i) { return kept_scales[old_scales[i * size / From::block_size]]; };
    const auto blocks = static_cast<u64>(from.count / size);

    int any_negative = mover::may_keep_codes ? 0 : mover::no_scale;
    for (u64 i = 0; mover::may_keep_codes && i < blocks; ++i) {
      const int scale = kept_scale(i);
      any_negative |= scale;
      scales[i] = static_cast<u8>(scale);
    }
    if (any_negative >= 0) {
      memcpy(codes, old_codes, static_cast<u64>(bytes_of<code>(from.count)));
    } else {
      const decoded_tile<From> values(from, move.source_scale);
      dispatch([&](auto set) {
        quantize_run<float>(set, move.rule(), to_nearest, values.bytes, codes, scales, from.count, 0, traffic{});
      });
      for (u64 i = 0; mover::may_keep_codes && i < blocks; ++i) {
        if (kept_scale(i) == mover::no_scale) continue;
        constexpr u64 block_bytes = bytes_of<code>(size);
        scales[i] = static_cast<u8>(kept_scale(i));
        memcpy(codes + i * block_bytes, old_codes + i * block_bytes, block_bytes);
      }
    }
    to.codes.commit();
    to.scales.commit();
  });
}

template <quantize_steps Steps, class From, class FromCode, class To, class ToCode, int Rank, class Options>
status quantize_views(const scaled_view<From, FromCode, Rank>& source, const scaled_view<To, ToCode, Rank>& target,
                      const Options& /*options*/) noexcept {
  constexpr bool finds_scale = Steps != quantize_steps::blocks && To::has_tensor_scale;
  status checked = check_requantize<Options>(source, target, finds_scale);
  if (checked.ok()) checked = check_tensor_scales(source.tensor_scales());
  if (checked.ok() && !finds_scale) checked = check_tensor_scales(target.tensor_scales());
  if (!checked.ok() || (source.qdata().empty() && !finds_scale)) return checked;

  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0; i < target.matrix_count(); ++i) {
    const const_tensor_view<From> matrix = matrix_in(source, i);
    if constexpr (finds_scale && From::has_tensor_scale) {
      target.tensor_scales()[i] = matrix.tensor_scale();
    } else if constexpr (finds_scale) {
      target.tensor_scales()[i] = requantizer<From, To>::scale_for_amax(tensor_amax<From>(matrix));
    }
    if constexpr (Steps != quantize_steps::tensor_scale) {
      if (!source.qdata().empty()) requantize_matrix<From, To>(matrix, matrix_in(target, i));
    }
  }
  return {};
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
