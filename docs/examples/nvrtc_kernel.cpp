// Compiles a kernel at run time. NVRTC needs fp4's include folder and no other.
#include <nvrtc.h>

#include <cstdio>
#include <string>

constexpr const char* source = R"(
#include <fp4/fp4.hpp>

static_assert(fp4::cast<float>(fp4::cast<fp4::float4_e2m1fn>(2.9f)) == 3.0f);

extern "C" __global__ void requantize(fp4::nvfp4_const_view in, fp4::block<fp4::mxfp4>* out, fp4::view<fp4::float4_e2m1fn, 1> firsts) {
  const auto half = [&](int k) { return fp4::dequantize<fp4::bfloat16>(in.load_block(blockIdx.x, k), in.tensor_scale()); };
  const auto values = fp4::concat(half(0), half(1));
  const auto [low, high] = fp4::load<fp4::float4_e2m1fn_x2>(in.qdata().const_data_ptr(), fp4::read_only);
  if (low < high && high != 0.5f) out[blockIdx.x] = fp4::warp::shuffle_xor(fp4::block_quantizer<fp4::mxfp4>()(values), 1);
  fp4::atomic_store(firsts[blockIdx.x], fp4::trunc(fp4::cast<fp4::float4_e2m1fn>(values[0], fp4::toward_zero)));
}

extern "C" __global__ void multiply(fp4::nvfp4_const_view w, fp4::view<const fp4::bfloat16, 2> x, fp4::view<float, 2> y) {
  using mma = fp4::warp::mma<fp4::nvfp4, fp4::bfloat16>;
  mma::sums sums;
  mma::multiply(sums, mma::load_a(w, 0, 0), mma::load_b(x, 0, 0));
  mma::store(sums, y, 0, 0, w.tensor_scale().multiplier());
}

extern "C" __global__ void copy_tile(fp4::view<const float, 2> in, fp4::view<float, 2> out) {
  __shared__ fp4::warp::stage<float, 16> stage;
  fp4::warp::tile<float, 16>(out, 0, 0, 32, stage).store(fp4::warp::tile<const float, 16>(in, 0, 0, 32, stage).load());
}
)";

int main() {
  for (const char* target : {"-arch=sm_75", "-arch=sm_90", "-arch=sm_100a"}) {
    nvrtcProgram program = nullptr;
    if (nvrtcCreateProgram(&program, source, "requantize.cu", 0, nullptr, nullptr) != NVRTC_SUCCESS) return 1;
    const char* options[] = {"-std=c++20", target, "-I" FP4_INCLUDE_DIR};
    const nvrtcResult result = nvrtcCompileProgram(program, 3, options);

    std::size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtcGetProgramLog(program, log.data());
    nvrtcGetCUBINSize(program, &size);  // nvrtcGetCUBIN and cudaLibraryLoadData would take it from here
    nvrtcDestroyProgram(&program);
    std::printf("%s: %zu bytes of machine code\n%s", target, size, log.c_str());
    if (result != NVRTC_SUCCESS || log.size() > 1) return 1;
  }
}
