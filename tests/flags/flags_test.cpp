// Files built with different flags link into one program, and give the same bits.
#include "support/fpu_modes.hpp"
#include "support/window.hpp"

using digest = bytes(const std::vector<unsigned>&);
digest digest_plain, digest_unoptimized, digest_fast_math, digest_fast_math_no_simd;

namespace {

TEST(Flags, ChangeNoBit) {
  random_source random(1);
  for (const unsigned exponent : {0U, 3U, 110U, 126U, 250U}) {
    std::vector<unsigned> patterns(64 * 200);
    for (unsigned& pattern : patterns)
      pattern =
          (static_cast<unsigned>(random.engine()()) & (random.one_in(2) ? 0x81FFFFFF : 0x81F00000)) + (exponent << 23);
    patterns[70] = 0xFFC00000;
    patterns[700] = 0x7F800000;
    const bytes expected = digest_plain(patterns);
    for (digest* other : {digest_unoptimized, digest_fast_math, digest_fast_math_no_simd}) {
      for (int turn = 0; turn < 8; ++turn) {
        ASSERT_TRUE(same_bytes(with_fpu_modes(turn, [&] { return other(patterns); }), expected))
            << "exponent " << exponent << ", modes " << turn;
      }
    }
  }
}

}  // namespace
