// matvec in device memory. See gpu/elementwise.hpp for what all launchers promise.
//
// At half a byte a weight, plain float arithmetic cannot keep up with memory, so the products go to the tensor
// cores. Nothing is rounded on the way: a code times its block scale is exact in bfloat16, and an activation is split
// into as many bfloat16 terms as it takes. The terms of a few vectors are the eight columns of the product.
#pragma once

#include "fp4/block/dequantize.hpp"
#include "fp4/gpu/strips.hpp"

#if defined(FP4_HAS_LAUNCHERS)
namespace FP4_NAMESPACE {
namespace detail {
namespace {

template <class In>
inline constexpr int terms_of = (format_of<In>::mantissa_bits + e8m7::mantissa_bits + 1) / (e8m7::mantissa_bits + 1);
template <class In>
inline constexpr int vectors_per_pass = 8 / terms_of<In>;

template <class Scheme, class In, class Out>
struct matvec_job {
  const_tensor_view<Scheme> weights;
  view<const In, 2> in;
  view<Out, 2> out;

  FP4_DEVICE void write(i64 vector, i64 row, float sum) const noexcept {
    using lane = lane_t<format_of<Out>>;
    (start_of<lane>(out) + (vector * out.stride(0) + row * out.stride(1))).write(cast<lane>(sum));
  }

