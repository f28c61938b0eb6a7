# Each opt-in header against the real package.
fp4_add_test(gguf host interop/gguf_test.cpp)

if(FP4_DLPACK_INCLUDE_DIR)
  fp4_add_test(dlpack host interop/dlpack_test.cpp)
  target_include_directories(dlpack_test SYSTEM PRIVATE ${FP4_DLPACK_INCLUDE_DIR})
else()
  fp4_skip_test(dlpack "DLPack was not found")
endif()

if(FP4_CUTLASS_INCLUDE_DIR AND fp4_cuda)
  fp4_add_test(cutlass host interop/cutlass_test.cpp)
  target_include_directories(cutlass_test SYSTEM PRIVATE ${FP4_CUTLASS_INCLUDE_DIR})
  target_link_libraries(cutlass_test PRIVATE fp4_cuda_headers)
else()
  fp4_skip_test(cutlass "CUTLASS or the CUDA toolkit was not found")
endif()

# PyTorch is large, so it is used only when asked for.
set(FP4_TORCH_PREFIX "" CACHE PATH "The folder with PyTorch's include/ and lib/")
if(FP4_TORCH_PREFIX)
  find_library(FP4_C10_LIBRARY c10 PATHS ${FP4_TORCH_PREFIX}/lib NO_DEFAULT_PATH REQUIRED)
  find_library(FP4_TORCH_LIBRARY torch_cpu PATHS ${FP4_TORCH_PREFIX}/lib NO_DEFAULT_PATH REQUIRED)
  fp4_add_test(torch host interop/torch_test.cpp)
  # After the system's folders, so that PyTorch's environment does not replace GoogleTest's headers.
  target_compile_options(torch_test PRIVATE -idirafter${FP4_TORCH_PREFIX}/include)
  target_link_libraries(torch_test PRIVATE ${FP4_TORCH_LIBRARY} ${FP4_C10_LIBRARY})
  target_link_options(torch_test PRIVATE LINKER:--allow-shlib-undefined)
else()
  fp4_skip_test(torch "FP4_TORCH_PREFIX is not set")
endif()
