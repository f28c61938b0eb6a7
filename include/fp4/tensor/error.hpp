// error: what the owning types throw.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "fp4/view/status.hpp"

namespace FP4_NAMESPACE {

class error : public std::runtime_error {
 public:
  FP4_INLINE explicit error(status failure) : std::runtime_error(failure.message()) {}
};

/// Throws `error` for a failure. In a build without exceptions it prints the cause and aborts.
static inline void throw_if_failed(status outcome) {
  if (outcome.ok()) return;
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  throw error(outcome);
#else
  std::fprintf(stderr, "fp4: %s\n", outcome.message());
  std::abort();
#endif
}

}  // namespace FP4_NAMESPACE
