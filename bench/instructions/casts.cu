// Whole kernels that cast, as a user would write them with fp4 and with CUDA's intrinsics. casts.py counts them.
// It names the lane count as LANES, and finds each kernel by its template arguments.
#include <tuple>

#include "peers/intrinsics.cuh"

namespace {

// In the order of TYPES in casts.py.
using types = std::tuple<float, fp4::float16, fp4::bfloat16, fp4::float8_e4m3fn, fp4::float8_e5m2, fp4::float4_e2m1fn,
                         std::int8_t, fp4::float6_e2m3fn, fp4::float6_e3m2fn, fp4::float8_e8m0fnu>;
using modes = std::tuple<fp4::to_nearest_t, fp4::toward_zero_t, fp4::upward_t>;

template <class T>
using lanes = std::conditional_t<LANES == 1, T, fp4::vec<T, LANES == 1 ? 2 : LANES>>;

template <int Type>
using operand = lanes<std::tuple_element_t<Type, types>>;

__device__ __forceinline__ unsigned own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

}  // namespace

template <int To, int From, int Mode>
__global__ void cast_with_fp4(const operand<From>* x, operand<To>* y) {
  y[own_index()] = fp4::cast<operand<To>>(x[own_index()], std::tuple_element_t<Mode, modes>{});
}

template <int To, int From, int Mode>
__global__ void cast_with_cuda(const intrinsics::words<operand<From>>* x, intrinsics::words<operand<To>>* y) {
  const auto loaded = x[own_index()];
  y[own_index()] = intrinsics::convert<operand<To>, operand<From>, std::tuple_element_t<Mode, modes>>(loaded);
}

/// `Operation` is min, max or abs.
template <int Type, int Operation>
__global__ void math_with_fp4(const operand<Type>* x, operand<Type>* y) {
  const unsigned i = own_index();
  y[i] = Operation == 0 ? fp4::min(x[i], y[i]) : Operation == 1 ? fp4::max(x[i], y[i]) : fp4::abs(x[i]);
}

template <int Type, int Operation>
__global__ void math_with_cuda(const intrinsics::words<operand<Type>>* x, intrinsics::words<operand<Type>>* y) {
  using pair = std::conditional_t<Type == 1, __half2, __nv_bfloat162>;
  auto a = x[own_index()];
  const auto b = y[own_index()];
#pragma unroll
  for (int i = 0; i < (LANES + 1) / 2; ++i) {
    const auto p = intrinsics::as<pair>(unsigned{a.at[i]});
    const auto q = intrinsics::as<pair>(unsigned{b.at[i]});
    a.at[i] =
        static_cast<std::remove_cvref_t<decltype(a.at[i])>>(intrinsics::as<unsigned>(Operation == 0   ? __hmin2(p, q)
                                                                                     : Operation == 1 ? __hmax2(p, q)
                                                                                                      : __habs2(p)));
  }
  y[own_index()] = a;
}

// Operands of other types than ours, which must be loaded whole too.
template <class To, class From>
__global__ void foreign(const From* x, To* y) {
  y[own_index()] = fp4::cast<To>(x[own_index()]);
}

// The cases, from casts.py.
#define CAST(to, from, mode)                                                                       \
  template __global__ void cast_with_fp4<to, from, mode>(const operand<from>*, operand<to>*);      \
  template __global__ void cast_with_cuda<to, from, mode>(const intrinsics::words<operand<from>>*, \
                                                          intrinsics::words<operand<to>>*);
#define MATH(type, operation)                                                                       \
  template __global__ void math_with_fp4<type, operation>(const operand<type>*, operand<type>*);    \
  template __global__ void math_with_cuda<type, operation>(const intrinsics::words<operand<type>>*, \
                                                           intrinsics::words<operand<type>>*);
#if defined(CASES)
#include CASES
#endif

template __global__ void foreign(const float2*, __half2*);
template __global__ void foreign(const float2*, fp4::float4_e2m1fn_x2*);
template __global__ void foreign(const float4*, __nv_fp8x4_e4m3*);
template __global__ void foreign(const __half2*, float2*);
template __global__ void foreign(const __nv_bfloat162*, __half2*);
template __global__ void foreign(const __nv_fp8x4_e4m3*, float4*);
template __global__ void foreign(const double*, float*);
template __global__ void foreign(const double*, fp4::float16*);
template __global__ void foreign(const float*, double*);
template __global__ void foreign(const double2*, float2*);
template __global__ void foreign(const long long*, float*);
