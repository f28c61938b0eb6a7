// The CPU calls, made from a CUDA file.
#define WAY way_cuda
#include "cpu/ways.cpp"  // NOLINT(bugprone-suspicious-include)
