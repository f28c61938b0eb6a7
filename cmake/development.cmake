# What the tests, examples and benchmarks share. Users of the library never load this.
include(CheckLanguage)
include(FetchContent)

option(FP4_WITH_CUDA "Build the CUDA tests, examples and benchmarks if there is a CUDA compiler" ON)
option(FP4_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)

set(fp4_cuda OFF)
if(FP4_WITH_CUDA)
  check_language(CUDA)
endif()
if(FP4_WITH_CUDA AND CMAKE_CUDA_COMPILER)
  set(fp4_cuda ON)
  set(fp4_named_architectures "${CMAKE_CUDA_ARCHITECTURES}")
  if(NOT fp4_named_architectures)
    set(CMAKE_CUDA_ARCHITECTURES 90-virtual)  # which keeps CMake from caching its own choice
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  # Unless they are named: the target of the GPU at hand, or else Hopper. The driver compiles the PTX.
  if(NOT fp4_named_architectures AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^([0-9]+)")
    string(REGEX REPLACE "^(...)$" "\\1a" CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1})  # Blackwell's own instructions
    string(APPEND CMAKE_CUDA_ARCHITECTURES -virtual)
  endif()
  find_package(CUDAToolkit REQUIRED)
else()
  message(STATUS "fp4: no CUDA compiler in use, so device code is left out")
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
find_path(FP4_CUTLASS_INCLUDE_DIR cutlass/numeric_conversion.h)
find_path(FP4_DLPACK_INCLUDE_DIR dlpack/dlpack.h)

add_library(fp4_warnings INTERFACE)
if(NOT MSVC)
  set(fp4_flags -Wall -Wextra -Wconversion -Wshadow)
  if(FP4_WARNINGS_AS_ERRORS)
    list(APPEND fp4_flags -Werror)
    target_compile_options(fp4_warnings INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Werror=all-warnings>)
  endif()
  list(JOIN fp4_flags , fp4_joined_flags)
  # -Wpedantic objects to the line markers that nvcc itself writes.
  target_compile_options(fp4_warnings INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:${fp4_flags};-Wpedantic>"
    "$<$<COMPILE_LANG_AND_ID:CUDA,Clang>:${fp4_flags};-Wpedantic>"
    "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=${fp4_joined_flags}>")
endif()

function(fp4_add_executable name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE fp4::fp4 fp4_warnings)
endfunction()

# Among all tests, a device test is also built for the targets on which its code differs, and labelled `sm_<target>`.
function(fp4_add_targets test program)
  if(FP4_ALL_TESTS AND NOT fp4_named_architectures)
    list(TRANSFORM ARGN APPEND -virtual OUTPUT_VARIABLE targets)
    list(REMOVE_ITEM targets ${CMAKE_CUDA_ARCHITECTURES})
    set_property(TARGET ${program} APPEND PROPERTY CUDA_ARCHITECTURES ${targets})
    list(TRANSFORM ARGN PREPEND sm_ OUTPUT_VARIABLE labels)
    set_property(TEST ${test} APPEND PROPERTY LABELS ${labels})
  endif()
endfunction()

if(FP4_BUILD_GPU_KIT)
  if(NOT fp4_cuda OR NOT FP4_BUILD_TESTS)
    message(FATAL_ERROR "The GPU kit needs a CUDA compiler and FP4_BUILD_TESTS")
  endif()
  add_custom_target(gpu_kit VERBATIM COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component gpu_kit --strip
                                             --prefix ${PROJECT_BINARY_DIR}/fp4-gpu-kit)
endif()

# Puts a program in a folder of the GPU kit, which must run with only the driver and the toolkit.
function(fp4_add_to_gpu_kit target folder)
  if(FP4_BUILD_GPU_KIT)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
    install(TARGETS ${target} DESTINATION ${folder} COMPONENT gpu_kit EXCLUDE_FROM_ALL)
    add_dependencies(gpu_kit ${target})
  endif()
endfunction()

file(GLOB_RECURSE fp4_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*)
set(fp4_single_dir ${PROJECT_BINARY_DIR}/single)
add_custom_command(OUTPUT ${fp4_single_dir}/fp4/fp4.hpp DEPENDS ${fp4_headers} ${PROJECT_SOURCE_DIR}/cmake/amalgamate.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUT=${fp4_single_dir}/fp4/fp4.hpp "-DHEADERS=fp4.hpp$<SEMICOLON>ostream.hpp$<SEMICOLON>format.hpp"
                           -P ${PROJECT_SOURCE_DIR}/cmake/amalgamate.cmake)
add_custom_target(single_header DEPENDS ${fp4_single_dir}/fp4/fp4.hpp)
foreach(name core format ostream)
  file(CONFIGURE OUTPUT ${fp4_single_dir}/fp4/${name}.hpp CONTENT "#include \"fp4.hpp\"\n")
endforeach()

# Gives a target the single header in place of the library.
function(fp4_use_single_header target)
  add_dependencies(${target} single_header)
  target_include_directories(${target} PRIVATE ${fp4_single_dir})
endfunction()

# CUTLASS needs the toolkit's headers even on the host. Toolkit 13 keeps libcu++ in a folder of its own.
if(fp4_cuda)
  add_library(fp4_cuda_headers INTERFACE)
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE fp4_cccl_dirs)
  target_include_directories(fp4_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${fp4_cccl_dirs})
endif()
if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  # nvcc passes its own headers as ordinary ones, and they have unused parameters and narrowing conversions. The C++
  # builds keep those warnings.
  target_compile_options(fp4_warnings INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-unused-parameter>)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.5)
    target_compile_options(fp4_warnings INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-conversion>)
  endif()
endif()
