// Compiled to machine code for every GPU target. It also serves as a second file, built for the oldest target only,
// in a test program whose other file launches the same kernels.
#include <fp4/fp4.hpp>

fp4::status round_trip_on_oldest_target(const fp4::view<fp4::bfloat16, 3>& x, const fp4::nvfp4_stack_view& stored) {
  const fp4::status quantized = fp4::gpu::quantize(fp4::view<const fp4::bfloat16, 3>(x), stored);
  return quantized.ok() ? fp4::gpu::dequantize(stored, x) : quantized;
}

__global__ void use_every_instruction(fp4::vec<fp4::float16, 8>* halves, fp4::vec<fp4::bfloat16, 8>* bfloats,
                                      fp4::vec<fp4::float8_e4m3fn, 8>* bytes) {
  const auto codes = fp4::cast<fp4::float4_e2m1fn_x8>(*halves);
  *halves = fp4::cast<fp4::vec<fp4::float16, 8>>(fp4::cast<fp4::float4_e2m1fn_x8>(*bfloats, fp4::downward));
  *bytes = fp4::cast<fp4::vec<fp4::float8_e4m3fn, 8>>(fp4::cast<fp4::float4_e2m1fn_x8>(*bfloats));
  *bfloats = fp4::cast<fp4::vec<fp4::bfloat16, 8>>(codes);
  const auto sixes = fp4::cast<fp4::vec<fp4::float6_e2m3fn, 8>>(bfloats[1], fp4::toward_zero);
  halves[1] = fp4::cast<fp4::vec<fp4::float16, 8>>(fp4::cast<fp4::vec<fp4::float8_e8m0fnu, 8>>(sixes));
  bytes[1] = fp4::cast<fp4::vec<fp4::float8_e4m3fn, 8>>(fp4::cast<fp4::vec<fp4::float8_e5m2, 8>>(bfloats[2]));
  halves[2] = fp4::cast<fp4::vec<fp4::float16, 8>>(fp4::cast<fp4::vec<signed char, 8>>(fp4::max(halves[2], halves[3])));
}
