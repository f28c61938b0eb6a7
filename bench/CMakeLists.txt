# The peers that were found. Their headers are not ours to warn about.
add_library(fp4_peers INTERFACE)
target_link_libraries(fp4_peers INTERFACE fp4::fp4 fp4_warnings)
target_include_directories(fp4_peers INTERFACE .)
if(fp4_cuda)
  target_compile_definitions(fp4_peers INTERFACE WITH_CUDA_FP4)
  target_link_libraries(fp4_peers INTERFACE fp4_cuda_headers)
  if(FP4_CUTLASS_INCLUDE_DIR)
    target_compile_definitions(fp4_peers INTERFACE WITH_CUTLASS)
    target_include_directories(fp4_peers SYSTEM INTERFACE ${FP4_CUTLASS_INCLUDE_DIR})
    target_compile_options(fp4_peers INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--expt-relaxed-constexpr>
                           $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-array-bounds>)
  endif()
endif()

set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")  # nvcc warns about a second -O

if(FP4_BUILD_BENCHMARKS)
  include(cpu/benchmarks.cmake)
endif()

if(fp4_cuda)
  fp4_add_executable(bench_gpu gpu/main.cu)
  add_custom_target(run_bench_gpu bench_gpu USES_TERMINAL)
  target_link_libraries(bench_gpu PRIVATE fp4_peers CUDA::cublas)
  fp4_add_to_gpu_kit(bench_gpu bench)
  install(PROGRAMS gpu/run DESTINATION . COMPONENT gpu_kit EXCLUDE_FROM_ALL)
endif()
