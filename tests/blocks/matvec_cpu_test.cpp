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
