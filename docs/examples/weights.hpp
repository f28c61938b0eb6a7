// The input of the demo and the examples.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

inline std::vector<float> generated_weights(std::size_t count) {
  std::vector<float> weights(count);
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  for (float& weight : weights) weight = normal(random);
  return weights;
}

/// A file of raw little-endian float32 values. It exits with a message if the file is anything else.
inline std::vector<float> read_weights(const std::filesystem::path& path) {
  const auto fail = [&](const std::string& cause) {
    std::fprintf(stderr, "%s: %s\n", path.string().c_str(), cause.c_str());
    std::exit(1);
  };
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail(error.message());
  if (path.extension() == ".npy" || path.extension() == ".safetensors" || path.extension() == ".gguf")
    fail("it has a header; save the bare values, as NumPy's tofile does");
  if (size == 0 || size % sizeof(float) != 0)
    fail("it has " + std::to_string(size) + " bytes, but raw float32 data has a multiple of 4, above 0");
  std::vector<float> weights(size / sizeof(float));
  if (!std::ifstream(path, std::ios::binary)
           .read(reinterpret_cast<char*>(weights.data()), static_cast<std::streamsize>(size)))
    fail("it cannot be read");
  return weights;
}
