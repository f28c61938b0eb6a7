// Converts weights to plain FP4, NVFP4 and MXFP4, on the GPU if there is one, and prints the error and the speed.
//
//     demo [file of raw float32 values]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <fp4/fp4.hpp>

#include "weights.hpp"

#if defined(__CUDACC__)
#include "example.cuh"
#endif

namespace {

using f4 = fp4::float4_e2m1fn;
using matrix = fp4::view<float, 2>;

// clang-format off
struct on_cpu {
  template <class T> static T* allocate(fp4::index_t count) { static std::vector<std::vector<T>> all; return all.emplace_back(count).data(); }
  template <class... Arguments> static fp4::status convert(Arguments... x) { return fp4::convert(x...); }
  template <class... Arguments> static fp4::status quantize(Arguments... x) { return fp4::quantize(x...); }
  template <class... Arguments> static fp4::status dequantize(Arguments... x) { return fp4::dequantize(x...); }
  static void wait() {}
};

#if defined(__CUDACC__)
struct on_gpu {
  template <class T> static T* allocate(fp4::index_t count) { return managed<T>(count); }
  template <class... Arguments> static fp4::status convert(Arguments... x) { return fp4::gpu::convert(x...); }
  template <class... Arguments> static fp4::status quantize(Arguments... x) { return fp4::gpu::quantize(x...); }
  template <class... Arguments> static fp4::status dequantize(Arguments... x) { return fp4::gpu::dequantize(x...); }
  static void wait() { finish(); }
};
#endif
// clang-format on

/// The best of a few runs, in G elements/s.
template <class Device, class Operation>
double speed(fp4::index_t count, Operation operation) {
  double best = 0;
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    fp4::throw_if_failed(operation());
    Device::wait();
    best =
        std::max(best, static_cast<double>(count) /
                           std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

template <class Device, class Encode, class Decode>
void report(const char* name, const matrix& x, const matrix& y, Encode encode, Decode decode) {
  const double encoding = speed<Device>(x.size(), encode);
  const double decoding = speed<Device>(x.size(), decode);
  double error = 0;
  double total = 0;
  for (fp4::index_t i = 0; i < x.size(); ++i) {
    if (!std::isfinite(x(0, i)) || !std::isfinite(y(0, i))) continue;
    error += std::pow(double{y(0, i)} - x(0, i), 2);
    total += std::pow(x(0, i), 2);
  }
  std::printf("%-22s %8.2f%% %12.2f %12.2f\n", name, total == 0 ? 0 : 100 * std::sqrt(error / total), encoding,
              decoding);
}

template <class Device>
void run(const std::vector<float>& weights) {
  const auto count = static_cast<fp4::index_t>(weights.size());
  const matrix x(Device::template allocate<float>(count), {1, count});
  const matrix y(Device::template allocate<float>(count), {1, count});
  const fp4::view<f4, 2> q(Device::template allocate<std::uint8_t>(count / 2 + 1), {1, count});
  auto* scales = Device::template allocate<std::uint8_t>(fp4::scale_count<fp4::nvfp4>(1, count));
  const fp4::nvfp4_view nv(q, {scales, {fp4::scale_count<fp4::nvfp4>(1, count)}},
                           Device::template allocate<fp4::tensor_scale>(1));
  const fp4::mxfp4_view mx(q, {scales, {fp4::scale_count<fp4::mxfp4>(1, count)}});

  // Plain FP4 has no scales of its own, so bring the weights into its range. The relative error does not depend on
  // that.
  double largest = 0;
  for (const float weight : weights)
    largest = std::isfinite(weight) ? std::max(largest, std::abs(double{weight})) : largest;
  std::ranges::transform(weights, x[0].begin(), [&](float weight) {
    return static_cast<float>(largest == 0 ? weight : weight / largest * 6);
  });
  std::printf("%-22s %9s %12s %12s\n", "", "RMS error", "to FP4, G/s", "back, G/s");
  report<Device>("FP4, one scale", x, y, [&] { return Device::convert(x, q); }, [&] { return Device::convert(q, y); });

  std::ranges::copy(weights, x[0].begin());
  report<Device>("MXFP4", x, y, [&] { return Device::quantize(x, mx); }, [&] { return Device::dequantize(mx, y); });
  report<Device>("NVFP4", x, y, [&] { return Device::quantize(x, nv); }, [&] { return Device::dequantize(nv, y); });
  report<Device>(
      "NVFP4, min_error", x, y, [&] { return Device::quantize(x, nv, fp4::recipe::min_error); },
      [&] { return Device::dequantize(nv, y); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<float> weights = argc > 1 ? read_weights(argv[1]) : generated_weights(1 << 22);
  const auto not_finite = std::ranges::count_if(weights, [](float weight) { return !std::isfinite(weight); });
  if (not_finite != 0)
    std::printf("%td values are NaN or infinite; the error leaves them and their blocks out.\n", not_finite);
#if defined(__CUDACC__)
  if (cudaDeviceProp device{}; cudaGetDeviceProperties(&device, 0) == cudaSuccess) {
    std::printf("%zu weights on %s\n", weights.size(), device.name);
    run<on_gpu>(weights);
    return 0;
  }
#endif
  std::printf("%zu weights on the CPU, with %s\n", weights.size(), fp4::cpu::name(fp4::cpu::active_isa()));
  run<on_cpu>(weights);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
