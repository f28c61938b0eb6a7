// matvec on the CPU: the shared tests, and int8 activations.
#include <pthread.h>

#include "blocks/matvec_tests.hpp"

namespace {

TEST_P(Matvec, Int8ActivationsAreClose) {
  expect_any_shape<fp4::nvfp4, float>(1.0 / 254, fp4::int8_activations);
  expect_any_shape<fp4::mxfp4, bf16>(1.0 / 254, fp4::int8_activations);
}

TEST_P(Matvec, Int8ActivationsAreExactForWholeNumbers) {
  random_source random(6);
  auto weights = random_weights<fp4::mxfp4>(1100, 1000, random, placement::dense);
  window<float> x({1, 1, 1000}, random, placement::dense);
  for (index_t i = 0; i < x.size(); ++i) x.set(i, i % 16 == 3 ? -127.0F : static_cast<float>(random.below(255) - 127));
  expect_product(weights, x, window<float>({1, 1, 1100}, random), 0, 5e-7, fp4::int8_activations);
  x.set(500, NAN);
  expect_product(weights, x, window<float>({1, 1, 1100}, random), 0, 0, fp4::int8_activations);
}

TEST_P(Matvec, GivesNanForAnInfiniteInt8Activation) {
  for (const float infinity : {INFINITY, -INFINITY}) {
    std::vector<float> x(1024, 1);
    x[0] = infinity;
    EXPECT_TRUE(std::isnan(row_product({{1, 127}}, x, fp4::int8_activations)));
    EXPECT_EQ(row_product({{1, 127}}, x), infinity);
  }
}

TEST_P(Matvec, KeepsTinyActivationsBesideAHugeOne) {
  std::vector<float> x(64, 1.2345e-36F);
  x[0] = 1e30F;
  const double exact = 32 * 6 * 0x1p97 * double{x[1]};
  EXPECT_NEAR(row_product({{0, 127}, {6, 224}}, x) / exact, 1, 1e-6);
  EXPECT_NEAR(row_product({{0, 127}, {6, 224}}, x, fp4::int8_activations) / exact, 1, 1e-6);
}

/// Threads take ranges of rows, so no sum may depend on where its range starts and ends.
TEST_P(Matvec, GivesARowTheSameBitsInAnyRange) {
  random_source random(9);
  const auto expect_same = [&](auto scheme, index_t cols, index_t batch, auto... form) {
    const typename tensor<decltype(scheme)>::placed stored(
        random_weights<decltype(scheme)>(1100, cols, random, placement::dense));
    const window<float> x = random_vectors<float>(batch, cols, 1, random);
    const buffer<std::uint8_t> in(x.memory);
    std::vector<float> whole(as_size(1100 * batch));
    std::vector<float> parts(whole.size());
    const auto multiply = [&](std::vector<float>& out, index_t top, index_t bottom) {
      return fp4::matvec(stored.view[0].slice(0, top, bottom), x.in(in)[0],
                         fp4::view<float, 2>(out.data(), {batch, 1100}).slice(1, top, bottom), form...);
    };
    ASSERT_OK(multiply(whole, 0, 1100));
    for (index_t top = 0; top < 1100; top += 77) ASSERT_OK(multiply(parts, top, std::min<index_t>(top + 77, 1100)));
    EXPECT_EQ(whole, parts) << cols << " columns, batch " << batch;
  };
  for (const index_t batch : {1, 4}) {
    expect_same(fp4::nvfp4{}, 2880, batch);
    expect_same(fp4::mxfp4{}, 2880, batch, fp4::int8_activations);
    expect_same(fp4::mxfp4{}, 999, batch);
  }
}

/// A thread whose stack is too small crashes. Unoptimized and sanitized builds need more than the manual says.
TEST_P(Matvec, FitsTheDocumentedStack) {
#if defined(__OPTIMIZE__) && !defined(FP4_TEST_SANITIZED)
  const auto work = [](void* result) -> void* {
    fp4::host_array<float, 2> x({300, 301});
    bool ok = fp4::fill(x.view(), 1).ok();
    const auto w = fp4::quantize<fp4::mxfp4>(x.view().transpose(0, 1), recipe::min_error);
    const auto sliced = fp4::quantize<fp4::mxfp4>(x.view().slice(1, 0, 301, 3), recipe::min_error);
    fp4::host_array<float, 2> out({5, 301});
    ok &= fp4::matvec(w.view(), x.view().slice(0, 0, 5).slice(1, 0, 300), out.view()).ok();
    // The deepest calls: a batch, with codes that have to be gathered.
    fp4::host_array<fp4::float4_e2m1fn, 2> spaced({301, 900});
    fp4::host_array<fp4::float8_e8m0fnu, 1> scales({fp4::scale_count<fp4::mxfp4>(301, 300)});
    const fp4::mxfp4_view strided(spaced.view().slice(1, 0, 900, 3), scales.view());
    ok &= fp4::copy(w.view(), strided).ok();
    ok &= fp4::matvec(strided, x.view().slice(0, 0, 5).slice(1, 0, 300), out.view()).ok();
    *static_cast<float*>(result) = ok ? out(4, 300) + fp4::dequantize<float>(sliced.view())(0, 0) : 0;
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  float result = 0;
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
  ASSERT_EQ(pthread_create(&thread, &attributes, work, &result), 0);
  ASSERT_EQ(pthread_join(thread, nullptr), 0);
  EXPECT_EQ(result, 301);
#else
  GTEST_SKIP() << "only for optimized builds without sanitizers";
#endif
}

}  // namespace
