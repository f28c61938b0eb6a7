// ggml's MXFP4 and NVFP4 operations on one thread, each in the fastest form that it offers.
#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <fp4/fp4.hpp>

#include <type_traits>
#include <vector>

#include "cpu/harness.hpp"

template <class Scheme>
inline constexpr ggml_type ggml_type_of = std::is_same_v<Scheme, fp4::nvfp4> ? GGML_TYPE_NVFP4 : GGML_TYPE_MXFP4;

template <class Scheme>
void ggml_quantize(const float* values, void* blocks, std::int64_t count) {
  ggml_get_type_traits_cpu(ggml_type_of<Scheme>)->from_float(values, blocks, count);
}

template <class Scheme>
void ggml_dequantize(const void* blocks, float* values, std::int64_t count) {
  ggml_get_type_traits(ggml_type_of<Scheme>)->to_float(blocks, values, count);
}

template <class Scheme>
std::vector<std::uint8_t> gguf_blocks(const fp4::scaled_view<Scheme, fp4::float4_e2m1fn, 2>& weights) {
  const fp4::index_t size = fp4::gguf_byte_count<Scheme>(weights.qdata().size());
  std::vector<std::uint8_t> blocks(static_cast<std::size_t>(size));
  must(to_gguf_blocks(weights, {blocks.data(), {size}}));
  return blocks;
}

/// A graph of one product. The weights are repacked if ggml has a layout of its own for them on this CPU.
class ggml_product {
 public:
  template <class Scheme>
  ggml_product(const fp4::scaled_view<Scheme, fp4::float4_e2m1fn, 2>& weights, const float* in) {
    ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
    ggml_tensor* w = ggml_new_tensor_2d(weight_context_.get(), ggml_type_of<Scheme>, weights.cols(), weights.rows());
    ggml_tensor* x = ggml_new_tensor_1d(context_.get(), GGML_TYPE_F32, weights.cols());
    ggml_tensor* product = ggml_mul_mat(context_.get(), w, x);
    graph_ = ggml_new_graph(context_.get());
    ggml_build_forward_expand(graph_, product);
    buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend_.get()));

    ggml_backend_dev_t device = ggml_backend_get_device(backend_.get());
    const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), "ggml_backend_dev_get_extra_bufts"));
    for (ggml_backend_buffer_type_t* type = extra_types(device);; ++type) {
      weight_buffer_.reset(
          ggml_backend_buft_alloc_buffer(*type != nullptr ? *type : ggml_backend_cpu_buffer_type(), ggml_nbytes(w)));
      w->buffer = weight_buffer_.get();
      if (*type == nullptr || ggml_backend_dev_supports_op(device, product)) break;
    }
    w->buffer = nullptr;
    ggml_backend_tensor_alloc(weight_buffer_.get(), w, ggml_backend_buffer_get_base(weight_buffer_.get()));
    ggml_backend_tensor_set(w, gguf_blocks(weights).data(), 0, ggml_nbytes(w));
    ggml_backend_tensor_set(x, in, 0, ggml_nbytes(x));
    ggml_backend_cpu_set_n_threads(backend_.get(), 1);
  }

  void operator()() const { ggml_backend_graph_compute(backend_.get(), graph_); }

 private:
  static ggml_context* new_context() {
    return ggml_init({8 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true});
  }

  ggml_backend_ptr backend_{ggml_backend_cpu_init()};
  ggml_context_ptr weight_context_{new_context()};
  ggml_context_ptr context_{new_context()};
  ggml_backend_buffer_ptr weight_buffer_;
  ggml_backend_buffer_ptr buffer_;
  ggml_cgraph* graph_;
};
