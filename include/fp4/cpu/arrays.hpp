// convert, copy, fill, trunc and comparison of arrays on the CPU.
//
// None allocates. Each writes nothing unless its status is ok, and never changes a nibble outside its target, even
// while another thread writes that nibble.
#pragma once

#include "fp4/cpu/parallel.hpp"
#include "fp4/cpu/planes.hpp"

FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// Below this many elements an operation neither splits nor minds the caches.
inline constexpr i64 small_count = 1 << 17;

/// The axis to split among threads: the outermost that is long enough, or else the longest.
template <int Capacity>
int axis_to_split(const walk<Capacity>& path) noexcept {
  int best = 0;
  for (int d = 1; d < path.rank; ++d)
    best = path.axes[d].extent >= smaller<i64>(path.axes[best].extent, 1024) ? d : best;
  return best;
}

template <class Op, class From, class To, int Rank>
FP4_NOINLINE void apply_to_walk(const Op& op, const view<From, Rank>& source, const view<To, Rank>& target) noexcept {
  using from = Op::from;
  using to = Op::to;
  auto path = make_walk(source, target, Op::needs_index);
  if (!path.has_runs()) path.arrange_transpose();
  const i64 count = target.size();
  const traffic hint = traffic::of(bytes_of<from>(count), bytes_of<to>(count));

  const int split = axis_to_split(path);
  const i64 extent = path.axes[split].extent;
  const i64 shareable = is_packed<to> && !is_nested(target) ? 0 : count;  // else any two ranges could share a byte
  split_among_threads(extent, extent >= 4096 ? 128 : 2, shareable,
                      is_packed<to> ? ranges::share_bytes : ranges::independent, [&](i64 begin, i64 end) {
                        const auto own = path.narrowed(split, begin, end);
                        for (i64 plane = 0; plane < own.count_from(2); ++plane) {
                          const offsets at = own.position(2, plane);
                          apply_to_plane(op, start_of<const from>(source) + at.source, start_of<to>(target) + at.target,
                                         own.axes[0], own.axes[1], at.index, hint);
                        }
                        if (hint.stream) finish_streaming();
                      });
}

template <class Op, class From, class To, int Rank>
FP4_INLINE status apply(status checked, const Op& op, const view<From, Rank>& source,
                        const view<To, Rank>& target) noexcept {
  if (!checked.ok() || target.empty()) return checked;
  // Only stochastic rounding does float arithmetic that could round or trap.
  [[maybe_unused]] const conditional_t<Op::needs_index, default_fpu_modes, int> modes{};
  if (target.size() < small_count && source.is_contiguous() && target.is_contiguous()) {
    auto first = start_of<typename Op::to>(target);
    first.shares_bytes = true;  // a run has half bytes only at its ends, so this costs less than finding out
    apply_to_run(op, start_of<const typename Op::from>(source), first, target.size(), {0, 1}, {});
  } else {
    apply_to_walk(op, source, target);
  }
  return {};
}

/// Compares a tile at a time, where it lies if both sides have whole bytes there, and else on the stack.
template <bool ByValue>
bool planes_differ(place<const float4_e2m1fn> a, place<const float4_e2m1fn> b, axis inner, axis outer) noexcept {
  using code = float4_e2m1fn;
  stage<8192> staged[2];
  const bool has_runs = inner.step.source == 1 && inner.step.target == 1;
  const i64 tile_rows = has_runs && inner.extent >= tile_side<code> ? 1 : smaller(outer.extent, tile_side<code>);
  const i64 tile_cols = stage_capacity<code, 8192> / tile_rows & ~i64{127};
  for (i64 top = 0; top < outer.extent; top += tile_rows) {
    for (i64 left = 0; left < inner.extent; left += tile_cols) {
      const offsets corner = outer.step * top + inner.step * left;
      const i64 rows = smaller(tile_rows, outer.extent - top);
      const i64 cols = smaller(tile_cols, inner.extent - left);
      const i64 byte_count = (rows * cols + 1) / 2;
      const auto gather = [&](place<const code> from, i64 step, i64 pitch, stage<8192>& to) -> const u8* {
        if (rows == 1 && step == 1 && cols % 2 == 0 && !from.is_mid_byte()) return from.bytes;
        to.bytes[byte_count - 1] = 0;
        copy_plane(from, to.start<code>(), {cols, {step, 1, 0}}, {rows, {pitch, cols, 0}});
        return to.bytes;
      };
      const u8* x = gather(a + corner.source, inner.step.source, outer.step.source, staged[0]);
      const u8* y = gather(b + corner.target, inner.step.target, outer.step.target, staged[1]);
      if (dispatch([&](auto set) { return runs_differ<ByValue>(set, x, y, byte_count); })) return true;
    }
  }
  return false;
}

