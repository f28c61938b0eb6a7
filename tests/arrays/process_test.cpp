// What else goes on in a process: other threads, forks and floating-point traps. CI also runs it under ThreadSanitizer.
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <cfenv>
#include <fp4/interop/gguf.hpp>
#include <thread>

#include "support/backend.hpp"

namespace {

class Process : public BackendTest {};
INSTANTIATE_FOR_BACKENDS(Process);

/// Two threads write their own views of one buffer again and again, with `write(view, value)`, and read them back.
template <class Write>
void expect_no_lost_write(const std::array<fp4::view<f4, 2>, 2>& views, Write write) {
  std::barrier together(2);
  std::atomic<int> lost = 0;
  const auto work = [&](const fp4::view<f4, 2>& own) {
    for (int round = 0; round < 50; ++round) {
      together.arrive_and_wait();
      for (int i = 0; i < 40; ++i) lost += write(own, i % 2 == 0 ? 6.0F : -4.0F).ok() ? 0 : 1;
      together.arrive_and_wait();
      for (index_t i = 0; i < own.size(); ++i) lost += own(i / own.extent(1), i % own.extent(1)) == -4 ? 0 : 1;
    }
  };
  {
    const std::jthread other(work, views[0]);
    work(views[1]);
  }
  EXPECT_EQ(lost, 0);
}

TEST_P(Process, ThreadsWriteSlicesThatShareBytes) {
  bytes memory(9 * 301 / 2 + 1);
  const fp4::view<f4, 2> small(memory.data(), {2, 5});
  const fp4::view<f4, 2> q(memory.data(), {9, 301});
  const auto source = [](const float& value, const auto& own) {
    return fp4::view<const float, 2>(&value, own.extents(), {0, 0});
  };
  for (const auto& views :
       {std::array{small.slice(0, 0, 1), small.slice(0, 1, 2)}, std::array{q.slice(1, 0, 7), q.slice(1, 7, 301)},
        std::array{q.slice(1, 0, 301, 2), q.slice(1, 1, 301, 2)},
        std::array{q.slice(1, 0, 301, 3), q.slice(1, 1, 301, 3)},
        std::array{q.transpose(0, 1).slice(1, 0, 3), q.transpose(0, 1).slice(1, 3, 9)}}) {
    expect_no_lost_write(views, [&](const auto& own, float value) { return fp4::convert(source(value, own), own); });
    expect_no_lost_write(views, [&](const auto& own, float value) { return fp4::fill(own, f4(value)); });
    expect_no_lost_write(views, [&](const auto& own, float value) {
      const bytes codes(as_size(own.size() + 1), static_cast<std::uint8_t>(bits(f4x2{value, value})));
      return fp4::copy(fp4::view<const f4, 2>(codes.data(), own.extents()), own);
    });
    expect_no_lost_write(views, [&](const auto& own, float value) {
      bytes scales(as_size(fp4::scale_count<fp4::mxfp4>(own.extent(0), own.extent(1))));
      return fp4::quantize(source(value, own), fp4::mxfp4_view(own, {scales.data(), {scales.size()}}));
    });
  }
}

/// Whether `work` returns true in a forked child, within a minute.
template <class Work>
bool succeeds_in_child(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int outcome = -1;
  return waitpid(child, &outcome, 0) == child && outcome == 0;
}

TEST(Fork, LeavesLargeOperationsWorking) {
  fp4::host_array<float, 1> x({1 << 22});
  ASSERT_OK(fp4::fill(x.view(), 2.9F));
  EXPECT_TRUE(succeeds_in_child([&] { return fp4::convert<f4>(x.view())(x.size() - 1) == 3; }));
}

TEST_P(Process, NoOperationTraps) {
  std::vector<float> values(2 * 64, 0.3F);
  values[70] = 1e-42F;
  values[71] = 3e38F;
  values[100] = with_bits<float>(0x7F800001);
  values[101] = INFINITY;
  const std::vector<double> doubles(values.begin(), values.end());
  const fp4::view<const float, 2> x(values.data(), {2, 64});
  const fp4::view<const double, 2> wide(doubles.data(), {2, 64});
  EXPECT_TRUE(succeeds_in_child([&] {
    feenableexcept(FE_ALL_EXCEPT);
    const fp4::stochastic_seed seed(1);
    const auto q = fp4::convert<f4>(x, seed);
    const auto halves = fp4::convert<f16>(q.view());
    fp4::nvfp4_tensor w = fp4::quantize<fp4::nvfp4>(x, fp4::recipe::min_error);
    const auto mx = fp4::quantize<fp4::mxfp4>(halves.view());
    fp4::host_array<bf16, 2> out({2, 2});
    bytes gguf(as_size(fp4::gguf_byte_count<fp4::mxfp4>(128)));
    return fp4::convert<f4>(x).size() + fp4::convert<f4>(wide).size() + fp4::convert<f4>(wide, seed).size() +
                   fp4::convert<f4>(halves.view(), seed).size() + fp4::convert<double>(q.view()).size() +
                   fp4::dequantize<f16>(w.view()).size() ==
               6 * x.size() &&
           fp4::find_tensor_scale(x, w.view()).ok() && fp4::quantize_with_scale(x, w.view(), seed).ok() &&
           fp4::matvec(w.view(), x, out.view()).ok() &&
           fp4::matvec(mx.view(), x, out.view(), fp4::int8_activations).ok() &&
           fp4::to_gguf(mx.view(), {gguf.data(), {gguf.size()}}).ok();
  }));
}

}  // namespace
