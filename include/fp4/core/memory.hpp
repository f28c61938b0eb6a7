// Loading and storing a vec.
#pragma once

#include "fp4/arch/ptx.hpp"
#include "fp4/core/vec.hpp"

namespace FP4_NAMESPACE {

/// Promises a load that its address is in global memory which no thread writes while the kernel runs. A GPU then reads
/// through its non-coherent cache, as `__ldg` does. The host ignores it.
struct read_only_t {};
inline constexpr read_only_t read_only{};

namespace detail {

struct coherent_t {};

template <class T>
concept load_option = is_one_of<T, coherent_t, read_only_t>;

/// `Vector` as words that the compiler moves in accesses of `Alignment` bytes.
template <class Vector, int Alignment>
struct alignas(Alignment) aligned_words {
  using word = uint_t<8 * smaller(Alignment, 4)>;
  array<word, size_of<Vector> / size_of<word>> words;
};

template <class Vector, class Element>
FP4_HOST_DEVICE constexpr void check_pointee() noexcept {
  using format = format_of<Element>;
  static_assert(is_same<format, format_of<Vector>> || is_same<format, void> || is_integer_format<format>,
                "load and store do not convert; use a vec of the pointer's format, and fp4::cast");
  static_assert(!is_lone_fp4<Element>, "an array of float4_e2m1fn is not packed; point to float4_e2m1fn_x2");
}

template <class Ops, int Alignment, class Words>
FP4_HOST_DEVICE Words load_non_coherent(const Words* source) noexcept {
  constexpr int step = (Alignment + 3) / 4;
  Words result;
  FP4_UNROLL
  for (int i = 0; i < size_of<Words> / Alignment; ++i)
    Ops::template load_read_only<Alignment>(&result.words[i * step], &source->words[i * step]);
  return result;
}

/// Reads with the widest accesses, up to `Alignment` bytes, that the address allows.
template <class Vector, int Alignment, class Option>
FP4_HOST_DEVICE Vector load_widest(const void* source, bool known_aligned) noexcept {
  if constexpr (!target::is_device) {
    Vector value;
    memcpy(static_cast<void*>(&value), source, sizeof value);
    return value;
  } else {
    if constexpr (Alignment > 1) {
      if (!known_aligned && address_of(source) % Alignment != 0)
        return load_widest<Vector, (Alignment > 4 ? 4 : Alignment / 2), Option>(source, false);
    }
    const auto* stored = static_cast<const aligned_words<Vector, Alignment>*>(source);
    if constexpr (is_same<Option, read_only_t>) {
      return bit_cast<Vector>(load_non_coherent<ptx, Alignment>(stored));
    } else {
      const auto words = *stored;
      return bit_cast<Vector>(words);
    }
  }
}

template <int Alignment, class Vector>
FP4_HOST_DEVICE void store_widest(void* destination, const Vector& value, bool known_aligned) noexcept {
  if constexpr (!target::is_device) {
    memcpy(destination, &value, sizeof value);
  } else {
    if constexpr (Alignment > 1) {
      if (!known_aligned && address_of(destination) % Alignment != 0)
        return store_widest<(Alignment > 4 ? 4 : Alignment / 2)>(destination, value, false);
    }
    *static_cast<aligned_words<Vector, Alignment>*>(destination) = bit_cast<aligned_words<Vector, Alignment>>(value);
  }
}

}  // namespace detail

/// Reads a vec from any address. On a GPU this tests the address and uses the widest accesses that it allows.
template <class Vector, class Element, detail::load_option Option = detail::coherent_t>
[[nodiscard]] FP4_HOST_DEVICE Vector load(const Element* source, [[maybe_unused]] Option option = {}) noexcept {
  detail::check_pointee<Vector, Element>();
  return detail::load_widest<Vector, alignof(Vector), Option>(source, false);
}

/// Reads a vec from a multiple of `alignof(Vector)`, which is its size up to 16 bytes, in accesses of that size.
template <class Vector, class Element, detail::load_option Option = detail::coherent_t>
[[nodiscard]] FP4_HOST_DEVICE Vector load_aligned(const Element* source, [[maybe_unused]] Option option = {}) noexcept {
  detail::check_pointee<Vector, Element>();
  return detail::load_widest<Vector, alignof(Vector), Option>(source, true);
}

/// Reads the first `count` lanes and no byte beyond them; the other lanes are zero. Any count is allowed.
template <class Vector, class Element, detail::load_option Option = detail::coherent_t>
[[nodiscard]] FP4_HOST_DEVICE Vector load_partial(const Element* source, index_t count,
                                                  [[maybe_unused]] Option option = {}) noexcept {
  if (count >= Vector::size()) return load<Vector>(source, option);
  using lane_type = Vector::value_type;
  const auto* bytes = static_cast<const detail::u8*>(static_cast<const void*>(source));
  Vector value{};
  FP4_UNROLL
  for (int lane = 0; lane < Vector::size(); ++lane) {
    if (lane >= count) continue;
    if constexpr (detail::is_lone_fp4<lane_type>) {
      value.set(lane,
                detail::from_bits<lane_type>(load<vec<detail::u8, 1>>(bytes + lane / 2, option)[0] >> lane % 2 * 4));
    } else {
      value.set(lane, load<vec<lane_type, 1>>(bytes + lane * detail::size_of<lane_type>, option)[0]);
    }
  }
  return value;
}

/// Writes a vec to any address.
template <class Element, class T, int N>
FP4_HOST_DEVICE void store(Element* destination, const vec<T, N>& value) noexcept {
  detail::check_pointee<vec<T, N>, Element>();
  detail::store_widest<alignof(vec<T, N>)>(destination, value, false);
}

/// Writes a vec to a multiple of its alignment.
template <class Element, class T, int N>
FP4_HOST_DEVICE void store_aligned(Element* destination, const vec<T, N>& value) noexcept {
  detail::check_pointee<vec<T, N>, Element>();
  detail::store_widest<alignof(vec<T, N>)>(destination, value, true);
}

/// Writes the first `count` lanes. After an odd number of FP4 lanes the last high nibble keeps its value, so no other
/// thread may write that byte meanwhile.
template <class Element, class T, int N>
FP4_HOST_DEVICE void store_partial(Element* destination, const vec<T, N>& value, index_t count) noexcept {
  if (count >= N) return store(destination, value);
  auto* bytes = static_cast<detail::u8*>(static_cast<void*>(destination));
  FP4_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    if (lane >= count) continue;
    if constexpr (!detail::is_lone_fp4<T>) {
      store(bytes + lane * detail::size_of<T>, vec<T, 1>{value[lane]});
    } else if (lane % 2 == 0) {
      const int high = lane + 1 < count ? detail::bits_of(value[lane + 1]) << 4 : bytes[lane / 2] & 0xF0;
      bytes[lane / 2] = static_cast<detail::u8>(detail::bits_of(value[lane]) | high);
    }
  }
}

}  // namespace FP4_NAMESPACE
