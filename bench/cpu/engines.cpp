// Tensors as engines hold them, each beside the dense case.
#include "cpu/harness.hpp"

namespace {

using fp4::nvfp4;
using fp4::nvfp4_view;
using fp4::scale_layout;
using std::uint8_t;
using scale_matrix = fp4::view<fp4::float8_e4m3fn, 2>;

constexpr index_t most_rows = 1 << 17;

fp4::tensor_scale* globals() {
  static std::vector scales(most_rows, fp4::tensor_scale::from_amax(13));
  return scales.data();
}

nvfp4_view dense(uint8_t* codes, uint8_t* scales, shape s) {
  return {packed(codes, s), scale_matrix(scales, {s.rows, s.cols / 16}), globals()};
}

nvfp4_view in_records(uint8_t* /*codes*/, uint8_t* records, shape s) {
  const index_t pitch = s.cols / 2 + s.cols / 16;
  return {{records, {s.rows, s.cols}, {2 * pitch, 1}},
          scale_matrix(records + s.cols / 2, {s.rows, s.cols / 16}, {pitch, 1}),
          globals()};
}

nvfp4_view with_transposed_scales(uint8_t* codes, uint8_t* scales, shape s) {
  return {packed(codes, s), scale_matrix(scales, {s.rows, s.cols / 16}, {1, s.rows}), globals()};
}

nvfp4_view in_squares(uint8_t* codes, uint8_t* scales, shape s) {
  return {packed(codes, s), scale_matrix(scales, {s.rows / 16, s.cols / 16}), globals()};
}

fp4::nvfp4_stack_view by_token(const nvfp4_view& matrix) {
  return {matrix.qdata().reshape({matrix.rows(), 1, matrix.cols()}), matrix.scales(), {globals(), {matrix.rows()}}};
}

void add_forms(shape size) {
  const auto source = [](auto form, shape s) { return form(input<uint8_t>(), stored_scales(), s); };
  const auto target = [](auto form, shape s) { return form(output<uint8_t>(), storage<uint8_t, 2>(), s); };
  const auto tokens = [](float* data, shape s) { return matrix(data, s).reshape({s.rows, 1, s.cols}); };
  contenders quantizers;
  contenders dequantizers;
  contenders products;
  for (const auto& [name, form] : {std::pair{"fp4", &dense},
                                   {"fp4 records", &in_records},
                                   {"fp4 transposed scales", &with_transposed_scales},
                                   {"fp4 squares", &in_squares}}) {
    if (form != &in_squares)
      quantizers.emplace_back(name, ours(size, [=](shape s) {
                                return fp4::quantize_with_scale(matrix(input<float>(), s), target(form, s));
                              }));
    dequantizers.emplace_back(
        name, ours(size, [=](shape s) { return fp4::dequantize(source(form, s), matrix(output<float>(), s)); }));
    products.emplace_back(name, ours(size, [=](shape s) {
                            return fp4::matvec(source(form, s), matrix(input<float>(), {1, s.cols}),
                                               matrix(output<float>(), {1, s.rows}));
                          }));
  }
  quantizers.emplace_back("fp4 by token", ours(size, [=](shape s) {
                            return fp4::quantize_with_scale(tokens(input<float>(), s), by_token(target(dense, s)));
                          }));
  dequantizers.emplace_back("fp4 by token", ours(size, [=](shape s) {
                              return fp4::dequantize(by_token(source(dense, s)), tokens(output<float>(), s));
                            }));
  quantizers.emplace_back(
      "fp4 groups", ours(size, [=](shape s) {
        const index_t offsets[] = {0, 0, s.rows / 7, s.rows / 2, s.rows};
        const index_t count = fp4::grouped_scale_count<nvfp4>(s.rows, s.cols, 4, scale_layout::swizzled);
        return fp4::quantize_with_scale(
            matrix(input<float>(), s),
            fp4::grouped_view<nvfp4>(packed(output<uint8_t>(), s), {storage<uint8_t, 2>(), {count}}, {globals(), {4}},
                                     fp4::view<const index_t, 1>(offsets, {5}), scale_layout::swizzled));
      }));
  products.emplace_back(
      "fp4 routed", ours(size, [=](shape s) {
        const int experts[] = {2, 0, 3, 1};
        const nvfp4_view all = source(dense, s);
        return fp4::matvec(
            fp4::nvfp4_stack_view(all.qdata().reshape({4, s.rows / 4, s.cols}), all.scales(), {globals(), {4}}),
            matrix(input<float>(), {4, s.cols}), matrix(output<float>(), {4, s.rows / 4}),
            fp4::routing{fp4::view<const int, 1>(experts, {4})});
      }));
  add_case("engines' quantize/" + size.name(), quantizers);
  add_case("engines' dequantize/" + size.name(), dequantizers);
  add_case("engines' matvec/" + size.name(), products);

  const auto plain = []<class Scheme>(Scheme, uint8_t* codes, uint8_t* scales, shape s) {
    return scaled<Scheme>(codes, scales, s, scale_layout::row_major);
  };
  const auto between = [=](auto from, auto to) {
    return ours(size, [=](shape s) {
      return fp4::quantize_with_scale(plain(from, input<uint8_t>(), stored_scales(), s),
                                      plain(to, output<uint8_t>(), storage<uint8_t, 2>(), s));
    });
  };
  add_case(
      "engines' copy/" + size.name(),
      {{"fp4", ours(size, [=](shape s) { return fp4::copy(source(dense, s), target(dense, s)); })},
       {"fp4 swap_nibbles",
        ours(size,
             [](shape s) { return fp4::swap_nibbles(packed(input<uint8_t>(), s), packed(output<uint8_t>(), s)); })},
       {"fp4 new tensor scale", ours(size,
                                     [=](shape s) {
                                       return fp4::quantize_with_scale(
                                           plain(nvfp4{}, input<uint8_t>(), stored_scales(), s), target(dense, s));
                                     })},
       {"fp4 MXFP4 to NVFP4", between(fp4::mxfp4{}, nvfp4{})},
       {"fp4 NVFP4 to MXFP4", between(nvfp4{}, fp4::mxfp4{})}});
}

}  // namespace

void add_engine_cases() {
  for (const shape size : {shape{256, 256}, shape{4096, 4096}, shape{most_rows, 128}}) add_forms(size);
}
