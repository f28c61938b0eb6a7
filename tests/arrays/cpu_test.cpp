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

/// Copies a window with these strides and first nibble to another.
template <class T>
void expect_copied(const fp4::dims<3>& shape, const fp4::dims<3>& from, const fp4::dims<3>& to, int starts,
                   random_source& random) {
  const window<T> source(shape, from, starts % 2, random);
  window<T> target(shape, to, starts / 2, random);
  const buffer<std::uint8_t> in(source.memory);
  const buffer<std::uint8_t> out(target.memory);
  ASSERT_OK(fp4::copy(source.in(in), target.in(out)));
  for (index_t i = 0; i < source.size(); ++i) target.set(i, source.get(i));
  ASSERT_TRUE(same_bytes(out.download(), target.memory)) << source.describe() << " to " << target.describe();
}

TEST_P(Arrays, CopiesRowsOfEveryShortLength) {
  random_source random(14);
  for (index_t cols = 1; cols < 70; ++cols) {
    for (int i = 0; i < 16; ++i) {
      const fp4::dims<3> shape{1, i == cols % 16 ? 131 : 5, cols};
      expect_copied<f4>(shape, {0, cols + 1 + i / 4 % 2, 1}, {0, cols + i / 8, 1}, i % 4, random);
    }
    expect_copied<std::uint8_t>({1, 5, cols}, {0, cols + 1, 1}, {0, cols + 2, 1}, 0, random);
  }
}

TEST_P(Arrays, CopiesAtEverySmallStride) {
  random_source random(15);
  for (const index_t count : {2, 7, 8, 33, 128, 129, 130, 257, 2500, 8300}) {
    for (index_t from = -9; from <= 18; ++from) {
      for (const index_t to : {-1, 1, 2, 3}) {
        if (std::abs(from) > 3 && to != 1) continue;
        for (int starts = 0; starts < 4; ++starts)
          expect_copied<f4>({1, 1, count}, {0, 0, from}, {0, 0, to}, starts, random);
        expect_copied<std::uint8_t>({1, 1, count}, {0, 0, from}, {0, 0, to}, 0, random);
        expect_copied<std::uint16_t>({1, 1, count}, {0, 0, from}, {0, 0, to}, 0, random);
        expect_copied<std::uint32_t>({1, 1, count}, {0, 0, from}, {0, 0, to}, 0, random);
        expect_copied<std::uint64_t>({1, 1, count}, {0, 0, from}, {0, 0, to}, 0, random);
      }
    }
  }
}

TEST_P(Arrays, TransposesAFewRowsAndBack) {
  random_source random(16);
  for (const index_t cols : {127, 128, 129, 301, 4161}) {
    for (index_t rows = 2; rows <= 9; ++rows) {
      const fp4::dims<3> by_row{0, cols + rows % 3, 1};
      const fp4::dims<3> by_column{0, 1, rows};
      for (const auto& [from, to] : {std::pair{by_row, by_column}, std::pair{by_column, by_row}}) {
        for (int starts = 0; starts < 4; ++starts) expect_copied<f4>({1, rows, cols}, from, to, starts, random);
        expect_copied<std::uint8_t>({1, rows, cols}, from, to, 0, random);
        expect_copied<std::uint16_t>({1, rows, cols}, from, to, 0, random);
        expect_copied<std::uint32_t>({1, rows, cols}, from, to, 0, random);
        expect_copied<std::uint64_t>({1, rows, cols}, from, to, 0, random);
      }
    }
  }
}

/// Large enough that transposes prefetch, and that an owner asks for huge pages.
TEST(LargeArrays, TransposeThereAndBack) {
  fp4::host_array<float, 2> x({2500, 2601});
  ASSERT_TRUE(std::all_of(x.const_data_ptr(), x.const_data_ptr() + x.size(), [](float value) { return value == 0; }));
  for (index_t i = 0; i < x.size(); ++i)
    x.mutable_data_ptr()[i] = static_cast<float>(model::e2m1.decode(static_cast<unsigned>(i % 13)));
  const auto codes = fp4::convert<f4>(x.view().transpose(0, 1));
  EXPECT_EQ(bits(codes(2600, 2499)), (x.size() - 1) % 13);
  const auto back = fp4::convert<float>(codes.view().transpose(0, 1));
  EXPECT_TRUE(std::equal(x.const_data_ptr(), x.const_data_ptr() + x.size(), back.const_data_ptr()));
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
  b = fp4::host_array<f4, 2>({1, 1});
  EXPECT_TRUE(b.size() == 1 && b(0, 0) == f4(0) && fp4::detail::address_of(b.const_data_ptr()) % 64 == 0);
}

TEST(Comparison, TellsADifferenceFromAnError) {
  const std::array<std::uint8_t, 2> memory{0x21, 0x43};
  const fp4::view<const f4, 1> q(memory.data(), {4});
  const fp4::comparison unequal = fp4::equal(q.slice(0, 0, 2), q.slice(0, 2, 4));
  EXPECT_TRUE(!unequal && !unequal.ok() && unequal.differ());
  EXPECT_FAILURE("differ", unequal);
  const fp4::comparison failed = fp4::equal(q, q.slice(0, 2, 9));
  EXPECT_TRUE(!failed && !failed.ok() && !failed.differ());
  EXPECT_FAILURE("out of range", failed);
}

}  // namespace
