// Each case must fail to compile, with the message after it. CMake reads the list from here.
#include <array>
#include <fp4/fp4.hpp>
#include <fp4/interop/gguf.hpp>

struct unknown {
  short bits;
};

struct wide_blocks : fp4::nvfp4 {
  static constexpr int block_size = 32;
};

using f4 = fp4::float4_e2m1fn;

void misuse([[maybe_unused]] fp4::view<float, 2> x, [[maybe_unused]] fp4::view<f4, 2> q,
            [[maybe_unused]] fp4::nvfp4_view nv, [[maybe_unused]] fp4::mxfp4_view mx) {
#if defined(lane_count)  // name the whole result type
  static_cast<void>(fp4::cast<float>(fp4::float4_e2m1fn_x8{}));
#elif defined(unknown_type)             // specialize fp4::float_traits
  static_cast<void>(fp4::cast<f4>(unknown{}));
#elif defined(unequal_sizes)            // needs types of equal size
  static_cast<void>(fp4::reinterpret<unsigned>(fp4::float4_e2m1fn_x2{}));
#elif defined(too_few_values)           // one value for each lane
  static_cast<void>(fp4::float4_e2m1fn_x4{1, 2, 3});
#elif defined(too_few_random_bits)      // 8 to 64 random bits for each lane
  static_cast<void>(fp4::cast<fp4::float4_e2m1fn_x8>(fp4::vec<float, 8>{}, fp4::stochastic{1U}));
#elif defined(converting_load)          // load and store do not convert
  static_cast<void>(fp4::load<fp4::vec<fp4::float16, 2> >(x.const_data_ptr()));
#elif defined(unpacked_array)           // does not know this type
  static_cast<void>(fp4::cast<fp4::vec<float, 2> >(std::array<f4, 2>{}));
#elif defined(double_arithmetic)        // write 2.0f rather than 2.0
  static_cast<void>(fp4::vec<float, 2>{} * 2.0);
#elif defined(too_wide_format)          // at most 32 bits in all
  static_cast<void>(fp4::minifloat<fp4::float_format<8, 30, fp4::specials::ieee> >{});
#elif defined(const_target)             // the target is a const view
  static_cast<void>(fp4::convert(x, fp4::view<const f4, 2>(q)));
#elif defined(converting_copy)          // use fp4::convert
  static_cast<void>(fp4::copy(x, q));
#elif defined(recipe_of_mxfp4)          // recipes are fp4::recipe::standard, min_error, torchao
  static_cast<void>(fp4::quantize(x, nv, fp4::recipe::rceil));
#elif defined(recipe_of_nvfp4)          // recipes are fp4::recipe::standard, min_error, even
  static_cast<void>(fp4::quantize(x, mx, fp4::recipe::torchao));
#elif defined(no_tensor_scale)          // NVFP4 needs a tensor scale
  static_cast<void>(fp4::nvfp4_view(q, nv.scales()));
#elif defined(own_scheme)               // a scheme is fp4::nvfp4, mxfp4, mxfp8 or another fp4::scheme
  static_cast<void>(fp4::scaled_view<wide_blocks, f4, 2>{});
#elif defined(block_size)               // a block has 16 or 32 elements
  static_cast<void>(fp4::scheme<f4, fp4::float8_e4m3fn, 64>{});
#elif defined(fp8_under_e4m3)           // float8_e4m3fn under float8_e8m0fnu scales
  static_cast<void>(fp4::scheme<fp4::float8_e4m3fn, fp4::float8_e4m3fn, 16>{});
#elif defined(two_recipes)              // two options of one kind
  static_cast<void>(fp4::quantize(x, nv, fp4::recipe::standard, fp4::recipe::min_error));
#elif defined(unknown_option)           // the options of quantize are
  static_cast<void>(fp4::quantize(x, nv, 7));
#elif defined(recipe_for_a_tensor)      // takes no recipe or other option
  static_cast<void>(fp4::quantize(mx, nv, fp4::recipe::min_error));
#elif defined(squares_with_a_seed)      // square_blocks takes neither
  static_cast<void>(fp4::quantize(x, nv, fp4::square_blocks, fp4::stochastic_seed(1)));
#elif defined(stack_without_routing)    // or pass fp4::routing
  static_cast<void>(fp4::matvec(nv.as_stack(), x, x));
#elif defined(temporary_target)         // the target is a const view
  static_cast<void>(fp4::quantize(x, fp4::mxfp4_tensor({1, 1})));
#elif defined(bare_random_bits)         // fp4::stochastic
  static_cast<void>(fp4::block_quantizer<fp4::mxfp4>()(fp4::vec<float, 32>{}, 7U));
#elif defined(to_gguf_without_scale)    // pass a place for the tensor scale last
  static_cast<void>(fp4::to_gguf(nv, {}));
#elif defined(from_gguf_without_scale)  // pass the tensor scale before the target
  static_cast<void>(fp4::from_gguf({}, nv));
#elif defined(view_of_temporary)        // give the tensor a name
  static_cast<void>(fp4::quantize<fp4::mxfp4>(x).view());
#endif
}
