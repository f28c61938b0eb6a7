// Rows that are grouped by expert, each group with its own tensor scale and its own padded block scales.
#pragma once

#include "fp4/view/routing.hpp"
#include "fp4/view/scaled_view.hpp"

namespace FP4_NAMESPACE {

/// A size of scale buffer that is enough however the rows fall into groups.
template <class Scheme>
[[nodiscard]] FP4_HOST_DEVICE constexpr index_t grouped_scale_count(index_t rows, index_t cols, index_t groups,
                                                                    scale_layout layout) noexcept {
  const int tile_rows = detail::tile_of(layout).rows();
  const index_t most = rows + detail::smaller(detail::larger<index_t>(groups, 1), rows) * (tile_rows - 1);
  return scale_count<Scheme>(most & -tile_rows, cols, layout);
}

/// The rows from `begin` up to `end`.
struct row_range {
  index_t begin;
  index_t end;

  FP4_HOST_DEVICE constexpr status validity(index_t rows) const noexcept {
    return detail::describe(lies_within(rows) ? detail::fault::none : detail::fault::bad_offsets);
  }
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool lies_within(index_t rows) const noexcept {
    return begin >= 0 && begin <= end && end <= rows;
  }
};

/// A target of `quantize`. Group i has the rows from `offsets[i]` up to `offsets[i + 1]`, and may be empty. Its scales
/// are those of a matrix of its own, and follow those of the group before it. All of it lies on the host, or all on the
/// device, the offsets too.
///
/// Bad arguments give an empty view, as for `view`.
template <class Scheme>
class grouped_view {
  using matrix_type = tensor_view<Scheme>;

 public:
  using scheme = Scheme;
  using scale_type = Scheme::scale_type;

  /// `scales` has at least `grouped_scale_count` elements, `globals` one for each group, and `offsets` one more.
  template <class Offset>
  FP4_HOST_DEVICE grouped_view(const view<typename Scheme::element_type, 2>& qdata, const view<scale_type, 1>& scales,
                               const view<tensor_scale, 1>& globals, const view<Offset, 1>& offsets,
                               scale_layout layout = scale_layout::row_major) noexcept
      : grouped_view(offsets, qdata, scales, globals, layout) {
    matrix_type::template check_arguments<true>();
  }

  template <class Offset>
  FP4_HOST_DEVICE grouped_view(const view<typename Scheme::element_type, 2>& qdata, const view<scale_type, 1>& scales,
                               const view<Offset, 1>& offsets, scale_layout layout = scale_layout::row_major) noexcept
      : grouped_view(offsets, qdata, scales, {}, layout) {
    matrix_type::template check_arguments<false>();
  }

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE static constexpr int rank() noexcept { return 2; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<2> extents() const noexcept { return all_.extents(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t rows() const noexcept { return all_.rows(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t cols() const noexcept { return all_.cols(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t group_count() const noexcept { return group_count_; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr scale_layout layout() const noexcept { return all_.layout(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr auto qdata() const noexcept { return all_.qdata(); }
  /// The first `grouped_scale_count` elements of the buffer.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<scale_type, 1> scales() const noexcept { return {all_.grid_.data, {scale_count_}}; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<tensor_scale, 1> tensor_scales() const noexcept { return {all_.global_, {Scheme::has_tensor_scale ? group_count_ : 0}}; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<const detail::u8, 3> offset_bytes() const noexcept { return offsets_.bytes(); }
  FP4_HOST_DEVICE constexpr status validity() const noexcept { return validity_; }
  /// Read where the offsets lie, and not checked.
  [[nodiscard]] FP4_HOST_DEVICE row_range rows_of(index_t group) const noexcept { return {offsets_(0, group), offsets_(0, group + 1)}; }
  // clang-format on

  /// One group as a matrix. It reads and checks all offsets up to the group's, where they lie.
  [[nodiscard]] FP4_HOST_DEVICE matrix_type group(index_t index) const noexcept {
    if (index < 0 || index >= group_count_) return all_.template failed<2>(detail::fault::bad_index);
    for (index_t i = 0, padded_top = 0;; ++i) {
      const row_range own = rows_of(i);
      if (!own.lies_within(rows())) return all_.template failed<2>(detail::fault::bad_offsets);
      if (i == index) return group_at(index, own, padded_top);
      padded_top += padded_rows(own.end - own.begin, layout());
    }
  }

  /// The same with no checks, for a caller that knows its rows, and the padded rows of all groups before it.
  [[nodiscard]] FP4_HOST_DEVICE constexpr matrix_type group_at(index_t index, row_range own,
                                                               index_t padded_top) const noexcept {
    matrix_type result = all_;
    result.qdata_ = all_.qdata_.slice(0, own.begin, own.end);
    result.grid_.data += padded_top * all_.grid_.padded_blocks;
    result.grid_.padded_rows = padded_rows(own.end - own.begin, layout());
    result.scales_per_matrix_ = result.grid_.padded_rows * all_.grid_.padded_blocks;
    if constexpr (Scheme::has_tensor_scale) result.global_ += index;
    return result;
  }

 private:
  template <class Offset>
  FP4_HOST_DEVICE grouped_view(const view<Offset, 1>& offsets, const view<typename Scheme::element_type, 2>& qdata,
                               const view<scale_type, 1>& scales, const view<tensor_scale, 1>& globals,
                               scale_layout layout) noexcept {
    using namespace detail;
    const index_t groups = offsets.size() - 1;
    const index_t needed =
        grouped_scale_count<Scheme>(qdata.empty() ? 0 : qdata.extent(0), qdata.extent(1), groups, layout);
    validity_ =
        first_failure(qdata.validity(), scales.validity(), globals.validity(), offsets.validity(),
                      is_known(layout) ? status{} : describe(fault::bad_layout),
                      require(groups >= 1, "there must be an offset for each group, and one for the end of the last"),
                      require(!Scheme::has_tensor_scale || (globals.size() == groups && globals.is_contiguous()),
                              "the scheme needs a contiguous view of one tensor scale for each group"),
                      require(scales.size() >= needed && scales.is_contiguous(),
                              "groups need a contiguous buffer of at least fp4::grouped_scale_count scales"));
    if (!validity_.ok()) return;
    all_ = {qdata, scales.slice(0, 0, scale_count<Scheme>(qdata.extent(0), qdata.extent(1), layout)), layout,
            globals.slice(0, 0, Scheme::has_tensor_scale ? 1 : 0)};
    offsets_ = index_matrix(offsets.unsqueeze());
    group_count_ = groups;
    scale_count_ = needed;
  }

  matrix_type all_;  ///< As if all rows were one group.
  detail::index_matrix offsets_;
  index_t group_count_ = 0;
  index_t scale_count_ = 0;
  status validity_;
};

}  // namespace FP4_NAMESPACE
