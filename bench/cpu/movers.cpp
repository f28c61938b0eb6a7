// See loops.hpp. Built with -O3 -march=native.
#include "cpu/loops.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
using chunk = __m512i;
void stream(chunk* out, chunk x) { _mm512_stream_si512(out, x); }
#elif defined(__AVX2__)
using chunk = __m256i;
void stream(chunk* out, chunk x) { _mm256_stream_si256(out, x); }
#else
using chunk = long long __attribute__((vector_size(16)));
void stream(chunk* out, chunk x) { *out = x; }
#endif

template <mover How, int Reads, int Writes>
void move_steps(const chunk* in, chunk* out, std::int64_t steps) {
  chunk all{};
  for (std::int64_t i = 0; i < steps; ++i, in += Reads, out += Writes) {
    chunk x{};
#pragma GCC unroll 16
    for (int j = 0; j < Reads; ++j) {
      if (How != mover::plain) __builtin_prefetch(reinterpret_cast<const char*>(in + j) + 4096);
      x ^= in[j];
    }
#pragma GCC unroll 16
    for (int j = 0; j < Writes; ++j) How == mover::streaming ? stream(out + j, x) : static_cast<void>(out[j] = x);
    all ^= x;
  }
  [[maybe_unused]] const volatile chunk sink = all;
}

template <mover How, int Ratio = 16>
void move_by_ratio(const chunk* in, std::int64_t reads, chunk* out, std::int64_t writes) {
  if (writes == 0) return move_steps<How, 8, 0>(in, out, reads / 8);
  if (reads >= writes * Ratio * 3 / 4) return move_steps<How, Ratio, 1>(in, out, reads / Ratio);
  if (writes >= reads * Ratio * 3 / 4) return move_steps<How, 1, Ratio>(in, out, writes / Ratio);
  if constexpr (Ratio > 1) move_by_ratio<How, Ratio / 2>(in, reads, out, writes);
}

}  // namespace

void move_bytes(mover how, const void* in, std::int64_t in_bytes, void* out, std::int64_t out_bytes) {
  const auto move = how == mover::plain         ? move_by_ratio<mover::plain>
                    : how == mover::prefetching ? move_by_ratio<mover::prefetching>
                                                : move_by_ratio<mover::streaming>;
  constexpr std::int64_t size = sizeof(chunk);
  move(static_cast<const chunk*>(in), in_bytes / size, static_cast<chunk*>(out), out_bytes / size);
}
