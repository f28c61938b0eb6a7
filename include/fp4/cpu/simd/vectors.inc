// The vector types of an instruction set whose registers have `width` bytes.

struct tag {};

inline constexpr int float_lanes = width / 4;

/// The elements of a step, which are one vector of FP4.
inline constexpr i64 step = 2 * width;

/// The elements of a group. It has a block for each float lane, so that recipes run on whole vectors.
template <class Scheme>
inline constexpr i64 group_size = i64{float_lanes} * Scheme::block_size;

/// The scales of this many elements come first, so that their arithmetic overlaps instead of holding up the codes.
inline constexpr i64 scales_ahead = 2048;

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

/// The unsigned lanes of the size of a `T`.
template <class T>
using lanes_like =
    conditional_t<sizeof(T) == 1, u8v, conditional_t<sizeof(T) == 2, u16v, conditional_t<sizeof(T) == 4, u32v, u64v>>>;

template <class V, int N>
struct vectors {
  V at[static_cast<u32>(N)];
};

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

/// A constant that clang cannot see. It would replace the instruction that uses it with two or three others.
template <class V>
FP4_SIMD V unseen(V constant) noexcept {
#if defined(__clang__) && defined(__x86_64__)
  asm("" : "+v"(constant));
#endif
  return constant;
}

/// 1 in the lanes that are not zero.
template <class V>
FP4_SIMD V at_most_one(V x) noexcept {
  return lane_min(x, unseen(V{} + 1));
}

/// Through the bits, since fast math may take 0 + x for x, and flushing may take it for 0.
FP4_SIMD f32v splat(float x) noexcept { return as<f32v>(u32v{} + bit_cast<u32>(x)); }
