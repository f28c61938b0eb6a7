// Tensors as engines hold them, on the GPU: the shared tests, prepacked stacks and graphs.
#include "engines/expert_tests.hpp"
#include "engines/requantize_tests.hpp"
#include "engines/stored_form_tests.hpp"

namespace {

/// Captures `calls(stream)` in a graph, and replays it after `change()`.
template <class Calls, class Change>
fp4::status replayed(Calls calls, Change change) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  EXPECT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  const fp4::status captured = calls(stream);
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphInstantiate(&replay, graph), cudaSuccess);
  change();
  EXPECT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
  return captured;
}

template <class T>
void upload(const std::vector<T>& values, T* device) {
  EXPECT_EQ(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), cudaSuccess);
}

TEST_P(Engines, AGraphTakesNewOffsets) {
  random_source random(1);
  grouped_rows test(200, 64, {0, 100, 150, 200}, scale_layout::swizzled, random, placement::dense);
  test.bounds = {0, 0, 131, 199};
  ASSERT_OK(
      replayed([&](cudaStream_t stream) { return fp4::gpu::quantize(test.x.in(test.in)[0], test.view(), stream); },
               [&] { upload(test.bounds, test.offsets.data()); }));
  test.expect_quantized(random);
}

TEST_P(Engines, AGraphRoutesAPrepackedStackAnew) {
  random_source random(2);
  for (const index_t tokens : {2, 9, 50}) {
    routed_tokens test({6, 37, 200}, tokens, 2, random, placement::random);
    test.expect_right([&](const fp4::nvfp4_stack_view& stack, const auto& in, const auto& out, const auto& route) {
      const index_t size = 6 * fp4::prepacked_byte_count<fp4::nvfp4>(37, 200);
      const buffer<std::uint8_t> memory(as_size(size));
      const buffer<fp4::tensor_scale> globals(6);
      using stack_view = fp4::prepacked_stack_view<fp4::nvfp4, bf16>;
      const stack_view packed({memory.data(), {size}}, stack.extents(), {globals.data(), {6}});
      EXPECT_FAILURE("prepacked_byte_count",
                     stack_view({memory.data(), {size - 1}}, stack.extents(), {globals.data(), {6}}).validity());
      EXPECT_FAILURE("for each matrix",
                     stack_view({memory.data(), {size}}, stack.extents(), {globals.data(), {5}}).validity());
      EXPECT_FAILURE("ok", fp4::gpu::copy(stack, packed));
      std::ranges::rotate(test.choices, test.choices.begin() + 1);
      return replayed([&](cudaStream_t stream) { return fp4::gpu::matvec(packed, in, out, route, stream); },
                      [&] { upload(test.choices, route.experts.mutable_data_ptr()); });
    });
  }
}

TEST_P(Engines, RequantizesToTheBytesOfTheCpu) {
  random_source random(3);
  auto source = random_stack<fp4::nvfp4>({1, 60, 200}, scale_layout::row_major, random, placement::dense);
  for (auto& byte : source.scales) byte = static_cast<std::uint8_t>(random.below(256));
  for (const float global : {1e-4F, 7.7e-3F, 0.9F}) {
    tensor<fp4::nvfp4> on_device(source.codes.extents, scale_layout::row_major, random, placement::dense);
    on_device.globals = {fp4::tensor_scale::from_multiplier(global)};
    tensor<fp4::nvfp4> on_host = on_device;
    requantize<false>(source, on_device);
    const auto view_of = [](tensor<fp4::nvfp4>& t) {
      return fp4::nvfp4_view({t.codes.memory.data(), {60, 200}}, {t.scales.data(), {t.scales.size()}},
                             t.globals.data());
    };
    ASSERT_OK(fp4::quantize_with_scale(view_of(source), view_of(on_host)));
    EXPECT_TRUE(same_bytes(on_device.scales, on_host.scales));
    EXPECT_TRUE(same_bytes(on_device.codes.memory, on_host.codes.memory));
  }
}

}  // namespace
