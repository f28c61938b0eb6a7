// See ways.hpp. WAY names this build of the file.
#include "cpu/ways.hpp"

#include <fp4/fp4.hpp>

namespace {

using f4 = fp4::float4_e2m1fn;
using std::int64_t;
using std::uint8_t;

enum class task { encode, decode, quantize, dequantize, matvec };

template <task Task, class T>
bool run(const way_buffers& data, int64_t rows, int64_t cols) {
  constexpr bool writes_codes = Task == task::encode || Task == task::quantize;
  const fp4::view<const T, 2> in(static_cast<const T*>(sizeof(T) == 4 ? data.floats : data.bfloats), {rows, cols});
  const fp4::view<T, 2> out(static_cast<T*>(data.out), {rows, cols});
  const fp4::view<f4, 2> q(writes_codes ? static_cast<uint8_t*>(data.out) : data.codes, {rows, cols});
  if constexpr (Task == task::encode) return fp4::convert(in, q).ok();
  if constexpr (Task == task::decode) return fp4::convert(q, out).ok();

  auto global = fp4::tensor_scale::from_multiplier(0.004F);
  const fp4::nvfp4_view tensor(
      q, {writes_codes ? data.out_scales : data.scales, {fp4::scale_count<fp4::nvfp4>(rows, cols)}}, &global);
  if constexpr (Task == task::quantize) return fp4::quantize_with_scale(in, tensor).ok();
  if constexpr (Task == task::dequantize) return fp4::dequantize(tensor, out).ok();
  if constexpr (Task == task::matvec) return fp4::matvec(tensor, in[0], out.reshape({cols, rows})[0]).ok();
  return false;
}

}  // namespace

const way_call* WAY() {
  static const way_call calls[] = {{"convert float to fp4", run<task::encode, float>},
                                   {"convert bf16 to fp4", run<task::encode, fp4::bfloat16>},
                                   {"convert fp4 to bf16", run<task::decode, fp4::bfloat16>},
                                   {"quantize NVFP4 bf16", run<task::quantize, fp4::bfloat16>},
                                   {"dequantize NVFP4 bf16", run<task::dequantize, fp4::bfloat16>},
                                   {"matvec NVFP4 float", run<task::matvec, float>},
                                   {nullptr, nullptr}};
  return calls;
}
