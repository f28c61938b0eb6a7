// quantize with a stage before it: a Hadamard transform, or the maxima of squares.
//
// Tiles always become runs here, by a transpose if need be.
#pragma once

#include "fp4/cpu/amax.hpp"
#include "fp4/cpu/block_tiles.hpp"

namespace FP4_NAMESPACE::detail {
namespace {

/// A transposed tile is whole cache lines of values one way, and of codes the other.
template <class Scheme, bool HasSquares, class T>
FP4_INLINE tile_shape shape_to_transform(const matrix_ref<T>& values) noexcept {
  if (is_transposed(values)) return {64, run_capacity / 64};
  const i64 cols =
      smaller(pad_to(values.cols, Scheme::block_size), HasSquares ? run_capacity / Scheme::block_size : run_capacity);
  return {run_capacity / cols & (HasSquares ? -Scheme::block_size : -1), cols};
}

/// A tile's values, with contiguous rows that are whole blocks if the tile is staged. With `Rotates` they are
/// transformed.
template <class T, int Size, bool Rotates>
class transformed_tile {
 public:
  using lane = conditional_t<Rotates, rotated_t<T>, T>;

  template <class Transform>
  FP4_INLINE transformed_tile(const matrix_ref<const T>& whole, const tile& area,
                              [[maybe_unused]] const Transform& transform, traffic hint) noexcept
      : given_(whole.part(area), pad_to(area.cols, Size), whole.has_dense_rows()),
        values_(given_.matrix().template as<const lane>()) {
    if (hint.prefetch && is_transposed(whole)) {  // the tile below, which comes next
      for (i64 col = 0; col < area.cols; ++col)
        prefetch_row(whole.transposed(), area.left + col, area.top + area.rows, area.rows);
    }
    if constexpr (Rotates) {
      const matrix_ref<const T> from = given_.matrix();
      values_ = rotated_.template matrix<const lane>(area.rows, area.cols, area.cols);
      const i64 runs = from.is_dense() ? 1 : area.rows;
      for (i64 i = 0; i < runs; ++i) {
        dispatch([&](auto set) {
          rotate_run<T, lane, Size>(set, transform, from.at(i, 0).bytes, rotated_.bytes + bytes_of<lane>(i * area.cols),
                                    area.rows / runs * area.cols, given_.is_in_place() ? hint : traffic{});
        });
      }
    }
  }

  [[nodiscard]] const matrix_ref<const lane>& values() const noexcept { return values_; }

