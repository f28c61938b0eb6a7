// What training adds to quantize, beside two plain calls.
#include "cpu/harness.hpp"

namespace {

using fp4::nvfp4;
using std::uint8_t;

template <class T>
void add_training(const std::string& type, shape size) {
  constexpr auto recipe = fp4::recipe::transformer_engine;
  constexpr fp4::hadamard rotation{0xD7E8};
  const auto x = [](shape s) { return matrix(input<T>(), s); };
  const auto rows = [](shape s) {
    return scaled<nvfp4>(output<uint8_t>(), storage<uint8_t, 2>(), s, fp4::scale_layout::swizzled);
  };
  const auto columns = [](shape s) {
    return scaled<nvfp4>(output<uint8_t>() + s.size(), storage<uint8_t, 2>() + s.size() / 2, {s.cols, s.rows},
                         fp4::scale_layout::swizzled);
  };
  const auto one = [=](auto... options) {
    return ours(size, [=](shape s) { return fp4::quantize_with_scale(x(s), rows(s), recipe, options...); });
  };
  const auto both = [=](auto... options) {
    return ours(size,
                [=](shape s) { return fp4::quantize_both_with_scale(x(s), rows(s), columns(s), recipe, options...); });
  };
  add_case(
      "training " + type + "/" + size.name(),
      {{"fp4", one()},
       {"fp4 transposed",
        ours(size, [=](shape s) { return fp4::quantize_with_scale(x(s).transpose(0, 1), columns(s), recipe); })},
       {"fp4 hadamard", one(rotation)},
       {"fp4 square_blocks", one(fp4::square_blocks)},
       {"fp4 fast stochastic", one(fp4::fast_stochastic_seed(1))},
       {"fp4 both, hadamard", both(rotation)},
       {"fp4 both, square_blocks", both(fp4::square_blocks)},
       {"fp4 rotate", ours(size, [=](shape s) { return fp4::rotate<16>(x(s), matrix(output<T>(), s), rotation); })}});
}

}  // namespace

void add_training_cases() {
  for (const shape size : {shape{256, 256}, shape{8192, 8192}, shape{10'000, 2880}}) {
    add_training<float>("float", size);
    add_training<fp4::bfloat16>("bf16", size);
  }
}
