// DLPack's three forms of FP4, both ways.
#include <fp4/interop/dlpack.hpp>

#include "support/backend.hpp"

namespace {

struct Dlpack : testing::Test {
  std::array<std::uint8_t, 9> memory{0xEE, 0x21, 0x43, 0x65, 0x97, 1, 2, 3, 4};
  std::array<std::int64_t, 2> shape{2, 4};
  std::array<std::int64_t, 2> strides{1, 2};
  DLManagedTensorVersioned managed{
      {1, 0}, nullptr, nullptr, 0, {memory.data(), {kDLCPU, 0}, 2, {17, 4, 1}, shape.data(), nullptr, 1}};
  DLTensor& tensor = managed.dl_tensor;
  fp4::view<const f4, 2> q;
};

using owned = std::unique_ptr<DLManagedTensorVersioned, void (*)(DLManagedTensorVersioned*)>;
owned own(DLManagedTensorVersioned* tensor) { return {tensor, tensor->deleter}; }

TEST_F(Dlpack, ReadsThePackedForm) {
  ASSERT_OK(fp4::from_dlpack(tensor, q));
  EXPECT_TRUE(q.extents() == fp4::dims<2>(2, 4) && q(1, 2) == f4(6));
  tensor.strides = strides.data();
  ASSERT_OK(fp4::from_dlpack(managed, q));
  EXPECT_EQ(q(1, 2), f4(4));
}

TEST_F(Dlpack, ReadsPyTorchsPairs) {
  tensor.dtype.lanes = 2;
  shape = {2, 2};
  ASSERT_OK(fp4::from_dlpack(managed, q));
  EXPECT_TRUE(q.extents() == fp4::dims<2>(2, 4) && q(1, 3) == f4(-0.5));
  tensor.strides = strides.data();
  EXPECT_FAILURE("contiguous", fp4::from_dlpack(managed, q));
  fp4::view<f4x2, 2> pairs;
  ASSERT_OK(fp4::from_dlpack(managed, pairs));
  EXPECT_EQ(bits(pairs(0, 1)), 0x65U);
}

TEST_F(Dlpack, ReadsTheBytesOfEveryIntegerType) {
  fp4::view<const e4m3, 2> scales;
  for (const std::uint8_t code : {kDLInt, kDLUInt}) {
    for (const std::uint8_t width : std::array<std::uint8_t, 4>{8, 16, 32, 64}) {
      tensor.dtype = {code, width, 1};
      shape = {1, 64 / width};
      ASSERT_OK(fp4::from_dlpack(managed, q));
      ASSERT_OK(fp4::from_dlpack(managed, scales));
      ASSERT_TRUE(q.extents() == fp4::dims<2>(1, 16) && scales.extents() == fp4::dims<2>(1, 8));
      EXPECT_TRUE(q(0, 0) == f4(0.5) && q(0, 7) == f4(-0.5) && q(0, 14) == f4(2) && bits(scales(0, 3)) == 0x97);
    }
  }
  tensor.dtype = {kDLInt, 16, 1};
  tensor.strides = strides.data();
  shape = {2, 1};
  strides = {3, 1};
  ASSERT_OK(fp4::from_dlpack(managed, q));
  EXPECT_TRUE(q.extents() == fp4::dims<2>(2, 4) && q(1, 0) == f4(1.5) && q(1, 2) == f4(2));
  shape = {2, 2};
  strides = {1, 2};
  EXPECT_FAILURE("contiguous along the last", fp4::from_dlpack(managed, scales));
}

TEST_F(Dlpack, TakesOnlyIntegersAsStorageAndOnlyForCodesAndScales) {
  shape = {1, 1};
  for (const DLDataType dtype : {DLDataType{kDLInt, 4, 1}, {kDLUInt, 24, 1}, {kDLUInt, 8, 2}, {kDLBool, 8, 1}}) {
    tensor.dtype = dtype;
    EXPECT_FAILURE("dtype", fp4::from_dlpack(managed, q));
  }
  tensor.dtype = {kDLInt, 32, 1};
  fp4::view<const std::uint8_t, 2> codes;
  fp4::view<const float, 2> floats;
  EXPECT_FAILURE("dtype", fp4::from_dlpack(managed, codes));
  EXPECT_FAILURE("dtype", fp4::from_dlpack(managed, floats));
}

TEST_F(Dlpack, ReadsPaddedCodesOnlyAsBytes) {
  managed.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  EXPECT_FAILURE("one FP4 code per byte", fp4::from_dlpack(managed, q));
  fp4::view<const std::uint8_t, 2> codes;
  ASSERT_OK(fp4::from_dlpack(managed, codes));
  EXPECT_EQ(fp4::convert<f4>(codes)(1, 3), f4(2));
}

TEST_F(Dlpack, NamesWhatDoesNotFit) {
  fp4::view<float, 2> floats;
  fp4::view<f4, 1> row;
  fp4::view<f4, 2> writable;
  EXPECT_FAILURE("dtype", fp4::from_dlpack(managed, floats));
  EXPECT_FAILURE("rank", fp4::from_dlpack(managed, row));
  EXPECT_FAILURE("device", fp4::from_dlpack(managed, q, {kDLCUDA, 0}));
  tensor.device = {kDLCUDA, 1};
  EXPECT_FAILURE("device index", fp4::from_dlpack(managed, q, {kDLCUDA, 0}));
  EXPECT_FAILURE("ok", fp4::from_dlpack(managed, writable, {kDLCUDA, 1}));
  tensor.device = {kDLCPU, 0};
  managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  EXPECT_FAILURE("read-only", fp4::from_dlpack(managed, writable));
  shape = {INT64_MAX, 4};
  EXPECT_FAILURE("overflow", fp4::from_dlpack(managed, q));
  managed.version.major = 2;
  EXPECT_FAILURE("version", fp4::from_dlpack(managed, q));
  EXPECT_TRUE(q.empty());
}

TEST_F(Dlpack, WritesEachForm) {
  ASSERT_OK(fp4::from_dlpack(managed, q));
  const owned packed = own(fp4::to_dlpack(q.transpose(0, 1), fp4::dlpack_form::packed));
  const DLTensor& a = packed->dl_tensor;
  EXPECT_TRUE(a.dtype.code == 17 && a.dtype.bits == 4 && a.dtype.lanes == 1 && a.shape[0] == 4 && a.strides[1] == 4 &&
              a.data == &memory[1]);
  EXPECT_EQ(packed->flags, DLPACK_FLAG_BITMASK_READ_ONLY);

  const owned pairs = own(fp4::to_dlpack(fp4::clone(q)));
  const DLTensor& b = pairs->dl_tensor;
  EXPECT_TRUE(b.dtype.lanes == 2 && b.shape[1] == 2 && b.strides[0] == 2 &&
              static_cast<std::uint8_t*>(b.data)[3] == 0x97 && pairs->flags == 0);

  const owned padded = own(fp4::to_dlpack(fp4::convert<std::uint8_t>(q), fp4::dlpack_form::padded));
  EXPECT_TRUE(padded->flags == 4 && padded->dl_tensor.dtype.code == 17 &&
              static_cast<std::uint8_t*>(padded->dl_tensor.data)[7] == 9);
  EXPECT_EQ(own(fp4::to_dlpack(fp4::convert<e4m3>(q)))->dl_tensor.dtype.code, 10);

  EXPECT_THROW(own(fp4::to_dlpack(q.slice(1, 1, 3))), fp4::error);
  EXPECT_THROW(own(fp4::to_dlpack(q.slice(1, 0, 3), fp4::dlpack_form::pairs)), fp4::error);
}

TEST_F(Dlpack, RefusesMisalignedElementsButNotNullForNone) {
  alignas(float) std::array<std::uint8_t, 40> aligned{};
  tensor = {aligned.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 2};
  fp4::view<float, 2> floats;
  EXPECT_FAILURE("aligned", fp4::from_dlpack(managed, floats));
  tensor.data = nullptr;
  shape = {0, 4};
  ASSERT_OK(fp4::from_dlpack(managed, floats));
  EXPECT_EQ(own(fp4::to_dlpack(fp4::clone(floats)))->dl_tensor.data, nullptr);
}

}  // namespace
