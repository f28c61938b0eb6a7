// Tensors as engines hold them, on the CPU.
#include "engines/expert_tests.hpp"
#include "engines/requantize_tests.hpp"
#include "engines/stored_form_tests.hpp"
