# Writes the library as one header:
#
#   cmake -DOUT=fp4.hpp -P cmake/amalgamate.cmake
#
# -DHEADERS=core.hpp gives only the value types, and -DHEADERS=kernel.hpp all that a kernel can call. It takes a list,
# so -DHEADERS="fp4.hpp;interop/gguf.hpp" adds an opt-in header.
cmake_minimum_required(VERSION 4.4)

if(NOT OUT)
  message(FATAL_ERROR "Name the file to write: cmake -DOUT=<file> -P cmake/amalgamate.cmake")
endif()
if(NOT HEADERS)
  set(HEADERS fp4.hpp)
endif()
set(root "${CMAKE_CURRENT_LIST_DIR}/..")

# Sets `result` to the text of `header` with the project's includes expanded, as `#pragma once` would have it.
# The text is always quoted: as a list it would lose its semicolons.
function(expand header result)
  set(${result} "" PARENT_SCOPE)
  get_property(seen GLOBAL PROPERTY "seen ${header}")
  if(seen)
    return()
  endif()

  file(READ "${root}/include/${header}" rest)
  if("${rest}" MATCHES "#pragma once\n")
    set_property(GLOBAL PROPERTY "seen ${header}" TRUE)
    string(REPLACE "#pragma once\n" "" rest "${rest}")
  endif()

  set(text "")
  while("${rest}" MATCHES "#include \"(fp4/[^\"]+)\"[^\n]*\n")
    set(line "${CMAKE_MATCH_0}")
    expand("${CMAKE_MATCH_1}" included)
    string(FIND "${rest}" "${line}" start)
    string(LENGTH "${line}" length)
    math(EXPR end "${start} + ${length}")
    string(SUBSTRING "${rest}" 0 ${start} before)
    string(SUBSTRING "${rest}" ${end} -1 rest)
    string(APPEND text "${before}${included}")
  endwhile()
  set(${result} "// ---- ${header} ----\n${text}${rest}" PARENT_SCOPE)
endfunction()

file(READ "${root}/LICENSE" license)
set(output "/* fp4 as one header, written by cmake/amalgamate.cmake.\n\n${license}*/\n")
string(APPEND output "#ifndef FP4_SINGLE_HEADER\n#define FP4_SINGLE_HEADER\n")
foreach(header IN LISTS HEADERS)
  expand("fp4/${header}" text)
  string(APPEND output "${text}")
endforeach()
string(REGEX REPLACE "\n\n\n+" "\n\n" output "${output}")
file(WRITE "${OUT}" "${output}#endif  // FP4_SINGLE_HEADER\n")