  template <int N>
  FP4_DEVICE vec<lane_t<format_of<In>>, N> activations(i64 vector, i64 col) const noexcept {
    return load_from_row<N>(start_of<const lane_t<format_of<In>>>(in) + vector * in.stride(0), col, in.extent(1),
                            in.stride(1));
  }
};

/// For a GPU without bfloat16: a warp for each row, in float.
template <class Scheme, class In, class Out>
FP4_DEVICE void multiply_by_rows(const matvec_job<Scheme, In, Out>& job, i64 top, i64 first_vector,
                                 int vector_count) noexcept {
  constexpr int size = 16;
  const auto& weights = job.weights;
  const tensor_scale global = weights.tensor_scale();
  for (i64 row = top + warp_in_cta(); row < smaller(top + rows_per_band, weights.rows()); row += cta_warps) {
    const auto codes = start_of<const element_t<Scheme>>(weights.qdata()) + row * weights.qdata().stride(0);
    for (i64 vector = first_vector; vector < first_vector + vector_count; ++vector) {
      float sum = 0;
      for (i64 col = lane_in_warp() * size; col < weights.cols(); col += warp_lanes * size) {
        const auto w = decode_block<float>(load_from_row<size>(codes, col, weights.cols(), weights.qdata().stride(1)),
                                           unit_of(weights.grid()(row, col / Scheme::block_size), global));
        const auto x = cast<vec<float, size>>(job.template activations<size>(vector, col));
        float block_sum = 0;
        FP4_UNROLL
        for (int i = 0; i < size; ++i) block_sum += w[i] * x[i];
        sum += block_sum;
      }
      for (int distance = warp_lanes / 2; distance > 0; distance /= 2) sum += warp::shuffle_xor(sum, distance);
      if (lane_in_warp() == 0) job.write(vector, row, sum);
    }
  }
}

/// Codes i and i + 4 of a word as two bfloat16s, 2^126 times too small. The order costs nothing, since the activations
/// are put in the same one. One multiplication copies a nibble to both the sign and the lowest exponent bits.
template <class Ops>
FP4_DEVICE u32 tiny_pair(u32 codes, int i) noexcept {
  const u32 two_nibbles = (i < 2 ? codes : codes >> 8) & both_halves(0xFU << i % 2 * 4);
  return Ops::multiply_add(two_nibbles, 0x1040U >> i % 2 * 4, 0) & both_halves(0x81C0);
}
inline constexpr int tiny_exponent = -126;

/// The next term of eight activations, in the order of `tiny_pair`. It cuts rather than rounds, so nothing overflows.
FP4_DEVICE vec<u32, 4> split_off_term(vec<float, 8>& rest, bool is_first) noexcept {
  vec<u32, 4> pairs;
  FP4_UNROLL
  for (int i = 0; i < 4; ++i) pairs[i] = pick_bytes(bits_of(rest[i]), bits_of(rest[i + 4]), 0x7632);
  FP4_UNROLL
  for (int i = 0; i < 8; ++i) {
    const auto term = bit_cast<float>(bits_of(rest[i]) & 0xFFFF0000);
    rest[i] = is_first && rest[i] == term ? 0 : rest[i] - term;  // infinity less itself would be NaN
  }
  return pairs;
}

/// The bfloat16 factors, each in both halves of a word, for the two runs of 16 weights in a chunk.
template <class Scheme>
FP4_DEVICE array<u32, 2> chunk_factors(u32 scale_bytes, [[maybe_unused]] float lift) noexcept {
  using scale_type = Scheme::scale_type;
  array<u32, 2> factors;
  FP4_UNROLL
  for (int i = 0; i < 2; ++i) {
    const auto scale = from_bits<scale_type>(scale_bytes >> (Scheme::block_size == 16 ? 8 * i : 0));
    factors[i] =
        pick_bytes(bits_of(Scheme::has_tensor_scale ? cast<float>(scale) * lift : unit_of(scale, {})), 0, 0x3232);
  }
  return factors;
}

/// The warps share out the strips of 16 rows. Lane `4 * g + t` has rows g and g + 8, and column g of the product.
template <class Ops, bool Plain, class Scheme, class In, class Out>
FP4_DEVICE void multiply_on_tensor_cores(const matvec_job<Scheme, In, Out>& job, i64 top, i64 first_vector,
                                         int vector_count) noexcept {
  constexpr int terms = terms_of<In>;
  // Each column has a strip's words of activations, with a gap after every eight to avoid bank conflicts.
  FP4_SHARED vec<u32, 4> columns[cta_warps][8][strip_cols / 8 + 4];
  FP4_SHARED float partial_sums[cta_warps][8][rows_per_band];
  const auto& weights = job.weights;
  const int lane = lane_in_warp();
  const int g = lane / 4;
  const int t = lane % 4;

  strip_reader<Scheme, Plain> strips(weights, top);
  strips.fetch(warp_in_cta() * strip_cols);

  // NVFP4 weights enter 2^shift times too small, about their true size, so sums overflow only if the result does.
  const float global = unit_of(float8_e4m3fn(1), weights.tensor_scale());
  const int shift =
      Scheme::has_tensor_scale
          ? smaller(larger(e8m23::bias - static_cast<int>(bits_of(global) >> e8m23::mantissa_bits), 8), 100)
          : 0;
  const float lift = two_to(-tiny_exponent - shift);

  array<float, 4> totals{};
  const vec<u32, 4>* own_column = columns[warp_in_cta()][smaller(g, vector_count * terms - 1)];
  for (i64 col = warp_in_cta() * strip_cols; col < weights.cols(); col += cta_warps * strip_cols) {
    sync_warp();
    for (int v = 0; v < vector_count; ++v) {
      auto rest = cast<vec<float, 8>>(job.template activations<8>(first_vector + v, col + 8 * lane));
      FP4_UNROLL
      for (int term = 0; term < terms; ++term)
        store_aligned(&columns[warp_in_cta()][v * terms + term][lane + lane / 8], split_off_term(rest, term == 0));
    }
    sync_warp();
    const strip current = strips.take();
    strips.fetch(col + cta_warps * strip_cols);

    // Tensor cores cut their sums short rather than rounding them, so each strip starts from zero.
    array<array<float, 4>, 2> sums{};
    FP4_UNROLL
    for (int half = 0; half < 2; ++half) {
      const array<array<u32, 2>, 2> factors{
          {chunk_factors<Scheme>(current.scales[0][half], lift), chunk_factors<Scheme>(current.scales[1][half], lift)}};
      FP4_UNROLL
      for (int word = 0; word < 4; ++word) {
        const auto x = load_aligned<vec<u32, 4>>(own_column + (18 * half + 4 * t + t / 2 + word));
        FP4_UNROLL
        for (int i = 0; i < 4; i += 2) {
          array<u32, 4> a;
          FP4_UNROLL
          for (int j = 0; j < 4; ++j) {
            a[j] = tiny_pair<Ops>(to_words(current.codes[j % 2][half])[word], i + j / 2);
            if constexpr (!Scheme::has_tensor_scale)
              a[j] = Ops::multiply_bfloats(a[j], both_halves(power_of_two<e8m7>(-tiny_exponent)));
            a[j] = Ops::multiply_bfloats(a[j], factors[j % 2][word / 2]);
          }
          sums[i / 2] = Ops::mma(e8m7{}, a, {{x[i], x[i + 1]}}, sums[i / 2]);
        }
      }
    }
    FP4_UNROLL
    for (int i = 0; i < 4; ++i) totals[i] += sums[0][i] + sums[1][i];
  }

  FP4_UNROLL
  for (int i = 0; i < 4; ++i) partial_sums[warp_in_cta()][2 * t + i % 2][g + 8 * (i / 2)] = totals[i];
  sync_cta();
  for (auto i = static_cast<int>(thread_in_cta()); i < vector_count * rows_per_band; i += cta_threads) {
    float sum = 0;
    for (int term = terms - 1; term >= 0; --term) {
      for (const auto& of_warp : partial_sums) sum += of_warp[i / rows_per_band * terms + term][i % rows_per_band];
    }
    const float result =
        shift > 8 ? times(sum, times(global, two_to(shift))) : times(times(sum, global), two_to(shift));
    if (top + i % rows_per_band < weights.rows())
      job.write(first_vector + i / rows_per_band, top + i % rows_per_band, result);
  }
}

template <class Scheme, class In, class Out, bool Plain, class Ops = ptx>
FP4_KERNEL(cta_threads, Plain ? 3 : 2)
multiply_band(const matvec_job<Scheme, In, Out> job) {
  const i64 top = i64{cta_in_grid()} * rows_per_band;
  const i64 first_vector = i64{grid_row()} * vectors_per_pass<In>;
  const auto vector_count = static_cast<int>(smaller<i64>(job.in.extent(0) - first_vector, vectors_per_pass<In>));
  if constexpr (Ops::has_bfloat16 && is_packed<element_t<Scheme>>) {
    multiply_on_tensor_cores<Ops, Plain>(job, top, first_vector, vector_count);
  } else {
    multiply_by_rows(job, top, first_vector, vector_count);
  }
}

}  // namespace
}  // namespace detail

namespace gpu {

/// result = weights * in, for a vector or a small batch of them in any leading dimensions. The weights are read once
/// for every 8 vectors of bfloat16, 4 of half or 2 of float.
template <class Scheme, class Element, class In, class Out, int Rank>
static status matvec(const scaled_view<Scheme, Element, 2>& weights, const view<In, Rank>& in,
                     const view<Out, Rank>& result, detail::stream_t stream = nullptr) noexcept {
  using namespace detail;
  using value = remove_const_t<In>;
  if (const status checked = check_matvec(weights, in, result); !checked.ok() || result.empty()) return checked;
  const i64 bands = divide_up(weights.rows(), rows_per_band);
  if (bands > max_grid_ctas) return status::failure("too many rows for one launch; slice the weights");
  auto kernel = multiply_band<Scheme, value, Out, false>;
  if constexpr (is_packed<Element>) {
    if (has_plain_chunks<Scheme>(weights)) kernel = multiply_band<Scheme, value, Out, true>;
  }

  return for_each_batch(in, result, [&](const auto& vectors, const auto& results) {
    const i64 batch = vectors.extent(0);
    return for_matrices(divide_up(batch, vectors_per_pass<value>), [&](i64 begin, i64 end) {
      const i64 first = begin * vectors_per_pass<value>;
      const i64 last = smaller(end * vectors_per_pass<value>, batch);
      return launch(kernel, {bands, end - begin}, stream,
                    {weights, vectors.slice(0, first, last), results.slice(0, first, last)});
    });
  });
}

}  // namespace gpu
}  // namespace FP4_NAMESPACE
#endif
