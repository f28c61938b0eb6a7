// Views of block-scaled tensors.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/view/matrix.hpp"
#include "fp4/view/scale_layout.hpp"

namespace FP4_NAMESPACE {

template <class Scheme>
class grouped_view;

namespace detail {
struct stack_of_rows;
}

/// Where the tensor scales of a tensor lie: a view with one for each matrix, or for a lone matrix also a
/// pointer.
template <class Scale, int Rank>
struct tensor_scales_at {
  view<Scale, 1> scales;

  template <class Given>
  FP4_HOST_DEVICE constexpr tensor_scales_at(const view<Given, 1>& given) noexcept : scales(given) {}
  FP4_HOST_DEVICE constexpr tensor_scales_at(Scale* first, const dims<1>& count) noexcept : scales(first, count) {}
  FP4_HOST_DEVICE constexpr tensor_scales_at(Scale* one) noexcept
    requires(Rank == 2)
      : scales(one, {1}) {}
  tensor_scales_at(Scale*)
    requires(Rank != 2)
  = delete;  // a stack needs to know how many there are: {pointer, {count}}
};

/// A matrix (`Rank` 2) or a stack of matrices (`Rank` 3), in memory that someone else owns: codes, block scales, and
/// a tensor scale for each matrix if the scheme has one. All three lie on the host, or all on the device.
///
/// `Element` is the scheme's element type, const for read-only memory. Bad arguments give an empty view, as for `view`.
template <class Scheme, class Element, int Rank>
class scaled_view {
  static_assert(Rank == 2 || Rank == 3, "a block-scaled tensor is a matrix or a stack of them; reshape the view");
  static_assert(detail::check_scheme<Scheme>());
  static_assert(detail::is_same<const Element, const typename Scheme::element_type>,
                "the codes are not of the scheme's element type");

 public:
  using scheme = Scheme;
  using scale_type = detail::const_like<Element, typename Scheme::scale_type>;
  using tensor_scale_type = detail::const_like<Element, fp4::tensor_scale>;

  FP4_INLINE constexpr scaled_view() noexcept = default;

  /// With tensor scales. `scales` has `scale_count` elements for each matrix, and `globals` a tensor scale for each.
  FP4_HOST_DEVICE constexpr scaled_view(const view<Element, Rank>& qdata, const view<scale_type, 1>& scales,
                                        const tensor_scales_at<tensor_scale_type, Rank>& globals,
                                        scale_layout layout = scale_layout::row_major) noexcept
      : scaled_view(qdata, scales, layout, globals.scales) {
    check_arguments<true>();
  }

  /// For a scheme without them.
  FP4_HOST_DEVICE constexpr scaled_view(const view<Element, Rank>& qdata, const view<scale_type, 1>& scales,
                                        scale_layout layout = scale_layout::row_major) noexcept
      : scaled_view(qdata, scales, layout, view<tensor_scale_type, 1>{}) {
    check_arguments<false>();
  }

  /// The same with the scales in the shape in which they are stored. Row-major ones may have any strides. They have a
  /// row for each row of codes; or are padded to multiples of 128 by 4 as TransformerEngine's are, and that padding is
  /// neither read nor written; or have a row for each `block_size` rows, and then cannot be written.
  FP4_HOST_DEVICE constexpr scaled_view(const view<Element, Rank>& qdata, const view<scale_type, Rank>& scales,
                                        const tensor_scales_at<tensor_scale_type, Rank>& globals,
                                        scale_layout layout = scale_layout::row_major) noexcept
      : scaled_view(qdata, scales, layout, globals.scales) {
    check_arguments<true>();
  }

  FP4_HOST_DEVICE constexpr scaled_view(const view<Element, Rank>& qdata, const view<scale_type, Rank>& scales,
                                        scale_layout layout = scale_layout::row_major) noexcept
      : scaled_view(qdata, scales, layout, view<tensor_scale_type, 1>{}) {
    check_arguments<false>();
  }

  /// A mutable view serves as a const one.
  template <detail::mutable_form_of<Element> Mutable>
  FP4_HOST_DEVICE constexpr scaled_view(const scaled_view<Scheme, Mutable, Rank>& other) noexcept
      : scaled_view(other.template with_qdata<Element, Rank>(other.qdata_)) {}

