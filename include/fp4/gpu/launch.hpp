// Launching a kernel and reporting the outcome.
#pragma once

#include "fp4/arch/cuda_launch.hpp"
#include "fp4/view/options.hpp"
#include "fp4/view/status.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

// Everything under gpu/ has internal linkage, or a file could launch a kernel that was built for another -arch.

inline constexpr int cta_threads = 256;
inline constexpr int cta_warps = cta_threads / warp_lanes;

FP4_DEVICE i64 thread_in_grid() noexcept { return i64{cta_in_grid()} * cta_threads + thread_in_cta(); }
FP4_DEVICE i64 threads_in_grid() noexcept { return i64{ctas_in_grid()} * cta_threads; }

inline status status_of(const char* cause) noexcept { return require(cause == nullptr, cause); }

/// `ctas` in each of `rows` rows. A row is cut off at the most that it can have, so kernels loop over the rest or
/// refuse it.
struct grid_size {
  i64 ctas;
  i64 rows = 1;
};

template <class... Parameters>
status launch(void (*kernel)(Parameters...), grid_size size, stream_t stream,
              typename identity<Parameters>::type... arguments) noexcept {
  return status_of(enqueue_kernel(kernel, smaller(larger<i64>(size.ctas, 1), max_grid_ctas), size.rows, cta_threads,
                                  stream, arguments...));
}

/// Calls `launch_some(begin, end)` for as many matrices at a time as a grid has rows.
template <class Launch>
status for_matrices(i64 count, Launch launch_some) noexcept {
  status launched;
  for (i64 begin = 0; begin < count && launched.ok(); begin += max_grid_rows)
    launched = launch_some(begin, smaller(begin + max_grid_rows, count));
  return launched;
}

/// A stream, or what stands for one. An integer is the `0` that names the default stream.
template <class T>
concept stream_argument = integer<T> || requires(T& argument, stream_t stream) { stream = argument; };

/// The stream that may follow the options of a call.
struct trailing_stream {
  stream_t stream = nullptr;
  status validity;

  trailing_stream() noexcept = default;

  template <class First, class... More>
  explicit trailing_stream([[maybe_unused]] First& first, More&... more) noexcept : trailing_stream(more...) {
    static_assert(!stream_argument<remove_const_t<First>> || sizeof...(More) == 0,
                  "the stream comes last, after the options");
    if constexpr (integer<remove_const_t<First>>) {
      validity = require(first == 0, "the last argument is a number; pass a stream, or a seed as fp4::stochastic_seed");
    } else if constexpr (stream_argument<First>) {
      stream = first;
    }
  }
};

template <class... Arguments>
auto read_launch_options(Arguments&... arguments) noexcept {
  return read_quantize_options<(0 + ... + (stream_argument<remove_const_t<Arguments>> ? 1 : 0))>(arguments...);
}

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
