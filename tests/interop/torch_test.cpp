// Views of PyTorch's tensors.
#include <ATen/DLConvertor.h>
#include <ATen/Functions.h>
#include <c10/core/impl/COW.h>

#include <fp4/interop/dlpack.hpp>
#include <fp4/interop/torch.hpp>

#include "support/backend.hpp"

namespace {

template <class Call>
std::string error_of(Call call) {
  try {
    static_cast<void>(call());
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  }
  return "no error";
}

TEST(Torch, CastsItsElementTypes) {
  for (unsigned code = 0; code < 16; ++code) {
    const auto x = with_bits<f4>(code);
    const auto value = static_cast<float>(model::e2m1.decode(code));
    EXPECT_EQ(fp4::cast<c10::Half>(x).x, c10::Half(value).x);
    EXPECT_EQ(fp4::cast<c10::BFloat16>(x).x, c10::BFloat16(value).x);
    EXPECT_EQ(fp4::cast<c10::Float8_e4m3fn>(x).x, c10::Float8_e4m3fn(value).x);
    EXPECT_EQ(bits(fp4::cast<f4>(c10::Float8_e5m2(value))), code);
  }
  EXPECT_EQ(fp4::cast<float>(c10::Float8_e8m0fnu(0.125F)), 0.125F);
  EXPECT_EQ(fp4::cast<f4x2>(c10::Float4_e2m1fn_x2(0xF1)), f4x2(0.5, -6));
}

TEST(Torch, HonoursStridesAndTheHalvedLastDimension) {
  const at::Tensor x = at::arange(24, at::kFloat).reshape({4, 6}).div(4).to(at::kBFloat16).t();
  const at::Tensor storage = at::zeros({6, 5}, at::kByte);
  const at::Tensor packed = storage.slice(1, 1, 3).view(at::kFloat4_e2m1fn_x2);
  ASSERT_OK(fp4::convert(fp4::from_torch<const c10::BFloat16, 2>(x), fp4::from_torch<f4, 2>(packed)));
  for (int row = 0; row < 6; ++row) {
    for (int col = 0; col < 4; ++col)
      EXPECT_EQ(storage[row][1 + col / 2].item<std::uint8_t>() >> col % 2 * 4 & 15U,
                model::e2m1.encode((col * 6 + row) / 4.0));
  }
  EXPECT_EQ(storage.select(1, 0).sum().item<int>() + storage.select(1, 3).sum().item<int>(), 0);

  const at::Tensor contiguous = at::empty({2, 6}, at::kFloat4_e2m1fn_x2);
  ASSERT_OK(fp4::copy(fp4::from_torch<const f4x2, 2>(packed.t()), fp4::from_torch<f4x2, 2>(contiguous)));
  EXPECT_TRUE(at::equal(contiguous.view(at::kByte), storage.slice(1, 1, 3).t()));
}

TEST(Torch, ViewsTheBytesOfEveryIntegerType) {
  const at::Tensor bytes_2d = at::arange(96, at::kByte).reshape({3, 32});
  for (const auto dtype :
       {at::kByte, at::kChar, at::kShort, at::kUInt16, at::kInt, at::kUInt32, at::kLong, at::kUInt64}) {
    SCOPED_TRACE(dtype);
    const at::Tensor words = bytes_2d.slice(1, 8, 24).view(dtype);
    const auto codes = fp4::from_torch<const f4, 2>(words);
    const auto pairs = fp4::from_torch<const f4x2, 2>(words);
    const auto scales = fp4::from_torch<const e4m3, 2>(words);
    ASSERT_TRUE(codes.extents() == fp4::dims<2>(3, 32) && pairs.extents() == fp4::dims<2>(3, 16) &&
                scales.extents() == fp4::dims<2>(3, 16));
    for (unsigned row = 0; row < 3; ++row) {
      for (unsigned col = 0; col < 16; ++col) {
        const unsigned byte = 32 * row + 8 + col;
        EXPECT_EQ(bits(codes(row, 2 * col)), byte % 16);
        EXPECT_EQ(bits(codes(row, 2 * col + 1)), byte / 16);
        EXPECT_EQ(bits(pairs(row, col)), byte);
        EXPECT_EQ(bits(scales(row, col)), byte);
      }
    }
  }
}

TEST(Torch, WritesIntoIntegersFromTheLowestBits) {
  const at::Tensor words = at::zeros({2, 1}, at::kInt);
  const auto codes = fp4::from_torch<f4, 2>(words);
  codes(0, 0) = f4(0.5);
  codes(0, 5) = f4(6);
  codes(1, 7) = f4(-6);
  EXPECT_EQ(words[0][0].item<int>(), 0x00700001);
  EXPECT_EQ(words[1][0].item<int>(), -0x10000000);
}

TEST(Torch, NeedsWideIntegersToBeContiguous) {
  using testing::IsSubstring;
  const at::Tensor words = at::zeros({4, 6}, at::kInt);
  EXPECT_PRED_FORMAT2(IsSubstring, "each Int holds 8 elements, so the tensor must be contiguous along the last",
                      error_of([&] { return fp4::from_torch<f4, 2>(words.t()); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "each Int holds 4 elements",
                      error_of([&] { return fp4::from_torch<e4m3, 2>(words.slice(1, 0, 6, 2)); }));
  EXPECT_EQ((fp4::from_torch<e4m3, 2>(words.view(at::kChar).t()).strides()), fp4::dims<2>(1, 24));
  EXPECT_EQ((fp4::from_torch<f4, 2>(words.slice(1, 0, 0)).extents()), fp4::dims<2>(4, 0));
}

TEST(Torch, TakesOnlyIntegersAsStorageAndOnlyForCodesAndScales) {
  using testing::IsSubstring;
  const at::Tensor words = at::zeros({4}, at::kInt);
  EXPECT_PRED_FORMAT2(IsSubstring, "expected dtype Byte, but the tensor has Int",
                      error_of([&] { return fp4::from_torch<std::uint8_t, 1>(words); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "expected dtype Float, but the tensor has Int",
                      error_of([&] { return fp4::from_torch<float, 1>(words); }));
  for (const auto dtype : {at::kBool, at::kFloat, at::kFloat8_e8m0fnu}) {
    EXPECT_PRED_FORMAT2(IsSubstring, "expected dtype Float8_e4m3fn or an integer one",
                        error_of([&] { return fp4::from_torch<e4m3, 1>(words.view(dtype)); }));
  }
}

TEST(Torch, ReadsWithoutCopyingACopyOnWriteTensor) {
  const at::Tensor original = at::ones({8});
  const at::Tensor lazy = at::_lazy_clone(original);
  EXPECT_EQ((fp4::from_torch<const float, 1>(lazy).const_data_ptr()), original.const_data_ptr());
  EXPECT_TRUE(c10::impl::cow::is_cow_data_ptr(lazy.storage().data_ptr()));
  fp4::from_torch<float, 1>(lazy)[0] = 5;
  EXPECT_EQ(original[0].item<float>(), 1);
}

TEST(Torch, NamesWhatDoesNotFit) {
  using testing::IsSubstring;
  const at::Tensor bytes_2d = at::zeros({4, 6}, at::kByte);
  EXPECT_PRED_FORMAT2(IsSubstring, "expected dtype Float, but the tensor has Byte",
                      error_of([&] { return fp4::from_torch<float, 2>(bytes_2d); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "shape [4, 6]", error_of([&] { return fp4::from_torch<f4, 3>(bytes_2d); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "contiguous along the last",
                      error_of([&] { return fp4::from_torch<f4, 2>(bytes_2d.t()); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "expected a tensor on cuda",
                      error_of([&] { return fp4::from_torch<f4, 2>(bytes_2d, at::kCUDA); }));
}

TEST(Torch, RefusesATemporaryThatTakesItsMemoryWithIt) {
  const at::Tensor x = at::ones({2, 3});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "temporary",
                      error_of([&] { return fp4::from_torch<float, 2>(x.t().contiguous()); }));
  EXPECT_EQ((fp4::from_torch<float, 2>(x.contiguous()).const_data_ptr()), x.const_data_ptr());
}

TEST(Torch, ChecksTheDeviceIndex) {
  // Nothing reads the memory, so it may be the host's.
  float memory = 0;
  const c10::Device second(at::kCUDA, 1);
  const at::Tensor x = at::for_blob(&memory, {1})
                           .options(at::TensorOptions(at::kFloat).device(second))
                           .target_device(second)
                           .make_tensor();
  EXPECT_EQ((fp4::from_torch<const float, 1>(x, second).const_data_ptr()), &memory);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "index 0, but it is on 1",
                      error_of([&] { return fp4::from_torch<const float, 1>(x, {at::kCUDA, 0}); }));
}

TEST(Torch, TakesTheDefaultFormOfDlpack) {
  fp4::host_array<f4, 2> q({2, 4});
  q(1, 3) = f4(-6);
  const at::Tensor tensor = at::fromDLPackVersioned(fp4::to_dlpack(std::move(q)));
  EXPECT_EQ(tensor.scalar_type(), at::kFloat4_e2m1fn_x2);
  EXPECT_EQ(tensor.view(at::kByte)[1][1].item<int>(), 0xF0);
}

}  // namespace
