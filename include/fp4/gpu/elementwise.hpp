// The kernels of element-wise operations: for contiguous rows, for transposes, and for any strides.
#pragma once

#include "fp4/gpu/chunks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

template <class Op, int Capacity>
struct elementwise_job {
  Op op;
  place<const typename Op::from> source;
  place<typename Op::to> target;
  walk<Capacity> path;
  bool leaves_dangling;
};

template <class Op, int Capacity>
__global__ void __launch_bounds__(cta_threads)
    apply_to_each_element(const elementwise_job<Op, Capacity> job, nibbles which) {
  for (i64 i = thread_in_grid(); i < job.path.count_from(0); i += threads_in_grid()) {
    const offsets at = job.path.position(0, i);
    if (is_among(job.target + at.target, which))
      apply_to_element(job.op, job.source + at.source, job.target + at.target, {at.index, 0});
  }
}

/// A chunk is 128 bits of the wider side.
template <class Op>
inline constexpr int lanes_for = smaller(chunk_lanes<typename Op::from>, chunk_lanes<typename Op::to>);

/// Each thread has this many loads in flight.
inline constexpr int chunks_per_thread = 4;

/// Teams of 2^`team_bits` threads each take one segment of a row. Chunks are aligned in the target.
template <class Op, int Capacity>
__global__ void __launch_bounds__(cta_threads)
    apply_to_rows(const elementwise_job<Op, Capacity> job, int team_bits, i64 segments_per_row, i64 segment_count) {
  using from = typename Op::from;
  using to = typename Op::to;
  constexpr int n = lanes_for<Op>;
  const axis inner = job.path.axes[0];
  const int spacing = n << team_bits;
  for (i64 segment = thread_in_grid() >> team_bits; segment < segment_count;
       segment += threads_in_grid() >> team_bits) {
    const i64 row = job.path.rank > 1 ? segment / segments_per_row : 0;
    const offsets at = job.path.position(1, row);
    const place<const from> source = job.source + at.source;
    const place<to> target = job.target + at.target;
    const int lead = nibbles_past<alignof(vec<to, n>)>(target) / nibbles_of<to>;
    const i64 first = (segment - row * segments_per_row) * (chunks_per_thread * spacing) +
                      (thread_in_cta() * n & (spacing - 1)) - lead;
    const counter index = counter{at.index, inner.step.index} + first;

    array<vec<from, n>, chunks_per_thread> x;
    if (first >= 0 && first + (chunks_per_thread - 1) * spacing + n <= inner.extent &&
        is_aligned_for<n>(source + first) && is_aligned_for<n>(target + first)) {
      FP4_UNROLL
      for (int i = 0; i < chunks_per_thread; ++i)
        x[i] = load_aligned<vec<from, n>>((source + first).bytes + i * (spacing / 2 * nibbles_of<from>));
      FP4_UNROLL
      for (int i = 0; i < chunks_per_thread; ++i)
        store_aligned((target + first).bytes + i * (spacing / 2 * nibbles_of<to>), job.op(x[i], index + i * spacing));
    } else {
      for (int i = 0; i < chunks_per_thread && first + i * spacing < inner.extent; ++i) {
        const i64 begin = first + i * spacing;
        write_chunk(target, begin, inner.extent,
                    job.op(read_chunk<n>(source, begin, inner.extent), index + i * spacing), job.leaves_dangling);
      }
    }
  }
}

/// Transposes 8 words of 8 nibbles, by exchanging the off-diagonal quarters of ever smaller squares.
__device__ FP4_INLINE void transpose_nibbles(array<u32, 8>& words) noexcept {
  FP4_UNROLL
  for (int size = 4; size >= 1; size /= 2) {
    FP4_UNROLL
    for (int i = 0; i < 8; ++i) {
      if ((i & size) != 0) continue;
      const u32 upper = words[i];
      const u32 lower = words[i + size];
      words[i] = size == 1 ? (upper & 0x0F0F0F0F) | (lower << 4 & 0xF0F0F0F0)
                           : __byte_perm(upper, lower, size == 4 ? 0x5410 : 0x6240);
      words[i + size] = size == 1 ? (upper >> 4 & 0x0F0F0F0F) | (lower & 0xF0F0F0F0)
                                  : __byte_perm(upper, lower, size == 4 ? 0x7632 : 0x7351);
    }
  }
}

