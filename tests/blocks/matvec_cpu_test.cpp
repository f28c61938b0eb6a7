// matvec on the CPU: the shared tests, and int8 activations.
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

}  // namespace
