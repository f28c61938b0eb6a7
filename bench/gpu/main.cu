// Times the launchers with CUDA events, beside cuda_fp4.h, CUTLASS if it was found, cuBLAS, and a device-to-device copy
// that moves as many bytes in all. It prints Markdown.
//
// With `--small` it only shows that every case runs: tiny shapes, one round, and no cuBLAS.
#include <tuple>

#include "gpu/engines.cuh"
#include "gpu/peer_kernels.cuh"
#include "gpu/training.cuh"

namespace {

/// Adds `make(library)` for each peer library, where the peers' kernels can take the shape.
template <class Make>
contenders with_peers(shape size, contenders entries, Make make) {
  if (size.size() % 8192 != 0 || size.cols % 16 != 0) return entries;
  entries.emplace_back("cuda_fp4.h", make(with_cuda{}));
#if defined(WITH_CUTLASS)
  entries.emplace_back("CUTLASS", make(with_cutlass{}));
#endif
  return entries;
}

template <class To, class From, class Library>
void convert_with(Library /*library*/, const std::uint8_t* in, index_t at, index_t count, cudaStream_t stream) {
  // 128 bits of the wider side, but CUTLASS takes no fewer than 8 lanes.
  constexpr int n = std::is_same_v<Library, with_cuda> ? 16 / std::max(sizeof(To), sizeof(From)) : 8;
  peer::convert<Library>
      <<<static_cast<unsigned>(count / (peer::threads * peer::chunks_per_thread * n)), peer::threads, 0, stream>>>(
          reinterpret_cast<const fp4::vec<From, n>*>(in) + at / n,
          reinterpret_cast<fp4::vec<To, n>*>(gpu.output) + at / n);
}

template <class T>
void add_conversions(const std::string& type, shape size) {
  const index_t count = size.size();
  add<T>("convert " + type + " to fp4", size, sizeof(T) + 0.5,
         with_peers(size,
                    {{"fp4",
                      [=](index_t at) {
                        must(fp4::gpu::convert(wide<T>(gpu.wide, at, size), packed(gpu.output, at, size), gpu.stream));
                      }}},
                    [=](auto library) {
                      return [=](index_t at) { convert_with<f4, T>(library, gpu.wide, at, count, gpu.stream); };
                    }));
  add<T>("convert fp4 to " + type, size, sizeof(T) + 0.5,
         with_peers(size,
                    {{"fp4",
                      [=](index_t at) {
                        must(fp4::gpu::convert(packed(gpu.codes, at, size), wide<T>(gpu.output, at, size), gpu.stream));
                      }}},
                    [=](auto library) {
                      return [=](index_t at) { convert_with<T, f4>(library, gpu.codes, at, count, gpu.stream); };
                    }));
}

void add_arrays(shape size) {
  const auto ours = [=](auto body) { return [=](index_t at) { must(body(at)); }; };
  const auto inner = [=](auto x, index_t first) { return x.slice(1, first, first + size.cols - 2); };
  add<bf16>("copy", size, 1,
            {{"fp4", ours([=](index_t at) {
                return fp4::gpu::copy(packed(gpu.codes, at, size), packed(gpu.output, at, size), gpu.stream);
              })},
             {"fp4 shifted", ours([=](index_t at) {
                return fp4::gpu::copy(inner(packed(gpu.codes, at, size), 1), inner(packed(gpu.output, at, size), 0),
                                      gpu.stream);
              })},
             {"fp4 transpose", ours([=](index_t at) {
                return fp4::gpu::copy(packed(gpu.codes, at, size).transpose(0, 1),
                                      packed(gpu.output, at, {size.cols, size.rows}), gpu.stream);
              })}});
  add<bf16>("convert bf16 to fp4, sliced", size, 2.5,
            {{"fp4", ours([=](index_t at) {
                return fp4::gpu::convert(inner(wide<bf16>(gpu.wide, at, size), 1),
                                         inner(packed(gpu.output, at, size), 0), gpu.stream);
              })},
             {"fp4 transpose", ours([=](index_t at) {
                return fp4::gpu::convert(wide<bf16>(gpu.wide, at, size).transpose(0, 1),
                                         packed(gpu.output, at, {size.cols, size.rows}), gpu.stream);
              })},
             {"fp4 upward", ours([=](index_t at) {
                return fp4::gpu::convert(wide<bf16>(gpu.wide, at, size), packed(gpu.output, at, size), fp4::upward,
                                         gpu.stream);
              })},
             {"fp4 stochastic", ours([=](index_t at) {
                return fp4::gpu::convert(wide<bf16>(gpu.wide, at, size), packed(gpu.output, at, size),
                                         fp4::stochastic_seed(1), gpu.stream);
              })}});
}

enum class form { plain, misaligned, transposed };

template <class Scheme, class T>
void add_blocks(const std::string& name, shape size) {
  const index_t count = size.size();
  const double bytes = sizeof(T) + 0.5 + 1.0 / Scheme::block_size;
  const auto target = [=](index_t at, scale_layout layout) {
    return scaled<Scheme>(gpu.output, gpu.output + gpu.buffer_bytes / 2, at, size, layout);
  };
  const auto values = [=](std::uint8_t* buffer, index_t at, form how) {
    if (how == form::transposed) return wide<T>(buffer, at, {size.cols, size.rows}).transpose(0, 1);
    return wide<T>(buffer, at + (how == form::misaligned ? 1 : 0), size);
  };
  const auto quantize = [=](auto recipe, scale_layout layout, form how) {
    return [=](index_t at) {
      must(fp4::gpu::quantize_with_scale(values(gpu.wide, at, how), target(at, layout), recipe, gpu.stream));
    };
  };
  const auto dequantize = [=](scale_layout layout, form how) {
    return [=](index_t at) {
      must(fp4::gpu::dequantize(scaled<Scheme>(gpu.codes, gpu.scales, at, size, layout), values(gpu.output, at, how),
                                gpu.stream));
    };
  };
  contenders quantizers;
  contenders dequantizers;
  for (const auto& [label, layout, how] : {std::tuple{"fp4", scale_layout::row_major, form::plain},
                                           std::tuple{"fp4 swizzled", scale_layout::swizzled, form::plain},
                                           std::tuple{"fp4 misaligned", scale_layout::row_major, form::misaligned},
                                           std::tuple{"fp4 transposed", scale_layout::row_major, form::transposed}}) {
    quantizers.emplace_back(label, quantize(fp4::recipe::standard, layout, how));
    dequantizers.emplace_back(label, dequantize(layout, how));
  }
  quantizers.emplace_back("fp4 min_error", quantize(fp4::recipe::min_error, scale_layout::row_major, form::plain));
  if constexpr (Scheme::has_tensor_scale && std::is_same_v<T, bf16>) {
    quantizers.emplace_back("fp4 vllm", quantize(fp4::recipe::vllm, scale_layout::row_major, form::plain));
    quantizers = with_peers(size, quantizers, [=](auto library) {
      return [=](index_t at) {
        peer::quantize<decltype(library)>
            <<<static_cast<unsigned>(count / 16 / peer::threads), peer::threads, 0, gpu.stream>>>(
                reinterpret_cast<fp4::vec<T, 16>*>(gpu.wide) + at / 16, reinterpret_cast<float*>(gpu.global),
                reinterpret_cast<fp4::vec<f4, 16>*>(gpu.output) + at / 16, gpu.output + gpu.buffer_bytes / 2 + at / 8);
      };
    });
    dequantizers = with_peers(size, dequantizers, [=](auto library) {
      return [=](index_t at) {
        peer::dequantize<decltype(library)>
            <<<static_cast<unsigned>(count / 8 / peer::threads / peer::chunks_per_thread), peer::threads, 0,
               gpu.stream>>>(reinterpret_cast<fp4::vec<f4, 8>*>(gpu.codes) + at / 8, gpu.scales + at / 8,
                             reinterpret_cast<float*>(gpu.global),
                             reinterpret_cast<fp4::vec<T, 8>*>(gpu.output) + at / 8);
      };
    });
    add<T>("amax bf16", size, sizeof(T),
           {{"fp4", [=](index_t at) {
               must(fp4::gpu::amax(wide<T>(gpu.wide, at, size), reinterpret_cast<float*>(gpu.output), gpu.stream));
             }}});
    add<T>("dynamic quantize " + name, size, bytes + sizeof(T),
           {{"fp4", [=](index_t at) {
               must(fp4::gpu::quantize(wide<T>(gpu.wide, at, size), target(at, scale_layout::row_major), gpu.stream));
             }}});
  }
  add<T>("quantize " + name, size, bytes, quantizers);
  add<T>("dequantize " + name, size, bytes, dequantizers);
}

template <class Scheme>
fp4::prepacked_view<Scheme, bf16> prepacked(index_t at, shape size) {
  const fp4::view<std::uint8_t, 1> bytes(gpu.codes + at, {fp4::prepacked_byte_count<Scheme>(size.rows, size.cols)});
  if constexpr (Scheme::has_tensor_scale) {
    return {bytes, {size.rows, size.cols}, gpu.global};
  } else {
    return {bytes, {size.rows, size.cols}};
  }
}

/// The headline is prepacked weights with a workspace.
template <class Scheme>
void add_matvec(const std::string& name, shape size, index_t batch) {
  const fp4::workspace spare{{gpu.output + gpu.buffer_bytes / 2, {gpu.buffer_bytes / 2}}};
  const auto ours = [=](auto weights_at, auto element, const fp4::workspace& scratch) {
    return [=](index_t at) {
      must(fp4::gpu::matvec(weights_at(at), wide<decltype(element)>(gpu.wide, 0, {batch, size.cols}),
                            wide<bf16>(gpu.output, 0, {batch, size.rows}), scratch, gpu.stream));
    };
  };
  const auto repacked = [=](index_t at) { return prepacked<Scheme>(at, size); };
  const auto stored = [=](scale_layout layout) {
    return [=](index_t at) { return scaled<Scheme>(gpu.codes, gpu.scales, at, size, layout); };
  };
  const auto rows = static_cast<int>(size.rows);
  const auto cols = static_cast<int>(size.cols);
  contenders entries{{"fp4", ours(repacked, bf16{}, spare)},
                     {"fp4 no workspace", ours(repacked, bf16{}, {})},
                     {"fp4 not prepacked", ours(stored(scale_layout::row_major), bf16{}, spare)},
                     {"fp4 swizzled", ours(stored(scale_layout::swizzled), bf16{}, spare)},
                     {"fp4 float", ours(repacked, 0.0F, spare)},
                     {"cuBLAS bf16", [=](index_t at) {
                        const float one = 1;
                        const float zero = 0;
                        const bool done =
                            cublasGemmEx(gpu.cublas, CUBLAS_OP_T, CUBLAS_OP_N, rows, static_cast<int>(batch), cols,
                                         &one, gpu.wide + 2 * at, CUDA_R_16BF, cols, gpu.wide, CUDA_R_16BF, cols, &zero,
                                         gpu.output, CUDA_R_16BF, rows, CUBLAS_COMPUTE_32F,
                                         CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS;
                        must(done ? fp4::status{} : fp4::status::failure("cuBLAS failed"));
                      }}};
  if (gpu.small) entries.pop_back();
  add<bf16>("matvec " + name + ", batch " + std::to_string(batch), size, 0.5 + 1.0 / Scheme::block_size, entries);
}

void set_up() {
  for (std::uint8_t** buffer : {&gpu.wide, &gpu.codes, &gpu.scales, &gpu.output})
    must(cudaMalloc(buffer, static_cast<std::size_t>(gpu.buffer_bytes)));
  const std::vector scales(2 * max_rows, fp4::tensor_scale::from_amax(6.5F));
  must(cudaMalloc(&gpu.global, scales.size() * sizeof scales[0]));
  must(cudaMemcpy(gpu.global, scales.data(), scales.size() * sizeof scales[0], cudaMemcpyHostToDevice));
  must(cudaMalloc(&gpu.indices, max_rows * sizeof *gpu.indices));
  must(cudaStreamCreate(&gpu.stream));
  fill_randomly<std::uint8_t>(gpu.codes, 0, 256);
  fill_randomly<std::uint8_t>(gpu.scales, 110, 16);
  if (gpu.small) return;
  cublasCreate(&gpu.cublas);
  cublasSetStream(gpu.cublas, gpu.stream);
}

}  // namespace

int main(int argc, char** argv) {
  cudaDeviceProp device{};
  if (cudaGetDeviceProperties(&device, 0) != cudaSuccess) return std::puts("skipped: no CUDA device") < 0 ? 1 : 0;
  gpu.small = argc > 1 && std::string(argv[1]) == "--small";
  gpu.buffer_bytes = index_t{1} << (gpu.small ? 18 : 31);
  set_up();
  std::printf("These ran on %s (sm_%d%d)%s.\n\n", device.name, device.major, device.minor,
              gpu.small ? ", at sizes too small to mean anything" : "");
  print_header();
  using shapes = std::vector<shape>;
  const shapes small{{128, 128}, {37, 99}};
  for (const shape size : gpu.small ? small : shapes{{16384, 16384}, {4096, 4096}, {10007, 9999}}) {
    add_conversions<float>("float", size);
    add_conversions<fp4::float16>("half", size);
    add_conversions<bf16>("bf16", size);
    add_arrays(size);
    add_blocks<fp4::nvfp4, bf16>("NVFP4 bf16", size);
    add_blocks<fp4::nvfp4, float>("NVFP4 float", size);
    add_blocks<fp4::mxfp4, bf16>("MXFP4 bf16", size);
    if (size.cols % 128 != 0) continue;
    add_stored_forms(size);
    add_training(size);
  }
  for (const shape size :
       gpu.small ? small : shapes{{28672, 8192}, {4096, 14336}, {4096, 4096}, {5760, 2880}, {10007, 9999}}) {
    for (const index_t batch : {1, 16, 64}) {
      add_matvec<fp4::nvfp4>("NVFP4", size, batch);
      add_matvec<fp4::mxfp4>("MXFP4", size, batch);
    }
  }
  for (const index_t tokens : {1, 16})
    add_experts(gpu.small ? shape{16, 128} : shape{5760, 2880}, gpu.small ? 4 : 32, tokens);
}
