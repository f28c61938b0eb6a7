// Trains a small network on the CPU, with all three products of each layer in NVFP4, and prints its loss beside float's
// and beside that of plain rounding. It learns to imitate a fixed random network.
#include <cmath>
#include <cstdio>
#include <fp4/fp4.hpp>
#include <random>

using fp4::index_t;
using matrix = fp4::host_array<float, 2>;

enum class arithmetic { floats, plain_rounding, training_recipe };
enum class role { weights, activations, gradients };

/// A matrix and its transpose, as the products see them.
struct operand {
  fp4::nvfp4_tensor by_rows;
  fp4::nvfp4_tensor by_columns;
  fp4::view<const float, 2> exact;

  operand(const matrix& x, role kind, arithmetic how)
      : by_rows(x.extents()), by_columns({x.extent(1), x.extent(0)}), exact(x.view()) {
    static std::uint64_t calls = 0;
    constexpr fp4::hadamard rotation{0xD7E8};
    const auto quantize = [&](const auto&... options) {
      fp4::throw_if_failed(fp4::quantize_both(x, by_rows, by_columns, fp4::recipe::transformer_engine, options...));
    };
    if (how == arithmetic::plain_rounding) quantize();
    if (how != arithmetic::training_recipe) return;
    if (kind == role::weights) quantize(fp4::square_blocks);
    if (kind == role::activations) quantize(rotation);
    if (kind == role::gradients) quantize(rotation, fp4::fast_stochastic_seed(++calls));
  }
};

/// a times the transpose of b, each of which may be `turned`. Where both are rotated, the rotations cancel.
matrix product(const operand& a, bool a_turned, const operand& b, bool b_turned, arithmetic how) {
  const auto left = a_turned ? a.exact.transpose(0, 1) : a.exact;
  const auto right = b_turned ? b.exact.transpose(0, 1) : b.exact;
  matrix result({left.extent(0), right.extent(0)});
  if (how != arithmetic::floats) {
    const matrix values = fp4::dequantize<float>(a_turned ? a.by_columns : a.by_rows);
    fp4::throw_if_failed(fp4::matvec(b_turned ? b.by_columns : b.by_rows, values, result));
    return result;
  }
  const auto out = result.view();
  for (index_t i = 0; i < out.extent(0); ++i) {
    for (index_t k = 0; k < left.extent(1); ++k) {
      for (index_t j = 0; j < out.extent(1); ++j) out(i, j) += left(i, k) * right(j, k);
    }
  }
  return result;
}

fp4::view<float, 1> flat(matrix& x) { return x.view().reshape({x.view().size()}); }

matrix random_matrix(index_t rows, index_t cols, float deviation, std::mt19937& random) {
  matrix result({rows, cols});
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : flat(result)) value = normal(random);
  return result;
}

constexpr index_t batch = 64;
constexpr index_t inputs = 32;
constexpr index_t hidden = 128;
constexpr index_t outputs = 16;

struct network {
  matrix first;
  matrix second;

  explicit network(std::mt19937& random)
      : first(random_matrix(hidden, inputs, 0.18F, random)), second(random_matrix(outputs, hidden, 0.12F, random)) {}

  /// The outputs. Given their `targets`, it also takes a step of gradient descent on the squared error.
  matrix run(const matrix& x, arithmetic how, matrix* targets = nullptr, float rate = 0) {
    const operand in(x, role::activations, how);
    const operand w1(first, role::weights, how);
    matrix h = product(in, false, w1, false, how);
    for (float& value : flat(h)) value = std::max(value, 0.0F);
    const operand middle(h, role::activations, how);
    const operand w2(second, role::weights, how);
    matrix y = product(middle, false, w2, false, how);
    if (targets == nullptr) return y;

    matrix error = y.clone();
    for (index_t i = 0; i < batch * outputs; ++i) flat(error)[i] -= flat(*targets)[i];
    const operand dy(error, role::gradients, how);
    matrix back = product(dy, false, w2, true, how);
    for (index_t i = 0; i < batch * hidden; ++i) flat(back)[i] *= flat(h)[i] > 0 ? 1.0F : 0.0F;
    const operand dh(back, role::gradients, how);
    const auto descend = [&](matrix& weights, matrix gradient) {
      for (index_t i = 0; i < flat(weights).size(); ++i) flat(weights)[i] -= rate / batch * flat(gradient)[i];
    };
    descend(second, product(dy, true, middle, true, how));
    descend(first, product(dh, true, in, true, how));
    return y;
  }
};

/// The mean squared error of the last tenth of the steps, as a share of the targets' mean square.
double train(arithmetic how) {
  constexpr int steps = 1000;
  std::mt19937 random(1);
  network teacher(random);
  network student(random);
  double error = 0;
  double total = 0;
  for (int step = 0; step < steps; ++step) {
    const matrix x = random_matrix(batch, inputs, 1, random);
    matrix targets = teacher.run(x, arithmetic::floats);
    matrix y = student.run(x, how, &targets, 0.08F * static_cast<float>(steps - step) / steps);
    for (index_t i = 0; step >= steps / 10 * 9 && i < batch * outputs; ++i) {
      error += std::pow(flat(y)[i] - flat(targets)[i], 2);
      total += std::pow(flat(targets)[i], 2);
    }
  }
  return error / total;
}

int main() try {
  const double exact = train(arithmetic::floats);
  const double plain = train(arithmetic::plain_rounding);
  const double recipe = train(arithmetic::training_recipe);
  std::printf("Loss, from about 2:\n  float            %.4f\n  training recipe  %.4f\n  plain rounding   %.4f\n", exact,
              recipe, plain);
  return recipe < 2 * exact ? 0 : 1;
} catch (const fp4::error& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
