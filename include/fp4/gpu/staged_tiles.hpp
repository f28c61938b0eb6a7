// The staged route of block operations, for any matrix: ragged, misaligned, sliced or transposed.
//
// A team takes consecutive blocks of a row, one in each lane, and then the same ones every `period_rows` rows.
#pragma once

#include "fp4/gpu/block_job.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE::detail {
namespace {

/// How teams share out the blocks from `top` and `left` to the last row and column.
struct staged_plan {
  i64 top;
  i64 left;
  /// Whether the values are transposed. A CTA then has 32 rows of 8 blocks, and takes the values with a row in each
  /// lane and a column of blocks in each warp.
  bool by_columns;
  int overlap;  ///< 1 if rows are misaligned: a tile then repeats the block before it, to store whole chunks.
  team_plan teams;
  int rounds;
  i64 scale_step;
  nibbles which = nibbles::all;  ///< Codes that share bytes with other rows take a launch for each half.
  bool leaves_dangling = false;  ///< Whether a low nibble that ends a row is left to a second launch.

  template <class Job>
  staged_plan(const Job& job, i64 first_row, i64 first_col) noexcept
      : top(first_row),
        left(first_col),
        by_columns(!job.values.first.has_dense_rows() && job.rows - top >= cta_warps &&
                   absolute(job.values.first.row_stride) < absolute(job.values.first.col_stride)),
        scale_step(job.scales_per_period()) {
    const i64 lead = Job::quantizes ? lead_of_rows<Job::size>(job.codes) : lead_of_rows<Job::size>(job.values);
    overlap = lead != 0 ? 1 : 0;
    const i64 pieces = divide_up(job.cols - left + lead, Job::size);
    teams = by_columns ? team_plan{floor_log2(cta_warps), tiles_for(pieces, cta_warps, overlap)}
                       : team_plan::for_rows(pieces, 1, overlap);
    // The set-up is longer than on the direct route, so fewer CTAs take more rounds.
    rounds = static_cast<int>(rounds_for((job.rows - top) * pieces * job.matrix_count, 1024));
  }

  /// Teams start on the first `period_rows` rows of every `period_rows * rounds`.
  [[nodiscard]] i64 ctas_for(i64 rows) const noexcept {
    const i64 span = i64{period_rows} * rounds;
    const i64 count = (rows - top) / span * period_rows + smaller<i64>((rows - top) % span, period_rows);
    return teams.ctas_for(by_columns ? pad_to(count, warp_lanes) : count);
  }

 private:
  /// The most elements by which a row starts beyond a chunk, rounded up.
  template <int Size, class T>
  static i64 lead_of_rows(const stack_ref<T>& stack) noexcept {
    return stack.first.has_dense_rows() ? divide_up(stack.template lead<Size>(), element_bits<T>) : 0;
  }
};

/// Hands each block from the thread that has its values `by_columns` to the one that has its codes, or back. Every
/// thread of the CTA must call it.
template <bool ToRows, class Scheme>
FP4_DEVICE block<Scheme> transpose_blocks(const block<Scheme>& own) noexcept {
  constexpr int count = size_of<decltype(own.codes)> / 4;
  constexpr int pitch = warp_lanes + warp_lanes / cta_warps;  // free of bank conflicts in both orders
  FP4_SHARED u32 memory[count + 1][cta_warps * pitch];
  const int by_column = warp_in_cta() * pitch + lane_in_warp();
  const auto by_row = static_cast<int>(thread_in_cta() % cta_warps * pitch + thread_in_cta() / cta_warps);
  auto words = to_words(own.codes);
  sync_cta();
  FP4_UNROLL
  for (int i = 0; i <= count; ++i) memory[i][ToRows ? by_column : by_row] = i < count ? words[i] : bits_of(own.scale);
  sync_cta();
  FP4_UNROLL
  for (int i = 0; i < count; ++i) words[i] = memory[i][ToRows ? by_row : by_column];
  return {from_words<decltype(own.codes)>(words),
          from_bits<typename Scheme::scale_type>(memory[count][ToRows ? by_row : by_column])};
}

/// A thread's blocks. Some lie outside the matrix, since every lane takes part in the exchange of chunks.
template <class Job>
class staged_tiles {
  static constexpr int size = Job::size;
  using values = vec<remove_const_t<typename Job::value>, size>;
  using blocks = block<typename Job::scheme>;

 public:
  using job_type = Job;
  using plan_type = staged_plan;
  /// Without a bound, ptxas spends registers on quantize's rare paths, and too few loads are in flight.
  static constexpr int min_ctas = !Job::quantizes ? 0 : sizeof(values) == 32 ? 3 : 2;

