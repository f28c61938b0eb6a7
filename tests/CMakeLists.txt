# Labels: `host` and `device` are the unit tests, `build` runs compilers, and `sweep` takes a minute or two.
set(INSTALL_GTEST OFF)
FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
                     FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

add_library(fp4_test_support INTERFACE)
target_include_directories(fp4_test_support INTERFACE .)
target_compile_definitions(fp4_test_support INTERFACE FP4_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(fp4_test_support INTERFACE GTest::gtest_main fp4_warnings)
# The models must not be fused into other arithmetic than they state.
target_compile_options(fp4_test_support INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-ffp-contract=off>)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_definitions(fp4_test_support INTERFACE FP4_TEST_SANITIZED)
endif()

# Every unit test of one label, so that a sanitizer or a cross compiler can build just those.
add_custom_target(host_tests)
add_custom_target(device_tests)
add_custom_target(sweep_tests)

function(fp4_add_test name label)
  fp4_add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE fp4_test_support)
  if(label STREQUAL "host" AND OpenMP_CXX_FOUND)
    target_link_libraries(${name}_test PRIVATE OpenMP::OpenMP_CXX)
  endif()
  add_dependencies(${label}_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION "no CUDA device")
endfunction()

# Stands in for a test whose package was not found, so that the gap shows.
function(fp4_skip_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

fp4_add_test(core host core/cast_test.cpp core/values_test.cpp core/register_model_test.cpp)
fp4_add_test(view host view/view_test.cpp)
fp4_add_test(arrays host arrays/cpu_test.cpp)
fp4_add_test(blocks host blocks/cpu_test.cpp)
fp4_add_test(matvec host blocks/matvec_cpu_test.cpp)
fp4_add_test(sweep sweep core/sweep_test.cpp)
target_compile_options(sweep_test PRIVATE -O3)

if(fp4_cuda)
  target_compile_definitions(sweep_test PRIVATE HAS_CUDA_FP4)
  target_link_libraries(sweep_test PRIVATE fp4_cuda_headers)

  add_library(oldest_target OBJECT flags/targets.cu)
  target_link_libraries(oldest_target PRIVATE fp4::fp4 fp4_warnings)
  set_target_properties(oldest_target PROPERTIES CUDA_ARCHITECTURES 75)
  fp4_add_test(core_device device core/device_test.cu)
  fp4_add_test(arrays_device device arrays/gpu_test.cu)
  fp4_add_test(blocks_device device blocks/gpu_test.cu $<TARGET_OBJECTS:oldest_target>)
  fp4_add_test(matvec_device device blocks/matvec_gpu_test.cu)
  set(fast_math $<$<CUDA_COMPILER_ID:NVIDIA>:--use_fast_math>)
  target_compile_options(blocks_device_test PRIVATE ${fast_math})
  target_compile_options(core_device_test PRIVATE ${fast_math})
  target_compile_definitions(core_device_test PRIVATE __CUDA_NO_HALF_OPERATORS__ __CUDA_NO_HALF_CONVERSIONS__
                             __CUDA_NO_HALF2_OPERATORS__ __CUDA_NO_BFLOAT16_CONVERSIONS__)
else()
  fp4_skip_test(device "no CUDA compiler")
endif()

include(interop/tests.cmake)
include(flags/tests.cmake)
include(package/tests.cmake)

option(FP4_BUILD_FUZZER "Build the libFuzzer program `fuzz` (needs clang)" OFF)
if(FP4_BUILD_FUZZER)
  fp4_add_executable(fuzz fuzz/fuzz.cpp)
  target_compile_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
  if(FP4_DLPACK_INCLUDE_DIR)
    target_include_directories(fuzz SYSTEM PRIVATE ${FP4_DLPACK_INCLUDE_DIR})
    target_compile_definitions(fuzz PRIVATE HAS_DLPACK)
  endif()
endif()
