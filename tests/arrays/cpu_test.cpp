// Arrays on the CPU: the shared tests, and sizes that only the CPU tests can afford.
#include <sys/mman.h>

#include "arrays/array_tests.hpp"

namespace {

/// Large enough for threads, prefetching and streaming stores.
TEST_P(Arrays, HandlesLargeWindows) {
  random_source random(11);
  for (const fp4::dims<3> shape :
       {fp4::dims<3>{1, 1, 6'400'001}, fp4::dims<3>{1, 1201, 1099}, fp4::dims<3>{3, 700, 701}}) {
    const window<f4> source(shape, random, shape[1] == 1 ? placement::dense : placement::random);
    window<float> wide(shape, random, placement::dense);
    window<f4> target(shape, random);
    const buffer<std::uint8_t> in(source.memory);
    const buffer<std::uint8_t> middle(wide.memory);
    const buffer<std::uint8_t> out(target.memory);
    const auto all_but_first = [](auto x) { return x.slice(2, 1, x.extent(2)); };
    ASSERT_OK(fp4::convert(all_but_first(source.in(in)), all_but_first(wide.in(middle))));
    ASSERT_OK(fp4::convert(all_but_first(wide.in(middle)), all_but_first(target.in(out))));
    for (index_t i = 0; i < source.size(); ++i) {
      if (i % shape[2] != 0) target.set(i, source.get(i));
    }
    ASSERT_TRUE(same_bytes(out.download(), target.memory)) << source.describe() << " to " << target.describe();
  }
}

TEST(LargeArrays, IndexBeyond32Bits) {
  constexpr index_t count = (index_t{1} << 32) + 32;
  constexpr std::size_t size = count / 2;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* first = static_cast<std::uint8_t*>(memory);
  const fp4::view<f4, 1> q(first, {count});
  q[(index_t{1} << 31) + 31] = f4(6);
  EXPECT_EQ(first[(1 << 30) + 15], 0x70);
  ASSERT_OK(fp4::fill(q.slice(0, 1, count, (count - 2) / 2), f4(-1)));
  EXPECT_EQ(first[size - 1], 0xA0);
  EXPECT_EQ(first[0], 0xA0);
  // One run of more than 2^32 elements, which only reads.
  EXPECT_TRUE(fp4::same_bits(q, q));
  q[1] = q[count / 2] = q[(index_t{1} << 31) + 31] = f4(0);
  EXPECT_FALSE(fp4::equal(q.slice(0, 0, count - 2), q.slice(0, 2, count)));
  munmap(memory, size);
}

TEST(StochasticSeed, GivesUniformIndependentBits) {
  constexpr int count = 1 << 18;
  const auto draw = [](std::uint64_t seed, index_t i) {
    return (fp4::stochastic_seed(seed).bits<1>(i).bits[0] + 0.5) / 65536 - 0.5;
  };
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    std::array<double, 5> sums{};
    for (index_t i = 0; i < count; ++i) {
      const double x = draw(seed, i);
      sums = {sums[0] + x / std::sqrt(12), sums[1] + x * x - 1.0 / 12, sums[2] + x * draw(seed, i + 1),
              sums[3] + x * draw(seed, i + 4096), sums[4] + x * draw(seed + 1, i)};
    }
    for (const double sum : sums) EXPECT_LT(std::abs(sum), 4.5 * std::sqrt(count) / 12);  // standard deviations
  }
}

TEST(HostArray, OwnsClonesAndConverts) {
  const std::array<float, 6> values{0.5F, 1, 1.5F, -2, 3, 4};
  auto a = fp4::convert<f4>(fp4::view<const float, 2>(values.data(), {2, 3}));
  auto b = a.clone();
  b(1, 2) = f4(6);
  EXPECT_EQ(a(1, 2), f4(4));
  EXPECT_FALSE(fp4::equal(a.view(), b.view()));
  const auto column = fp4::clone(a.view().select(1, 1));
  EXPECT_EQ(bits(*column.const_data_ptr()), 0x52U);
  EXPECT_THROW(static_cast<void>(fp4::clone(a.view().slice(0, 0, 3))), fp4::error);
  EXPECT_THROW((fp4::host_array<f4, 1>({-1})), fp4::error);
}

}  // namespace