/// A warp moves one word of codes in each lane: a whole cache line.
inline constexpr int tile_length = 8 * warp_lanes;

/// The target is contiguous along axis 0 and the source along axis 1. A tile crosses shared memory as codes, so the
/// operation runs on the way in if the target is FP4, and otherwise on the way out.
template <class Op, int Capacity>
__global__ void __launch_bounds__(cta_threads)
    apply_transposed(const elementwise_job<Op, Capacity> job, i64 tile_count) {
  using from = typename Op::from;
  using to = typename Op::to;

  // Line `j * 32 + lane` has the codes at index `lane * 8 + j` of axis 1. With the padding, no access has a bank
  // conflict.
  __shared__ u32 tile[tile_length][warp_lanes + 1];
  const axis down = job.path.axes[0];
  const axis across = job.path.axes[1];
  const i64 tiles_down = divide_up(down.extent, tile_length);
  const i64 tiles_across = divide_up(across.extent, tile_length);
  const int lane = lane_in_warp();

  for (i64 number = blockIdx.x; number < tile_count; number += gridDim.x) {
    const i64 top = number % tiles_down * tile_length;
    const i64 left = number / tiles_down % tiles_across * tile_length;
    const offsets corner =
        job.path.position(2, number / tiles_down / tiles_across) + down.step * top + across.step * left;
    const auto rows = static_cast<int>(smaller<i64>(down.extent - top, tile_length));
    const auto cols = static_cast<int>(smaller<i64>(across.extent - left, tile_length));
    const place<const from> source = job.source + corner.source;
    const place<to> target = job.target + corner.target;
    const bool plain = rows == tile_length && cols == tile_length && is_aligned_for<8>(source) &&
                       is_aligned_for<8>(source + down.step.source) && is_aligned_for<8>(target) &&
                       is_aligned_for<8>(target + across.step.target);

    for (int group = warp_in_cta(); 8 * group < rows; group += cta_warps) {
      array<vec<from, 8>, 8> x{};
      const place<const from> first = source + 8 * group * down.step.source;
      if (plain) {
        FP4_UNROLL
        for (int i = 0; i < 8; ++i)
          x[i] = load_aligned<vec<from, 8>>(first.bytes + i * (down.step.source * nibbles_of<from> / 2) +
                                            lane * size_of<vec<from, 8>>);
      } else {
        FP4_UNROLL
        for (int i = 0; i < 8; ++i) {
          if (8 * group + i < rows) x[i] = read_chunk<8>(first + i * down.step.source, 8 * lane, cols);
        }
      }
      array<u32, 8> words;
      FP4_UNROLL
      for (int i = 0; i < 8; ++i) {
        if constexpr (is_packed<to>) {
          words[i] = reinterpret<u32>(
              job.op(x[i], counter{corner.index + (8 * group + i) * down.step.index, across.step.index} + 8 * lane));
        } else {
          words[i] = reinterpret<u32>(x[i]);
        }
      }
      transpose_nibbles(words);
      FP4_UNROLL
      for (int j = 0; j < 8; ++j) tile[j * warp_lanes + lane][group] = words[j];
    }
    __syncthreads();

    const auto finish = [&](u32 word) {
      if constexpr (is_packed<to>) {
        return reinterpret<float4_e2m1fn_x8>(word);
      } else {
        return job.op(reinterpret<float4_e2m1fn_x8>(word), {});
      }
    };
    if (plain) {
      u8* out = (target + (warp_in_cta() * across.step.target + 8 * lane)).bytes;
#pragma unroll 8
      for (int i = 0; i < warp_lanes; ++i, out += cta_warps / 2 * nibbles_of<to> * across.step.target)
        store_aligned(out, finish(tile[warp_in_cta() * warp_lanes + i][lane]));
    } else {
      for (int col = warp_in_cta(); col < cols; col += cta_warps) {
        const u32* line = tile[col % 8 * warp_lanes + col / 8];
        const place<to> row = target + col * across.step.target;
        const int lead = is_packed<to> ? nibbles_past<4>(row) : 0;
        for (int word = lane; 8 * word - lead < rows; word += warp_lanes) {
          const u32 shifted = __funnelshift_l(word > 0 ? line[word - 1] : 0, 8 * word < rows ? line[word] : 0,
                                              static_cast<u32>(4 * lead));
          write_chunk(row, 8 * word - lead, rows, finish(shifted), job.leaves_dangling);
        }
      }
    }
    __syncthreads();
  }
}

