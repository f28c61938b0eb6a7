// What the CPU and GPU benchmarks share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <fp4/view/status.hpp>
#include <string>

inline void must(fp4::status outcome) {
  if (outcome.ok()) return;
  std::fprintf(stderr, "%s\n", outcome.message());
  std::exit(1);
}

struct shape {
  std::int64_t rows;
  std::int64_t cols;

  [[nodiscard]] std::int64_t size() const { return rows * cols; }
  [[nodiscard]] std::string name() const { return std::to_string(rows) + "x" + std::to_string(cols); }
};
