// Times the CPU operations on one thread, beside peers and beside loops that only move the same bytes.
#include "cpu/harness.hpp"

#if defined(_OPENMP)
#include <omp.h>
#endif

int main(int argc, char** argv) {
#if defined(_OPENMP)
  omp_set_num_threads(1);
#endif
  std::printf("# %s\n", fp4::cpu::name(fp4::cpu::best_isa()));
  add_array_cases();
  add_block_cases();
  add_matvec_cases();
  add_engine_cases();
  add_training_cases();
  add_build_cases();
  add_growth_cases();
  return run_cases(argc, argv);
}
