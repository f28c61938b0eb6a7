// quantize, dequantize and copy of block-scaled tensors on the CPU.
//
// None allocates, and each writes nothing unless its status is ok.
#pragma once

#include "fp4/cpu/arrays.hpp"
#include "fp4/cpu/columns.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// The largest finite magnitude.
template <class T>
float tensor_amax(const view<T, 2>& matrix) noexcept {
  using lane = lane_t<format_of<T>>;
  if (matrix.empty()) return 0;
  const auto path = make_walk(matrix, matrix, false);
  const traffic hint = traffic::of(bytes_of<lane>(matrix.size()), 0);
  const int split = axis_to_split(path);
  std::atomic<u32> result{0};
  split_among_threads(path.axes[split].extent, 32, matrix.size(), ranges::independent, [&](i64 begin, i64 end) {
    const auto own = path.narrowed(split, begin, end);
    stage<> gathered;
    const axis inner = own.axes[0];
    const i64 piece = inner.step.source == 1 ? inner.extent : stage_capacity<lane>;
    u32 largest = 0;
    for (i64 row = 0; row < own.axes[1].extent; ++row) {
      for (i64 left = 0; left < inner.extent; left += piece) {
        auto run = start_of<const opaque_t<T>>(matrix) + (own.position(1, row) + inner.step * left).source;
        const i64 count = smaller(piece, inner.extent - left);
        if (inner.step.source != 1) {
          copy_plane(run, gathered.start<opaque_t<T>>(), {count, {inner.step.source, 1, 0}}, {});
          run.bytes = gathered.bytes;
        }
        largest =
            larger<u32>(largest, dispatch([&](auto set) { return finite_amax<lane>(set, run.bytes, count, hint); }));
      }
    }
    for (u32 seen = result.load(); seen < largest && !result.compare_exchange_weak(seen, largest);) {
    }
  });
  return cast<float>(from_bits<lane>(result.load()));
}

template <class T, class Scheme, class Recipe, class Rounding>
void quantize_matrix(const view<T, 2>& source, const scaled_view<Scheme, float4_e2m1fn, 2>& target,
                     scale_rule<Scheme, Recipe> rule, const Rounding& rounding, i64 first_index) noexcept {
  using lane = lane_t<format_of<T>>;
  if constexpr (is_seeded<Rounding>) rule = rule.for_stochastic_rounding();
  const traffic hint = traffic::of(bytes_of<lane>(source.size()), 0);
  clear_padding(target);
  if (has_column_blocks(source)) return quantize_transposed(source, target, rule, rounding, first_index, hint);
  for_each_tile<Scheme>(source, tiles_keep_apart(target.qdata()), is_seeded<Rounding>,
                        [&](const block_tile<Scheme>& tile) {
                          element_run<const lane> values(source, tile);
                          element_run<float4_e2m1fn> codes(target.qdata(), tile);
                          scale_run scales(target.grid(), tile);
                          const i64 index = first_index + tile.top * source.extent(1) + tile.left;
                          dispatch([&](auto set) {
                            quantize_run<lane>(set, rule, rounding, values.bytes(), codes.bytes(), scales.bytes(),
                                               tile.count(), index, values.is_direct() ? hint : traffic{});
                          });
                          codes.commit();
                          scales.commit();
                        });
}

template <class Recipe, bool FindsScale, class T, class Scheme, int Rank, class Rounding>
FP4_INLINE void quantize_matrices(const view<const T, Rank>& source,
                                  const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  const Rounding& rounding) noexcept {
  using rule = scale_rule<Scheme, Recipe>;
  if (source.empty() && !Scheme::has_tensor_scale) return;
  [[maybe_unused]] const default_fpu_modes modes;
  for (i64 i = 0; i < target.matrix_count(); ++i) {
    const view<const T, 2>& matrix = matrix_of(source, i);
    if constexpr (!Scheme::has_tensor_scale) {
      quantize_matrix(matrix, matrix_of(target, i), rule{}, rounding, i * matrix.size());
    } else {
      const rule chosen = FindsScale ? rule::from_amax(tensor_amax(matrix)) : rule(target.tensor_scales()[i]);
      if constexpr (FindsScale) target.tensor_scales()[i] = chosen.stored;
      quantize_matrix(matrix, matrix_of(target, i), chosen, rounding, i * matrix.size());
    }
  }
}

template <class Scheme, class T>
void dequantize_matrix(const scaled_view<Scheme, const float4_e2m1fn, 2>& source, const view<T, 2>& target) noexcept {
  using lane = lane_t<format_of<T>>;
  const traffic hint = traffic::of(target.size() / 2, bytes_of<lane>(target.size()));
  if (has_column_blocks(target)) return dequantize_transposed(source, target, hint);
  const tensor_scale global = source.tensor_scale();
  for_each_tile<Scheme>(target, true, false, [&](const block_tile<Scheme>& tile) {
    element_run<const float4_e2m1fn> codes(source.qdata(), tile);
    scale_run scales(source.grid(), tile);
    element_run<lane> values(target, tile);
    dispatch([&](auto set) {
      dequantize_run<lane, Scheme>(set, codes.bytes(), scales.bytes(), global, values.bytes(), tile.count(),
                                   {hint.prefetch, hint.stream && values.is_direct()});
    });
    values.commit();
  });
}

