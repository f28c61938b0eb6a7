// Tiles and single blocks in users' own kernels.
#include "support/layouts.cuh"
#include "support/tensors.hpp"

namespace {

class Tiles : public DeviceTest {};

constexpr int warps = 2;

/// Each team copies one tile, and the one 33 rows below it.
template <class T, int N>
__global__ void copy_tiles(fp4::view<const T, 2> source, fp4::view<T, 2> target, int team_size,
                           fp4::vec<T, N>* by_lane) {
  __shared__ fp4::warp::stage<float, 32> stages[warps];
  const index_t row = blockIdx.y * (32 * warps / team_size) + threadIdx.x / team_size;
  const index_t col = blockIdx.x * team_size * N;
  fp4::warp::tile<const T, N> in(source, row < 33 ? row : source.extent(0), col, team_size, stages[threadIdx.x / 32]);
  fp4::warp::tile<T, N> out(target, row < 33 ? row : source.extent(0), col, team_size, stages[threadIdx.x / 32]);
  for (int round = 0; round < 2; ++round) {
    const fp4::vec<T, N> values = in.load();
    if (in.has_elements())
      by_lane[(row + 33 * round) * gridDim.x * team_size + col / N + threadIdx.x % team_size] = values;
    out.store(values);
    in.move_down(33);
    out.move_down(33);
  }
}

template <class T, int N>
void expect_tiles_copied() {
  random_source random(N);
  for (int round = 0; round < 30; ++round) {
    const int team_size = 1 << round % 6;
    const fp4::dims<3> shape{1, 1 + random.below(66), 1 + random.below(3 * team_size * N)};
    const window<T> source(shape, random);
    window<T> target(shape, random);
    target.memory.resize((target.memory.size() + 3) / 4 * 4);  // for the atomics
    const dim3 grid(static_cast<unsigned>((shape[2] - 1) / (team_size * N) + 1),
                    static_cast<unsigned>(32 * team_size / (32 * warps) + 1));
    const buffer<std::uint8_t> in(source.memory);
    const buffer<std::uint8_t> out(target.memory);
    const index_t lanes_in_row = grid.x * team_size;
    const buffer<fp4::vec<T, N>> by_lane(as_size(shape[1] * lanes_in_row));
    copy_tiles<T, N><<<grid, 32 * warps>>>(source.in(in)[0], target.in(out)[0], team_size, by_lane.data());
    const auto seen = by_lane.download();
    for (index_t i = 0; i < source.size(); ++i) target.set(i, source.get(i));
    ASSERT_TRUE(same_bytes(out.download(), target.memory)) << source.describe() << " to " << target.describe();
    for (index_t row = 0; row < shape[1]; ++row) {
      for (index_t col = 0; col < (shape[2] + N - 1) / N * N; ++col) {
        ASSERT_EQ(bits(T(seen[as_size(row * lanes_in_row + col / N)][static_cast<int>(col % N)])),
                  col < shape[2] ? bits(source.get(row * shape[2] + col)) : 0)
            << source.describe();
      }
    }
  }
}

TEST_F(Tiles, GiveEachLaneItsElementsInAnyLayout) {
  expect_tiles_copied<f4, 16>();
  expect_tiles_copied<f4, 64>();
  expect_tiles_copied<bf16, 4>();
  expect_tiles_copied<bf16, 16>();
  expect_tiles_copied<float, 32>();
}

__global__ void quantize_dense(const bf16* x, fp4::nvfp4_view out) {
  __shared__ fp4::warp::stage<bf16, 16> stages[warps];
  const index_t block = blockIdx.x * blockDim.x + threadIdx.x;
  fp4::warp::dense_tile<const bf16, 16> in(x + 16 * block, stages[threadIdx.x / 32]);
  out.store_block(block / out.blocks_per_row(), block % out.blocks_per_row(),
                  fp4::block_quantizer<fp4::nvfp4>(out.tensor_scale())(in.load()));
}

TEST_F(Tiles, StoreBlocksThatShareBytes) {
  random_source random(2);
  for (const layout& how : {layout{}, layout{1, 0}, layout{0, 1}, transposed()}) {
    window<bf16> x({1, 8, 256}, random, placement::dense);
    fill_awkwardly(x, random);
    tensor<fp4::nvfp4> expected(x.extents, scale_layout::row_major, random, placement::dense);
    expected.codes = laid_out<f4>(x.extents, how, random);
    expected.codes.memory.resize((expected.codes.memory.size() + 3) / 4 * 4);
    const tensor<fp4::nvfp4>::placed actual(expected);
    const buffer<std::uint8_t> in(x.memory);
    quantize_dense<<<2, 32 * warps>>>(x.in(in).const_data_ptr(), actual.view[0]);
    for (index_t k = 0; k < 128; ++k) {
      const auto block = fp4::block_quantizer<fp4::nvfp4>(expected.globals[0])(
          fp4::load<fp4::vec<bf16, 16>>(&x.memory[as_size(32 * k)]));
      for (int lane = 0; lane < 16; ++lane) expected.codes.set(16 * k + lane, block.codes[lane]);
      expected.scales[as_size(k)] = static_cast<std::uint8_t>(bits(block.scale));
    }
    ASSERT_TRUE(actual.equals(expected)) << expected.codes.describe();
  }
}

}  // namespace
