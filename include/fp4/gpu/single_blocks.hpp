// For kernels in which each thread addresses its own blocks, wherever they lie.
#pragma once

#include "fp4/gpu/traversal.hpp"
#include "fp4/view/scaled_checks.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// Enough CTAs for `for_own_blocks` to give each thread a few, which spreads the cost of its set-up.
inline i64 ctas_for_blocks(i64 rows, i64 blocks) noexcept { return divide_up(rows * blocks, 4 * cta_threads); }

/// Calls `visit(row, index)` for this thread's share of `rows` by `blocks`, which is above 0.
template <class Visit>
FP4_DEVICE void for_own_blocks(i64 rows, i64 blocks, Visit visit) noexcept {
  const i64 down = threads_in_grid() / blocks;
  const i64 across = threads_in_grid() - down * blocks;
  i64 row = thread_in_grid() / blocks;
  for (i64 index = thread_in_grid() - row * blocks; row < rows;) {
    visit(row, index);
    const bool wraps = index + across >= blocks;
    index += across - (wraps ? blocks : 0);
    row += down + (wraps ? 1 : 0);
  }
}

/// Whether blocks of these codes may share bytes, or are not contiguous.
template <class Code, int Rank>
bool shares_bytes(const view<Code, Rank>& codes) noexcept {
  const bool odd_matrices = is_packed<Code> && Rank == 3 && codes.extent(0) > 1 && codes.stride(0) % 2 != 0;
  return !codes.empty() && (odd_matrices || !matrix_of<Code>(codes).rows_start_on_bytes());
}

/// Calls `launch_for(which)` once, or if `codes` share bytes, once for each half of them.
template <class Code, int Rank, class Launch>
status for_nibbles(const view<Code, Rank>& codes, Launch launch_for) noexcept {
  if (!shares_bytes(codes)) return launch_for(nibbles::all);
  const status launched = launch_for(nibbles::low);
  return launched.ok() && is_packed<Code> ? launch_for(nibbles::high) : launched;
}

/// `store_block` within `for_nibbles`, and so with no atomics, which reach beyond their byte.
template <class Scheme>
FP4_DEVICE void store_nibbles(const tensor_view<Scheme>& target, i64 row, i64 index, const block<Scheme>& value,
                              nibbles which) noexcept {
  using code = element_t<Scheme>;
  const view<code, 2> codes = target.qdata();
  const place<code> start = start_of<code>(codes) + row * codes.stride(0);
  const i64 col = index * Scheme::block_size;
  target.grid()(row, index) = value.scale;
  if (which == nibbles::all && col + Scheme::block_size <= target.cols()) {
    store(start.bytes + bytes_of<code>(col), value.codes);
  } else {
    scatter(row_position<code>::in_row(start, col, target.cols(), codes.stride(1)), codes.stride(1), value.codes,
            which);
  }
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
