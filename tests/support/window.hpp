// Random strided windows of a buffer, and a model that reads and writes them one nibble or element at a time.
#pragma once

#include <numeric>

#include "support/backend.hpp"

class random_source {
 public:
  explicit random_source(unsigned seed) : engine_(seed) {}
  index_t below(index_t limit) { return static_cast<index_t>(engine_() % static_cast<std::uint64_t>(limit)); }
  bool one_in(index_t odds) { return below(odds) == 0; }
  double normal() { return normal_(engine_); }
  std::mt19937_64& engine() { return engine_; }

 private:
  std::mt19937_64 engine_;
  std::normal_distribution<double> normal_;
};

enum class placement { dense, random };

/// Three dimensions somewhere in a buffer of random bytes that is no longer than they need.
template <class T>
struct window {
  static constexpr bool packed = std::is_same_v<T, f4>;
  fp4::dims<3> extents;
  fp4::dims<3> strides;
  index_t offset = 0;
  bytes memory;

  window(const fp4::dims<3>& shape, random_source& random, placement how = placement::random) : extents(shape) {
    const bool odd = how == placement::random;
    std::array<int, 3> order{2, 1, 0};
    if (odd && random.one_in(3)) std::ranges::shuffle(order, random.engine());
    index_t stride = odd && random.one_in(10) ? 2 + random.below(2) : 1;
    index_t reach = offset = odd && random.one_in(2) ? random.below(70) : 0;
    for (const int d : order) {
      const index_t span = std::max<index_t>(extents[d] - 1, 0) * stride;
      const bool reversed = odd && random.one_in(12);
      strides[d] = reversed ? -stride : stride;
      offset += reversed ? span : 0;
      reach += span;
      stride = stride * std::max<index_t>(extents[d], 1) +
               (odd && random.one_in(3) ? random.below(3) * random.below(17) : 0);
    }
    allocate(reach, random);
  }

  /// With these strides, and `lead` elements before the lowest.
  window(const fp4::dims<3>& shape, const fp4::dims<3>& steps, index_t lead, random_source& random)
      : extents(shape), strides(steps), offset(lead) {
    index_t reach = lead;
    for (int d = 0; d < 3; ++d) {
      offset -= std::min<index_t>((extents[d] - 1) * strides[d], 0);
      reach += std::abs((extents[d] - 1) * strides[d]);
    }
    allocate(reach, random);
  }

  void allocate(index_t reach, random_source& random) {
    memory.resize(as_size(packed ? reach / 2 + 1 : (reach + 1) * index_t{sizeof(T)}));
    std::ranges::generate(memory, [&] { return static_cast<std::uint8_t>(random.below(256)); });
  }

  [[nodiscard]] index_t size() const { return extents[0] * extents[1] * extents[2]; }

  [[nodiscard]] std::size_t position(index_t i) const {
    return as_size(offset + i / extents[2] / extents[1] * strides[0] + i / extents[2] % extents[1] * strides[1] +
                   i % extents[2] * strides[2]);
  }

  /// The element with row-major index `i`.
  [[nodiscard]] T get(index_t i) const {
    const std::size_t at = position(i);
    if constexpr (packed) return with_bits<T>(memory[at / 2] >> at % 2 * 4 & 15U);
    T value;
    std::memcpy(static_cast<void*>(&value), &memory[at * sizeof(T)], sizeof(T));
    return value;
  }

  void set(index_t i, T value) {
    const std::size_t at = position(i);
    if constexpr (packed) {
      memory[at / 2] =
          static_cast<std::uint8_t>((memory[at / 2] & (at % 2 == 0 ? 0xF0U : 0x0FU)) | bits(value) << at % 2 * 4);
    } else {
      std::memcpy(&memory[at * sizeof(T)], &value, sizeof(T));
    }
  }

  /// The window in a copy of `memory`.
  [[nodiscard]] fp4::view<T, 3> in(const buffer<std::uint8_t>& copy) const {
    return {reinterpret_cast<fp4::view<T, 3>::storage_type*>(copy.data()), extents, strides, offset};
  }

  [[nodiscard]] std::string describe() const {
    std::string text = "offset " + std::to_string(offset);
    for (int d = 0; d < 3; ++d) text += ", " + std::to_string(extents[d]) + " by " + std::to_string(strides[d]);
    return text;
  }
};

/// Tiny, tall, wide, square or empty, with lengths around every tile and vector size.
inline fp4::dims<3> random_shape(random_source& random) {
  const auto length = [&](index_t limit) {
    return random.one_in(3) ? (1 + random.below(limit / 32)) * 32 : 1 + random.below(limit);
  };
  switch (random.below(8)) {
    case 0:
      return {random.below(4), random.below(6), random.below(12)};
    case 1:
      return {1, 1, length(20000)};
    case 2:
      return {1, length(600), 1 + random.below(40)};
    case 3:
      return {1, length(300), length(300)};
    case 4:
      return {1, 1 + random.below(4), length(5000)};
    default:
      return {1 + random.below(3), length(40), length(160)};
  }
}

inline testing::AssertionResult same_bytes(const bytes& actual, const bytes& expected) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " bytes, not " << expected.size();
  const auto [a, e] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  if (a == actual.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "byte " << a - actual.begin() << " of " << actual.size() << " is " << +*a
                                     << ", not " << +*e;
}
