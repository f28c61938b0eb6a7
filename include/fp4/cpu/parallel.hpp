// Splitting a large operation among OpenMP's threads, if the build has them.
#pragma once

#include "fp4/arch/fpu.hpp"

#if defined(_OPENMP)
#include <omp.h>
#if __has_include(<unistd.h>)
#include <unistd.h>
#endif
#endif

namespace FP4_NAMESPACE::detail {
// Everything under cpu/ has internal linkage: files built with other flags must not lend each other their copies.
namespace {

#if defined(_OPENMP) && __has_include(<unistd.h>)
/// A forked child has none of its parent's threads, and GNU OpenMP would wait for them forever.
const pid_t starting_process = getpid();
[[maybe_unused]] inline bool is_forked() noexcept { return starting_process != 0 && getpid() != starting_process; }
#else
[[maybe_unused]] inline bool is_forked() noexcept { return false; }
#endif

/// Calls `body(begin, end)` for ranges that cover 0 to `extent` and start at multiples of `granule`. `element_count`
/// is the work in all of them. Other threads get the default FPU modes; the caller sees to its own.
///
/// Out of line, or the stages in `body` could join the user's frame and stay on the stack under their next call.
template <class Body>
FP4_NOINLINE void split_among_threads(i64 extent, [[maybe_unused]] i64 granule, [[maybe_unused]] i64 element_count,
                                      const Body& body) {
#if defined(_OPENMP)
  constexpr i64 least_per_thread = 1 << 19;  // tens of microseconds, against a few to wake a thread
  if (element_count >= 2 * least_per_thread && omp_in_parallel() == 0 && !is_forked()) {
    const i64 granules = extent / granule;
    const auto threads =
        static_cast<int>(smaller<i64>(omp_get_max_threads(), smaller(element_count / least_per_thread, granules)));
    const auto boundary = [&](i64 i) {
      return i == threads ? extent : (granules / threads * i + smaller(i, granules % threads)) * granule;
    };
    if (threads > 1) {
#pragma omp parallel for num_threads(threads) schedule(static)
      for (int thread = 0; thread < threads; ++thread) {
        [[maybe_unused]] const default_fpu_modes modes;
        body(boundary(thread), boundary(thread + 1));
      }
      return;
    }
  }
#endif
  body(i64{0}, extent);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
