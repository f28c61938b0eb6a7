// Threads work on whole blocks but coalesce their accesses, so they trade data through shared memory.
#pragma once

#include "fp4/block/quantize.hpp"
#include "fp4/gpu/chunks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
FP4_BEGIN_NAMESPACE
namespace detail {
namespace {

/// A block of wide elements is several 128-bit chunks. The 2^`team_bits` lanes of a team move consecutive chunks, and
/// trade them for their own blocks: chunk `i` of a lane is chunk `i * team size + member` of its team. Every lane of a
/// warp must take part.
template <class T, int BlockSize>
class warp_exchange {
 public:
  using chunk = unit<32>;
  using whole_block = vec<T, BlockSize>;
  static constexpr int chunks_per_block = size_of<whole_block> / size_of<chunk>;
  using chunks = array<chunk, chunks_per_block>;

  __device__ FP4_INLINE explicit warp_exchange(int team_bits) noexcept {
    // A spare chunk after every eight keeps both access patterns free of bank conflicts. Smaller teams have spares only
    // between them, so that a lane's chunks are always evenly spaced.
    __shared__ chunk memory[cta_threads * chunks_per_block / 8 * 9];
    const u32 team_size = 1U << team_bits;
    const u32 member = threadIdx.x & (team_size - 1);
    const u32 team_start = (threadIdx.x - member) * chunks_per_block;
    const auto at = [&](u32 index) {
      const chunk* own = memory + (team_start + team_start / 8 + index + (team_size < 8 ? 0 : index / 8));
      // ptxas would work the address out again in every round, but it cannot see through a shuffle.
      const u32 address = __shfl_xor_sync(whole_warp, static_cast<u32>(__cvta_generic_to_shared(own)), 0);
      return static_cast<chunk*>(__cvta_shared_to_generic(address));
    };
    by_block_ = at(member * chunks_per_block);
    by_chunk_ = at(member);
    spacing_ = static_cast<int>(team_size + team_size / 8);
  }

  [[nodiscard]] __device__ FP4_INLINE whole_block to_block(const chunks& coalesced) const noexcept {
    return reinterpret<whole_block>(trade(coalesced, by_chunk_, spacing_, by_block_, 1));
  }
  [[nodiscard]] __device__ FP4_INLINE chunks to_chunks(const chunks& own_block) const noexcept {
    return trade(own_block, by_block_, 1, by_chunk_, spacing_);
  }

 private:
  __device__ FP4_INLINE static chunks trade(chunks x, chunk* to, int to_step, const chunk* from,
                                            int from_step) noexcept {
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i) store_aligned(to + i * to_step, x[i]);
    __syncwarp();
    FP4_UNROLL
    for (int i = 0; i < chunks_per_block; ++i) x[i] = load_aligned<chunk>(from + i * from_step);
    return x;
  }

  chunk* by_block_;
  chunk* by_chunk_;
  int spacing_;
};

/// A CTA holds 32 rows of 8 blocks, either "across", in row-major order, or "down", with a row in each lane and a
/// column of blocks in each warp. This hands each block to the thread that has it in the other order. Every thread
/// must call it.
template <bool ToAcross, class Scheme>
__device__ FP4_INLINE block<Scheme> turn_blocks(const block<Scheme>& own) noexcept {
  constexpr int count = Scheme::block_size / 8;
  constexpr int pitch = warp_lanes + warp_lanes / cta_warps;  // free of bank conflicts in both orders
  __shared__ u32 memory[count + 1][cta_warps * pitch];
  const int down = warp_in_cta() * pitch + lane_in_warp();
  const int across = thread_in_cta() % cta_warps * pitch + thread_in_cta() / cta_warps;
  auto words = to_words(own.codes);
  __syncthreads();
  FP4_UNROLL
  for (int i = 0; i <= count; ++i) memory[i][ToAcross ? down : across] = i < count ? words[i] : bits_of(own.scale);
  __syncthreads();
  FP4_UNROLL
  for (int i = 0; i < count; ++i) words[i] = memory[i][ToAcross ? across : down];
  return {from_words<decltype(own.codes)>(words),
          from_bits<typename Scheme::scale_type>(memory[count][ToAcross ? across : down])};
}

}  // namespace
}  // namespace detail
FP4_END_NAMESPACE
#endif
