// CUB on our numbers. It finds the ends of a type through cuda::std::numeric_limits.
#include <fp4/core.hpp>  // before libcu++, so that it only declares the template

#include <cub/device/device_reduce.cuh>

#include "support/device.cuh"
#include "support/values.hpp"

namespace {

static_assert(cuda::std::numeric_limits<const f4>::max() == 6 && cuda::std::numeric_limits<e4m3>::lowest() == -448);

using Cub = DeviceTest;

TEST_F(Cub, FindsTheExtremes) {
  const device_buffer in(std::vector{f4(2), f4(3), f4(4), f4(-2), f4(-3)});
  const device_buffer<f4> out(2);
  std::size_t size = 0;
  ASSERT_EQ(cub::DeviceReduce::Min(nullptr, size, in.data(), out.data(), 3), cudaSuccess);
  const device_buffer<std::uint8_t> scratch(size);
  ASSERT_EQ(cub::DeviceReduce::Min(scratch.data(), size, in.data(), out.data(), 3), cudaSuccess);
  ASSERT_EQ(cub::DeviceReduce::Max(scratch.data(), size, in.data() + 3, out.data() + 1, 2), cudaSuccess);
  EXPECT_EQ(out.download(), (std::vector{f4(2), f4(-2)}));
}

}  // namespace
