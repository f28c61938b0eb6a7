cmake_minimum_required(VERSION 4.4)

file(READ include/fp4/detail/config.hpp fp4_config)
string(REGEX MATCH "MAJOR ([0-9]+)[^0-9]+4_VERSION_MINOR ([0-9]+)[^0-9]+4_VERSION_PATCH ([0-9]+)" fp4_config "${fp4_config}")
project(fp4 VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}
        DESCRIPTION "Header-only FP4 (e2m1), NVFP4 and MXFP4 for C++ and CUDA" LANGUAGES CXX)

# A parent project chooses its own compiler: under nvcc 13.0 that must be an older g++.
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "fp4 needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

option(FP4_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(FP4_BUILD_EXAMPLES "Build the demo and the examples" OFF)
option(FP4_BUILD_TESTS "Build the tests and the examples (needs GoogleTest, or fetches it)" OFF)
option(FP4_ALL_TESTS "With the tests: add those that are slow to build or run, and every GPU target" OFF)
option(FP4_BUILD_BENCHMARKS "Build the benchmarks (needs Google Benchmark, or fetches it)" OFF)
option(FP4_BUILD_GPU_KIT "With the tests: add the target gpu_kit, a folder to run on a machine with a GPU" OFF)

add_library(fp4 INTERFACE)
add_library(fp4::fp4 ALIAS fp4)
target_include_directories(fp4 INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(fp4 INTERFACE cxx_std_20 cuda_std_20)

if(FP4_INSTALL)
  include(cmake/install.cmake)
endif()

if(FP4_BUILD_EXAMPLES OR FP4_BUILD_TESTS OR FP4_BUILD_BENCHMARKS)
  include(cmake/development.cmake)
endif()
if(FP4_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FP4_BUILD_EXAMPLES OR FP4_BUILD_TESTS)
  add_subdirectory(docs/examples)
endif()
if(FP4_BUILD_BENCHMARKS OR FP4_BUILD_GPU_KIT)
  add_subdirectory(bench)
endif()
