// A paged NVFP4 cache of keys. One kernel appends tokens through a slot table, and another computes attention scores.
//
// A slot is a record of 64 bytes of codes and 8 block scales, and has a tensor scale of its own.
#include <cmath>

#include "example.cuh"
#include "weights.hpp"

constexpr int head_size = 128;
constexpr int blocks = head_size / 16;
constexpr int record_bytes = head_size / 2 + blocks;
constexpr int page_slots = 16;
using values = fp4::vec<fp4::bfloat16, 16>;

/// Eight neighbouring threads have a token, and each of them one block. All threads of a warp stay for the shuffles.
__global__ void append(const values* keys, const int* slots, int tokens, fp4::nvfp4_stack_view cache) {
  const auto thread = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const bool exists = thread / blocks < tokens;
  const values own = exists ? fp4::load_aligned<values>(keys + thread) : values{};
  float amax = fp4::amax(own);
  for (int distance = 1; distance < blocks; distance *= 2)
    amax = fp4::combine_amax(amax, fp4::warp::shuffle_xor(amax, distance));
  if (!exists) return;
  const auto quantize = fp4::block_quantizer<fp4::nvfp4>::from_amax(amax);
  const fp4::nvfp4_view slot = cache[slots[thread / blocks]];
  slot.store_block(0, thread % blocks, quantize(own));
  if (thread % blocks == 0) slot.tensor_scales()[0] = quantize.scale();
}

/// `pages` lists the pages of one sequence.
__global__ void attend(const values* query, const int* pages, int tokens, fp4::nvfp4_const_stack_view cache,
                       float* scores) {
  const auto thread = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const int token = thread / blocks;
  float sum = 0;
  if (token < tokens) {
    const fp4::nvfp4_const_view slot = cache[pages[token / page_slots] * page_slots + token % page_slots];
    sum = fp4::dot(slot.load_block(0, thread % blocks), slot.tensor_scale(), query[thread % blocks]);
  }
  for (int distance = 1; distance < blocks; distance *= 2) sum += fp4::warp::shuffle_xor(sum, distance);
  if (token < tokens && thread % blocks == 0) scores[token] = sum / sqrtf(head_size);
}

int main() {
  require_gpu();
  constexpr int capacity = 8 * page_slots;
  auto* records = managed<std::uint8_t>(capacity * record_bytes);
  const fp4::nvfp4_stack_view cache({records, {capacity, 1, head_size}, {2 * record_bytes, 0, 1}},
                                    {records + head_size / 2, {capacity, 1, blocks}, {record_bytes, 0, 1}},
                                    {managed<fp4::tensor_scale>(capacity), {capacity}});
  check(cache.validity());

  // The query follows the keys, whose sizes differ by up to 2^24.
  constexpr int tokens = 53;
  const std::vector<float> normal = generated_weights((tokens + 1) * head_size);
  auto* keys = managed<values>((tokens + 1) * blocks);
  for (int i = 0; i < std::ssize(normal); ++i)
    keys[i / 16][i % 16] = fp4::bfloat16(std::ldexp(normal[static_cast<std::size_t>(i)], i / head_size % 25));
  auto* pages = managed<int>(4);
  std::ranges::copy(std::initializer_list<int>{5, 2, 7, 0}, pages);
  auto* slots = managed<int>(tokens);
  for (int i = 0; i < tokens; ++i) slots[i] = pages[i / page_slots] * page_slots + i % page_slots;
  auto* scores = managed<float>(tokens);

  append<<<2, 256>>>(keys, slots, tokens - 1, cache);                             // the prompt
  append<<<1, 32>>>(keys + (tokens - 1) * blocks, slots + tokens - 1, 1, cache);  // and one more token
  attend<<<2, 256>>>(keys + tokens * blocks, pages, tokens, cache, scores);
  finish();

  double worst = 0;
  for (int token = 0; token < tokens; ++token) {
    double exact = 0;
    double squares = 0;
    for (int i = 0; i < head_size; ++i) {
      const double term = fp4::cast<double>(keys[token * blocks + i / 16][i % 16]) *
                          fp4::cast<double>(keys[tokens * blocks + i / 16][i % 16]) / std::sqrt(head_size);
      exact += term;
      squares += term * term;
    }
    const double error = std::abs(scores[token] - exact) / std::sqrt(squares);
    if (!(error <= worst)) worst = std::isnan(error) ? HUGE_VAL : error;
  }
  std::printf("worst error %.0f%% of a score's usual size\n", 100 * worst);
  return worst < 0.4 ? 0 : 1;  // four times NVFP4's deviation
}
