// Views: shapes, elements, iterators, overlap and printing.
#include <fp4/ostream.hpp>
#include <set>
#include <span>
#include <sstream>
#if __has_include(<mdspan>)
#include <mdspan>
#endif

#include "support/window.hpp"

namespace {

template <class T, class = void>
constexpr bool has_mutable_pointer = false;
template <class T>
constexpr bool has_mutable_pointer<T, std::void_t<decltype(std::declval<T>().mutable_data_ptr())>> = true;

static_assert(has_mutable_pointer<fp4::view<f4, 2>> && !has_mutable_pointer<fp4::view<const f4, 2>>);
static_assert(std::is_same_v<decltype(fp4::view<f4, 2>().const_data_ptr()), const f4x2*>);
static_assert(std::is_convertible_v<fp4::view<f4, 2>, fp4::view<const f4, 2>> &&
              !std::is_convertible_v<fp4::view<const f4, 2>, fp4::view<f4, 2>>);
static_assert(std::is_trivially_copyable_v<fp4::view<f4, 3>> && std::is_trivially_copyable_v<fp4::nvfp4_view>);
static_assert(std::is_same_v<fp4::index_t, std::int64_t>);

constexpr std::array<f4x2, 4> matrix{f4x2{0.5, 1}, f4x2{1.5, 2}, f4x2{3, 4}, f4x2{6, -0.5}};
constexpr fp4::view<const f4, 2> a(matrix.data(), {2, 4});
static_assert(a(1, 2) == f4(6) && a.transpose(0, 1)[3][1] == f4(-0.5) && a.slice(1, 1, 4).offset() == 1);

template <class T>
std::string text(const T& x) {
  std::ostringstream out;
  out << x;
  return out.str();
}

TEST(View, SlicesSelectsTransposesAndReshapes) {
  EXPECT_EQ(text(a), "[[0.5, 1, 1.5, 2], [3, 4, 6, -0.5]]");
  EXPECT_EQ(text(a.slice(1, 1, 4, 2)), "[[1, 2], [4, -0.5]]");
  EXPECT_EQ(text(a.select(1, 3)), "[2, -0.5]");
  EXPECT_EQ(text(a.reshape({4, 1, 2}).select(2, 1)), "[[1], [2], [4], [-0.5]]");
  EXPECT_EQ(text(a.transpose(0, 1).reshape({2, 2, 2})), "[[[0.5, 3], [1, 4]], [[1.5, 6], [2, -0.5]]]");
  EXPECT_EQ(text(a.slice(0, 2, 2).reshape({0})), "[]");
  EXPECT_EQ(text(a.reshape({matrix.size(), std::size_t{2}}).reshape(a.extents())), text(a));
  EXPECT_EQ(a.reshape({a.extent(1), 2}).extent(0), 4);
  const std::byte raw{0xF1};
  EXPECT_EQ(text(fp4::view<const f4, 1>(&raw, {2})), "[0.5, -6]");
  const auto one = fp4::tensor_scale::from_divisor(1);
  EXPECT_EQ(text(fp4::view<const fp4::tensor_scale, 1>(&one, {1})), "[1]");
  EXPECT_TRUE(a.is_contiguous() && !a.slice(1, 0, 3).is_contiguous());
}

TEST(View, RemembersTheFirstFault) {
  EXPECT_FAILURE("index", a.select(0, 2).slice(0, 9, 9).validity());
  EXPECT_FAILURE("slice", a.slice(0, -1, 1).reshape({0}).validity());
  EXPECT_FAILURE("number of elements", a.reshape({3, 3}).validity());
  EXPECT_FAILURE("contiguous", a.transpose(0, 1).reshape({8}).validity());
  EXPECT_TRUE(a.slice(1, 3, 2).empty());
}

TEST(View, StoresWithoutClobberingTheNeighbour) {
  std::uint8_t byte = 0x21;
  const fp4::view<f4, 1> q(&byte, {2});
  q[1] = f4(6);
  EXPECT_EQ(byte, 0x71);
  q[0] = -q[1];
  EXPECT_EQ(byte, 0x7F);
  EXPECT_EQ(fp4::cast<float>(q[0]) + q[0] * q[1] + static_cast<float>(fp4::abs(q[0])), -36.0F);
  EXPECT_EQ(fp4::reinterpret<std::uint8_t>(q[1]), 7);
}

TEST(View, WorksWithTheStandardAlgorithms) {
  auto pairs = matrix;
  const auto q = fp4::view<f4, 1>(pairs.data(), {8}).slice(0, 1, 8);
  std::ranges::sort(q);
  EXPECT_EQ(text(q), "[-0.5, 1, 1.5, 2, 3, 4, 6]");
  std::ranges::reverse(q);
  for (auto&& x : q.slice(0, 0, 2)) x = -x;
  std::copy(a[1].begin(), a[1].begin() + 1, q.end() - 1);
  EXPECT_EQ(text(fp4::view<f4, 1>(pairs.data(), {8})), "[0.5, -6, -4, 3, 2, 1.5, 1, 3]");
  EXPECT_EQ(std::ranges::count(q, f4(3)), 2);
#if defined(__cpp_lib_ranges)
  std::ranges::fill(q.slice(0, 1, 6), f4(0));
  EXPECT_EQ(text(q), "[-6, 0, 0, 0, 0, 0, 3]");
#endif
}

template <class T>
std::multiset<index_t> nibbles_in(const fp4::view<T, 2>& v, const void* base) {
  constexpr index_t width = std::is_same_v<T, f4> ? 1 : 2 * sizeof(T);
  const index_t first =
      2 * (reinterpret_cast<const char*>(v.const_data_ptr()) - static_cast<const char*>(base)) + v.offset();
  std::multiset<index_t> nibbles;
  for (index_t i = 0; i < v.size() * width; ++i) {
    nibbles.insert(first + (i / width / v.extent(1) * v.stride(0) + i / width % v.extent(1) * v.stride(1)) * width +
                   i % width);
  }
  return nibbles;
}

TEST(View, FindsOverlapExactly) {
  random_source random(3);
  std::vector<f16> memory(1000);
  const auto shape = [&] { return fp4::dims<2>{1 + random.below(4), 1 + random.below(4)}; };
  const auto strides = [&] { return fp4::dims<2>{random.below(41) - 20, random.below(13) - 6}; };
  for (int round = 0; round < 20000; ++round) {
    const fp4::view<f16, 2> wide(memory.data() + 500, shape(), strides(), random.below(9) - 4);
    const fp4::view<f4, 2> packed(reinterpret_cast<f4x2*>(memory.data() + 500), shape(), strides(),
                                  random.below(41) - 20);
    const auto source = nibbles_in(wide, memory.data());
    const auto target = nibbles_in(packed, memory.data());
    const bool clash = std::ranges::any_of(target, [&](index_t n) { return source.contains(n); });
    ASSERT_EQ(fp4::detail::overlap(wide, packed), clash) << round;
    ASSERT_EQ(fp4::detail::overlaps_itself(packed), std::ranges::adjacent_find(target) != target.end()) << round;
  }
}

TEST(View, TellsHugeInterleavedSlicesApart) {
  std::uint8_t start = 0;  // never read
  const fp4::view<f4, 2> q(&start, {30'000'000, 6000});
  EXPECT_FALSE(
      fp4::detail::overlap(q.slice(0, 0, 20'000'000, 2).slice(1, 0, 3), q.slice(0, 0, 30'000'000, 3).slice(1, 3, 6)));
}

TEST(View, ComesFromSpans) {
  std::vector<float> floats{0, 1, 2, 3, 4, 5};
  const fp4::view flat(std::span{floats});
  static_assert(std::is_same_v<decltype(flat), const fp4::view<float, 1>>);
  static_assert(!std::is_constructible_v<fp4::view<f4, 1>, std::span<f4>>, "an array of lone numbers is not packed");
  static_assert(!std::is_constructible_v<fp4::view<float, 1>, std::span<const float>>);
  EXPECT_TRUE(flat.size() == 6 && &flat[4] == &floats[4]);
#if defined(__cpp_lib_mdspan)
  EXPECT_EQ(fp4::view(std::mdspan(floats.data(), 2, 3))(1, 0), 3);
  const fp4::view<const float, 2> by_columns =
      std::mdspan<float, std::dextents<int, 2>, std::layout_left>(floats.data(), 2, 3);
  EXPECT_TRUE(by_columns(1, 0) == 1 && by_columns(0, 2) == 4);
#endif
}

template <class Element>
concept assignable = requires(Element (*get)()) { get() = f4(1); };
static_assert(assignable<decltype(fp4::view<f4, 1>{}[0])> && !assignable<fp4::packed_reference>);

TEST(View, ACopyOfAnElementIsAValue) {
  std::array<std::uint8_t, 1> memory{0x42};
  const fp4::view<f4, 1> q(memory.data(), {2});
  auto copy = q[0];
  copy = q[1];
  copy = fp4::max(copy, q[0]);
  auto other = q[0];
  std::ranges::swap(copy, other);
  for (auto x : q) x = f4(6);
  EXPECT_TRUE(copy == 1 && static_cast<float>(other) == 2 && !fp4::signbit(other));
  EXPECT_EQ(memory[0], 0x42);

  auto&& element = q[0];
  element = -q[1];
  EXPECT_EQ(element, -2);
  EXPECT_EQ(memory[0], 0x4C);
}

}  // namespace
