// A CUDA thread's place in its grid, and how it talks to the others. A CTA is a thread block.
#pragma once

#include "fp4/arch/target.hpp"

#if defined(__CUDACC__)
#define FP4_HAS_WARPS
#define FP4_DEVICE __device__ FP4_INLINE
#define FP4_DEVICE_NOINLINE __device__ FP4_NOINLINE
#define FP4_SHARED __shared__
/// Starts a kernel, given its threads in a CTA, and optionally how many CTAs a multiprocessor should hold.
#define FP4_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)

namespace FP4_NAMESPACE::detail {

inline constexpr int warp_bits = 5;
inline constexpr int warp_lanes = 1 << warp_bits;
inline constexpr u32 whole_warp = 0xFFFFFFFF;

/// Right for a CTA of any shape.
FP4_DEVICE int lane_in_warp() noexcept {
  u32 lane = 0;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane < warp_lanes);
  return static_cast<int>(lane);
}

// clang-format off
// The launchers' CTAs have one dimension. Their grids have two: CTAs within a matrix, and matrices.
FP4_DEVICE u32 thread_in_cta() noexcept { return threadIdx.x; }
FP4_DEVICE int warp_in_cta() noexcept { return static_cast<int>(threadIdx.x / warp_lanes); }
FP4_DEVICE u32 cta_in_grid() noexcept { return blockIdx.x; }
FP4_DEVICE u32 ctas_in_grid() noexcept { return gridDim.x; }
FP4_DEVICE u32 grid_row() noexcept { return blockIdx.y; }

FP4_DEVICE void sync_warp() noexcept { __syncwarp(); }
FP4_DEVICE void sync_cta() noexcept { __syncthreads(); }

/// Every lane must call it.
FP4_DEVICE bool holds_for_any_lane(bool condition) noexcept { return __any_sync(whole_warp, condition ? 1 : 0) != 0; }
/// A bit for each lane. Every lane must call it.
FP4_DEVICE u32 lanes_where(bool condition) noexcept { return __ballot_sync(whole_warp, condition ? 1 : 0); }
FP4_DEVICE int count_bits(u32 word) noexcept { return __popc(word); }
/// For choosing a short way over one that always works. Lanes that chose differently would split their accesses.
FP4_DEVICE bool holds_for_active_lanes(bool condition) noexcept { return __all_sync(__activemask(), condition ? 1 : 0) != 0; }

FP4_DEVICE u32 shuffle_word(u32 word, int source, int width, u32 members) noexcept { return __shfl_sync(members, word, source, width); }
FP4_DEVICE u32 shuffle_word_xor(u32 word, int mask, int width, u32 members) noexcept { return __shfl_xor_sync(members, word, mask, width); }
FP4_DEVICE u32 shuffle_word_down(u32 word, int distance, int width, u32 members) noexcept { return __shfl_down_sync(members, word, static_cast<u32>(distance), width); }
FP4_DEVICE u32 shuffle_word_up(u32 word, int distance, int width, u32 members) noexcept { return __shfl_up_sync(members, word, static_cast<u32>(distance), width); }

FP4_DEVICE void atomic_max(u32* word, u32 value) noexcept { atomicMax(word, value); }

/// The low word of {high, low} shifted right, and the high word of it shifted left, by `bits` modulo 32.
FP4_DEVICE u32 shift_pair_right(u32 low, u32 high, int bits) noexcept { return __funnelshift_r(low, high, static_cast<u32>(bits)); }
FP4_DEVICE u32 shift_pair_left(u32 low, u32 high, int bits) noexcept { return __funnelshift_l(low, high, static_cast<u32>(bits)); }
/// A word with the lowest `count` bits set. Any count is allowed.
FP4_DEVICE u32 lowest_bits(int count) noexcept { return __funnelshift_lc(~0U, 0, static_cast<u32>(larger(count, 0))); }
/// Byte i of the result is byte `(order >> 4 * i) & 7` of the eight bytes {a, b}.
FP4_DEVICE u32 pick_bytes(u32 a, u32 b, u32 order) noexcept { return __byte_perm(a, b, order); }
// clang-format on

/// 16 aligned bytes of global memory that nothing writes and that are read only once, or any bits if they are not
/// `wanted`.
FP4_DEVICE array<u32, 4> stream_in(const void* global, bool wanted) noexcept {
  array<u32, 4> x;
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];}"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "l"(global), "r"(wanted ? 1 : 0));
  return x;
}

#if FP4_ARCH >= 80
/// Starts to copy 16 aligned bytes from global to shared memory.
FP4_DEVICE void start_copy(void* shared, const void* global) noexcept {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(static_cast<u32>(__cvta_generic_to_shared(shared))),
               "l"(global)
               : "memory");
}
/// Waits for the copies that this thread has started.
FP4_DEVICE void finish_copies() noexcept { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
FP4_DEVICE void start_copy(void* shared, const void* global) noexcept {
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
}
FP4_DEVICE void finish_copies() noexcept {}
#endif

/// A number that nvcc would otherwise work out again in every turn of a loop.
FP4_DEVICE int work_out_once(int number) noexcept {
  int result = 0;
  asm("mov.b32 %0, %1;" : "=r"(result) : "r"(number));
  return result;
}

/// An address in shared memory that then stays in a register. ptxas would work it out again in every turn of a loop,
/// but it cannot see through a shuffle. Every lane must call it.
template <class T>
FP4_DEVICE T* keep_in_register(T* shared) noexcept {
  const u32 address = __shfl_xor_sync(whole_warp, static_cast<u32>(__cvta_generic_to_shared(shared)), 0);
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

}  // namespace FP4_NAMESPACE::detail
#endif