template <bool ByValue, class A, class B, int Rank>
comparison compare(const view<A, Rank>& a, const view<B, Rank>& b) noexcept {
  static_assert(is_packed<A> && is_packed<B>, "this compares views of float4_e2m1fn");
  const status checked = check_same_shape(a, b);
  if (!checked.ok() || a.empty()) return {checked, true};
  auto path = make_walk(a, b, false);
  if (!path.has_runs()) path.arrange_transpose();
  std::atomic<bool> differ{false};
  const int split = axis_to_split(path);
  split_among_threads(path.axes[split].extent, 2, a.size(), ranges::independent, [&](i64 begin, i64 end) {
    const auto own = path.narrowed(split, begin, end);
    for (i64 plane = 0; plane < own.count_from(2) && !differ.load(std::memory_order_relaxed); ++plane) {
      const offsets at = own.position(2, plane);
      if (planes_differ<ByValue>(start_of<const float4_e2m1fn>(a) + at.source,
                                 start_of<const float4_e2m1fn>(b) + at.target, own.axes[0], own.axes[1])) {
        differ.store(true, std::memory_order_relaxed);
      }
    }
  });
  return {checked, !differ.load(std::memory_order_relaxed)};
}

}  // namespace
}  // namespace detail

/// Converts between FP4 and double, float, half, bfloat16, e4m3 or e5m2, as `cast` does. A view of `std::uint8_t` holds
/// one code per byte. `rounding` may be a `stochastic_seed`.
template <class From, class To, int Rank, class Rounding = to_nearest_t>
static status convert(const view<From, Rank>& source, const view<To, Rank>& target, Rounding rounding = {}) noexcept {
  return detail::apply(detail::check_elementwise(source, target), detail::make_convert_op<To, From>(rounding), source,
                       target);
}

/// Copies the bits of each element. With suitable views that makes an array contiguous, transposes or concatenates.
template <class From, class To, int Rank>
static status copy(const view<From, Rank>& source, const view<To, Rank>& target) noexcept {
  return detail::apply(detail::check_elementwise(source, target), detail::make_copy_op<To, From>(), source, target);
}

template <class T, int Rank>
static status fill(const view<T, Rank>& target, typename view<T, Rank>::value_type value) noexcept {
  return detail::apply(detail::check_target(target), detail::make_fill_op(value), target, target);
}

/// Drops the fraction of each FP4 element. The target may be the source itself.
template <class From, int Rank>
static status trunc(const view<From, Rank>& source, const view<float4_e2m1fn, Rank>& target) noexcept {
  static_assert(detail::is_packed<From>, "this trunc takes views of float4_e2m1fn");
  return detail::apply(detail::check_elementwise_or_in_place(source, target), detail::trunc_op{}, source, target);
}

/// Whether two FP4 arrays have equal values, so that -0 equals 0.
template <class A, class B, int Rank>
static comparison equal(const view<A, Rank>& a, const view<B, Rank>& b) noexcept {
  return detail::compare<true>(a, b);
}

/// Whether two FP4 arrays have the same codes.
template <class A, class B, int Rank>
static comparison same_bits(const view<A, Rank>& a, const view<B, Rank>& b) noexcept {
  return detail::compare<false>(a, b);
}

FP4_END_NAMESPACE
