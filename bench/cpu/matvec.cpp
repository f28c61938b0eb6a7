// matvec.
#include "cpu/harness.hpp"

#if defined(_OPENMP)
#include <omp.h>
#endif
#if defined(WITH_GGML)
#include "peers/ggml.hpp"
#endif

namespace {

using fp4::scale_layout;
using std::uint8_t;

/// Weights beyond the other benchmarks' buffers, which only this one needs.
uint8_t* weights() {
  static uint8_t* const codes = [] {
    auto* memory = ordinary_pages<uint8_t>(1 << 27);
    for (index_t at = 0; at < 1 << 27; at += 1 << 20) std::memcpy(memory + at, input<uint8_t>(), 1 << 20);
    return memory;
  }();
  return codes;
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
#if defined(WITH_GGML)
  if (size.cols % 64 == 0) {
    entries.emplace_back("ggml", [=](benchmark::State& state) {
      const ggml_product theirs(scaled<Scheme>(weights(), stored_scales(), size, scale_layout::row_major),
                                input<float>());
      timed(size.size(), [&] { theirs(); })(state);
    });
  }
#endif
  add_case("matvec " + name + "/" + size.name(), entries);
}

}  // namespace

void add_matvec_cases() {
  for (const shape size : {shape{4096, 4096}, shape{65536, 4096}, shape{3072, 768}, shape{2880, 2880},
                           shape{1001, 9999}, shape{7, 1000}, shape{15'625, 64}}) {
    add_matvec<fp4::nvfp4>("NVFP4 float", size);
    add_matvec<fp4::mxfp4>("MXFP4 float", size);
    add_matvec<fp4::nvfp4>("NVFP4 int8", size, fp4::int8_activations);
    add_matvec<fp4::mxfp4>("MXFP4 int8", size, fp4::int8_activations);
  }
}