template <class Op, int Capacity>
status launch_each_element(const elementwise_job<Op, Capacity>& job, nibbles which, cudaStream_t stream) noexcept {
  return launch(apply_to_each_element<Op, Capacity>, grid_for(divide_up(job.path.count_from(0), cta_threads)),
                cta_threads, stream, job, which);
}

/// Writes the low nibbles among every `step`-th element of axis 0, from `first` on.
template <class Op, int Capacity>
status launch_dangling(elementwise_job<Op, Capacity> job, i64 first, i64 step, cudaStream_t stream) noexcept {
  if (!job.leaves_dangling || first >= job.path.axes[0].extent) return {};
  job.path = job.path.narrowed(0, first, job.path.axes[0].extent, step);
  return launch_each_element(job, nibbles::low, stream);
}

template <class Op, int Capacity>
status launch_rows(const elementwise_job<Op, Capacity>& job, cudaStream_t stream) noexcept {
  constexpr int n = lanes_for<Op>;
  const i64 extent = job.path.axes[0].extent;
  bool aligned = is_aligned_for<n>(job.target + job.path.start.target);
  for (int d = 1; d < job.path.rank; ++d) aligned &= job.path.axes[d].step.target % n == 0;
  const i64 chunks = divide_up(extent + (aligned ? 0 : n - 1), n);
  // A warp is the largest team, which wastes little at the end of a row.
  int team_bits = 0;
  while (1 << team_bits < warp_lanes && 1 << team_bits < chunks) ++team_bits;
  const i64 segments_per_row = divide_up(chunks, chunks_per_thread << team_bits);
  const i64 segments = segments_per_row * job.path.count_from(1);
  const status launched = launch(apply_to_rows<Op, Capacity>, grid_for(divide_up(segments, cta_threads >> team_bits)),
                                 cta_threads, stream, job, team_bits, segments_per_row, segments);
  return launched.ok() ? launch_dangling(job, extent - 1, 1, stream) : launched;
}

template <class Op, int Capacity>
status launch_transposed(const elementwise_job<Op, Capacity>& job, cudaStream_t stream) noexcept {
  const i64 extent = job.path.axes[0].extent;
  const i64 tiles =
      divide_up(extent, tile_length) * divide_up(job.path.axes[1].extent, tile_length) * job.path.count_from(2);
  status launched = launch(apply_transposed<Op, Capacity>, grid_for(tiles), cta_threads, stream, job, tiles);
  if (launched.ok()) launched = launch_dangling(job, tile_length - 1, tile_length, stream);
  return launched.ok() && extent % tile_length != 0 ? launch_dangling(job, extent - 1, 1, stream) : launched;
}

template <class Op, class From, class To, int Rank>
status launch_elementwise(status checked, const Op& op, const view<From, Rank>& source, const view<To, Rank>& target,
                          cudaStream_t stream) noexcept {
  using from = typename Op::from;
  using to = typename Op::to;
  if (!checked.ok() || target.empty()) return checked;
  elementwise_job<Op, larger(Rank, 2)> job{op, start_of<const from>(source), start_of<to>(target),
                                           make_walk(source, target, Op::needs_index), false};
  if constexpr (is_packed<to>) {
    // Nothing dangles unless some row starts mid-byte.
    for (int d = 1; d < job.path.rank; ++d)
      job.leaves_dangling |=
          job.path.axes[d].step.target % 2 != 0 || (job.target + job.path.start.target).is_mid_byte();
  }
  if (job.path.has_runs()) return launch_rows(job, stream);
  if constexpr (is_packed<from> || is_packed<to>) {
    if (job.path.arrange_transpose()) return launch_transposed(job, stream);
  }
  const status launched = launch_each_element(job, nibbles::low, stream);
  return launched.ok() && is_packed<to> ? launch_each_element(job, nibbles::high, stream) : launched;
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
