// Checks casts between all pairs of types against the model, wherever they run.
#pragma once

#include <random>
#include <typeinfo>

#include "support/values.hpp"

/// One number, or a vec.
template <class T, int N>
using lanes = std::conditional_t<N == 1, T, fp4::vec<T, N == 1 ? 2 : N>>;

using cast_types = testing::Types<double, float, f16, bf16, e4m3, e5m2, e2m3, e3m2, f4, e8m0, std::int8_t>;

/// Calls `test(To{})` for each of those types but `From`.
template <class From, class Test, template <class...> class List, class... Types>
void for_each_target(Test test, List<Types...> /*types*/) {
  const auto one = [&](auto to) {
    if constexpr (!std::is_same_v<decltype(to), From>) test(to);
  };
  (one(Types{}), ...);
}

/// The test values in shuffled order. The few of a byte format are repeated until each has been in every lane.
template <class T>
const std::vector<T>& cast_inputs() {
  static const std::vector<T> inputs = [] {
    std::vector<T> values = test_values<T>();
    std::ranges::shuffle(values, std::mt19937(1));
    const std::size_t count = values.size();
    for (std::size_t i = count; sizeof(T) == 1 && i < 32 * count; ++i)
      values.push_back(values[(i + i / count) % count]);
    for (std::size_t i = 0; values.size() % 96 != 0; ++i) values.push_back(values[i]);  // whole vecs of any width
    return values;
  }();
  return inputs;
}

/// Converts `count` numbers or vecs between buffers, where FP4 is packed unless it is one number.
using cast_loop = void (*)(const void* in, void* out, unsigned count);

struct cast_case {
  int lane_count;
  model::mode mode;
  cast_loop loop;
};

/// `run(loop, in, out, count)` calls the loop on the bytes of `in`, into those of `out`.
template <class To, class From, class Run>
void expect_model_bits(std::initializer_list<cast_case> cases, Run run) {
  const std::vector<From>& inputs = cast_inputs<From>();
  std::array<std::vector<std::uint64_t>, 4> expected;
  for (const auto& [lane_count, mode, loop] : cases) {
    std::vector<std::uint8_t> in(inputs.size() * sizeof(From));
    std::vector<std::uint8_t> out(inputs.size() * sizeof(To));
    std::memcpy(in.data(), inputs.data(), in.size());
    for (std::size_t i = 0; std::is_same_v<From, f4> && lane_count > 1 && i < in.size() / 2; ++i)
      in[i] = static_cast<std::uint8_t>(in[2 * i] | in[2 * i + 1] << 4);
    run(loop, in, out, static_cast<unsigned>(inputs.size()) / static_cast<unsigned>(lane_count));

    auto& wanted = expected[static_cast<std::size_t>(mode)];
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i == wanted.size()) wanted.push_back(cast_bits<To>(inputs[i], mode));
      std::uint64_t result = 0;
      std::memcpy(&result, &out[i * sizeof(To)], sizeof(To));
      if (std::is_same_v<To, f4> && lane_count > 1) result = out[i / 2] >> i % 2 * 4 & 15U;
      if (result == wanted[i]) continue;
      ADD_FAILURE() << "to " << typeid(To).name() << " at " << lane_count << " lanes in mode " << static_cast<int>(mode)
                    << std::hex << ": " << bits(inputs[i]) << " gives " << result << ", not " << wanted[i];
      break;
    }
  }
}

template <class Rounding>
inline constexpr model::mode mode_of = std::is_same_v<Rounding, fp4::to_nearest_t>    ? model::mode::nearest
                                       : std::is_same_v<Rounding, fp4::toward_zero_t> ? model::mode::toward_zero
                                       : std::is_same_v<Rounding, fp4::upward_t>      ? model::mode::upward
                                                                                      : model::mode::downward;