  // clang-format off
  [[nodiscard]] FP4_HOST_DEVICE static constexpr int rank() noexcept { return Rank; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr dims<Rank> extents() const noexcept { return qdata_.extents(); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t extent(int dimension) const noexcept { return qdata_.extent(dimension); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t matrix_count() const noexcept { return Rank == 3 ? extent(0) : 1; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t rows() const noexcept { return extent(Rank - 2); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t cols() const noexcept { return extent(Rank - 1); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr index_t blocks_per_row() const noexcept { return block_count<Scheme>(cols()); }
  [[nodiscard]] FP4_HOST_DEVICE constexpr scale_layout layout() const noexcept { return grid_.layout; }
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<Element, Rank> qdata() const noexcept { return qdata_; }
  /// One for each matrix, or none if the scheme has none.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<tensor_scale_type, 1> tensor_scales() const noexcept { return view<tensor_scale_type, 1>::unchecked(global_, {Scheme::has_tensor_scale && global_ != nullptr ? matrix_count() : 0}, {1}); }
  /// Whether it has only some rows or columns of a matrix, and so shares that one's tensor scale.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool is_window() const noexcept { return is_window_; }
  /// Whether it has one block scale for each square of elements.
  [[nodiscard]] FP4_HOST_DEVICE constexpr bool rows_share_scales() const noexcept { return grid_.sharing_bits != 0; }
  FP4_HOST_DEVICE constexpr status validity() const noexcept { return qdata_.validity(); }
  // clang-format on

  /// The buffer in which the scales lie, or a failed view if they are strided. For a shard it has those of the rest of
  /// the matrix too.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<scale_type, 1> shared_scales() const noexcept {
    if (scales_per_matrix_ < 0 || (matrix_count() > 1 && matrix_stride_ != scales_per_matrix_)) return no_buffer();
    return view<scale_type, 1>::unchecked(grid_.data, {matrix_count() * scales_per_matrix_}, {1});
  }

  /// The block scales as a buffer that makes this tensor again beside `qdata()`. Of shards, only one of whole rows has
  /// that, and of tiled scales only one of whole tiles; any other gives a failed view, as strided scales do.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<scale_type, 1> scales() const noexcept {
    if (!is_window_) return shared_scales();
    const bool stands_alone = matrix_count() == 1 && scales_per_matrix_ >= 0 && grid_.pitch == blocks_per_row() &&
                              grid_.first_block == 0 && grid_.first_row == padded_rows(grid_.first_row, layout()) &&
                              grid_.padded_rows == padded_rows(rows(), layout());
    if (!stands_alone) return no_buffer();
    return {grid_.data + grid_.first_row * grid_.padded_blocks, {grid_.padded_rows * grid_.padded_blocks}};
  }

  /// The block scales with their strides. Row-major ones are exactly this tensor's. Tiled ones are a single row for
  /// each matrix, which is its whole buffer.
  [[nodiscard]] FP4_HOST_DEVICE constexpr view<scale_type, Rank> strided_scales() const noexcept {
    if (qdata_.empty()) return {};
    const bool tiled = detail::tile_of(layout()).is_padded();
    const int bits = grid_.sharing_bits;
    dims<Rank> counts{};
    dims<Rank> strides{};
    counts[0] = matrix_count();
    strides[0] = matrix_stride_;
    counts[Rank - 2] = tiled ? 1 : ((grid_.first_row + rows() - 1) >> bits) - (grid_.first_row >> bits) + 1;
    strides[Rank - 2] = grid_.pitch;
    counts[Rank - 1] = tiled ? scales_per_matrix_ : blocks_per_row();
    strides[Rank - 1] = grid_.block_stride;
    return view<scale_type, Rank>::unchecked(tiled ? grid_.data : &grid_(0, 0), counts, strides);
  }

  /// The block scales of a matrix: `grid()(row, block)`.
  [[nodiscard]] FP4_HOST_DEVICE constexpr scale_grid<scale_type> grid() const noexcept {
    static_assert(Rank == 2, "choose a matrix of the stack first, with []");
    return grid_;
  }

  /// The tensor scale of a matrix, read where it lies. It is 1 if the scheme has none, and not set for a view that
  /// failed.
  [[nodiscard]] FP4_HOST_DEVICE constexpr fp4::tensor_scale tensor_scale() const noexcept {
    static_assert(Rank == 2, "choose a matrix of the stack first, with []");
    if constexpr (!Scheme::has_tensor_scale) return detail::unit_tensor_scale();
    return global_ != nullptr ? *global_ : fp4::tensor_scale{};
  }

  /// One block of a matrix, at any alignment. The lanes that a short last block lacks are zero.
  [[nodiscard]] FP4_HOST_DEVICE block<Scheme> load_block(index_t row, index_t index) const noexcept {
    const auto codes = codes_of_block(row, index).template as<const Element>();
    block<Scheme> result{{}, grid()(row, index)};
    if (codes.rows_start_on_bytes() && codes.cols == Scheme::block_size) {
      result.codes = load<decltype(result.codes)>(codes.start.bytes);
      return result;
    }
    FP4_UNROLL
    for (int lane = 0; lane < Scheme::block_size; ++lane) {
      if (lane < codes.cols) result.codes.set(lane, codes.at(0, lane).read());
    }
    return result;
  }

  /// Writes one block of a matrix, at any alignment, while other threads may write other blocks. Where FP4 rows do not
  /// start on bytes, blocks share bytes, and those are written as `atomic_store` does.
  FP4_HOST_DEVICE void store_block(index_t row, index_t index, const block<Scheme>& value) const noexcept
    requires(!detail::is_const<Element>)
  {
    const auto codes = codes_of_block(row, index).claimed();
    grid()(row, index) = value.scale;
    if (codes.rows_start_on_bytes() && codes.cols == Scheme::block_size) return store(codes.start.bytes, value.codes);
    const bool blocks_share_bytes = qdata_.stride(1) != 1 || qdata_.offset() != 0 || qdata_.stride(0) % 2 != 0;
    FP4_UNROLL
    for (int lane = 0; lane < Scheme::block_size; ++lane) {
      const auto at = codes.at(0, lane);
      if (lane < codes.cols) at.write(value.codes[lane], blocks_share_bytes && !codes.owned.has(at.bytes));
    }
  }

  /// Zeroes this caller's share of the padding of tiled scales. In a kernel, every thread calls it with its own number
  /// below `callers`; nothing else is written, so no barrier is needed.
  FP4_HOST_DEVICE void zero_padding(index_t caller = 0, index_t callers = 1) const noexcept {
    using detail::period_rows;
    using detail::scale_group;
    const scale_grid<scale_type> own = grid();  // a copy, which the stores cannot alias
    const index_t spare_blocks = own.padded_blocks - blocks_per_row();
    for (index_t row = caller; spare_blocks != 0 && row < rows(); row += callers)
      store_partial(&own(row, blocks_per_row()), vec<typename Scheme::scale_type, scale_group>{}, spare_blocks);
    const index_t spare_rows = own.padded_rows - rows();
    const index_t lead = own.first_block % scale_group;
    const index_t groups = spare_rows != 0 ? detail::divide_up(lead + own.padded_blocks, scale_group) : 0;
    for (index_t i = caller; i < period_rows * groups; i += callers) {
      const index_t start = i / period_rows * scale_group - lead;
      const auto first = detail::larger<index_t>(start, 0);
      if (i % period_rows < spare_rows) {
        store_partial(&own(rows() + i % period_rows, first), vec<typename Scheme::scale_type, scale_group>{},
                      detail::smaller(start + scale_group, own.padded_blocks) - first);
      }
    }
  }

  /// Some matrices, rows or columns, as for a tensor-parallel shard. Columns are cut only between blocks.
  [[nodiscard]] FP4_HOST_DEVICE constexpr scaled_view slice(int dimension, index_t begin, index_t end) const noexcept {
    scaled_view result = with_qdata<Element, Rank>(qdata_.slice(dimension, begin, end));
    if (!result.validity().ok()) return failed<Rank>(result.qdata_.fault_);
    const bool to_the_edge = end == extent(dimension);
    if (dimension == Rank - 1) {
      if (begin % Scheme::block_size != 0 || (end % Scheme::block_size != 0 && !to_the_edge))
        return failed<Rank>(detail::fault::split_block);
      result.grid_.first_block += begin / Scheme::block_size;
      result.grid_.padded_blocks =
          (to_the_edge ? grid_.padded_blocks : end / Scheme::block_size) - begin / Scheme::block_size;
    } else if (dimension == Rank - 2) {
      result.grid_.first_row += begin;
      result.grid_.padded_rows = (to_the_edge ? grid_.padded_rows : end) - begin;
    } else {
      result.skip_matrices(begin);
      return result;
    }
    result.is_window_ |= begin != 0 || !to_the_edge;
    return result;
  }

  /// One matrix of a stack.
  [[nodiscard]] FP4_HOST_DEVICE constexpr scaled_view<Scheme, Element, 2> operator[](index_t matrix) const noexcept {
    static_assert(Rank == 3, "only a stack has matrices to choose from; use slice or load_block");
    auto result = with_qdata<Element, 2>(qdata_.select(0, matrix));
    if (result.qdata_.fault_ != detail::fault::none) return failed<2>(result.qdata_.fault_);
    result.skip_matrices(matrix);
    return result;
  }

  /// A matrix as a stack of one, and a stack as it is.
  [[nodiscard]] FP4_HOST_DEVICE constexpr scaled_view<Scheme, Element, 3> as_stack() const noexcept {
    if constexpr (Rank == 3) {
      return *this;
    } else {
      return with_qdata<Element, 3>(qdata_.unsqueeze());
    }
  }

 private:
  template <class, class, int>
  friend class scaled_view;
  friend class grouped_view<Scheme>;
  friend struct detail::stack_of_rows;

  FP4_HOST_DEVICE static constexpr view<scale_type, 1> no_buffer() noexcept {
    return view<scale_type, 1>{}.template failed<1>(detail::fault::scales_of_shard);
  }

  template <bool WithTensorScale>
  FP4_HOST_DEVICE static constexpr void check_arguments() noexcept {
    static_assert(Scheme::has_tensor_scale || !WithTensorScale,
                  "a scheme with e8m0 scales, such as MXFP4, has no tensor scale; leave the argument out");
    static_assert(!Scheme::has_tensor_scale || WithTensorScale,
                  "NVFP4 needs a tensor scale, as any scheme with e4m3 scales does; pass a pointer to one after the "
                  "block scales");
  }

  [[nodiscard]] FP4_HOST_DEVICE detail::matrix_ref<Element> codes_of_block(index_t row, index_t index) const noexcept {
    const index_t left = index * Scheme::block_size;
    return {detail::start_of<Element>(qdata_) + (row * qdata_.stride(0) + left * qdata_.stride(1)), 1,
            detail::smaller<index_t>(cols() - left, Scheme::block_size), 0, qdata_.stride(1)};
  }

  template <int ScaleRank>
  FP4_HOST_DEVICE constexpr scaled_view(const view<Element, Rank>& qdata, const view<scale_type, ScaleRank>& scales,
                                        scale_layout layout, const view<tensor_scale_type, 1>& globals) noexcept
      : qdata_(qdata), global_(globals.data_) {
    using detail::fault;
    const index_t own_rows = detail::smaller(rows(), detail::max_elements);
    grid_ = {scales.data_,
             layout,
             blocks_per_row(),
             0,
             0,
             padded_rows(own_rows, layout),
             padded_blocks(blocks_per_row(), layout)};
    fault problem = scales.fault_ != fault::none ? scales.fault_ : place_scales(scales);
    if (Scheme::has_tensor_scale && (globals.size() != matrix_count() || !globals.is_contiguous()))
      problem = globals.fault_ == fault::null_pointer ? fault::no_tensor_scale : fault::tensor_scale_count;
    if (!detail::is_known(layout)) problem = fault::bad_layout;
    if (problem != fault::none || qdata.fault_ != fault::none) *this = failed<Rank>(problem);
  }

  /// Takes over the strides of the scales, if their shape fits the layout.
  template <int ScaleRank>
  FP4_HOST_DEVICE constexpr detail::fault place_scales(const view<scale_type, ScaleRank>& scales) noexcept {
    using namespace detail;
    const bool tiled = tile_of(layout()).is_padded();
    dims<2> stored{grid_.padded_rows, grid_.padded_blocks};
    if constexpr (ScaleRank > 1) {
      if (!tiled) {
        const dims<2> exact = stored;
        const dims<2> padded{padded_rows(exact[0], scale_layout::swizzled),
                             padded_blocks(exact[1], scale_layout::swizzled)};
        stored = {scales.extent(Rank - 2), scales.extent(Rank - 1)};
        grid_.pitch = stored[1];
        if (stored != exact && stored != padded) {
          if (stored != dims<2>{block_count<Scheme>(exact[0]), exact[1]}) return fault::scale_shape;
          grid_.sharing_bits = floor_log2(Scheme::block_size);
        }
      }
    }
    matrix_stride_ = scales_per_matrix_ = capped_product(stored[0], stored[1]);
    if (scales.size() != capped_product(matrix_count(), scales_per_matrix_)) return fault::scale_count;
    if (grid_.sharing_bits != 0) scales_per_matrix_ = -1;
    if (scales.is_contiguous()) return fault::none;

    if constexpr (ScaleRank == 3) {
      matrix_stride_ = scales.stride(0);
      if (scales.extent(0) == matrix_count() && scales[0].is_contiguous()) return fault::none;
    }
    if (tiled) return fault::strided_scales;
    scales_per_matrix_ = -1;
    const index_t step = scales.stride(ScaleRank - 1);
    if (stored[1] > 1) grid_.block_stride = step;
    if constexpr (ScaleRank == 1) {
      grid_.pitch *= step;
      matrix_stride_ *= step;
    } else if (stored[0] > 1) {
      grid_.pitch = scales.stride(Rank - 2);
    }
    return fault::none;
  }

  FP4_HOST_DEVICE constexpr void skip_matrices(index_t count) noexcept {
    grid_.data += count * matrix_stride_;
    if constexpr (Scheme::has_tensor_scale) global_ += count;
  }

  template <class NewElement, int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr scaled_view<Scheme, NewElement, NewRank> with_qdata(
      const view<NewElement, NewRank>& qdata) const noexcept {
    scaled_view<Scheme, NewElement, NewRank> result;
    result.qdata_ = qdata;
    result.grid_ = {grid_.data,        grid_.layout,        grid_.pitch,        grid_.first_row,   grid_.first_block,
                    grid_.padded_rows, grid_.padded_blocks, grid_.block_stride, grid_.sharing_bits};
    result.global_ = global_;
    result.scales_per_matrix_ = scales_per_matrix_;
    result.matrix_stride_ = matrix_stride_;
    result.is_window_ = is_window_;
    return result;
  }

  template <int NewRank>
  [[nodiscard]] FP4_HOST_DEVICE constexpr scaled_view<Scheme, Element, NewRank> failed(
      detail::fault problem) const noexcept {
    scaled_view<Scheme, Element, NewRank> result;
    result.qdata_ = qdata_.template failed<NewRank>(problem);
    return result;
  }

  view<Element, Rank> qdata_;
  scale_grid<scale_type> grid_{};
  tensor_scale_type* global_ = nullptr;
  index_t scales_per_matrix_ = 0;  ///< Negative unless they are a plain buffer.
  index_t matrix_stride_ = 0;
  bool is_window_ = false;
};

namespace detail {

/// A stack of one-row matrices, which is how each token gets a tensor scale, goes through the loops as one matrix.
struct stack_of_rows {
  template <class Scaled>
  FP4_HOST_DEVICE static constexpr bool describes(const Scaled& stack) noexcept {
    return stack.matrix_count() > 1 && stack.rows() == 1 && stack.cols() != 0 && !tile_of(stack.layout()).is_padded();
  }

  /// The tensor scales of its rows follow its own in memory.
  template <class Scheme, class Element>
  FP4_HOST_DEVICE static constexpr auto joined(const scaled_view<Scheme, Element, 3>& stack) noexcept {
    auto matrix = stack.template with_qdata<Element, 2>(stack.qdata_.select(1, 0));
    matrix.grid_ = {&stack.grid_(0, 0), stack.layout(),          stack.matrix_stride_,    0, 0,
                    matrix.rows(),      matrix.blocks_per_row(), stack.grid_.block_stride};
    matrix.scales_per_matrix_ = -1;
    return matrix;
  }
};

}  // namespace detail

/// `scaled_view` without naming the element type again, for any scheme.
template <class Scheme, int Rank = 2>
using tensor_view = scaled_view<Scheme, typename Scheme::element_type, Rank>;
template <class Scheme, int Rank = 2>
using const_tensor_view = scaled_view<Scheme, const typename Scheme::element_type, Rank>;

using nvfp4_view = tensor_view<nvfp4>;
using nvfp4_const_view = const_tensor_view<nvfp4>;
using nvfp4_stack_view = tensor_view<nvfp4, 3>;
using nvfp4_const_stack_view = const_tensor_view<nvfp4, 3>;
using mxfp4_view = tensor_view<mxfp4>;
using mxfp4_const_view = const_tensor_view<mxfp4>;
using mxfp4_stack_view = tensor_view<mxfp4, 3>;
using mxfp4_const_stack_view = const_tensor_view<mxfp4, 3>;
using mxfp8_view = tensor_view<mxfp8>;
using mxfp8_const_view = const_tensor_view<mxfp8>;
using mxfp8_stack_view = tensor_view<mxfp8, 3>;
using mxfp8_const_stack_view = const_tensor_view<mxfp8, 3>;

}  // namespace FP4_NAMESPACE
