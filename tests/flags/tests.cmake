# The same bits under any flags and for any target, and the shortest device code.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native FP4_HAS_MARCH_NATIVE)

fp4_add_test(flags host flags/flags_test.cpp)
function(fp4_add_digest name)
  add_library(${name} OBJECT flags/digest.cpp)
  target_compile_options(${name} PRIVATE -DDIGEST=${name} ${ARGN})
  target_link_libraries(${name} PRIVATE fp4::fp4 fp4_warnings)
  target_link_libraries(flags_test PRIVATE ${name})
endfunction()
set(fastest -O3 -ffast-math $<$<BOOL:${FP4_HAS_MARCH_NATIVE}>:-march=native>)
fp4_add_digest(digest_fast_math ${fastest})
fp4_add_digest(digest_fast_math_no_simd ${fastest} -DFP4_NO_SIMD)
# clang's check of function types would leave an uncalled, weak copy of every inlined function.
fp4_add_digest(digest_unoptimized -O0 -fno-exceptions -fno-rtti $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
fp4_add_digest(digest_plain)
add_test(NAME no_weak_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOBJECT=$<TARGET_OBJECTS:digest_unoptimized>
         -P ${CMAKE_CURRENT_LIST_DIR}/weak_symbols.cmake)
set_tests_properties(no_weak_symbols PROPERTIES LABELS host)

if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  set(targets 75 80 86 89 90 100 100a 120 120a)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
    list(APPEND targets 100f 120f 121 121a)
  endif()
  foreach(target IN LISTS targets)
    add_test(NAME compiles_for_sm_${target}
             COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -arch=sm_${target} -Werror=all-warnings -I${PROJECT_SOURCE_DIR}/include
                     -c ${CMAKE_CURRENT_SOURCE_DIR}/flags/targets.cu -o sm_${target}.o)
    set_tests_properties(compiles_for_sm_${target} PROPERTIES LABELS build)
  endforeach()

  find_program(FP4_CUOBJDUMP cuobjdump)
  find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
endif()
if(FP4_CUOBJDUMP AND Python3_FOUND)
  cmake_path(GET FP4_CUOBJDUMP PARENT_PATH disassembler_dir)
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_dir)
  add_test(NAME instruction_ceilings COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/bench/instructions/count.py --check)
  set_tests_properties(instruction_ceilings PROPERTIES LABELS build ENVIRONMENT_MODIFICATION
                       "PATH=path_list_prepend:${disassembler_dir};PATH=path_list_prepend:${nvcc_dir}")
else()
  fp4_skip_test(instruction_ceilings "nvcc, cuobjdump or Python was not found")
endif()
