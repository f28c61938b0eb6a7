// The kernel of element-wise operations whose target is contiguous along axis 0, and whose source is along axis 1.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/operations.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// A tile crosses shared memory as the narrower of an operation's two types, in words that lie down axis 0.
template <class Op>
struct transpose_tile {
  using lane = conditional_t<is_packed<typename Op::to>, typename Op::to, typename Op::from>;
  using word = uint_t<larger(32, element_bits<lane>)>;
  static constexpr int lanes = 8 * size_of<word> / element_bits<lane>;
  /// A warp moves one word in each lane, so a cache line or more.
  static constexpr int cols = lanes * warp_lanes;
  static constexpr int rows = larger(cols, 128);
  static constexpr int words_per_col = rows / lanes;
};

/// Transposes each square of `Lanes` words, by exchanging the off-diagonal quarters of ever smaller squares.
template <int Lanes, class Word>
FP4_DEVICE void transpose_squares([[maybe_unused]] array<Word, 8>& words) noexcept {
  if constexpr (Lanes > 1) {
    FP4_UNROLL
    for (int size = Lanes / 2; size >= 1; size /= 2) {
      const int bits = 32 * size / Lanes;
      FP4_UNROLL
      for (int i = 0; i < 8; ++i) {
        if ((i & size) != 0) continue;
        const u32 upper = words[i];
        const u32 lower = words[i + size];
        words[i] = bits == 4 ? (upper & 0x0F0F0F0F) | (lower << 4 & 0xF0F0F0F0)
                             : pick_bytes(upper, lower, bits == 16 ? 0x5410 : 0x6240);
        words[i + size] = bits == 4 ? (upper >> 4 & 0x0F0F0F0F) | (lower & 0xF0F0F0F0)
                                    : pick_bytes(upper, lower, bits == 16 ? 0x7632 : 0x7351);
      }
    }
  }
}

/// `N` elements from each of 8 rows, of which `count` exist.
template <int N, class T>
FP4_DEVICE array<vec<T, N>, 8> read_eight_rows(const row_position<const T>& first, i64 pitch, int count) noexcept {
  array<vec<T, N>, 8> x{};
  if (count >= 8 && first.after >= N &&
      (bits_past<chunk_bits<T, N>>(first.at) | bits_past<chunk_bits<T, N>>(first.at + pitch)) == 0) {
    FP4_UNROLL
    for (int i = 0; i < 8; ++i) x[i] = load_aligned<vec<T, N>>(first.at.bytes + i * bytes_of<T>(pitch));
    return x;
  }
  // As many loads at a time as there are registers for.
  constexpr int batch = smaller(8, 64 / size_of<vec<T, N>>);
  FP4_UNROLL
  for (int top = 0; top < 8; top += batch) {
    array<fetched_vec<T, N>, batch> rows{};
    FP4_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (top + i < count) rows[i] = fetched_vec<T, N>(first.moved((top + i) * pitch));
    }
    FP4_UNROLL
    for (int i = 0; i < batch; ++i) x[top + i] = rows[i].value();
  }
  return x;
}

struct tiling {
  i64 down;
  i64 across;
  i64 count;
  int overlap;  ///< In words; see `tiles_for`.
};

/// `Job` is an `elementwise_job`. Its operation runs on the way in if the target is FP4, and otherwise on the way out.
template <class Op, class Job>
FP4_KERNEL(cta_threads)
apply_transposed(const Job job, const tiling tiles) {
  using from = Op::from;
  using to = Op::to;
  using shape = transpose_tile<Op>;
  using word = shape::word;
  constexpr int n = shape::lanes;

  // Line `j * 32 + lane` has column `lane * n + j`. With the padding, no access has a bank conflict.
  FP4_SHARED word lines[shape::cols][shape::words_per_col + 1];
  const axis down = job.path.axes[0];
  const axis across = job.path.axes[1];
  const int lane = lane_in_warp();

  for (i64 number = cta_in_grid(); number < tiles.count; number += ctas_in_grid()) {
    const i64 top = number % tiles.down * (shape::rows - tiles.overlap * n);
    const i64 left = number / tiles.down % tiles.across * shape::cols;
    const offsets corner = job.path.position(2, number / tiles.down / tiles.across);
    const auto rows = static_cast<int>(smaller<i64>(down.extent - top, shape::rows));
    const auto cols = static_cast<int>(smaller<i64>(across.extent - left, shape::cols));

    for (int group = warp_in_cta(); 8 * group < rows; group += cta_warps) {
      const offsets row = corner + down.step * (top + 8 * group);
      const auto x =
          read_eight_rows<n>(row_position<const from>::in_row(job.source + row.source, left + n * lane, across.extent),
                             down.step.source, rows - 8 * group);
      array<word, 8> words;
      FP4_UNROLL
      for (int i = 0; i < 8; ++i) {
        if constexpr (is_packed<to>) {
          words[i] = reinterpret<word>(
              job.op(x[i], counter{row.index + i * down.step.index, across.step.index} + (left + n * lane)));
        } else {
          words[i] = reinterpret<word>(x[i]);
        }
      }
      transpose_squares<n>(words);
      FP4_UNROLL
      for (int i = 0; i < 8; ++i) lines[i % n * warp_lanes + lane][group * (8 / n) + i / n] = words[i];
    }
    sync_cta();

    const auto finish = [&](word x) {
      if constexpr (is_packed<to>) {
        return reinterpret<vec<to, n>>(x);
      } else {
        return job.op(reinterpret<vec<from, n>>(x), {});
      }
    };
    // A warp's columns lie 8 apart, so they are aligned alike.
    static_assert(cta_warps % n == 0);
    const place<to> column = job.target + (corner.target + (left + warp_in_cta()) * across.step.target);
    const int lead = lead_of<n>(column);
    const i64 spacing = cta_warps / 8 * element_bits<to> * across.step.target;
    const auto* own_lines = lines + (warp_in_cta() % n * warp_lanes + warp_in_cta() / n);
    for (int i = lane; i < shape::words_per_col; i += warp_lanes) {
      auto out = row_position<to>::in_row(column, top + n * i - lead, down.extent);
      if (job.leaves_dangling) out.leave_dangling();
      if (tiles.overlap == 0 && cols == shape::cols && out.after >= n) {
#pragma unroll 8
        for (int k = 0; k < shape::cols / cta_warps; ++k, out.at.bytes += spacing)
          store_aligned(out.at.bytes, finish(own_lines[k * (cta_warps / n)][i]));
      } else if (out.after > 0 && (top == 0 || i >= tiles.overlap)) {
        for (int k = 0; k * cta_warps + warp_in_cta() < cols; ++k, out.at.bytes += spacing) {
          const word* line = own_lines[k * (cta_warps / n)];
          word x = line[i];
          if constexpr (n > 1) x = shift_pair_left(line[larger(i - 1, 0)], x, 32 / n * lead);
          store_to_row(out, finish(x));
        }
      }
    }
    sync_cta();
  }
}

template <class Op, class Job>
status launch_transposed(const Job& job, stream_t stream) noexcept {
  using shape = transpose_tile<Op>;
  const int lead = job.template target_lead<shape::lanes>();
  tiling tiles{};
  tiles.overlap = lead != 0 ? 1 : 0;
  tiles.down = tiles_for(divide_up(job.path.axes[0].extent + lead, shape::lanes), shape::words_per_col, tiles.overlap);
  tiles.across = divide_up(job.path.axes[1].extent, shape::cols);
  tiles.count = tiles.down * tiles.across * job.path.count_from(2);
  return launch(apply_transposed<Op, Job>, {tiles.count}, stream, job, tiles);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
