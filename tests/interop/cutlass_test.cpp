// CUTLASS's types, and the scale layout that its block-scaled matrix products read.
#include <cute/layout.hpp>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>
#include <fp4/interop/cutlass.hpp>

#include "support/backend.hpp"

namespace {

TEST(Cutlass, ConvertsAsItsOwnTypesDo) {
  for (const float x : model::boundary_floats()) {
    if (std::isnan(x)) continue;  // CUTLASS keeps the sign of a NaN
    ASSERT_EQ(fp4::cast<cutlass::float_e2m1_t>(x).raw(), cutlass::float_e2m1_t(x).raw()) << x;
    ASSERT_EQ(fp4::cast<cutlass::float_e4m3_t>(x).raw(), cutlass::float_e4m3_t(x).raw()) << x;
    ASSERT_EQ(fp4::cast<cutlass::half_t>(x).raw(), cutlass::half_t(x).raw()) << x;
    ASSERT_EQ(fp4::cast<float>(cutlass::bfloat16_t(x)), static_cast<float>(cutlass::bfloat16_t(x))) << x;
  }
  EXPECT_EQ(fp4::cast<float>(cutlass::float_ue8m0_t(0.25F)), 0.25F);
  EXPECT_EQ(fp4::cast<float>(cutlass::float_ue4m3_t(448.0F)), 448.0F);
}

TEST(Cutlass, ArraysAreVecs) {
  const auto theirs = fp4::reinterpret<cutlass::Array<cutlass::float_e2m1_t, 8>>(0xF7654321U);
  const auto halves = fp4::cast<cutlass::Array<cutlass::half_t, 8>>(theirs);
  for (unsigned lane = 0; lane < 8; ++lane)
    EXPECT_EQ(static_cast<float>(halves[lane]), model::e2m1.decode(0xF7654321U >> 4 * lane & 15U));
  EXPECT_EQ(bits(fp4::cast<f4x8>(halves)), 0xF7654321U);
}

template <class Scheme>
void expect_cutlass_offsets(int rows, int cols) {
  const auto layout = cutlass::detail::Sm1xxBlockScaledConfig<Scheme::block_size>::tile_atom_to_shape_SFA(
      cute::make_shape(rows, 1, cols, 1));
  EXPECT_EQ(fp4::scale_count<Scheme>(rows, cols, fp4::scale_layout::swizzled), cute::cosize(layout));
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += Scheme::block_size) {
      ASSERT_EQ(
          fp4::scale_offset(row, col / Scheme::block_size, fp4::block_count<Scheme>(cols), fp4::scale_layout::swizzled),
          layout(row, col, 0))
          << row << ' ' << col;
    }
  }
}

TEST(Cutlass, ReadsScalesWhereWePutThem) {
  expect_cutlass_offsets<fp4::nvfp4>(300, 208);
  expect_cutlass_offsets<fp4::mxfp4>(129, 416);
}

}  // namespace
