// Sets the builds of ways.cpp side by side.
#include "cpu/harness.hpp"
#include "cpu/ways.hpp"

void add_build_cases() {
  const std::vector<std::pair<const char*, const way_call*>> builds = {
      {"limit", way_plain()},
      {"fp4 single header", way_single_header()},
#if defined(WITH_CLANG_BUILD)
      {"fp4 clang", way_clang()},
#endif
#if defined(WITH_CUDA_FP4)
      {"fp4 from .cu", way_cuda()},
#endif
  };
  for (const shape size : {shape{1, 1000}, shape{100, 1024}, shape{10'000, 10'000}}) {
    for (int i = 0; way_plain()[i].name != nullptr; ++i) {
      contenders entries;
      for (const auto& [build, calls] : builds) {
        entries.emplace_back(
            build, ours(size, [run = calls[i].run](shape s) {
              static const way_buffers data{input<float>(),  input<fp4::bfloat16>(), input<std::uint8_t>(),
                                            stored_scales(), output<float>(),        storage<std::uint8_t, 2>()};
              return run(data, s.rows, s.cols) ? fp4::status{} : fp4::status::failure("a build refused its arguments");
            }));
      }
      add_case(std::string("builds: ") + way_plain()[i].name + "/" + size.name(), entries);
    }
  }
}
