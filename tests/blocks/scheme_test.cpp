// The other schemes on the CPU.
#include "blocks/register_tests.hpp"
#include "blocks/scheme_tests.hpp"
