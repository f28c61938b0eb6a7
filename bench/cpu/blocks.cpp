// quantize, dequantize, and moving tensors between layouts.
#include <fp4/interop/gguf.hpp>

#include "cpu/harness.hpp"

#if defined(WITH_GGML)
#include "peers/ggml.hpp"
#endif

namespace {

using fp4::scale_layout;
using std::uint8_t;
namespace recipe = fp4::recipe;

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
          {"fp4 strided", ours({size.rows, (size.cols + 1) / 2},
                               [=](shape s) {
                                 return fp4::quantize_with_scale(x({s.rows, 2 * s.cols}).slice(1, 0, 2 * s.cols, 2),
                                                                 target<Scheme>(s));
                               })},
          {"fp4 stochastic", ours(size,
                                  [=](shape s) {
                                    return fp4::quantize_with_scale(x(s), target<Scheme>(s), recipe::standard,
                                                                    fp4::stochastic_seed(1));
                                  })},
          {"fp4 transposed", ours(size,
                                  [=](shape s) {
                                    return fp4::quantize_with_scale(x({s.cols, s.rows}).transpose(0, 1),
                                                                    target<Scheme>(s));
                                  })},
          {"fp4 owning", ours(size, [=](shape s) {
             const auto owner = fp4::quantize<Scheme>(x(s));
             return owner.view().validity();
           })}};
  const auto add_recipe = [&](const std::string& label, auto chosen) {
    quantizers.emplace_back(
        "fp4 " + label, ours(size, [=](shape s) { return fp4::quantize_with_scale(x(s), target<Scheme>(s), chosen); }));
  };
  add_recipe("min_error", recipe::min_error);
  if constexpr (Scheme::has_tensor_scale) {
    quantizers.emplace_back("fp4 dynamic", ours(size, [=](shape s) { return fp4::quantize(x(s), target<Scheme>(s)); }));
    add_recipe("torchao", recipe::torchao);
    add_recipe("TE", recipe::transformer_engine);
  } else {
    add_recipe("even", recipe::even);
    add_recipe("ceil", recipe::ceil);
    add_recipe("rceil", recipe::rceil);
  }
  contenders dequantizers =
      on_each_isa(size, [=](shape s) { return fp4::dequantize(source<Scheme>(s), y(s)); }) +
      contenders{
          {"fp4 swizzled",
           ours(size, [=](shape s) { return fp4::dequantize(source<Scheme>(s, scale_layout::swizzled), y(s)); })},
          {"fp4 transposed",
           ours(size,
                [=](shape s) { return fp4::dequantize(source<Scheme>(s), y({s.cols, s.rows}).transpose(0, 1)); })},
          {"fp4 owning", ours(size,
                              [=](shape s) {
                                const auto owner = fp4::dequantize<T>(source<Scheme>(s));
                                return owner.view().validity();
                              })},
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
#if defined(WITH_GGML)
  if (std::is_same_v<T, float> && size.cols % 64 == 0) {
    const index_t part = std::min<index_t>(count, 1 << 21);  // which can only flatter a slow peer
    quantizers.emplace_back("ggml",
                            timed(part, [=] { ggml_quantize<Scheme>(input<float>(), output<uint8_t>(), part); }));
    dequantizers.emplace_back("ggml", [=](benchmark::State& state) {
      const auto blocks = gguf_blocks(source<Scheme>(size));
      timed(count, [&] { ggml_dequantize<Scheme>(blocks.data(), output<float>(), count); })(state);
    });
  }
#endif
  add_case("quantize " + name + "/" + size.name(), quantizers);
  add_case("dequantize " + name + "/" + size.name(), dequantizers);
}

template <class Scheme>
void add_moves(const std::string& name, shape size) {
  const auto blocks = [](uint8_t* bytes, shape s) {
    return fp4::view<uint8_t, 1>(bytes, {fp4::gguf_byte_count<Scheme>(s.size())});
  };
  const auto swizzled = scale_layout::swizzled;
  add_case("move " + name + "/" + size.name(),
           {{"limit", timed(size.size(),
                            [=] {
                              std::memcpy(output<uint8_t>(), input<uint8_t>(),
                                          static_cast<std::size_t>(fp4::gguf_byte_count<Scheme>(size.size())));
                            })},
            {"fp4", ours(size, [=](shape s) { return fp4::copy(source<Scheme>(s), target<Scheme>(s)); })},
            {"fp4 swizzling",
             ours(size, [=](shape s) { return fp4::copy(source<Scheme>(s), target<Scheme>(s, swizzled)); })},
            {"fp4 to GGUF",
             ours(size, [=](shape s) { return to_gguf_blocks(source<Scheme>(s), blocks(output<uint8_t>(), s)); })},
            {"fp4 from GGUF",
             ours(size, [=](shape s) { return from_gguf_blocks(blocks(stored_scales(), s), target<Scheme>(s)); })}});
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
  for (const shape size : {shape{256, 256}, shape{1563, 64}, shape{8192, 8192}}) {
    add_moves<fp4::nvfp4>("NVFP4", size);
    add_moves<fp4::mxfp4>("MXFP4", size);
  }
}
