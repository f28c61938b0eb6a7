// The other schemes on the CPU.
#include "blocks/scheme_tests.hpp"
