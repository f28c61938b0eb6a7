// Products on the tensor cores and the warp's quantizer, in users' kernels.
#include "blocks/register_tests.hpp"
#include "support/weights.hpp"

namespace {

template <class T, int Rank>
__device__ float multiplier_of(const fp4::view<T, Rank>& /*plain*/) {
  return 1;
}
template <class Tensor>
__device__ float multiplier_of(const Tensor& tensor) {
  return tensor.tensor_scale().multiplier();
}

template <class Scheme, class Input, class A, class B>
__global__ void multiply(A weights, B input, fp4::view<float, 2> result) {
  using mma = fp4::warp::mma<Scheme, Input>;
  const index_t top = index_t{blockIdx.x} * mma::rows;
  const index_t first = index_t{blockIdx.y} * mma::vectors;
  typename mma::sums sums;
  for (index_t col = 0; col < weights.cols(); col += mma::cols)
    mma::multiply(sums, mma::load_a(weights, top, col), mma::load_b(input, first, col));
  mma::store(sums, result, first, top, multiplier_of(weights) * multiplier_of(input));
}

/// `value(i)` is element i of the input, and `a` the weights as the kernel gets them.
template <class Scheme, class Input, class A, class B, class Value>
void expect_product(tensor<Scheme>& weights, const A& a, const B& b, Value value) {
  const index_t rows = a.rows();
  const index_t cols = a.cols();
  const index_t batch = b.extent(0);
  const buffer<float> out(as_size(batch * rows));
  multiply<Scheme, Input><<<dim3(static_cast<unsigned>(rows + 15) / 16, static_cast<unsigned>(batch + 7) / 8), 32>>>(
      a, b, {out.data(), {batch, rows}});
  const std::vector<float> results = out.download();
  for (index_t i = 0; i < batch * rows; ++i) {
    double sum = 0;
    double size = 0;
    for (index_t col = 0; col < cols; ++col) {
      const double term = double{weights.value(i % rows * cols + col)} * value(i / rows * cols + col);
      sum += term;
      size += std::abs(term);
    }
    const double result = results[as_size(i)];
    ASSERT_TRUE(std::isnan(sum) ? std::isnan(result) : std::abs(result - sum) <= 1e-6 * size)
        << result << " for " << sum << " at " << i << ": " << weights.codes.describe();
  }
}

/// Some of the e4m3 scales are negative, and one may be NaN.
template <class Scheme>
tensor<Scheme> awkward_weights(index_t rows, index_t cols, random_source& random, placement how) {
  auto weights = random_weights<Scheme>(rows, cols, random, how);
  for (int i = 0; Scheme::has_tensor_scale && i < 20; ++i)
    weights.scale(random.below(rows), random.below(weights.blocks)) |= 0x80;
  if (random.one_in(3)) weights.scale(random.below(rows), random.below(weights.blocks)) = 0xFF;
  return weights;
}

template <class Scheme, class Input>
void expect_products() {
  random_source random(sizeof(Input) + Scheme::block_size);
  for (int round = 0; round < 8; ++round) {
    const placement how = round % 2 == 0 ? placement::dense : placement::random;
    const index_t cols = round == 0 ? 256 : 1 + random.below(400);
    const index_t batch = 1 + random.below(20);
    auto weights = awkward_weights<Scheme>(1 + random.below(40), cols, random, how);
    const typename tensor<Scheme>::placed stored(weights);
    if constexpr (fp4::detail::is_scheme<Input>) {
      auto x = awkward_weights<Input>(batch, cols, random, how);
      const typename tensor<Input>::placed in(x);
      expect_product<Scheme, Input>(weights, stored.view[0], in.view[0], [&](index_t i) { return x.value(i); });
    } else {
      const auto x = random_vectors<Input>(batch, cols, 1, random, how);
      const buffer<std::uint8_t> in(x.memory);
      const auto value = [&](index_t i) { return value_of(x.get(i)); };
      expect_product<Scheme, Input>(weights, stored.view[0], x.in(in)[0], value);
      if constexpr (std::is_same_v<Input, bf16>)
        expect_product<Scheme, Input>(weights, prepacked<Scheme, bf16>(stored.view[0]).view, x.in(in)[0], value);
    }
  }
}

using Mma = DeviceTest;

TEST_F(Mma, MultipliesBy16BitInputs) {
  expect_products<fp4::nvfp4, bf16>();
  expect_products<fp4::nvfp4, f16>();
  expect_products<fp4::mxfp4, bf16>();
  expect_products<fp4::mxfp4, f16>();
}

TEST_F(Mma, MultipliesByFp8) {
  expect_products<fp4::nvfp4, e4m3>();
  expect_products<fp4::mxfp4, fp4::mxfp8>();
}

TEST_F(Mma, MultipliesByFp4) {
  expect_products<fp4::nvfp4, fp4::nvfp4>();
  expect_products<fp4::mxfp4, fp4::mxfp4>();
}

__global__ void multiply_in_shared_memory(fp4::view<float, 2> result) {
  using mma = fp4::warp::mma<fp4::mxfp4, bf16>;
  __shared__ std::uint8_t codes[32][16];
  __shared__ std::uint8_t scales[32];
  __shared__ bf16 x[32];
  const fp4::mxfp4_view weights({codes[0], {32, 32}}, {scales, {32}});
  weights.store_block(
      threadIdx.x, 0,
      {fp4::float4_e2m1fn_x32::filled(f4(1.5F)), fp4::reinterpret<e8m0>(static_cast<std::uint8_t>(111 + threadIdx.x))});
  x[threadIdx.x] = bf16(threadIdx.x);
  __syncwarp();
  mma::sums sums;
  mma::multiply(sums, mma::load_a(weights, 16, 0), mma::load_b(fp4::view<bf16, 2>(x, {1, 32}), 0, 0));
  mma::store(sums, result, 0, 0);
}

TEST_F(Mma, ReadsSharedMemory) {
  const buffer<float> out(3);
  multiply_in_shared_memory<<<1, 32>>>({out.data(), {1, 3}});
  EXPECT_EQ(out.download(), (std::vector<float>{744, 2 * 744, 4 * 744}));  // 1.5 times the sum of 0 to 31
}

template <class Scheme>
__global__ void quantize_eights(const fp4::vec<bf16, 8>* x, fp4::block_quantizer<Scheme> quantizer,
                                fp4::block<Scheme, 8>* out) {
  out[threadIdx.x] = fp4::warp::quantize(quantizer, x[threadIdx.x]);
}

template <class Scheme>
void expect_same_as_whole_blocks(const fp4::block_quantizer<Scheme>& quantizer) {
  constexpr int size = Scheme::block_size;
  random_source random(size);
  std::vector<fp4::vec<bf16, 8>> x(256);
  for (auto& eight : x) {
    for (bf16& value : eight) value = nearest<bf16>(random.one_in(300) ? NAN : random.normal());
  }
  const buffer<fp4::vec<bf16, 8>> in(x);
  const buffer<fp4::block<Scheme, 8>> out(x.size());
  quantize_eights<<<1, 256>>>(in.data(), quantizer, out.data());
  const auto parts = out.download();
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t part = i % (size / 8);
    const auto whole = quantizer(fp4::load<fp4::vec<bf16, size>>(&x[i - part]));
    ASSERT_EQ(bits(parts[i].scale), bits(whole.scale)) << i;
    ASSERT_EQ(bits(parts[i].codes), bits(fp4::part<8>(whole.codes, static_cast<int>(part)))) << i;
  }
}

TEST_F(Mma, LanesQuantizeABlockTogether) {
  expect_same_as_whole_blocks(fp4::block_quantizer<fp4::nvfp4>::from_amax(4));
  expect_same_as_whole_blocks(fp4::block_quantizer<fp4::mxfp4>());
}

}  // namespace
