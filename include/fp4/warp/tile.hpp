// Tiles: a warp's loads and stores of `N` consecutive elements for each lane, in whole sectors of memory.
//
// `T` is const for loading. `N` elements take 1, 2, 4 or 8 bytes, or 16, 32, 64 or 128; beyond 16 a tile needs the
// warp's `stage`. Every lane of the warp must make each call, also a lane that lies outside the matrix.
#pragma once

#include "fp4/view/matrix.hpp"
#include "fp4/warp/row.hpp"
#include "fp4/warp/stage.hpp"

#if defined(FP4_HAS_WARPS)
namespace FP4_NAMESPACE {

namespace detail {

/// For the launchers. In a misaligned row, the chunk in which two tiles meet has elements of both. With `overlap`, the
/// later tile's first lane repeats the earlier one's last lane, so that it can store that chunk whole.
struct tile_seams {
  bool overlap = false;  ///< The same for the whole warp.
  bool follows = false;  ///< Whether this tile's first lane is such a repeat.
  nibbles which = nibbles::all;
};

}  // namespace detail

namespace warp {

/// The fastest way, for memory that is contiguous and aligned. Each eight lanes take `8 * N` consecutive elements that
/// start on a multiple of 16 bytes, or of a lane's bytes if those are fewer. All of the elements must exist.
template <class T, int N>
class dense_tile {
  using chunks = detail::chunks_of<T, N>;
  using exchange = detail::exchange<T, N>;
  static constexpr int team_bits = 3;
  static constexpr int chunk_bytes = detail::chunk_bits<T, N> / 8;

 public:
  using value_type = vec<detail::remove_const_t<T>, N>;

  /// `own` points to this lane's elements.
  template <class Stage = detail::no_stage>
  FP4_DEVICE explicit dense_tile(detail::storage_t<T>* own, Stage&& stage = {}) noexcept
      : exchange_(stage, team_bits),
        first_(reinterpret_cast<detail::const_like<T, detail::u8>*>(own) -
               (detail::lane_in_warp() & ((1 << team_bits) - 1)) * ((exchange::count - 1) * chunk_bytes)) {}

  /// Starts to load. To hide the latency of memory, fetch the next tile before you work on the one that you took.
  FP4_DEVICE void fetch() noexcept {
    FP4_UNROLL
    for (int i = 0; i < exchange::count; ++i)
      fetched_[i] = load_aligned<typename chunks::value_type>(first_ + (i * chunk_bytes << team_bits));
  }
  /// The elements that were last fetched.
  [[nodiscard]] FP4_DEVICE value_type take() const noexcept {
    return reinterpret<value_type>(exchange_.to_lanes(fetched_));
  }

  [[nodiscard]] FP4_DEVICE value_type load() noexcept {
    fetch();
    return take();
  }

  FP4_DEVICE void store(const value_type& values) const noexcept {
    const chunks x = exchange_.to_memory_order(reinterpret<chunks>(values));
    FP4_UNROLL
    for (int i = 0; i < exchange::count; ++i) store_aligned(first_ + (i * chunk_bytes << team_bits), x[i]);
  }

  /// Moves on by a distance that keeps the alignment.
  FP4_DEVICE void advance_bytes(index_t byte_count) noexcept { first_ += byte_count; }

 private:
  exchange exchange_;
  detail::const_like<T, detail::u8>* first_;
  chunks fetched_;  // NOLINT(modernize-use-default-member-init): only `fetch` sets it
};

/// For a matrix of any shape, alignment and strides. Each team of `team_size` neighbouring lanes takes `team_size * N`
/// consecutive elements of one row. Elements outside the matrix load as zero, and are not stored.
template <class T, int N>
class tile {
  using lane = detail::remove_const_t<T>;
  using chunks = detail::chunks_of<T, N>;
  using exchange = detail::exchange<T, N>;
  static constexpr int bits = detail::chunk_bits<T, N>;
  static constexpr int piece = N / exchange::count;

 public:
  using value_type = vec<lane, N>;

  /// This lane's team starts at `row` and `col`, which are not negative. `team_size` is a power of two.
  template <class Stage = detail::no_stage>
  FP4_DEVICE tile(const view<T, 2>& matrix, index_t row, index_t col, int team_size, Stage&& stage = {}) noexcept
      : tile(detail::matrix_of<T>(matrix), row, detail::smaller(col, matrix.extent(1)), detail::floor_log2(team_size),
             stage) {}