 private:
  staged_tile<const T, run_capacity, true> given_;
  stage<Rotates ? bytes_of<lane>(run_capacity) : cache_line> rotated_;
  matrix_ref<const lane> values_;
};

/// Calls `body(part, area)` for tiles that cover a matrix, and start on squares. They go down a transposed one.
template <class T, class Body>
FP4_INLINE void for_each_tile_in_order(const matrix_ref<T>& values, tile_shape shape, const Body& body) noexcept {
  for_each_part<64>(1, values.rows, values.cols, [&](i64 /*index*/, const tile& part) {
    const bool down = is_transposed(values);
    for_each_tile(down ? part.cols : part.rows, down ? part.rows : part.cols,
                  down ? tile_shape{shape.cols, shape.rows} : shape, [&](const tile& own) {
                    body(part, down ? tile{part.top + own.left, part.left + own.top, own.cols, own.rows}
                                    : tile{part.top + own.top, part.left + own.left, own.rows, own.cols});
                  });
  });
}

/// The largest finite magnitude of the values as they are quantized.
template <class Scheme, class T, class Options>
FP4_INLINE float transformed_amax(const matrix_ref<const T>& source, [[maybe_unused]] const Options& options) noexcept {
  if constexpr (Options::rotates) {
    using lane = rotated_t<T>;
    std::atomic<u32> result{0};
    if (source.rows == 0 || source.cols == 0) return 0;
    if (suits_columns(source)) {
      for_each_part(1, source.rows, source.cols, [&](i64 /*index*/, const tile& part) {
        const column_tile<const u8, u8> columns{source.at(part.top, part.left).bytes,
                                                bytes_of<T>(source.col_stride),
                                                nullptr,
                                                nullptr,
                                                part.rows,
                                                part.cols};
        raise_to(result, dispatch([&](auto set) {
                   return rotated_amax_of_columns<T, Scheme::block_size>(set, options.transform, columns);
                 }));
      });
      return bit_cast<float>(result.load());
    }
    const traffic hint = traffic::of(bytes_of<T>(source.rows * source.cols), 0);
    for_each_tile_in_order(
        source, shape_to_transform<Scheme, false>(source), [&](const tile& /*part*/, const tile& area) {
          const transformed_tile<T, Scheme::block_size, true> own(source, area, options.transform, hint);
          raise_to(result, dispatch([&](auto set) {
                     return finite_amax<lane>(set, own.values().start.bytes, area.rows * area.cols, traffic{});
                   }));
        });
    return cast<float>(from_bits<lane>(result.load()));
  } else {
    return matrix_amax(source);
  }
}

/// Element (row, col) has the row-major index `first_index + row * index_pitch + col`.
template <class T, class Scheme, class Recipe, class Options>
FP4_NOINLINE void quantize_transformed(const matrix_ref<const T>& source, const tensor_view<Scheme>& target,
                                       const scale_rule<Scheme, Recipe>& rule, const Options& options, i64 first_index,
                                       i64 index_pitch, traffic hint) noexcept {
  using code = element_t<Scheme>;
  using tile_type = transformed_tile<T, Scheme::block_size, Options::rotates>;
  using lane = tile_type::lane;
  constexpr int size = Scheme::block_size;
  const auto grid = target.grid();
  if (grid.padded_rows != source.rows || grid.padded_blocks != target.blocks_per_row()) clear_padding<Scheme>(target);
  for_each_tile_in_order(
      source, shape_to_transform<Scheme, Options::has_squares>(source), [&](const tile& part, const tile& own) {
        const block_tile<Scheme> area{own, false};
        const tile_type values(source, area, options.transform, hint);
        const auto own_codes = matrix_of<code>(target.qdata())
                                   .part(part)
                                   .claimed()
                                   .part({area.top - part.top, area.left - part.left, area.rows, area.cols});
        staged_tile<code, run_capacity> codes(own_codes, area.pitch(), area.is_run_in(own_codes));
        staged_scales<typename Scheme::scale_type, run_capacity / size> scales(grid, area.in_blocks(),
                                                                               area.in_blocks().cols);
        [[maybe_unused]] float maxima[Options::has_squares ? pad_to(run_capacity / size / size, 16) : 1];
        const bool one_run =
            !Options::has_squares && !is_seeded<decltype(options.rounding)> && area.is_run_in(values.values());
        for (i64 row = 0, at = 0; row < (one_run ? 1 : area.rows); ++row, at += area.pitch()) {
          if constexpr (Options::has_squares) {
            if (row % size == 0) std::memset(maxima, 0, sizeof maxima);
            for (i64 i = row; row % size == 0 && i < smaller(row + size, area.rows); ++i)
              dispatch(
                  [&](auto set) { raise_maxima<T, size>(set, values.values().at(i, 0).bytes, area.cols, maxima); });
          }
          dispatch([&](auto set) {
            quantize_run<lane>(set, rule, options.rounding, values.values().at(row, 0).bytes,
                               codes.bytes() + bytes_of<code>(at), scales.bytes() + at / size,
                               one_run ? area.count() : area.cols,
                               first_index + (area.top + row) * index_pitch + area.left,
                               Options::rotates ? traffic{} : hint, Options::has_squares ? maxima : nullptr);
          });
        }
        codes.commit();
        scales.commit();
      });
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
