// The same calls through each way of building them. ways.cpp is compiled once for each, and all go into one program.
#pragma once

#include <cstdint>

struct way_buffers {
  const void* floats;
  const void* bfloats;
  std::uint8_t* codes;
  std::uint8_t* scales;
  void* out;
  std::uint8_t* out_scales;
};

struct way_call {
  const char* name;
  bool (*run)(const way_buffers& data, std::int64_t rows, std::int64_t cols);
};

// Each list ends with a null name.
const way_call* way_plain();
const way_call* way_single_header();
const way_call* way_clang();
const way_call* way_cuda();
