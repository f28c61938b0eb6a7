// Arrays on the GPU: the shared tests, and what only kernels do.
#include "arrays/array_tests.hpp"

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

}  // namespace