  FP4_DEVICE staged_tiles(const Job& job, const staged_plan& plan) noexcept
      : staged_tiles(job, plan, first_tile(plan)) {
    if (Job::quantizes && plan.leaves_dangling) codes_.leave_dangling();
  }

  /// The same for all threads that trade with each other.
  [[nodiscard]] FP4_DEVICE bool has_tile() const noexcept { return holds_for_any_lane(rows_left_ > 0); }
  [[nodiscard]] FP4_DEVICE bool has_values() const noexcept { return values_.has_elements(); }
  [[nodiscard]] FP4_DEVICE i64 index() const noexcept { return job_.index_at(row_, col_); }
  /// That of the thread's values, or the last.
  [[nodiscard]] FP4_DEVICE i64 row() const noexcept { return smaller(row_, job_.rows - 1); }

  [[nodiscard]] FP4_DEVICE values load_values() const noexcept { return values_.load(); }
  [[nodiscard]] FP4_DEVICE blocks load_blocks() const noexcept {
    const auto scale = codes_.has_elements() ? *scale_ : remove_const_t<typename Job::scale_type>{};
    const blocks result{codes_.load(), scale};
    return plan_.by_columns ? transpose_blocks<false>(result) : result;
  }

  FP4_DEVICE void store_values(const values& x) const noexcept { values_.store(x, seams()); }
  FP4_DEVICE void store_blocks(blocks x) const noexcept {
    if (plan_.by_columns) x = transpose_blocks<true>(x);
    codes_.store(x.codes, seams());
    if (codes_.has_elements() && (!follows_ || plan_.teams.member() != 0)) *scale_ = x.scale;
  }

  FP4_DEVICE void advance() noexcept {
    values_.move_down(period_rows);
    codes_.move_down(period_rows);
    scale_ += plan_.scale_step;
    row_ += period_rows;
    rows_left_ -= period_rows;
  }

 private:
  /// The first row and column of a team, or of a CTA `by_columns`.
  struct corner {
    i64 row;
    i64 col;
  };

  FP4_DEVICE static corner first_tile(const staged_plan& plan) noexcept {
    // Teams are numbered along a row, or along a band of 32 rows after going down it.
    const int band_bits = plan.by_columns ? warp_bits : 0;
    const u32 number = static_cast<u32>(plan.teams.own_team()) >> band_bits;
    const u32 band = number / static_cast<u32>(plan.teams.per_row);
    const u32 in_band = number - band * static_cast<u32>(plan.teams.per_row);
    const u32 start = band << band_bits;
    return {plan.top + start % period_rows + i64{start / period_rows} * (period_rows * plan.rounds),
            plan.left + i64{in_band} * ((plan.teams.size() - plan.overlap) * size)};
  }

  FP4_DEVICE staged_tiles(const Job& job, const staged_plan& plan, const corner& at) noexcept
      : staged_tiles(job, plan, at,
                     plan.by_columns ? corner{at.row + lane_in_warp(), at.col + warp_in_cta() * size} : at,
                     at.row + (plan.by_columns ? thread_in_cta() / cta_warps : 0)) {}

  FP4_DEVICE staged_tiles(const Job& job, const staged_plan& plan, const corner& at, const corner& of_values,
                          i64 codes_row) noexcept
      : job_(job),
        plan_(plan),
        values_(job.values.from_row(of_values.row), 0, of_values.col, plan.by_columns ? 0 : plan.teams.bits,
                Job::own_stage()),
        codes_(job.codes.from_row(codes_row), 0, at.col, plan.teams.bits, Job::own_stage()),
        scale_(job.scale_at(codes_row, static_cast<i64>(static_cast<u64>(at.col) / size) + plan.teams.member())),
        row_(of_values.row),
        col_(of_values.col + (plan.by_columns ? 0 : plan.teams.member() * size)),
        rows_left_(static_cast<int>(smaller<i64>(job.rows - at.row, period_rows * plan.rounds))),
        follows_(plan.overlap != 0 && at.col != plan.left) {}

  [[nodiscard]] FP4_DEVICE tile_seams seams() const noexcept {
    return {plan_.overlap != 0, follows_, Job::quantizes ? plan_.which : nibbles::all};
  }

  const Job& job_;
  const staged_plan& plan_;
  warp::tile<typename Job::value, size> values_;
  warp::tile<typename Job::code, size> codes_;
  Job::scale_type* scale_;
  i64 row_;
  i64 col_;
  int rows_left_;
  bool follows_;
};

}  // namespace
}  // namespace FP4_NAMESPACE::detail
#endif
