// See loops.hpp. LOOPS names this build of the file.
#include "cpu/loops.hpp"

#include <array>
#include <cmath>
#include <fp4/core.hpp>

#if defined(WITH_CUDA_FP4)
#include "peers/conversions.hpp"
#endif

namespace {

using f4 = fp4::float4_e2m1fn;
using std::int64_t;
using std::uint8_t;

/// `Convert` maps one number to a code, or a code to a number.
template <class T, uint8_t (*Convert)(T)>
void encode_each(const void* in, void* out, int64_t count) {
  const T* __restrict x = static_cast<const T*>(in);
  auto* __restrict bytes = static_cast<uint8_t*>(out);
  for (int64_t i = 0; i < count / 2; ++i)
    bytes[i] = static_cast<uint8_t>(Convert(x[2 * i]) | Convert(x[2 * i + 1]) << 4);
}

template <class T, T (*Convert)(uint8_t)>
void decode_each(const void* in, void* out, int64_t count) {
  const auto* __restrict bytes = static_cast<const uint8_t*>(in);
  T* __restrict x = static_cast<T*>(out);
  for (int64_t i = 0; i < count / 2; ++i) {
    x[2 * i] = Convert(bytes[i] & 15);
    x[2 * i + 1] = Convert(bytes[i] >> 4);
  }
}

template <class T>
FP4_INLINE uint8_t cast_to_code(T x) {
  return fp4::reinterpret<uint8_t>(fp4::cast<f4>(x));
}

template <class T>
FP4_INLINE T cast_from_code(uint8_t code) {
  return fp4::cast<T>(fp4::reinterpret<f4>(code));
}

template <class T>
FP4_INLINE uint8_t compare_chain(T number) {
  const auto x = fp4::cast<float>(number);
  const float m = std::abs(x);
  return static_cast<uint8_t>(
      ((m > 0.25F) + (m >= 0.75F) + (m > 1.25F) + (m >= 1.75F) + (m > 2.5F) + (m >= 3.5F) + (m > 5.0F)) |
      std::signbit(x) << 3);
}

template <class T>
void decode_by_table(const void* in, void* out, int64_t count) {
  static const auto table = [] {
    std::array<fp4::vec<T, 2>, 256> pairs{};
    for (unsigned byte = 0; byte < 256; ++byte)
      pairs[byte] = fp4::cast<fp4::vec<T, 2>>(fp4::reinterpret<fp4::float4_e2m1fn_x2>(static_cast<uint8_t>(byte)));
    return pairs;
  }();
  const auto* __restrict bytes = static_cast<const uint8_t*>(in);
  auto* __restrict x = static_cast<fp4::vec<T, 2>*>(out);
  for (int64_t i = 0; i < count / 2; ++i) x[i] = table[bytes[i]];
}

template <class Library, class To, class From, int N>
void convert_vecs(const void* in, void* out, int64_t count) {
  const auto* __restrict x = static_cast<const fp4::vec<From, N>*>(in);
  auto* __restrict y = static_cast<fp4::vec<To, N>*>(out);
  for (int64_t i = 0; i < count / N; ++i) y[i] = Library::template convert<To>(x[i]);
}

#if defined(WITH_CUDA_FP4)
/// The one form of cuda_fp4.h that compilers vectorize.
FP4_INLINE std::uint16_t cuda_half_from_code(uint8_t code) { return __nv_cvt_fp4_to_halfraw(code, __NV_E2M1).x; }
#endif

struct with_vec_cast {
  template <class To, class From, int N>
  FP4_INLINE static fp4::vec<To, N> convert(const fp4::vec<From, N>& x) {
    return fp4::cast<fp4::vec<To, N>>(x);
  }
};

template <class To, class From>
void add_vec_loops(std::map<std::string, loop>& loops) {
  loops["fp4 x2"] = convert_vecs<with_vec_cast, To, From, 2>;
  loops["fp4 x4"] = convert_vecs<with_vec_cast, To, From, 4>;
  loops["fp4 x8"] = convert_vecs<with_vec_cast, To, From, 8>;
  loops["fp4 x16"] = convert_vecs<with_vec_cast, To, From, 16>;
  loops["fp4 x32"] = convert_vecs<with_vec_cast, To, From, 32>;
#if defined(WITH_CUDA_FP4)
  loops["cuda_fp4.h"] = convert_vecs<with_cuda, To, From, 2>;
  if constexpr (std::is_same_v<To, fp4::float16>) loops["cuda_fp4.h"] = decode_each<std::uint16_t, cuda_half_from_code>;
#endif
#if defined(WITH_CUTLASS)
  loops["CUTLASS"] = convert_vecs<with_cutlass, To, From, 8>;
#endif
}

template <class T>
void add_loops(loop_table& table, const std::string& type) {
  add_vec_loops<f4, T>(table[type + " to fp4"] = {{"fp4", encode_each<T, cast_to_code<T>>},
                                                  {"plain C++", encode_each<T, compare_chain<T>>}});
  add_vec_loops<T, f4>(
      table["fp4 to " + type] = {{"fp4", decode_each<T, cast_from_code<T>>}, {"plain C++", decode_by_table<T>}});
}

}  // namespace

loop_table LOOPS() {
  loop_table table;
  add_loops<float>(table, "float");
  add_loops<fp4::float16>(table, "half");
  add_loops<fp4::bfloat16>(table, "bf16");
  add_loops<fp4::float8_e4m3fn>(table, "e4m3");
  return table;
}
