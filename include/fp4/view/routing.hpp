// How vectors are assigned to the experts of a stack. The indices lie where the operands do, so on a GPU the host never
// reads them.
#pragma once

#include "fp4/view/view.hpp"

namespace FP4_NAMESPACE {

/// An option of `matvec`: for each vector, the index of its matrix in the stack. It has the shape of the batch.
template <class Index, int Rank>
struct routing {
  view<Index, Rank> experts;
};

template <class Index, int Rank>
routing(view<Index, Rank>) -> routing<Index, Rank>;

namespace detail {

/// A matrix of 32-bit or 64-bit indices. One type serves both, so that they share their kernels.
class index_matrix {
 public:
  FP4_INLINE constexpr index_matrix() noexcept = default;

  template <class Index>
  FP4_HOST_DEVICE explicit index_matrix(const view<Index, 2>& indices) noexcept
      : words_(start_of<const u8>(indices).bytes, {indices.extent(0), indices.extent(1), size_of<Index>},
               {indices.stride(0) * size_of<Index>, indices.stride(1) * size_of<Index>, 1}) {
    static_assert(integer<remove_const_t<Index>> && sizeof(Index) >= 4,
                  "indices and offsets are integers of 32 or 64 bits");
  }

  [[nodiscard]] FP4_HOST_DEVICE constexpr const view<const u8, 3>& bytes() const noexcept { return words_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr i64 cols() const noexcept { return words_.extent(1); }

  [[nodiscard]] FP4_HOST_DEVICE i64 operator()(i64 row, i64 col) const noexcept {
    const u8* const at = &words_(row, col, 0);
    return words_.extent(2) == 4 ? load_aligned<vec<i32, 1>>(at)[0] : bit_cast<i64>(load_aligned<vec<u32, 2>>(at));
  }

 private:
  view<const u8, 3> words_;
};

/// The vectors of a routed product, numbered in row-major order.
template <class In, class Out>
struct routed_batch {
  /// The vectors that are searched at once for those of an expert. A limit keeps the time linear.
  static constexpr int window = 1024;

  view<const In, 3> in;
  view<Out, 3> out;
  index_matrix experts;

  template <class Given, class Index, int Rank>
  FP4_HOST_DEVICE routed_batch(const view<Given, Rank>& vectors, const view<Out, Rank>& results,
                               const routing<Index, Rank - 1>& route) noexcept
      : in(reinterpret_cast<const In*>(vectors.const_data_ptr()), with_rank<3>(vectors).extents(),
           with_rank<3>(vectors).strides()),
        out(with_rank<3>(results)),
        experts(with_rank<2>(route.experts)) {}

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE i64 size() const noexcept { return out.extent(0) * out.extent(1); }
  [[nodiscard]] FP4_HOST_DEVICE i64 expert_of(i64 vector) const noexcept { return experts(vector / out.extent(1), vector % out.extent(1)); }
  /// Where a vector starts in `in` or `out`.
  template <class T>
  [[nodiscard]] FP4_HOST_DEVICE static i64 offset_of(i64 vector, const view<T, 3>& side) noexcept { return vector / side.extent(1) * side.stride(0) + vector % side.extent(1) * side.stride(1); }
  // clang-format on
};

}  // namespace detail
}  // namespace FP4_NAMESPACE
