// The vector types of an instruction set whose registers have `width` bytes.

struct tag {};

inline constexpr int float_lanes = width / 4;

// NOLINTBEGIN(modernize-use-using): nvcc drops the attribute from an alias
typedef u8 u8v __attribute__((vector_size(width)));
typedef i8 i8v __attribute__((vector_size(width)));
typedef u16 u16v __attribute__((vector_size(width)));
typedef i16 i16v __attribute__((vector_size(width)));
typedef u32 u32v __attribute__((vector_size(width)));
typedef i32 i32v __attribute__((vector_size(width)));
typedef u64 u64v __attribute__((vector_size(width)));
typedef float f32v __attribute__((vector_size(width)));
/// A 16-bit lane for each float lane.
typedef u16 narrow_u16v __attribute__((vector_size(width / 2)));
typedef u8 u8x16 __attribute__((vector_size(16)));
typedef u16 u16x8 __attribute__((vector_size(16)));
typedef u32 u32x4 __attribute__((vector_size(16)));
// NOLINTEND(modernize-use-using)

template <class V>
struct two {
  V first;
  V second;
};

template <class To, class From>
FP4_SIMD To as(From x) noexcept {
  return reinterpret_cast<To>(x);
}

template <class V>
FP4_SIMD V read(const void* source) noexcept {
  V x;
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}

template <class V>
FP4_SIMD void write(void* target, V x) noexcept {
  __builtin_memcpy(target, &x, sizeof x);
}

template <class V>
FP4_SIMD V lane_min(V a, V b) noexcept {
  return a < b ? a : b;
}

template <class V>
FP4_SIMD V lane_max(V a, V b) noexcept {
  return a > b ? a : b;
}

/// Through the bits, since fast math may take 0 + x for x, and flushing may take it for 0.
FP4_SIMD f32v splat(float x) noexcept { return as<f32v>(u32v{} + bit_cast<u32>(x)); }
