// quantize, dequantize and matvec.
#include "cpu/harness.hpp"

#if defined(_OPENMP)
#include <omp.h>
#endif

namespace {

using fp4::scale_layout;
using std::uint8_t;
namespace recipe = fp4::recipe;

/// Scale bytes that are ordinary in both schemes.
uint8_t* stored_scales() {
  static auto* const scales = static_cast<uint8_t*>(std::memset(storage<uint8_t, 1>(), 120, most_elements));
  return scales;
}

template <class Scheme>
fp4::scaled_view<Scheme, f4, 2> scaled(uint8_t* codes, uint8_t* scales, shape s, scale_layout layout) {
  const fp4::view<typename Scheme::scale_type, 1> own(scales, {fp4::scale_count<Scheme>(s.rows, s.cols, layout)});
  if constexpr (Scheme::has_tensor_scale) {
    static auto global = fp4::tensor_scale::from_amax(10);
    return {packed(codes, s), own, &global, layout};
  } else {
    return {packed(codes, s), own, layout};
  }
}

template <class Scheme>
auto source(shape s, scale_layout layout = scale_layout::row_major) {
  return scaled<Scheme>(input<uint8_t>(), stored_scales(), s, layout);
}

template <class Scheme>
auto target(shape s, scale_layout layout = scale_layout::row_major) {
  return scaled<Scheme>(output<uint8_t>(), storage<uint8_t, 2>(), s, layout);
}

template <class Scheme, class T>
void add_quantize(const std::string& name, shape size) {
  const index_t count = size.size();
  const index_t wide_bytes = count * index_t{sizeof(T)};
  const auto x = [](shape s) { return matrix(input<T>(), s); };
  const auto y = [](shape s, index_t skip = 0) { return matrix(output<T>() + skip, s); };
  contenders quantizers =
      on_each_isa(size, [=](shape s) { return fp4::quantize_with_scale(x(s), target<Scheme>(s)); }) +
      contenders{
          {"fp4 swizzled",
           ours(size,
                [=](shape s) { return fp4::quantize_with_scale(x(s), target<Scheme>(s, scale_layout::swizzled)); })},
          {"fp4 min_error",
           ours(size, [=](shape s) { return fp4::quantize_with_scale(x(s), target<Scheme>(s), recipe::min_error); })},
          {"fp4 stochastic", ours(size,
                                  [=](shape s) {
                                    return fp4::quantize_with_scale(x(s), target<Scheme>(s), recipe::standard,
                                                                    fp4::stochastic_seed(1));
                                  })},
          {"fp4 transposed",
           ours(size,
                [=](shape s) {
                  return fp4::quantize_with_scale(x({s.cols, s.rows}).transpose(0, 1), target<Scheme>(s));
                })},
          {"fp4 owning", ours(size, [=](shape s) { return fp4::quantize<Scheme>(x(s)).view().validity(); })}};
  if constexpr (Scheme::has_tensor_scale) {
    quantizers.emplace_back("fp4 dynamic", ours(size, [=](shape s) { return fp4::quantize(x(s), target<Scheme>(s)); }));
    quantizers.emplace_back("fp4 torchao", ours(size, [=](shape s) {
                              return fp4::quantize_with_scale(x(s), target<Scheme>(s), recipe::torchao);
                            }));
  }
  contenders dequantizers =
      on_each_isa(size, [=](shape s) { return fp4::dequantize(source<Scheme>(s), y(s)); }) +
      contenders{
          {"fp4 swizzled",
           ours(size, [=](shape s) { return fp4::dequantize(source<Scheme>(s, scale_layout::swizzled), y(s)); })},
          {"fp4 misaligned",
           ours(size, [=](shape s) { return fp4::dequantize(source<Scheme>(s), y(s, 16 / sizeof(T))); })}};
  if (count >= 1000) {
    const index_t scales = count / Scheme::block_size;
    quantizers.emplace_back("limit", limit(count, [=](mover how) {
                              move_bytes(how, input<T>(), wide_bytes, output<uint8_t>(), count / 2);
                              std::memset(storage<uint8_t, 2>(), 1, static_cast<std::size_t>(scales));
                            }));
    dequantizers.emplace_back("limit", limit(count, [=](mover how) {
                                move_bytes(how, stored_scales(), scales, nullptr, 0);
                                move_bytes(how, input<uint8_t>(), count / 2, output<T>(), wide_bytes);
                              }));
  }
  add_case("quantize " + name + "/" + size.name(), quantizers);
  add_case("dequantize " + name + "/" + size.name(), dequantizers);
}

/// Weights beyond the other benchmarks' buffers, which only this one needs.
uint8_t* weights() {
  static fp4::host_array<uint8_t, 1> codes = [] {
    fp4::host_array<uint8_t, 1> memory({1 << 27});
    for (index_t at = 0; at < memory.size(); at += 1 << 20)
      std::memcpy(memory.mutable_data_ptr() + at, input<uint8_t>(), 1 << 20);
    return memory;
  }();
  return codes.mutable_data_ptr();
}

template <class Scheme, class... Form>
void add_matvec(const std::string& name, shape size, Form... form) {
  const auto product = [=](index_t batch, scale_layout layout = scale_layout::row_major) {
    return [=](shape s) {
      return fp4::matvec(scaled<Scheme>(weights(), stored_scales(), s, layout), matrix(input<float>(), {batch, s.cols}),
                         matrix(output<float>(), {batch, s.rows}), form...);
    };
  };
  contenders entries = on_each_isa(size, product(1)) +
                       contenders{{"fp4 swizzled", ours(size, product(1, scale_layout::swizzled))},
                                  {"fp4 batch of 4", ours(size, product(4))},
                                  {"limit", limit(size.size(), [=](mover how) {
                                     move_bytes(how, weights(), size.size() / 2, nullptr, 0);
                                     move_bytes(how, stored_scales(), size.size() / Scheme::block_size, nullptr, 0);
                                   })}};
#if defined(_OPENMP)
  entries.emplace_back("fp4 2 threads", [=](benchmark::State& state) {
    omp_set_num_threads(2);
    ours(size, product(1))(state);
    omp_set_num_threads(1);
  });
#endif
  add_case("matvec " + name + "/" + size.name(), entries);
}

}  // namespace

void add_block_cases() {
  for (const auto& shapes : {target_shapes, other_shapes}) {
    for (const shape size : shapes) {
      add_quantize<fp4::nvfp4, float>("NVFP4 float", size);
      add_quantize<fp4::nvfp4, fp4::bfloat16>("NVFP4 bf16", size);
      add_quantize<fp4::mxfp4, float>("MXFP4 float", size);
      add_quantize<fp4::mxfp4, fp4::bfloat16>("MXFP4 bf16", size);
    }
  }
  for (const shape size : target_shapes) add_quantize<fp4::nvfp4, fp4::float16>("NVFP4 half", size);
  for (const shape size :
       {shape{4096, 4096}, shape{65536, 4096}, shape{3072, 768}, shape{2880, 2880}, shape{1001, 9999}}) {
    add_matvec<fp4::nvfp4>("NVFP4 float", size);
    add_matvec<fp4::mxfp4>("MXFP4 float", size);
    add_matvec<fp4::nvfp4>("NVFP4 int8", size, fp4::int8_activations);
    add_matvec<fp4::mxfp4>("MXFP4 int8", size, fp4::int8_activations);
  }
}
