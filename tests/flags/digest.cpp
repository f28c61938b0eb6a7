// Compiled several times, each with other flags and another name for DIGEST, and linked into one program.
#include <fp4/fp4.hpp>
#include <vector>

namespace {

template <class T>
void append(std::vector<unsigned char>& out, const T* data, fp4::index_t byte_count) {
  const auto* first = reinterpret_cast<const unsigned char*>(data);
  out.insert(out.end(), first, first + byte_count);
}

template <class Scheme, class Recipe>
void append_round_trip(std::vector<unsigned char>& out, const fp4::view<const float, 2>& x, Recipe recipe) {
  const auto w = fp4::quantize<Scheme>(x, recipe);
  append(out, w.qdata().const_data_ptr(), x.size() / 2);
  append(out, w.scales().const_data_ptr(), w.scales().size());
  const auto values = fp4::dequantize<float>(w.view());
  append(out, values.const_data_ptr(), x.size() * 4);
}

}  // namespace

/// The bytes that casts and recipes make of the floats with these bits, of which there is a multiple of 64.
std::vector<unsigned char> DIGEST(const std::vector<unsigned>& patterns) {
  std::vector<unsigned char> out;
  for (const unsigned pattern : patterns) {
    const auto x = fp4::reinterpret<float>(pattern);
    const fp4::bfloat16 narrow(x);
    const fp4::vec<float, 4> results{fp4::cast<fp4::float4_e2m1fn>(x, fp4::upward), fp4::float16(x), narrow * narrow,
                                     fp4::bfloat16(3) / narrow};
    append(out, &results, sizeof results);
  }
  const fp4::view<const float, 2> x(reinterpret_cast<const float*>(patterns.data()), {patterns.size() / 64, 64});
  const auto quantize =
      fp4::block_quantizer<fp4::nvfp4>::from_amax(fp4::amax(fp4::load<fp4::vec<float, 64>>(&x(0, 0))));
  for (fp4::index_t row = 0; row < x.extent(0); ++row) {
    const auto values = fp4::dequantize<float>(quantize(fp4::load<fp4::vec<float, 16>>(&x(row, 0))), quantize.scale());
    append(out, &values, sizeof values);
  }
  append_round_trip<fp4::nvfp4>(out, x, fp4::recipe::standard);
  append_round_trip<fp4::nvfp4>(out, x, fp4::recipe::min_error);
  append_round_trip<fp4::mxfp4>(out, x, fp4::recipe::rceil);
  return out;
}
