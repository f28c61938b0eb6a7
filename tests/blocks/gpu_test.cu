// Block-scaled tensors on the GPU: the shared tests, graphs, and users' own kernels. Built with fast math.
#include "blocks/block_tests.hpp"
#include "support/layouts.cuh"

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
    if (fp4::detail::exact_reciprocal<Ops>(x) != Ops::divide(1.0F, x)) atomicAdd(wrong, 1);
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

/// Quantizes and dequantizes between two layouts, under every scale layout.
template <class Scheme, class T, class Rounding>
void expect_round_trip(const fp4::dims<3>& shape, const layout& of_values, const layout& of_codes, Rounding rounding) {
  random_source random(5);
  window<T> x = laid_out<T>(shape, of_values, random);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, nearest<T>(random.normal()));
  for (const scale_layout order : all_layouts) {
    tensor<Scheme> expected(shape, order, random, placement::dense);
    expected.codes = laid_out<f4>(shape, of_codes, random);
    const typename tensor<Scheme>::placed actual(expected);
    const buffer<std::uint8_t> values(x.memory);
    ASSERT_OK(fp4::gpu::quantize(fp4::view<const T, 3>(x.in(values)), actual.view, recipe::standard, rounding));
    quantize_by_blocks<recipe::standard_t>(x, expected, true, rounding);
    ASSERT_TRUE(actual.equals(expected)) << x.describe() << " to " << expected.codes.describe();

    ASSERT_OK(fp4::gpu::dequantize(actual.view, x.in(values)));
    window<T> decoded = x;
    for (index_t i = 0; i < x.size(); ++i) decoded.set(i, nearest<T>(expected.value(i)));
    ASSERT_TRUE(same_bytes(values.download(), decoded.memory)) << expected.codes.describe() << " to " << x.describe();
  }
}

/// For blocks of 2, 4 and 8 chunks. Stochastic rounding shows whether each element is given its own index.
void expect_round_trips(const fp4::dims<3>& shape, const layout& of_values, const layout& of_codes) {
  expect_round_trip<fp4::nvfp4, bf16>(shape, of_values, of_codes, fp4::stochastic_seed(3));
  expect_round_trip<fp4::mxfp4, f16>(shape, of_values, of_codes, fp4::to_nearest);
  expect_round_trip<fp4::mxfp4, float>(shape, of_values, of_codes, fp4::to_nearest);
}

TEST_P(Blocks, TakesAlignedRowsWithGaps) {
  expect_round_trips({2, 131, 256}, {0, 768}, {});
  expect_round_trips({1, 131, 768}, {256, 8}, {64, 32});
  expect_round_trips({1, 131, 96}, {}, {0, 32});
  expect_round_trips({1, 35, 96}, {0, 32}, {});  // too few blocks in a row for the dense kernel
}

TEST_P(Blocks, TakesRaggedAndMisalignedRows) {
  // An odd length takes the rows through all alignments. These give teams of every size, and several in a row.
  for (const index_t cols : {1, 15, 17, 63, 113, 225, 497, 999, 1985}) expect_round_trips({2, 35, cols}, {}, {});
  for (const index_t cols : {72, 1000, 4112}) expect_round_trips({1, 9, cols}, {}, {});
  for (const index_t offset : {1, 7, 31}) expect_round_trips({1, 3, 1024}, {offset, 0}, {offset, 0});
  expect_round_trips({1, 1, 2001}, {1, 0}, {1, 0});
}

TEST_P(Blocks, TakesTransposedAndStridedTensors) {
  expect_round_trips({1, 160, 512}, transposed(), {});
  expect_round_trips({2, 133, 481}, transposed(1, 2), {});
  expect_round_trips({1, 5, 100}, transposed(), {});
  expect_round_trips({1, 37, 101}, transposed(), transposed());
  expect_round_trips({1, 37, 101}, every_other(), every_other());
}

