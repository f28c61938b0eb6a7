// The kernel of element-wise operations whose target is contiguous along axis 0, and whose source is along axis 1.
#pragma once

#include "fp4/gpu/teams.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// A tile crosses shared memory as the narrower of an operation's two types, in words that lie down axis 0.
template <class Op>
struct tile_of {
  using lane = conditional_t<is_packed<typename Op::to>, typename Op::to, typename Op::from>;
  using word = uint_t<larger(32, 4 * nibbles_of<lane>)>;
  static constexpr int lanes = 2 * size_of<word> / nibbles_of<lane>;
  /// A warp moves one word in each lane, so a cache line or more.
  static constexpr int cols = lanes * warp_lanes;
  static constexpr int rows = larger(cols, 128);
  static constexpr int words_per_col = rows / lanes;
};

/// Transposes each square of `Lanes` words, by exchanging the off-diagonal quarters of ever smaller squares.
template <int Lanes, class Word>
__device__ FP4_INLINE void transpose_squares([[maybe_unused]] array<Word, 8>& words) noexcept {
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
                             : __byte_perm(upper, lower, bits == 16 ? 0x5410 : 0x6240);
        words[i + size] = bits == 4 ? (upper >> 4 & 0x0F0F0F0F) | (lower & 0xF0F0F0F0)
                                    : __byte_perm(upper, lower, bits == 16 ? 0x7632 : 0x7351);
      }
    }
  }
}

/// `N` elements from each of 8 rows, of which `count` exist.
template <int N, class T>
__device__ FP4_INLINE array<vec<T, N>, 8> read_eight_rows(const spot<const T>& first, i64 pitch, int count) noexcept {
  array<vec<T, N>, 8> x{};
  if (count >= 8 && first.after >= N && is_aligned_for<N>(first.at) && is_aligned_for<N>(first.at + pitch)) {
    FP4_UNROLL
    for (int i = 0; i < 8; ++i) x[i] = load_aligned<vec<T, N>>(first.at.bytes + i * (pitch * nibbles_of<T> / 2));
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
  int overlap;  ///< In words; see `segments_for`.
};

/// `Job` is an `elementwise_job`. Its operation runs on the way in if the target is FP4, and otherwise on the way out.
template <class Op, class Job>
__global__ void __launch_bounds__(cta_threads) apply_transposed(const Job job, const tiling tiles) {
  using from = Op::from;
  using to = Op::to;
  using tile = tile_of<Op>;
  using word = tile::word;
  constexpr int n = tile::lanes;

  // Line `j * 32 + lane` has column `lane * n + j`. With the padding, no access has a bank conflict.
  __shared__ word lines[tile::cols][tile::words_per_col + 1];
  const axis down = job.path.axes[0];
  const axis across = job.path.axes[1];
  const int lane = lane_in_warp();

  for (i64 number = blockIdx.x; number < tiles.count; number += gridDim.x) {
    const i64 top = number % tiles.down * (tile::rows - tiles.overlap * n);
    const i64 left = number / tiles.down % tiles.across * tile::cols;
    const offsets corner = job.path.position(2, number / tiles.down / tiles.across);
    const auto rows = static_cast<int>(smaller<i64>(down.extent - top, tile::rows));
    const auto cols = static_cast<int>(smaller<i64>(across.extent - left, tile::cols));

    for (int group = warp_in_cta(); 8 * group < rows; group += cta_warps) {
      const offsets row = corner + down.step * (top + 8 * group);
      const auto x =
          read_eight_rows<n>(spot<const from>::in_row(job.source + row.source, left + n * lane, across.extent),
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
    __syncthreads();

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
    const i64 spacing = cta_warps / 2 * nibbles_of<to> * across.step.target;
    const auto* own_lines = lines + (warp_in_cta() % n * warp_lanes + warp_in_cta() / n);
    for (int i = lane; i < tile::words_per_col; i += warp_lanes) {
      auto out = spot<to>::in_row(column, top + n * i - lead, down.extent);
      if (job.leaves_dangling) out.leave_dangling();
      if (tiles.overlap == 0 && cols == tile::cols && out.after >= n) {
#pragma unroll 8
        for (int k = 0; k < tile::cols / cta_warps; ++k, out.at.bytes += spacing)
          store_aligned(out.at.bytes, finish(own_lines[k * (cta_warps / n)][i]));
      } else if (out.after > 0 && (top == 0 || i >= tiles.overlap)) {
        for (int k = 0; k * cta_warps + warp_in_cta() < cols; ++k, out.at.bytes += spacing) {
          const word* line = own_lines[k * (cta_warps / n)];
          word x = line[i];
          if constexpr (n > 1) x = __funnelshift_l(line[larger(i - 1, 0)], x, static_cast<u32>(32 / n * lead));
          write_chunk(out, finish(x));
        }
      }
    }
    __syncthreads();
  }
}

template <class Op, class Job>
status launch_transposed(const Job& job, cudaStream_t stream) noexcept {
  using tile = tile_of<Op>;
  const int lead = job.template target_lead<tile::lanes>();
  tiling tiles{};
  tiles.overlap = lead != 0 ? 1 : 0;
  tiles.down = segments_for(divide_up(job.path.axes[0].extent + lead, tile::lanes), tile::words_per_col, tiles.overlap);
  tiles.across = divide_up(job.path.axes[1].extent, tile::cols);
  tiles.count = tiles.down * tiles.across * job.path.count_from(2);
  return launch(apply_transposed<Op, Job>, grid_for(tiles.count), cta_threads, stream, job, tiles);
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
