// Training on the GPU. On sm_100a, sm_103a and sm_107a this also checks the bits of `cvt.rs` itself.
#include "training/training_tests.hpp"

namespace {

__global__ void round_cases(const rounding_case* cases, f4x8* codes) {
  const rounding_case own = cases[blockIdx.x * blockDim.x + threadIdx.x];
  codes[blockIdx.x * blockDim.x + threadIdx.x] = fp4::cast<f4x8>(own.values, fp4::fast_stochastic{own.words});
}

TEST_P(Training, AKernelsFastStochasticCastFollowsTheModel) {
  const auto cases = rounding_cases();
  const buffer<rounding_case> in(cases);
  const buffer<f4x8> out(cases.size());
  round_cases<<<static_cast<unsigned>(cases.size() / 256), 256>>>(in.data(), out.data());
  const std::vector<f4x8> codes = out.download();
  for (std::size_t i = 0; i < cases.size(); ++i) expect_models_codes(cases[i], codes[i]);
}

/// A simulator's counts show how often this reads its 2^20 bytes: twice for the first call, and once for the second.
TEST_P(Training, FoundAndGivenScalesGiveTheSameBytes) {
  random_source random(1);
  window<bf16> x({1, 512, 1024}, random, placement::dense);
  fill_awkwardly(x, random);
  const buffer<std::uint8_t> in(x.memory);
  const tensor<fp4::nvfp4>::placed rows(
      tensor<fp4::nvfp4>(x.extents, scale_layout::swizzled, random, placement::dense));
  const tensor<fp4::nvfp4>::placed columns(
      tensor<fp4::nvfp4>({1, 1024, 512}, scale_layout::swizzled, random, placement::dense));
  ASSERT_OK(fp4::gpu::quantize_both(x.in(in), rows.view, columns.view, fp4::hadamard{0xD7E8}));
  const bytes codes = columns.codes.download();
  ASSERT_EQ(cudaMemset(columns.codes.data(), 0, codes.size()), cudaSuccess);
  ASSERT_OK(fp4::gpu::quantize_both_with_scale(x.in(in), rows.view, columns.view, fp4::hadamard{0xD7E8}));
  EXPECT_TRUE(same_bytes(columns.codes.download(), codes));
}

}  // namespace
