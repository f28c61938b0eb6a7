// Loops that users would write themselves, with fp4's scalar cast or with a peer, and loops that only move bytes.
// loops.cpp is compiled twice, at -O2 and at -O3 -march=native.
#pragma once

#include <cstdint>
#include <map>
#include <string>

/// Converts `count` elements, a multiple of 32, between a wide array and packed codes.
using loop = void (*)(const void* in, void* out, std::int64_t count);

/// By direction, such as "float to fp4", and then by library.
using loop_table = std::map<std::string, std::map<std::string, loop>>;

loop_table loops_o2();
loop_table loops_native();

enum class mover { plain, prefetching, streaming };

/// Reads all of `in` and writes all of `out`, which may be empty. Both are aligned, and their sizes are a power of two
/// apart.
void move_bytes(mover how, const void* in, std::int64_t in_bytes, void* out, std::int64_t out_bytes);
