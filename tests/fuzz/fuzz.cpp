// libFuzzer's entry point: arbitrary shapes, strides, slices and DLPack and GGUF descriptions, over exact buffers.
// Whatever the checks let through must stay inside its buffers, and whatever they refuse must write nothing.
#include <fuzzer/FuzzedDataProvider.h>

#include <fp4/fp4.hpp>
#include <fp4/interop/gguf.hpp>
#include <vector>

#if defined(HAS_DLPACK)
#include <fp4/interop/dlpack.hpp>
#endif

namespace {

using f4 = fp4::float4_e2m1fn;
using fp4::index_t;

class arguments {
 public:
  arguments(const std::uint8_t* data, std::size_t size) : input_(data, size) {}

  int choice(int count) { return input_.ConsumeIntegralInRange(0, count - 1); }

  /// Mostly small, and sometimes anything.
  index_t number() {
    return choice(8) == 0 ? input_.ConsumeIntegral<index_t>() : input_.ConsumeIntegralInRange<index_t>(-4, 200);
  }

  /// A view that is invalid, or lies in a buffer that is just large enough, or in the one before it.
  template <class T>
  fp4::view<T, 2> view(fp4::dims<2> extents) {
    using storage = fp4::view<T, 2>::storage_type;
    const fp4::dims<2> strides =
        choice(2) == 0 ? fp4::detail::dense_strides(extents) : fp4::dims<2>{number(), number()};
    storage placeholder{};
    const fp4::view<T, 2> probe(&placeholder, extents, strides);
    if (probe.empty()) return {nullptr, extents, strides};
    const auto span = fp4::detail::span_of(probe);
    if (probe.size() > 1 << 16 || span.high - span.low > 1 << 20) return {nullptr, extents, strides};
    const index_t first = -span.low / fp4::detail::nibbles_of<T> + (std::is_same_v<T, f4> ? choice(2) : 0);
    const auto size = static_cast<std::size_t>((first * fp4::detail::nibbles_of<T> + span.high) / 2 + 1);
    if (buffers_.empty() || buffers_.back().size() < size || choice(4) != 0)
      buffers_.emplace_back(size, static_cast<std::uint8_t>(choice(256)));
    return {reinterpret_cast<storage*>(buffers_.back().data()), extents, strides, first};
  }

  template <class T>
  fp4::view<T, 1> row(index_t count) {
    return view<T>({1, choice(8) == 0 ? number() : count}).select(0, 0);
  }

  template <class Operation>
  void run(Operation operation) {
    const auto before = buffers_;
    if (!operation().ok() && before != buffers_) std::abort();
  }

 private:
  FuzzedDataProvider input_;
  std::vector<std::vector<std::uint8_t>> buffers_;
};

void fuzz_blocks(arguments& next, const fp4::view<f4, 2>& q, const fp4::view<float, 2>& x) {
  const auto layout = static_cast<fp4::scale_layout>(next.choice(4));  // the last is no layout
  const index_t scale_count = q.empty() ? 0 : fp4::scale_count<fp4::nvfp4>(q.extent(0), q.extent(1), layout);
  auto global = fp4::tensor_scale::from_multiplier(next.choice(4) != 0 ? 1.0F : static_cast<float>(-next.choice(2)));
  fp4::nvfp4_view nv(q, next.row<fp4::float8_e4m3fn>(scale_count), &global, layout);
  if (next.choice(4) == 0) nv = {q, next.view<fp4::float8_e4m3fn>({next.number(), next.number()}), &global, layout};
  auto wide = x;
  if (next.choice(2) == 0) {
    const int dimension = next.choice(3);
    const index_t begin = next.number();
    const index_t end = next.number();
    nv = nv.slice(dimension, begin, end);
    wide = x.slice(dimension, begin, end);
  }
  const auto blocks = next.row<std::uint8_t>(fp4::gguf_byte_count<fp4::nvfp4>(nv.qdata().size()));
  const auto in = next.row<float>(nv.cols());
  const auto out = next.row<float>(nv.rows());
  const auto globals = next.row<fp4::tensor_scale>(1);
  if (next.choice(2) == 0) next.run([&] { return fp4::find_tensor_scale(wide, nv); });
  next.run([&] {
    const fp4::status outcome = fp4::quantize_with_scale(wide, nv);
    if (outcome.ok() && !global.is_valid()) std::abort();
    return outcome;
  });
  // A view made again from the parts of a shard has the shard's scales, or fails.
  const fp4::nvfp4_view again(nv.qdata(), nv.scales(), &global, nv.layout());
  if (!again.qdata().empty() && &again.grid()(nv.rows() - 1, 0) != &nv.grid()(nv.rows() - 1, 0)) std::abort();
  next.run([&] {
    return fp4::quantize(wide.unsqueeze(), fp4::nvfp4_stack_view(nv.qdata().unsqueeze(), nv.scales(), globals, layout));
  });
  next.run([&] { return fp4::matvec(nv, in.unsqueeze().unsqueeze(), out.unsqueeze().unsqueeze()); });
  next.run([&] { return fp4::dequantize(nv, wide); });
  next.run([&] { return fp4::from_gguf(blocks, globals, nv); });
  next.run([&] { return fp4::to_gguf(nv, blocks, globals); });
  next.run([&] { return fp4::matvec(nv, in, out); });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  arguments next(data, size);
  static_cast<void>(fp4::cpu::use_isa(fp4::cpu::all_isas[next.choice(4)]));
  const fp4::dims<2> extents{next.number(), next.number()};
  const auto q = next.view<f4>(extents);
  const auto other = next.view<f4>(extents);
  const auto x = next.view<float>(extents);
  next.run([&] { return fp4::convert(x, q); });
  next.run([&] { return fp4::convert(q, x); });
  next.run([&] { return fp4::copy(q, other); });
  const fp4::comparison answer = fp4::equal(q, other);
  if ((answer.ok() || answer.differ()) != (q.validity().ok() && other.validity().ok())) std::abort();
  next.run([&] {
    return fp4::fill(
        q.slice(next.choice(3), next.number(), next.number(), next.number()).reshape({next.number(), next.number()}),
        f4(1));
  });
  fuzz_blocks(next, q, x);

#if defined(HAS_DLPACK)
  std::int64_t numbers[] = {next.number(), next.number(), next.number(), next.number()};
  const DLDataType dtype{static_cast<std::uint8_t>(next.choice(2) == 0 ? 17 : 1),
                         static_cast<std::uint8_t>(4 << next.choice(2)), static_cast<std::uint16_t>(next.choice(3))};
  const DLTensor tensor{numbers,
                        {kDLCPU, 0},
                        next.choice(3),
                        dtype,
                        numbers,
                        next.choice(2) == 0 ? numbers + 2 : nullptr,
                        static_cast<std::uint64_t>(next.number())};
  fp4::view<const f4, 2> described;
  if (fp4::from_dlpack(tensor, described).ok() && !described.validity().ok()) std::abort();
  DLTensor of_floats = tensor;
  of_floats.dtype = {kDLFloat, 32, 1};
  fp4::view<const float, 2> floats;
  if (fp4::from_dlpack(of_floats, floats).ok() && fp4::detail::address_of(floats.const_data_ptr()) % sizeof(float) != 0)
    std::abort();
#endif
  return 0;
}
