// matvec on the GPU.
#include "blocks/matvec_tests.hpp"
