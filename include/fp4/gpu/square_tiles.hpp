// quantize for what needs more than a row: square blocks, and a matrix together with its transpose.
//
// A CTA reads a tile of the source into shared memory, once. Its threads then take blocks along the rows, and blocks
// down the columns.
#pragma once

#include "fp4/gpu/amax.hpp"
#include "fp4/gpu/block_tiles.hpp"
#include "fp4/gpu/single_blocks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// 128 rows of 256 bytes, with zeros beyond the edges of the matrix.
template <class T, int Size>
class square_tile {
 public:
  static constexpr int rows = 128;
  static constexpr int cols = 256 / size_of<T>;
  static constexpr int blocks_across = cols / Size;
  static constexpr int blocks_down = rows / Size;
  static constexpr int blocks = rows * blocks_across;

  /// All threads of the CTA must call it.
  FP4_DEVICE void load(const matrix_ref<const T>& source, i64 top, i64 left) noexcept {
    constexpr int n = chunk_lanes<T>;
    constexpr int rows_at_once = cta_threads * n / cols;
    const int first = static_cast<int>(thread_in_cta()) * n / cols;
    const int col = static_cast<int>(thread_in_cta()) * n % cols;
    const place<const T> own = source.at(top + first, left + col);
    if (source.col_stride == 1 && top + rows <= source.rows && left + cols <= source.cols &&
        (address_of(own.bytes) | static_cast<u64>(bytes_of<T>(source.row_stride))) % 16 == 0) {
      FP4_UNROLL
      for (int row = 0; row < rows; row += rows_at_once)
        start_copy(at(first + row, col), (own + row * source.row_stride).bytes);
      finish_copies();
    } else {
      FP4_KEEP_LOOP
      for (int row = first; row < rows; row += rows_at_once)
        store_aligned(at(row, col), load_from_row<n>(source.at(top + row, 0), left + col,
                                                     top + row < source.rows ? source.cols : 0, source.col_stride));
    }
    sync_cta();
  }

  [[nodiscard]] FP4_DEVICE vec<T, Size> along_row(int row, int index) noexcept {
    return load_aligned<vec<T, Size>>(at(row, index * Size));
  }

  [[nodiscard]] FP4_DEVICE vec<T, Size> down_column(int col, int index) noexcept {
    const T* const first = reinterpret_cast<const T*>(at(index * Size, col));
    vec<T, Size> x;
    FP4_UNROLL
    for (int i = 0; i < Size; ++i) x[i] = first[i * cols];
    return x;
  }

 private:
  /// A gap after each `Size` rows keeps the reads down columns free of bank conflicts.
  static constexpr int gap = 128 / blocks_down;

  FP4_DEVICE u8* at(int row, int col) noexcept { return bytes_ + row * 256 + row / Size * gap + col * size_of<T>; }

  alignas(16) u8 bytes_[rows * 256 + 128];
};

template <class T, class Scheme, class Options>
struct square_job {
  using scheme = Scheme;
  using tile_type = square_tile<T, Scheme::block_size>;

  stack_ref<const T> source;
  /// For the matrix and for its transpose. One of them may be a view of no matrices.
  array<tensor_view<Scheme, 3>, 2> targets;
  Options options;
  i64 first_index;
  u32 tiles_across;
  bool holds_amax;

  [[nodiscard]] FP4_DEVICE i64 top() const noexcept { return i64{cta_in_grid() / tiles_across} * tile_type::rows; }
  [[nodiscard]] FP4_DEVICE i64 left() const noexcept { return i64{cta_in_grid() % tiles_across} * tile_type::cols; }

  /// Calls `visit(values, row, index)` for this thread's blocks of a side, as they are quantized. `row` and `index`
  /// count within the tile, and for side 1 within its transpose.
  template <int Side, class Visit>
  FP4_DEVICE void for_own_blocks_of(tile_type& tile, Visit visit) const noexcept {
    constexpr int per_row = Side == 0 ? tile_type::blocks_across : tile_type::blocks_down;
    FP4_KEEP_LOOP
    for (auto i = static_cast<int>(thread_in_cta()); i < tile_type::blocks; i += cta_threads) {
      if constexpr (Side == 0) {
        visit(tile.along_row(i / per_row, i % per_row), i / per_row, i % per_row);
      } else {
        visit(options.transformed(tile.down_column(i / per_row, i % per_row)), i / per_row, i % per_row);
      }
    }
  }
};