  template <class Stage>
  FP4_DEVICE tile(const detail::matrix_ref<T>& matrix, index_t row, index_t col, int team_bits, Stage& stage) noexcept
      : exchange_(stage, team_bits),
        rows_left_(matrix.rows - row),
        row_stride_(matrix.row_stride),
        col_stride_(matrix.col_stride),
        team_bits_(team_bits),
        has_columns_(col + member() * N < matrix.cols),
        shares_bytes_(!matrix.rows_start_on_bytes()),
        first_(detail::row_position<T>::in_row(matrix.at(row, 0), col + member() * (col_stride_ == 1 ? piece : N),
                                               matrix.cols, col_stride_)) {}

  /// Whether this lane has any element of the matrix.
  [[nodiscard]] FP4_DEVICE bool has_elements() const noexcept { return rows_left_ > 0 && has_columns_; }

  [[nodiscard]] FP4_DEVICE value_type load() const noexcept {
    const detail::row_position<const lane> from{
        {first_.at.bytes, first_.at.nibble}, first_.phase, first_.before, first_.after};
    if (col_stride_ != 1) return has_elements() ? detail::gather<N>(from, col_stride_) : value_type{};
    chunks x{};
    if (rows_left_ > 0)
      x = reinterpret<chunks>(detail::fetched<lane, piece, exchange::count>(from, piece << team_bits_).pieces());
    return reinterpret<value_type>(exchange_.to_lanes(x));
  }

  /// Other warps may store other tiles meanwhile. Where FP4 rows do not start on bytes, it stores as `atomic_store`
  /// does.
  FP4_DEVICE void store(const value_type& values) const noexcept {
    using namespace detail;
    if (col_stride_ != 1 || (is_packed<T> && (shares_bytes_ || holds_for_any_lane(first_.at.is_mid_byte())))) {
      const auto own = col_stride_ == 1 ? first_.ahead(member() * (N - piece)) : first_;
      if (has_elements()) scatter(own, col_stride_, values, nibbles::all_atomically);
      return;
    }
    // In a misaligned row, the team's first chunk starts before the tile, and its last ends inside it.
    const int lead = first_.template lead<bits>();
    const int team_end = ((exchange::count << team_bits_) - member()) * bits;
    auto row = first_.template chunks<bits>();
    row.begin = larger(row.begin, lead - member() * bits);
    row.end = smaller(row.end, team_end + lead);
    const auto x = reinterpret<chunks>(values);
    if (lead != 0 && rows_left_ > 0 && member() + 1 == 1 << team_bits_)
      row.store(team_end, cut(x[exchange::count - 1], {}, bits - lead));
    store_chunks(row, start_earlier(x, lead));
  }

  /// For the launchers, whose tiles may overlap.
  FP4_DEVICE void store(const value_type& values, const detail::tile_seams& seams) const noexcept {
    using namespace detail;
    if (col_stride_ != 1 || (is_packed<T> && seams.which != nibbles::all)) {
      if (has_elements()) scatter(first_, col_stride_, values, seams.which);
      return;
    }
    auto row = first_.template chunks<bits>();
    if (seams.follows) row.begin = (exchange::count - member()) * bits;
    const auto x = reinterpret<chunks>(values);
    store_chunks(row, seams.overlap ? start_earlier(x, first_.template lead<bits>()) : x);
  }

  /// Moves to the same columns of a later row. That is cheapest for a constant multiple of 32 rows.
  FP4_DEVICE void move_down(index_t rows) noexcept {
    rows_left_ -= rows;
    if (rows % 32 == 0) {
      first_.at.bytes += rows / 8 * detail::element_bits<T> * row_stride_;  // which keeps the alignment
    } else {
      first_ = first_.moved(rows * row_stride_);
    }
  }

  /// For the launchers: stores leave out a low nibble that ends a row, whose byte the next row shares.
  FP4_DEVICE void leave_dangling() noexcept { first_.leave_dangling(); }

 private:
  [[nodiscard]] FP4_DEVICE int member() const noexcept { return detail::lane_in_warp() & ((1 << team_bits_) - 1); }

  FP4_DEVICE void store_chunks(const detail::chunked_row<bits, detail::u8>& row, const chunks& own) const noexcept {
    const chunks x = exchange_.to_memory_order(own);
    if (rows_left_ > 0) row.store_all(bits << team_bits_, x);
  }

  exchange exchange_;
  index_t rows_left_;
  index_t row_stride_;
  index_t col_stride_;
  int team_bits_;
  bool has_columns_;
  bool shares_bytes_;
  /// If rows are contiguous, the first chunk that the lane moves, before lanes exchange them. Otherwise its first
  /// element.
  detail::row_position<T> first_;
};

}  // namespace warp

}  // namespace FP4_NAMESPACE
#endif