template <class Scheme>
void copy_scales(const scaled_view<Scheme, const float4_e2m1fn, 2>& source,
                 const scaled_view<Scheme, float4_e2m1fn, 2>& target) noexcept {
  clear_padding(target);
  for_each_tile<Scheme>(source.qdata(), true, false, [&](const block_tile<Scheme>& tile) {
    scale_run scales(source.grid(), tile);
    move_tile_scales<true>(target.grid(), tile, scales.bytes());
  });
}

}  // namespace
}  // namespace detail

/// Quantizes float, half or bfloat16. For NVFP4 it first finds each matrix's tensor scale, from the largest finite
/// magnitude, and stores it. It writes the padding of swizzled scales too. `rounding` may be a `stochastic_seed`.
///
/// A block with NaN or infinity gets a NaN scale and codes 0, and harms no other block.
template <class T, class Scheme, int Rank, class Recipe = recipe::standard_t, class Rounding = to_nearest_t>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       Recipe /*recipe*/ = {}, Rounding rounding = {}) noexcept {
  if (const status checked = detail::check_quantize<Rounding>(source, target, true); !checked.ok()) return checked;
  detail::quantize_matrices<Recipe, true, detail::remove_const_t<T>, Scheme, Rank>(source, target, rounding);
  return {};
}

/// Only finds and stores the tensor scales, so that shards can then be written with `quantize_with_scale`.
template <class T, class Scheme, int Rank>
static status find_tensor_scale(const view<T, Rank>& source,
                                const scaled_view<Scheme, float4_e2m1fn, Rank>& target) noexcept {
  if (const status checked = detail::check_quantize<to_nearest_t>(source, target, true); !checked.ok()) return checked;
  [[maybe_unused]] const detail::default_fpu_modes modes;
  const view<const T, Rank> values = source;
  for (index_t i = 0; i < target.tensor_scales().size(); ++i)
    target.tensor_scales()[i] = tensor_scale::from_amax(detail::tensor_amax(detail::matrix_of(values, i)));
  return {};
}

/// As `quantize`, but it reads the tensor scale, such as a calibrated one. Values beyond its range saturate.
template <class T, class Scheme, int Rank, class Recipe = recipe::standard_t, class Rounding = to_nearest_t>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  Recipe /*recipe*/ = {}, Rounding rounding = {}) noexcept {
  const status checked = detail::first_failure(detail::check_quantize<Rounding>(source, target, false),
                                               detail::check_tensor_scales(target.tensor_scales()));
  if (checked.ok())
    detail::quantize_matrices<Recipe, false, detail::remove_const_t<T>, Scheme, Rank>(source, target, rounding);
  return checked;
}

/// Either, stochastically and by the standard recipe.
template <class T, class Scheme, int Rank>
static status quantize(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                       stochastic_seed seed) noexcept {
  return quantize(source, target, recipe::standard, seed);
}

template <class T, class Scheme, int Rank>
static status quantize_with_scale(const view<T, Rank>& source, const scaled_view<Scheme, float4_e2m1fn, Rank>& target,
                                  stochastic_seed seed) noexcept {
  return quantize_with_scale(source, target, recipe::standard, seed);
}

/// Writes the values as float, half or bfloat16.
template <class Scheme, class Element, class T, int Rank>
static status dequantize(const scaled_view<Scheme, Element, Rank>& source, const view<T, Rank>& target) noexcept {
  const status checked = detail::first_failure(detail::check_dequantize(source, target),
                                               detail::check_tensor_scales(source.tensor_scales()));
  if (!checked.ok() || target.empty()) return checked;
  [[maybe_unused]] const detail::default_fpu_modes modes;
  for (index_t i = 0; i < source.matrix_count(); ++i)
    detail::dequantize_matrix<Scheme>(detail::matrix_of(source, i), detail::matrix_of(target, i));
  return {};
}

/// Copies codes, block scales and tensor scales. The scale layouts may differ; to convert only the layout, give both
/// views the same `qdata`.
template <class Scheme, class Element, int Rank>
static status copy(const scaled_view<Scheme, Element, Rank>& source,
                   const scaled_view<Scheme, float4_e2m1fn, Rank>& target) noexcept {
  const status checked = detail::first_failure(detail::check_scaled_copy(source, target),
                                               detail::check_tensor_scales(source.tensor_scales()));
  if (!checked.ok()) return checked;
  for (index_t i = 0; !source.qdata().empty() && i < source.matrix_count(); ++i)
    detail::copy_scales<Scheme>(detail::matrix_of(source, i), detail::matrix_of(target, i));
  return detail::first_failure(
      detail::is_in_place(source.tensor_scales(), target.tensor_scales())
          ? status{}
          : copy(source.tensor_scales(), target.tensor_scales()),
      detail::is_in_place(source.qdata(), target.qdata()) ? status{} : copy(source.qdata(), target.qdata()));
}

FP4_END_NAMESPACE