template <class T, class Scheme, class Options>
FP4_KERNEL(cta_threads)
find_both_maxima(const square_job<T, Scheme, Options> job) {
  FP4_SHARED square_tile<T, Scheme::block_size> tile;
  tile.load(job.source.from_row(0), job.top(), job.left());
  array<u32, 2> largest{};
  job.template for_own_blocks_of<0>(
      tile, [&](const auto& x, int, int) { largest[0] = larger(largest[0], finite_amax_bits(x)); });
  if constexpr (Options::rotates)
    job.template for_own_blocks_of<1>(
        tile, [&](const auto& x, int, int) { largest[1] = larger(largest[1], finite_amax_bits(x)); });
  FP4_UNROLL
  for (int side = 0; side < 2; ++side) {
    join_maxima(largest[Options::rotates ? side : 0],
                reinterpret_cast<u32*>(job.targets[side].tensor_scales().mutable_data_ptr()) + grid_row());
    sync_cta();
  }
}

template <int Side, class Job, class Maxima>
FP4_DEVICE void quantize_side(const Job& job, typename Job::tile_type& tile, [[maybe_unused]] const Maxima& maxima,
                              nibbles which) noexcept {
  using scheme = Job::scheme;
  using options = decltype(job.options);
  constexpr int size = scheme::block_size;
  if (job.targets[Side].matrix_count() == 0) return;
  const tensor_view<scheme> target = job.targets[Side][grid_row()];
  const auto quantizer =
      quantizer_for<scheme, typename options::recipe_type>(target.tensor_scales().const_data_ptr(), 0, job.holds_amax);
  const i64 top = Side == 0 ? job.top() : job.left();
  const i64 first_block = (Side == 0 ? job.left() : job.top()) / size;
  job.template for_own_blocks_of<Side>(tile, [&](const auto& values, int own_row, int own_index) {
    const i64 row = top + own_row;
    const i64 index = first_block + own_index;
    if (row >= target.rows() || index * size >= target.cols()) return;
    if constexpr (options::has_squares) {
      const u32 amax = Side == 0 ? maxima[own_row / size][own_index] : maxima[own_index][own_row / size];
      store_nibbles<scheme>(target, row, index, quantizer(values, bit_cast<float>(amax)), which);
    } else {
      const i64 at = job.first_index + (grid_row() * target.rows() + row) * target.cols() + index * size;
      store_nibbles<scheme>(target, row, index, quantizer(values, rounding_at<size>(job.options.rounding, at)), which);
    }
  });
}

template <class T, class Scheme, class Options>
FP4_KERNEL(cta_threads)
quantize_square_tiles(const square_job<T, Scheme, Options> job, nibbles which) {
  using tile_type = square_tile<T, Scheme::block_size>;
  constexpr int across = tile_type::blocks_across;
  FP4_SHARED tile_type tile;
  FP4_SHARED array<array<u32, across>, tile_type::blocks_down> maxima;
  const auto thread = static_cast<int>(thread_in_cta());
  if (Options::has_squares && thread < tile_type::blocks_down * across) maxima[thread / across][thread % across] = 0;
  tile.load(job.source.from_row(0), job.top(), job.left());
  if constexpr (Options::has_squares) {
    job.template for_own_blocks_of<0>(tile, [&](const auto& x, int row, int index) {
      atomic_max(&maxima[row / Scheme::block_size][index], magnitude_of<e8m23>(bits_of(amax(x))));
    });
    sync_cta();
  }
  quantize_side<0>(job, tile, maxima, which);
  quantize_side<1>(job, tile, maxima, which);
}

/// For a stack that is not empty, of no more matrices than a grid has rows. With `FindsMaxima` it writes only those, to
/// where the tensor scales belong.
template <bool FindsMaxima, class T, class Scheme, class Options>
status launch_square_tiles(const view<const T, 3>& source, const array<tensor_view<Scheme, 3>, 2>& targets,
                           const Options& options, i64 first_index, bool holds_amax, stream_t stream) noexcept {
  using lane = lane_t<format_of<T>>;
  using tile_type = square_tile<lane, Scheme::block_size>;
  const i64 across = divide_up(source.extent(2), tile_type::cols);
  const grid_size grid{divide_up(source.extent(1), tile_type::rows) * across, source.extent(0)};
  if (grid.ctas > max_grid_ctas) return status::failure("too many blocks for one launch; slice the tensor");
  const square_job<lane, Scheme, Options> job{stack_ref<const lane>(source), targets,   options, first_index,
                                              static_cast<u32>(across),      holds_amax};
  if constexpr (FindsMaxima) {
    return launch(find_both_maxima<lane, Scheme, Options>, grid, stream, job);
  } else {
    status launched;
    for (const auto& target : targets.items) {
      if (launched.ok() && target.matrix_count() != 0) launched = launch_padding<Scheme>(target, stream);
    }
    if (!launched.ok()) return launched;
    // Either target that shares bytes makes both take two launches.
    return for_nibbles(targets[shares_bytes(targets[0].qdata()) ? 0 : 1].qdata(), [&](nibbles which) {
      return launch(quantize_square_tiles<lane, Scheme, Options>, grid, stream, job, which);
    });
  }
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
