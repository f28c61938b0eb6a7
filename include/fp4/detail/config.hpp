// The version, and the annotations that differ between compilers.
#pragma once

#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#error "fp4 needs C++20; compile with -std=c++20 or later"
#endif

#define FP4_VERSION_MAJOR 0
#define FP4_VERSION_MINOR 2
#define FP4_VERSION_PATCH 0

// The inline namespace lets two vendored versions share a program.
#define FP4_NAMESPACE fp4::inline v0_2

// Forced inlining leaves no weak symbol through which a file built with one -march could run another file's code.
#if defined(__CUDACC_RTC__)
#define FP4_INLINE __forceinline__
#define FP4_NOINLINE __noinline__
#elif defined(_MSC_VER)
#define FP4_INLINE __forceinline
#define FP4_NOINLINE __declspec(noinline)
#else
#define FP4_INLINE inline __attribute__((always_inline))
#define FP4_NOINLINE __attribute__((noinline))
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define FP4_ANY_TARGET __host__ __device__
#else
#define FP4_ANY_TARGET
#endif

#define FP4_HOST_DEVICE FP4_ANY_TARGET FP4_INLINE

/// Precedes an `FP4_HOST_DEVICE` template that has instances which exist only on the host, so that nvcc lets them call
/// host functions.
#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
#define FP4_MAY_CALL_HOST _Pragma("nv_exec_check_disable")
#else
#define FP4_MAY_CALL_HOST
#endif

/// Marks a rarely taken path, which stays out of line and private to its file.
#if defined(__CUDACC__) || defined(_MSC_VER)
#define FP4_COLD [[maybe_unused]] FP4_ANY_TARGET FP4_NOINLINE static
#else
#define FP4_COLD [[maybe_unused, gnu::cold]] FP4_ANY_TARGET FP4_NOINLINE static
#endif

// FP4_UNROLL precedes a loop over lanes, which stay in registers only if every index is a constant. FP4_KEEP_LOOP
// precedes one on a cold path, where short code matters more.
#if defined(__CUDA_ARCH__)
#define FP4_UNROLL _Pragma("unroll")
#define FP4_KEEP_LOOP _Pragma("unroll 1")
#else
#define FP4_UNROLL
#define FP4_KEEP_LOOP
#endif

/// The lanes of a GNU vector that another's lanes name, modulo their number.
#if defined(__clang__)
#define FP4_SHUFFLE __builtin_shufflevector
#else
#define FP4_SHUFFLE __builtin_shuffle
#endif

/// Unrolls on the host too: a loop over SIMD vectors or the dimensions of a view, which would otherwise lie in memory.
#if defined(__clang__) || defined(__CUDA_ARCH__)
#define FP4_ALWAYS_UNROLL _Pragma("unroll")
#elif defined(__NVCC__) && defined(__GNUC__)
#define FP4_ALWAYS_UNROLL _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 32") _Pragma("nv_diag_default 1675")
#elif defined(__GNUC__)
#define FP4_ALWAYS_UNROLL _Pragma("GCC unroll 32")
#else
#define FP4_ALWAYS_UNROLL
#endif
