// Arrays on the GPU: the shared tests, and what only kernels do.
#include "arrays/array_tests.hpp"
#include "support/layouts.cuh"

namespace {

__global__ void store_own_nibble(fp4::view<f4, 1> global, fp4::view<f4, 1> copy_of_shared) {
  __shared__ unsigned words[16];
  const fp4::view<f4, 1> shared(reinterpret_cast<f4x2*>(words), {128});
  const auto code = fp4::reinterpret<f4>(static_cast<std::uint8_t>(threadIdx.x % 16));
  fp4::atomic_store(global[threadIdx.x], code);
  fp4::atomic_store(shared[threadIdx.x], code);
  __syncthreads();
  fp4::atomic_store(copy_of_shared[threadIdx.x], shared[threadIdx.x]);
}

TEST_P(Arrays, ThreadsShareBytesThroughAtomicStore) {
  const buffer<std::uint8_t> first(bytes(64, 0x55));
  const buffer<std::uint8_t> second(bytes(64, 0xAA));
  store_own_nibble<<<1, 128>>>({first.data(), {128}}, {second.data(), {128}});
  bytes expected;
  for (int i = 0; i < 8; ++i) expected.insert(expected.end(), {0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE});
  EXPECT_EQ(first.download(), expected);
  EXPECT_EQ(second.download(), expected);
}

/// Copies or converts, and expects every other nibble to stay.
template <class To, class From>
void expect_moved(const fp4::dims<3>& shape, const layout& from, const layout& to) {
  random_source random(static_cast<unsigned>(from.offset + 64 * to.offset));
  window<From> source = laid_out<From>(shape, from, random);
  window<To> target = laid_out<To>(shape, to, random);
  const buffer<std::uint8_t> out(target.memory);
  for (index_t i = 0; i < source.size(); ++i) {
    if constexpr (std::is_same_v<To, From>) {
      target.set(i, source.get(i));
    } else {
      const double value = model::e2m1.decode(static_cast<unsigned>(random.below(16)));
      source.set(i, nearest<From>(value));
      target.set(i, nearest<To>(value));
    }
  }
  const buffer<std::uint8_t> in(source.memory);
  const fp4::view<const From, 3> x = source.in(in);
  if constexpr (std::is_same_v<To, From>) {
    ASSERT_OK(fp4::gpu::copy(x, target.in(out)));
  } else {
    ASSERT_OK(fp4::gpu::convert(x, target.in(out)));
  }
  ASSERT_TRUE(same_bytes(out.download(), target.memory)) << source.describe() << " to " << target.describe();
}

/// Calls `test(To{}, From{})` for pairs of types with every width of chunk.
template <class Test>
void for_each_pair_of_types(Test test) {
  test(f4{}, f4{});
  test(f4x2{}, f4x2{});
  test(std::uint16_t{}, std::uint16_t{});
  test(std::uint32_t{}, std::uint32_t{});
  test(std::uint64_t{}, std::uint64_t{});
  std::apply([&](auto... wide) { ((test(f4{}, wide), test(wide, f4{})), ...); },
             std::tuple<e4m3, bf16, float, double>{});
}

TEST_P(Arrays, MovesRowsBetweenAllAlignments) {
  for_each_pair_of_types([](auto to, auto from) {
    // An odd pitch takes the rows through all alignments, and two pitches that differ by 2 through all pairs of them.
    for (const index_t cols : {5, 37, 161})
      for (const index_t offset : {0, 1})
        expect_moved<decltype(to), decltype(from)>({1, 70, cols}, {0, 2}, {offset, 0});
    expect_moved<decltype(to), decltype(from)>({1, 3, 9001}, {3, 1}, {0, 7});  // with warps that meet no end
    expect_moved<decltype(to), decltype(from)>({2, 3, 301}, every_other(), {1, 0});
  });
}

TEST_P(Arrays, TransposesAcrossTiles) {
  for_each_pair_of_types([](auto to, auto from) {
    expect_moved<decltype(to), decltype(from)>({1, 256, 512}, transposed(), {});
    expect_moved<decltype(to), decltype(from)>({2, 259, 264}, transposed(0, 5), {0, 8});
    // Misaligned tiles overlap, so these lengths lie around the ends of the first and the second.
    for (const index_t cols : {121, 127, 129, 249, 251, 255, 257, 503, 505})
      expect_moved<decltype(to), decltype(from)>({1, 41, cols}, transposed(1), {});
    expect_moved<decltype(to), decltype(from)>({1, 257, 256}, transposed(), {1, 0});
    expect_moved<decltype(to), decltype(from)>({1, 3, 300}, transposed(), {});
  });
}

TEST_P(Arrays, IndexesBeyond32Bits) {
  constexpr index_t pitch = (index_t{1} << 32) + 1;
  const buffer<std::uint8_t> memory(pitch / 2 + 16);
  ASSERT_OK(fp4::gpu::fill(fp4::view<f4, 2>(memory.data(), {2, 31}, {pitch, 1}), f4(6)));
  std::uint8_t last = 0;
  ASSERT_EQ(cudaMemcpy(&last, memory.data() + pitch / 2 + 15, 1, cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_EQ(last, 0x77);
}

TEST_P(Arrays, ReportsAFailedLaunch) {
  const buffer<std::uint8_t> memory(4);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  // The default stream may not be used while a blocking stream is being captured.
  EXPECT_FALSE(fp4::gpu::fill(fp4::view<f4, 2>(memory.data(), {2, 4}), f4(1), cudaStreamLegacy).ok());
  cudaStreamEndCapture(stream, &graph);
  cudaStreamDestroy(stream);
  cudaGetLastError();
}

TEST_P(Arrays, LeavesAnEarlierErrorToItsOwner) {
  const buffer<std::uint8_t> memory(bytes(4));
  ASSERT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  ASSERT_OK(fp4::gpu::fill(fp4::view<f4, 2>(memory.data(), {2, 4}), f4(1)));
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(memory.download(), bytes(4, 0x22));
}

}  // namespace
