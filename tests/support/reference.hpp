// Outputs of other libraries: the sample in tests/data, and any larger set that FP4_REFERENCE_DATA names.
#pragma once

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

#include "support/backend.hpp"

namespace reference {

struct file {
  std::string type;
  index_t rows = 0;
  index_t cols = 0;
  std::string note;
  bytes content;

  template <class T>
  [[nodiscard]] std::vector<T> as() const {
    std::vector<T> values(content.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), content.data(), content.size());
    return values;
  }
};

/// The files of one case, by role.
using files = std::map<std::string, file>;

/// The cases, by `<input>.<recipe>`.
inline const std::map<std::string, files>& all() {
  static const auto cases = [] {
    std::map<std::string, files> result;
    const char* named = std::getenv("FP4_REFERENCE_DATA");
    for (const std::string folder : {FP4_TEST_DATA, named != nullptr ? named : ""}) {
      std::ifstream manifest(folder + "/manifest.tsv");
      std::string name, path, role, ignored;  // NOLINT(readability-isolate-declaration)
      char times = 0;
      std::getline(manifest, ignored);
      for (file f;
           manifest >> name >> path >> f.type >> f.rows >> times >> f.cols >> role >> ignored >> ignored >> f.note;) {
        std::ifstream data(std::string(folder).append("/").append(path), std::ios::binary);
        f.content.assign(std::istreambuf_iterator<char>(data), {});
        result[name][role] = f;
      }
    }
    return result;
  }();
  return cases;
}

/// Calls `test(input_name, source_files, own_files)` for every input that a recipe was run on. There must be one.
template <class Test>
void for_each_case(const std::string& recipe, Test test) {
  int count = 0;
  for (const auto& [name, own] : all()) {
    const std::size_t dot = name.find('.');
    if (name.substr(dot + 1) != recipe) continue;
    SCOPED_TRACE(name);
    test(name.substr(0, dot), all().at(name.substr(0, dot) + ".source"), own);
    ++count;
  }
  EXPECT_GT(count, 0) << "no reference data for " << recipe;
}

}  // namespace reference
