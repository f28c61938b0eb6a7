// The memory and the kinds of contender that the CPU benchmarks share.
#pragma once

#include <chrono>
#include <fp4/fp4.hpp>
#include <fp4/interop/gguf.hpp>
#include <random>

#include "cpu/loops.hpp"
#include "cpu/ratios.hpp"

using f4 = fp4::float4_e2m1fn;
using fp4::index_t;

inline constexpr index_t most_elements = 101'000'000;

/// Zeros that last until the program ends. An owning array would ask for huge pages.
template <class T>
T* ordinary_pages(index_t count) {
  const auto size = static_cast<std::size_t>(count) * sizeof(T);
  return static_cast<T*>(std::memset(::operator new(size, std::align_val_t{4096}), 0, size));
}

/// Each buffer starts elsewhere in a page, so that loads do not alias stores by accident.
template <class T, int Number>
T* storage() {
  static T* const memory = ordinary_pages<T>(most_elements + 4096);
  return memory + Number * 640 / index_t{sizeof(T)};
}

/// Normal numbers or, as bytes, random codes.
template <class T>
T* input() {
  static T* const data = [] {
    T* values = storage<T, 0>();
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 2);
    constexpr index_t period = 1'000'003;
    for (index_t i = 0; i < most_elements; ++i) {
      values[i] = i >= period             ? values[i - period]
                  : std::is_integral_v<T> ? T(random() % 256)
                                          : fp4::cast<T>(normal(random));
    }
    return values;
  }();
  return data;
}

/// Scale bytes that are ordinary in both schemes.
inline std::uint8_t* stored_scales() {
  static auto* const scales = static_cast<std::uint8_t*>(std::memset(storage<std::uint8_t, 1>(), 120, most_elements));
  return scales;
}

template <class T>
T* output() {
  return reinterpret_cast<T*>(storage<double, 3>());
}

template <class T>
fp4::view<T, 2> matrix(T* data, shape size) {
  return {data, {size.rows, size.cols}};
}

inline fp4::view<f4, 2> packed(std::uint8_t* data, shape size) { return {data, {size.rows, size.cols}}; }

template <class Scheme>
fp4::scaled_view<Scheme, f4, 2> scaled(std::uint8_t* codes, std::uint8_t* scales, shape s, fp4::scale_layout layout) {
  const fp4::view<typename Scheme::scale_type, 1> own(scales, {fp4::scale_count<Scheme>(s.rows, s.cols, layout)});
  if constexpr (Scheme::has_tensor_scale) {
    static auto global = fp4::tensor_scale::from_amax(10);
    return {packed(codes, s), own, &global, layout};
  } else {
    return {packed(codes, s), own, layout};
  }
}

template <class Scheme>
fp4::status to_gguf_blocks(const fp4::scaled_view<Scheme, f4, 2>& weights, const fp4::view<std::uint8_t, 1>& blocks) {
  if constexpr (Scheme::has_tensor_scale) {
    return fp4::to_gguf(weights, blocks, weights.tensor_scales());
  } else {
    return fp4::to_gguf(weights, blocks);
  }
}

template <class Scheme>
fp4::status from_gguf_blocks(const fp4::view<std::uint8_t, 1>& blocks, const fp4::scaled_view<Scheme, f4, 2>& weights) {
  if constexpr (Scheme::has_tensor_scale) {
    return fp4::from_gguf(blocks, weights.tensor_scale(), weights);
  } else {
    return fp4::from_gguf(blocks, weights);
  }
}

template <class Body>
auto timed(index_t count, Body body) {
  return [=](benchmark::State& state) {
    body();
    for ([[maybe_unused]] auto iteration : state) {
      body();
      benchmark::ClobberMemory();
    }
    state.SetItemsProcessed(state.iterations() * count);
  };
}

/// `body` returns a status. The views that it makes are hidden from the optimizer, as a caller's would be.
template <class Body>
auto ours(shape size, Body body, fp4::cpu::isa set = fp4::cpu::best_isa()) {
  return [=](benchmark::State& state) {
    must(fp4::cpu::use_isa(set));
    timed(size.size(), [=] {
      shape hidden = size;
      benchmark::DoNotOptimize(hidden);
      must(body(hidden));
    })(state);
  };
}

/// `fp4` for the best instruction set, and a contender for each other one that the size leaves time for.
template <class Body>
contenders on_each_isa(shape size, Body body) {
  contenders entries{{"fp4", ours(size, body)}};
  for (const auto set : fp4::cpu::all_isas) {
    if (set == fp4::cpu::best_isa() || !fp4::cpu::supports(set) ||
        (set == fp4::cpu::isa::portable && size.size() > 1 << 20))
      continue;
    entries.emplace_back(std::string("fp4 ") + fp4::cpu::name(set), ours(size, body, set));
  }
  return entries;
}

/// The quickest of the `mover`s at `move(how)`.
template <class Move>
auto limit(index_t count, Move move) {
  return [=](benchmark::State& state) {
    const auto seconds = [&](mover how) {
      move(how);
      const auto start = std::chrono::steady_clock::now();
      for (index_t i = 0; i <= (1 << 24) / count; ++i) move(how);
      return std::chrono::steady_clock::now() - start;
    };
    std::map<std::chrono::steady_clock::duration, mover> ranking;
    for (const mover how : {mover::plain, mover::prefetching, mover::streaming}) ranking[seconds(how)] = how;
    timed(count, [&] { move(ranking.begin()->second); })(state);
  };
}

inline contenders operator+(contenders a, const contenders& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The sizes that the targets name come first; the others are there to find what those do not show.
inline const std::vector<shape> target_shapes{{256, 256}, {8192, 8192}};
inline const std::vector<shape> other_shapes{{1, 7},      {1, 32},      {1, 1000},       {1, 100'003},
                                             {33'334, 3}, {5001, 20},   {1563, 64},      {4, 25'001},
                                             {1001, 999}, {3163, 3163}, {10'000, 10'000}};

void add_array_cases();
void add_block_cases();
void add_matvec_cases();
void add_engine_cases();
void add_training_cases();
void add_build_cases();
void add_growth_cases();
