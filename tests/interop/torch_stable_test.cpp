// Views of tensors under PyTorch's stable ABI. This file is built with TORCH_TARGET_VERSION.
#include <torch/csrc/stable/ops.h>

#include <fp4/interop/torch.hpp>

#include "support/backend.hpp"

namespace {

TEST(StableTorch, ViewsATensor) {
  using torch::headeronly::ScalarType;
  const torch::stable::Tensor x = torch::stable::full({2, 4}, -2.9, ScalarType::BFloat16);
  const torch::stable::Tensor packed = torch::stable::empty({2, 2}, ScalarType::Byte);
  ASSERT_OK(fp4::convert(fp4::from_torch<const torch::headeronly::BFloat16, 2>(x), fp4::from_torch<f4, 2>(packed)));
  EXPECT_EQ(packed.const_data_ptr<std::uint8_t>()[3], 0xDD);
  EXPECT_THROW(static_cast<void>(fp4::from_torch<float, 2>(x)), std::runtime_error);
  EXPECT_THROW(static_cast<void>(fp4::from_torch<f4, 2>(packed, torch::headeronly::DeviceType::CUDA)),
               std::runtime_error);
}

}  // namespace
