set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_INSTALL OFF)
FetchContent_Declare(benchmark GIT_REPOSITORY https://github.com/google/benchmark.git GIT_TAG v1.9.5 GIT_SHALLOW ON
                     FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(benchmark)

add_library(fp4_loops_o2 OBJECT cpu/loops.cpp)
target_compile_options(fp4_loops_o2 PRIVATE -O2 -DLOOPS=loops_o2)
target_link_libraries(fp4_loops_o2 PRIVATE fp4_peers)
add_library(fp4_loops_native OBJECT cpu/loops.cpp cpu/movers.cpp)
target_compile_options(fp4_loops_native PRIVATE -O3 -march=native -DLOOPS=loops_native)
target_link_libraries(fp4_loops_native PRIVATE fp4_peers)

# The same calls through each way of building them.
add_library(fp4_way_plain OBJECT cpu/ways.cpp)
target_compile_options(fp4_way_plain PRIVATE -O2 -DWAY=way_plain)
target_link_libraries(fp4_way_plain PRIVATE fp4_peers)
add_library(fp4_way_single_header OBJECT cpu/ways.cpp)
target_compile_options(fp4_way_single_header PRIVATE -O2 -DWAY=way_single_header -I${CMAKE_CURRENT_SOURCE_DIR})
fp4_use_single_header(fp4_way_single_header)

# The library itself gets -O2 and no -m flag.
fp4_add_executable(bench_cpu cpu/main.cpp cpu/arrays.cpp cpu/blocks.cpp cpu/builds.cpp cpu/engines.cpp cpu/growth.cpp
                   cpu/matvec.cpp cpu/training.cpp)
target_compile_options(bench_cpu PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O2>)
target_link_libraries(bench_cpu PRIVATE fp4_peers fp4_loops_o2 fp4_loops_native fp4_way_plain fp4_way_single_header
                      benchmark::benchmark $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
if(fp4_cuda)
  target_sources(bench_cpu PRIVATE cpu/ways.cu)
  list(GET CMAKE_CUDA_ARCHITECTURES 0 one_architecture)
  set_target_properties(bench_cpu PROPERTIES CUDA_ARCHITECTURES ${one_architecture})
endif()

find_program(FP4_CLANG_22 clang++-22)
if(FP4_CLANG_22)
  add_custom_command(OUTPUT way_clang.o DEPENDS cpu/ways.cpp ${fp4_headers} VERBATIM
                     COMMAND ${FP4_CLANG_22} -std=c++23 -O2 -fPIC -DWAY=way_clang -I${PROJECT_SOURCE_DIR}/include
                             -I${CMAKE_CURRENT_SOURCE_DIR} -c ${CMAKE_CURRENT_SOURCE_DIR}/cpu/ways.cpp -o way_clang.o)
  target_sources(bench_cpu PRIVATE way_clang.o)
  target_compile_definitions(bench_cpu PRIVATE WITH_CLANG_BUILD)
endif()

find_package(ggml QUIET)
if(ggml_FOUND)
  target_compile_definitions(bench_cpu PRIVATE WITH_GGML)
  target_link_libraries(bench_cpu PRIVATE ggml::ggml)
endif()

add_custom_target(run_bench_cpu bench_cpu USES_TERMINAL)

# Beside the tests, only a target that needs them builds them.
if(FP4_BUILD_TESTS)
  set_target_properties(bench_cpu fp4_loops_o2 fp4_loops_native fp4_way_plain fp4_way_single_header PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
