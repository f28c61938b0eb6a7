// The other schemes on the GPU.
#include "blocks/scheme_tests.hpp"
