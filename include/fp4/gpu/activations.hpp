// How a CTA of matvec brings activations into shared memory, as operands of the tensor cores.
//
// Nothing is rounded on the way: an activation is split into as many terms of the operand type as it takes.
#pragma once

#include "fp4/gpu/matvec_plan.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

template <class In, class Operand>
inline constexpr int terms_of = divide_up(format_of<In>::mantissa_bits + 1, format_of<Operand>::mantissa_bits + 1);

/// The next bfloat16 term of eight activations. It cuts rather than rounds, so nothing overflows.
FP4_DEVICE chunk<widest_chunk> split_off_term(vec<float, 8>& rest, bool is_first) noexcept {
  chunk<widest_chunk> pairs;
  FP4_UNROLL
  for (int i = 0; i < 4; ++i) pairs[i] = pick_bytes(bits_of(rest[2 * i]), bits_of(rest[2 * i + 1]), 0x7632);
  FP4_UNROLL
  for (int i = 0; i < 8; ++i) {
    const auto term = bit_cast<float>(bits_of(rest[i]) & 0xFFFF0000);
    rest[i] = is_first && rest[i] == term ? 0 : rest[i] - term;  // infinity less itself would be NaN
  }
  return pairs;
}

/// 128 columns of one term. A gap after every eight chunks keeps writes and reads free of bank conflicts.
struct slab {
  static constexpr int chunks = fragment_cols / 8;
  array<chunk<widest_chunk>, chunks + chunks / 8> padded;

  FP4_DEVICE static int place_of(int index) noexcept { return index + index / 8; }

  /// Where the lane's part lies, of a fragment that has this as a row.
  [[nodiscard]] FP4_DEVICE u8* part_of_lane() noexcept {
    return reinterpret_cast<u8*>(&padded[place_of(col_in_fragment() / 8)]);
  }

  [[nodiscard]] FP4_DEVICE static operand_row read(const u8* part) noexcept {
    const auto own = load_aligned<vec<u32, lane_cols / 2>>(part);
    return reinterpret<operand_row>(own);
  }
};

/// Where the vectors of a pass lie, if they are not evenly spaced: in bytes from the start of a view whose first stride
/// is 0.
struct listed_vectors {
  const i64* offsets;
  bool aligned;  ///< Whether all are multiples of 16.
};

/// Fills slabs with some vectors, a step at a time. The terms of a step's first 128 columns come
/// first. All threads of the CTA take part, and the slabs are ready after `finish_copies` and a barrier.
template <class In, class Operand, bool Listed, bool SpareRegisters, class Ops = ptx>
class activation_stager {
  static constexpr int terms = terms_of<In, Operand>;

 public:
  /// A team of threads has a chunk each of one vector, and then of further ones.
  FP4_DEVICE activation_stager(const view<const In, 2>& in, i64 first_vector, int vectors, const step_range& steps,
                               listed_vectors list) noexcept
      : cols_(in.extent(1)), stride_(in.stride(1)), step_bits_(steps.bits), offsets_(list.offsets) {
    const int team_bits = steps.bits - 3;
    const auto member = static_cast<int>(thread_in_cta()) & ((1 << team_bits) - 1);
    const auto own_vector = static_cast<int>(thread_in_cta()) >> team_bits;
    const int teams = cta_threads >> team_bits;
    const int first_slab = member / slab::chunks * vectors * terms;
    const int in_slab = slab::place_of(member % slab::chunks) * size_of<chunk<widest_chunk>>;
    begin_ = (first_slab + own_vector * terms) * size_of<slab> + in_slab;
    end_ = (first_slab + vectors * terms) * size_of<slab>;
    // The compiler would work these out again in every step.
    step_bytes_ = Ops::opaque((stride_ << step_bits_) * size_of<In>);
    slab_step_ = static_cast<int>(Ops::opaque(static_cast<u32>(teams * terms * size_of<slab>)));
    vector_step_ = Ops::opaque(teams * in.stride(0) * size_of<In>);
    const i64 col = steps.col_of(steps.first) + 8 * member;
    next_ = (start_of<const In>(in) + ((first_vector + own_vector) * in.stride(0) + col * stride_)).bytes;
    const bool copies = terms == 1 && stride_ == 1 && (!Listed || list.aligned) &&
                        (address_of(next_) | static_cast<u64>(vectors > teams ? vector_step_ : 0)) % 16 == 0;
    steps_to_copy_ = copies ? steps.end_for(8 * member + 7, cols_) : 0;
  }

  /// Call it for each step in turn.
  FP4_DEVICE void stage(u8* slabs, int step) noexcept {
    const u8* const first = next_;
    next_ += (stride_ << step_bits_) * size_of<In>;
    if constexpr (SpareRegisters) {
      // Two of them keep the compiler from working out the step again, and from keeping `next_` twice.
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      next_ = reinterpret_cast<const u8*>(Ops::opaque(reinterpret_cast<i64>(first + step_bytes_)));
    }
    if (terms == 1 && step < steps_to_copy_) {
      return for_each_chunk(first, [&](int at, const u8* source) { start_copy(slabs + at, source); });
    }
    const i64 col = (i64{step} << step_bits_) + (8 * static_cast<int>(thread_in_cta()) & ((1 << step_bits_) - 1));
    for_each_chunk(first, [&](int at, const u8* source) {
      const vec<In, 8> values = load_from_row<8>(place<const In>{source, 0} + -col * stride_, col, cols_, stride_);
      if constexpr (terms == 1) {
        store_aligned(slabs + at, values);
      } else {
        auto rest = cast<vec<float, 8>>(values);
        FP4_UNROLL
        for (int term = 0; term < terms; ++term)
          store_aligned(slabs + at + term * size_of<slab>, split_off_term(rest, term == 0));
      }
    });
  }

 private:
  template <class Visit>
  FP4_DEVICE void for_each_chunk(const u8* source, Visit visit) const noexcept {
    const int team_bits = step_bits_ - 3;
    int vector = static_cast<int>(thread_in_cta()) >> team_bits;
    FP4_KEEP_LOOP
    for (int at = begin_; at < end_;
         at += slab_step_, source += Listed ? 0 : vector_step_, vector += cta_threads >> team_bits)
      visit(at, Listed ? source + offsets_[vector] : source);
  }

  i64 cols_;
  i64 stride_;
  int step_bits_;
  const i64* offsets_;
  // A thread's chunks in the slabs, in bytes.
  int begin_;
  int end_;
  int slab_step_;
  i64 vector_step_;
  i64 step_bytes_;

  const u8* next_;
  int steps_to_copy_;  ///< The end of those in which the hardware can copy the thread's chunks as they are.
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
