// Training on the CPU.
#include "training/training_tests.hpp"
