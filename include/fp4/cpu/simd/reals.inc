// The interface of block/real.hpp for a block in each lane, so that recipes run here as they are written there.
//
// A recipe has no target attribute, so it cannot force these functions inline, nor pass a vector in a register. The
// copy constructor makes every call go through memory, and the entry point, which is flattened, removes the calls.

struct reals {
  f32v lanes;

  FP4_TARGET reals() noexcept : lanes{} {}
  FP4_TARGET reals(float x) noexcept : lanes(splat(x)) {}
  FP4_TARGET explicit reals(const f32v& x) noexcept : lanes(x) {}
  FP4_TARGET explicit reals(const i32v& x) noexcept : lanes(as<f32v>(x)) {}
  FP4_TARGET reals(const reals& other) noexcept : lanes(other.lanes) {}  // NOLINT(modernize-use-equals-default)
  reals& operator=(const reals&) noexcept = default;

  [[nodiscard]] FP4_SIMD i32v bits() const noexcept { return as<i32v>(lanes); }
};

FP4_TARGET inline reals operator+(const reals& a, const reals& b) noexcept { return reals(add(a.lanes, b.lanes)); }
FP4_TARGET inline reals operator-(const reals& a, const reals& b) noexcept { return reals(subtract(a.lanes, b.lanes)); }
FP4_TARGET inline reals operator*(const reals& a, const reals& b) noexcept { return reals(multiply(a.lanes, b.lanes)); }
FP4_TARGET inline reals operator/(const reals& a, const reals& b) noexcept { return reals(divide(a.lanes, b.lanes)); }
FP4_TARGET inline reals least(const reals& a, const reals& b) noexcept { return reals(lane_min(a.bits(), b.bits())); }
FP4_TARGET inline reals greatest(const reals& a, const reals& b) noexcept {
  return reals(lane_max(a.bits(), b.bits()));
}

FP4_TARGET inline reals if_less(const reals& a, const reals& b, const reals& then, const reals& otherwise) noexcept {
  const i32v chosen = a.bits() < b.bits() ? then.bits() : otherwise.bits();
  return reals(chosen);
}

FP4_TARGET inline reals binade(const reals& a, i32 increment) noexcept {
  return reals(as<f32v>((as<u32v>(a.lanes) + static_cast<u32>(increment)) & ~e8m23::mantissa_mask));
}

FP4_TARGET inline reals flip_sign(const reals& a, u32 sign) noexcept {
  return reals(as<f32v>(as<u32v>(a.lanes) ^ sign));
}

FP4_TARGET inline reals reciprocal(const reals& a) noexcept { return reals(divide(splat(1), a.lanes)); }
FP4_TARGET inline reals reciprocal_of_power(const reals& a) noexcept {
  return reals(as<f32v>(power_of_two<e8m23>(e8m23::bias) - (as<u32v>(a.lanes) & e8m23::max_ordered)));
}
