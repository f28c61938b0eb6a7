// Tensors as engines hold them, each beside the dense case.
#pragma once

#include "gpu/buffers.cuh"

namespace {

inline void upload_indices(const std::vector<int>& indices) {
  must(cudaMemcpy(gpu.indices, indices.data(), indices.size() * sizeof(int), cudaMemcpyHostToDevice));
}

/// For whole multiples of 128 columns.
inline void add_stored_forms(shape size) {
  using fp4::nvfp4;
  using scales = fp4::view<fp4::float8_e4m3fn, 2>;
  const index_t blocks = size.cols / 16;
  std::uint8_t* const new_scales = gpu.output + gpu.buffer_bytes / 2;
  const auto values = [=](index_t at) { return wide<bf16>(gpu.wide, at, size); };
  const auto source = [=](index_t at) {
    return scaled<nvfp4>(gpu.codes, gpu.scales, at, size, scale_layout::row_major);
  };
  const auto target = [=](index_t at) {
    return scaled<nvfp4>(gpu.output, new_scales, at, size, scale_layout::row_major);
  };
  const auto in_records = [=](index_t at) {
    const index_t pitch = size.cols / 2 + blocks;
    return fp4::nvfp4_view({gpu.output + at, {size.rows, size.cols}, {2 * pitch, 1}},
                           scales(gpu.output + at + size.cols / 2, {size.rows, blocks}, {pitch, 1}), gpu.global);
  };
  const auto transposed = [=](index_t at) {
    return fp4::nvfp4_view(packed(gpu.output, at, size),
                           scales(new_scales + at / 8, {size.rows, blocks}, {1, size.rows}), gpu.global);
  };
  const auto by_token = [=](const fp4::nvfp4_view& matrix) {
    return fp4::nvfp4_stack_view(matrix.qdata().reshape({size.rows, 1, size.cols}), matrix.scales(),
                                 {matrix.tensor_scales().mutable_data_ptr(), {size.rows}});
  };
  const auto tokens = [=](std::uint8_t* buffer, index_t at) {
    return wide<bf16>(buffer, at, size).reshape({size.rows, 1, size.cols});
  };
  const index_t groups = gpu.small ? 2 : 32;
  std::vector<int> offsets;
  for (index_t i = 0; i <= groups; ++i) offsets.push_back(static_cast<int>(size.rows * i * i / (groups * groups)));
  upload_indices(offsets);
  const auto grouped = [=](index_t at) {
    const index_t count = fp4::grouped_scale_count<nvfp4>(size.rows, size.cols, groups, scale_layout::swizzled);
    return fp4::grouped_view<nvfp4>(packed(gpu.output, at, size), {new_scales + at / 4, {count}},
                                    {gpu.global + max_rows, {groups}}, fp4::view<int, 1>(gpu.indices, {groups + 1}),
                                    scale_layout::swizzled);
  };
  const auto quantize = [=](auto to) {
    return [=](index_t at) { must(fp4::gpu::quantize_with_scale(values(at), to(at), gpu.stream)); };
  };
  add<bf16>("quantize into engines' forms", size, 2.5625,
            {{"fp4", quantize(target)},
             {"fp4 records", quantize(in_records)},
             {"fp4 transposed scales", quantize(transposed)},
             {"fp4 groups", quantize(grouped)},
             {"fp4 by token", [=](index_t at) {
                must(fp4::gpu::quantize_with_scale(tokens(gpu.wide, at), by_token(target(at)), gpu.stream));
              }}});
  add<bf16>("dynamic quantize into engines' forms", size, 4.5625,
            {{"fp4", [=](index_t at) { must(fp4::gpu::quantize(values(at), target(at), gpu.stream)); }},
             {"fp4 groups", [=](index_t at) { must(fp4::gpu::quantize(values(at), grouped(at), gpu.stream)); }},
             {"fp4 by token",
              [=](index_t at) { must(fp4::gpu::quantize(tokens(gpu.wide, at), by_token(target(at)), gpu.stream)); }}});
  add<bf16>(
      "dequantize engines' forms", size, 2.5625,
      {{"fp4",
        [=](index_t at) { must(fp4::gpu::dequantize(source(at), wide<bf16>(gpu.output, at, size), gpu.stream)); }},
       {"fp4 by token",
        [=](index_t at) { must(fp4::gpu::dequantize(by_token(source(at)), tokens(gpu.output, at), gpu.stream)); }}});
  add<bf16>("NVFP4 to another tensor scale", size, 1.125,
            {{"fp4", [=](index_t at) { must(fp4::gpu::quantize_with_scale(source(at), target(at), gpu.stream)); }},
             {"fp4 copy", [=](index_t at) { must(fp4::gpu::copy(source(at), target(at), gpu.stream)); }}});
  add<bf16>("swap_nibbles", size, 1,
            {{"fp4", [=](index_t at) {
                must(fp4::gpu::swap_nibbles(packed(gpu.codes, at, size), packed(gpu.output, at, size), gpu.stream));
              }}});
}

/// Each token goes to four experts, in turn. Only the weights of those that have a token count.
inline void add_experts(shape size, index_t experts, index_t tokens) {
  using fp4::mxfp4;
  constexpr index_t each = 4;
  std::vector<int> choices(static_cast<std::size_t>(tokens * each));
  std::ranges::generate(choices, [=, i = 0]() mutable { return static_cast<int>(i++ % experts); });
  upload_indices(choices);
  const fp4::dims<3> extents{std::min(experts, tokens * each), size.rows, size.cols};
  const auto multiply = [=](const auto& stack) {
    must(fp4::gpu::matvec(
        stack, fp4::view<bf16, 3>(reinterpret_cast<bf16*>(gpu.wide), {tokens, each, size.cols}, {size.cols, 0, 1}),
        fp4::view<bf16, 3>(reinterpret_cast<bf16*>(gpu.output), {tokens, each, size.rows}),
        fp4::routing{fp4::view<int, 2>(gpu.indices, {tokens, each})}, gpu.stream));
  };
  const index_t byte_count = extents[0] * fp4::prepacked_byte_count<mxfp4>(size.rows, size.cols);
  const index_t scale_count = extents[0] * fp4::scale_count<mxfp4>(size.rows, size.cols);
  add<bf16>(
      "routed matvec MXFP4, tokens " + std::to_string(tokens), {extents[0] * size.rows, size.cols}, 0.53125,
      {{"fp4",
        [=](index_t at) { multiply(fp4::prepacked_stack_view<mxfp4, bf16>({gpu.codes + at, {byte_count}}, extents)); }},
       {"fp4 not prepacked", [=](index_t at) {
          multiply(fp4::mxfp4_stack_view({gpu.codes + at / 2, extents}, {gpu.scales + at / 8, {scale_count}}));
        }}});
}

}  // namespace
