// What training adds to quantize.
#pragma once

#include "gpu/buffers.cuh"

namespace {

/// For whole blocks both ways.
inline void add_training(shape size) {
  using fp4::nvfp4;
  constexpr fp4::recipe::transformer_engine_t recipe;
  constexpr fp4::hadamard rotation{0xD7E8};
  const auto x = [=](index_t at) { return wide<bf16>(gpu.wide, at, size); };
  const auto rows = [=](index_t at) {
    return scaled<nvfp4>(gpu.output, gpu.output + gpu.buffer_bytes / 2, at, size, scale_layout::swizzled);
  };
  const auto columns = [=](index_t at) {
    return scaled<nvfp4>(gpu.output + gpu.buffer_bytes / 4, gpu.output + gpu.buffer_bytes / 4 * 3, at,
                         {size.cols, size.rows}, scale_layout::swizzled);
  };
  const auto both = [=](auto... options) {
    return [=](index_t at) {
      must(fp4::gpu::quantize_both_with_scale(x(at), rows(at), columns(at), recipe, options..., gpu.stream));
    };
  };
  add<bf16>("quantize_both with Hadamard", size, 3.125,
            {{"fp4", both(rotation)},
             {"fp4 fast stochastic", both(rotation, fp4::fast_stochastic_seed(1))},
             {"fp4 square_blocks", both(fp4::square_blocks)}});
  add<bf16>("rotate bf16", size, 4,
            {{"fp4", [=](index_t at) {
                must(fp4::gpu::rotate<16>(x(at), wide<bf16>(gpu.output, at, size), rotation, gpu.stream));
              }}});
}

}  // namespace