TEST_P(Blocks, TeamsTakeSeveralRounds) {
  expect_round_trip<fp4::nvfp4, bf16>({1, 140'001, 19}, {}, {}, fp4::stochastic_seed(3));
  expect_round_trip<fp4::nvfp4, bf16>({1, 140'001, 19}, transposed(), {}, fp4::to_nearest);
}

TEST_P(Blocks, TakesElementsAtAnOddAddress) {
  random_source random(6);
  for (const layout& how : {layout{}, transposed()}) {
    window<float> x = laid_out<float>({1, 9, 200}, how, random);
    for (index_t i = 0; i < x.size(); ++i) x.set(i, static_cast<float>(random.normal()));
    tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
    const tensor<fp4::nvfp4>::placed actual(expected);
    const auto after_a_byte = [&] {
      bytes memory = x.memory;
      memory.insert(memory.begin(), 0xAB);
      return memory;
    };
    const buffer<std::uint8_t> values(after_a_byte());
    const fp4::view<float, 3> odd(reinterpret_cast<float*>(values.data() + 1), x.extents, x.strides);
    ASSERT_OK(fp4::gpu::quantize(fp4::view<const float, 3>(odd), actual.view));
    quantize_by_blocks<recipe::standard_t>(x, expected, true, fp4::to_nearest);
    ASSERT_TRUE(actual.equals(expected));
    ASSERT_OK(fp4::gpu::dequantize(actual.view, odd));
    for (index_t i = 0; i < x.size(); ++i) x.set(i, expected.value(i));
    ASSERT_TRUE(same_bytes(values.download(), after_a_byte()));
  }
}

TEST_P(Blocks, IndexesBeyond32Bits) {
  constexpr index_t cols = 256;
  std::vector<float> x(2 * cols);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = static_cast<float>(model::e2m1.decode(static_cast<unsigned>(i + i / cols) % 16));
  const buffer<std::uint8_t> codes((std::size_t{1} << 31) + 2 * cols);
  const buffer<std::uint8_t> scales(32);
  const buffer<fp4::tensor_scale> global(std::vector{fp4::tensor_scale::from_multiplier(1)});
  const buffer<float> in(x);
  for (const index_t pitch : {(index_t{1} << 32) + cols, (index_t{1} << 32) + 1}) {
    const buffer<float> out(x.size());
    const fp4::nvfp4_view stored({codes.data(), {2, cols}, {pitch, 1}}, {scales.data(), {32}}, global.data());
    ASSERT_OK(fp4::gpu::quantize_with_scale(fp4::view<const float, 2>(in.data(), {2, cols}), stored));
    std::uint8_t pair = 0;
    ASSERT_EQ(cudaMemcpy(&pair, codes.data() + pitch / 2 + 1, 1, cudaMemcpyDeviceToHost), cudaSuccess);
    EXPECT_EQ(pair, pitch % 2 == 0 ? 0x43 : 0x32);
    ASSERT_OK(fp4::gpu::dequantize(stored, fp4::view<float, 2>(out.data(), {2, cols})));
    EXPECT_EQ(out.download(), x);
  }
}

template <class T>
__global__ void multiply_blocks(fp4::mxfp4_const_view weights, const T* x, float* sums) {
  sums[threadIdx.x] = fp4::dot(weights.load_block(threadIdx.x, 0), fp4::load<fp4::vec<T, 32>>(x));
}

/// The terms are small multiples of 1/2, so their sum is exact in any order.
template <class T>
void expect_exact_dots() {
  random_source random(7);
  tensor<fp4::mxfp4> weights({1, 64, 32}, scale_layout::row_major, random, placement::dense);
  for (auto& byte : weights.scales) byte = static_cast<std::uint8_t>(120 + random.below(16));
  std::vector<T> x(32);
  for (T& value : x) value = nearest<T>(static_cast<double>(random.below(255) - 127));
  std::vector<float> expected(64);
  for (index_t i = 0; i < 64 * 32; ++i)
    expected[as_size(i / 32)] += weights.value(i) * static_cast<float>(value_of(x[as_size(i % 32)]));
  const tensor<fp4::mxfp4>::placed stored(weights);
  const buffer<T> in(x);
  const buffer<float> sums(64);
  multiply_blocks<<<1, 64>>>(stored.view[0], in.data(), sums.data());
  EXPECT_EQ(sums.download(), expected);
}

TEST_P(Blocks, DotSumsEveryLane) {
  expect_exact_dots<float>();
  expect_exact_dots<f16>();
  expect_exact_dots<bf16>();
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
                                   {expected.scales.data(), {expected.scales.size()}},
                                   {expected.globals.data(), {expected.globals.size()}}, expected.layout);
  ASSERT_OK(fp4::quantize(on_host, host));
  ASSERT_OK(fp4::dequantize(host, on_host));
  EXPECT_TRUE(actual.equals(expected));
  EXPECT_TRUE(same_bytes(in.download(), x.memory));
}

}  // namespace
