// Instantiates the launchers whose main loops count.py counts.
#include <fp4/gpu/dequantize.hpp>
#include <fp4/gpu/quantize.hpp>

fp4::status round_trip(const fp4::view<fp4::bfloat16, 2>& x, const fp4::nvfp4_view& stored) {
  const fp4::status quantized = fp4::gpu::quantize_with_scale(x, stored);
  return quantized.ok() ? fp4::gpu::dequantize(stored, x) : quantized;
}
