// Whether ten times the elements take ten times as long. Both sizes are beyond the caches.
#include "cpu/harness.hpp"

namespace {

using fp4::bfloat16;
using std::uint8_t;

constexpr index_t largest = 400'000'000;

struct buffers {
  uint8_t* codes = ordinary_pages<uint8_t>(largest / 2);
  bfloat16* values = ordinary_pages<bfloat16>(largest);

  buffers() {
    for (index_t at = 0; at < largest; at += 1'000'000) {
      std::memcpy(codes + at / 2, input<uint8_t>(), 500'000);
      std::copy_n(input<bfloat16>(), 1'000'000, values + at);
    }
  }
};

auto operands(shape s) {
  static const buffers memory;
  return std::pair{matrix(memory.values, s),
                   scaled<fp4::nvfp4>(memory.codes, stored_scales(), s, fp4::scale_layout::swizzled)};
}

template <class Body>
void add_growth(const std::string& name, Body body) {
  const auto at = [=](shape size) {
    return ours(size, [=](shape s) {
      const auto [values, tensor] = operands(s);
      return body(s, values, tensor);
    });
  };
  add_case(
      "growth: " + name + "/6400x6250",
      {{"limit", at({6400, 6250})}, {"fp4 10x rows", at({64'000, 6250})}, {"fp4 10x columns", at({6400, 62'500})}});
}

auto new_tensor(shape s) {
  return scaled<fp4::nvfp4>(output<uint8_t>(), storage<uint8_t, 2>(), s, fp4::scale_layout::swizzled);
}

}  // namespace

void add_growth_cases() {
  add_growth("convert bf16 to fp4",
             [](shape s, auto x, auto) { return fp4::convert(x, packed(output<uint8_t>(), s)); });
  add_growth("convert fp4 to bf16",
             [](shape s, auto, auto w) { return fp4::convert(w.qdata(), matrix(output<bfloat16>(), s)); });
  add_growth("copy, transposed", [](shape s, auto, auto w) {
    return fp4::copy(w.qdata().transpose(0, 1), packed(output<uint8_t>(), {s.cols, s.rows}));
  });
  add_growth("quantize", [](shape s, auto x, auto) { return fp4::quantize(x, new_tensor(s)); });
  add_growth("quantize, transposed",
             [](shape s, auto x, auto) { return fp4::quantize(x.transpose(0, 1), new_tensor({s.cols, s.rows})); });
  add_growth("dequantize", [](shape s, auto, auto w) { return fp4::dequantize(w, matrix(output<bfloat16>(), s)); });
  add_growth("matvec", [](shape s, auto x, auto w) {
    return fp4::matvec(w, x[0], fp4::view<float, 1>(output<float>(), {s.rows}));
  });
}
