// Block-scaled tensors on the GPU: the shared tests, graphs, and users' own kernels. Built with fast math.
#include "blocks/block_tests.hpp"

fp4::status round_trip_on_oldest_target(const fp4::view<bf16, 3>& x, const fp4::nvfp4_stack_view& stored);

namespace {

TEST_P(Blocks, DynamicQuantizeReplaysInAGraph) {
  random_source random(1);
  std::vector<float> x(64 * 48);
  for (float& value : x) value = static_cast<float>(random.normal());
  const buffer<float> in(x);
  const tensor<fp4::nvfp4>::placed stored(
      tensor<fp4::nvfp4>({1, 64, 48}, scale_layout::swizzled, random, placement::dense));
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  ASSERT_OK(fp4::gpu::quantize(fp4::view<const float, 3>(in.data(), {1, 64, 48}), stored.view, stream));
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);

  ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  const bytes codes = stored.codes.download();
  const float first = stored.globals.download()[0].multiplier();
  for (float& value : x) value *= 2;
  ASSERT_EQ(cudaMemcpy(in.data(), x.data(), x.size() * sizeof(float), cudaMemcpyHostToDevice), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  EXPECT_EQ(stored.codes.download(), codes);
  EXPECT_EQ(stored.globals.download()[0].multiplier(), 2 * first);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

/// Two threads share each block, and some threads have no work before the barrier.
__global__ void quantize_in_halves(const bf16* x, fp4::nvfp4_view target) {
  const index_t col = 8 * threadIdx.x;
  const unsigned working = __ballot_sync(~0U, col < target.cols() ? 1 : 0);
  if (col < target.cols()) {
    const auto values = fp4::load_aligned<fp4::vec<bf16, 8>>(x + col);
    const float own = fp4::amax(values);
    const auto half = fp4::block_quantizer<fp4::nvfp4>(target.tensor_scale())(
        values, fp4::combine_amax(own, __shfl_xor_sync(working, own, 1)), fp4::to_nearest);
    fp4::store(target.qdata().mutable_data_ptr() + col / 2, half.codes);
    if (col % 16 == 0) target.grid()(0, col / 16) = half.scale;
  }
  __syncthreads();
  target.zero_padding(threadIdx.x, blockDim.x);
}

TEST_P(Blocks, AKernelCanSplitABlockOverLanes) {
  random_source random(2);
  window<bf16> x({1, 1, 2880}, random, placement::dense);
  fill_awkwardly(x, random);
  x.set(100, with_bits<bf16>(0xFFC1));
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::swizzled, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  quantize_in_halves<<<1, 384>>>(x.in(in).const_data_ptr(), actual.view[0]);
  quantize_by_blocks<recipe::standard_t>(x, expected, false, fp4::to_nearest);
  EXPECT_TRUE(actual.equals(expected));
}

/// The host's test of `divide_by_reciprocal` assumes a correctly rounded reciprocal.
template <class Ops = fp4::detail::ptx>
__global__ void count_wrong_reciprocals(unsigned* wrong) {
  const auto x = fp4::reinterpret<float>(0x3F800000 + blockIdx.x * blockDim.x + threadIdx.x);
  if constexpr (Ops::is_device) {
    if (fp4::detail::suits_reciprocal(x, 1.0F) && Ops::reciprocal(x) != Ops::divide(1.0F, x)) atomicAdd(wrong, 1);
  }
}

TEST_P(Blocks, ReciprocalIsCorrectlyRounded) {
  const buffer<unsigned> wrong(std::vector<unsigned>{0});
  count_wrong_reciprocals<<<(1 << 23) / 256, 256>>>(wrong.data());
  EXPECT_EQ(wrong.download()[0], 0U);
}

TEST_P(Blocks, FilesForDifferentTargetsAgree) {
  random_source random(4);
  window<bf16> x({2, 9, 64}, random, placement::dense);
  fill_awkwardly(x, random);
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  ASSERT_OK(round_trip_on_oldest_target(x.in(in), actual.view));
  quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
  EXPECT_TRUE(actual.equals(expected));
}

TEST_P(Blocks, TakesSeveralRoundsOverALargeMatrix) {
  random_source random(3);
  window<bf16> x({1, 4201, 4080}, random, placement::dense);
  for (index_t i = 0; i < x.size(); ++i)
    x.memory[as_size(2 * i + 1)] = static_cast<std::uint8_t>((x.memory[as_size(2 * i + 1)] & 0x81) | 0x3C);
  tensor<fp4::nvfp4> expected(x.extents, scale_layout::swizzled, random, placement::dense);
  const tensor<fp4::nvfp4>::placed actual(expected);
  const buffer<std::uint8_t> in(x.memory);
  ASSERT_OK(fp4::gpu::quantize(fp4::view<const bf16, 3>(x.in(in)), actual.view));
  ASSERT_OK(fp4::gpu::dequantize(actual.view, x.in(in)));

  // Here the CPU's loops run in a .cu file, and are the reference.
  const fp4::view<bf16, 3> on_host(reinterpret_cast<bf16*>(x.memory.data()), x.extents);
  const fp4::nvfp4_stack_view host({expected.codes.memory.data(), x.extents},
                                   {expected.scales.data(), {expected.scales.size()}}, expected.globals.data(),
                                   expected.layout);
  ASSERT_OK(fp4::quantize(on_host, host));
  ASSERT_OK(fp4::dequantize(host, on_host));
  EXPECT_TRUE(actual.equals(expected));
  EXPECT_TRUE(same_bytes(in.download(), x.memory));
}

}  // namespace
