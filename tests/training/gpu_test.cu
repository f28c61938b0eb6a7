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

}  // namespace
