// Runs cases side by side under Google Benchmark and prints how they compare.
//
// A benchmark is named `<case>/<contender>`. Its repetitions are interleaved with those of the others in its case, so
// drift affects them alike, and its figure is the median. The contender `limit` only moves the same bytes.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common.hpp"

class ratio_reporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const std::string& name = run.run_name.function_name;
      const std::string group = name.substr(0, name.rfind('/'));
      if (group != group_) Finalize();
      group_ = group;
      const auto rate = run.counters.find("items_per_second");
      if (rate != run.counters.end()) rates_[name.substr(group.size() + 1)].push_back(rate->second.value / 1e9);
    }
  }

  /// Prints `case, contender, G elements/s, share of the limit, and how many times faster fp4 is`.
  void Finalize() override {
    for (const auto& entry : rates_) {
      const double rate = median(entry.first);
      std::printf("%-57s  %-17s %9.3f G/s", group_.c_str(), entry.first.c_str(), rate);
      if (entry.first != "limit" && rates_.contains("limit"))
        std::printf(" %6.1f%% of limit", 100 * rate / median("limit"));
      if (!entry.first.starts_with("fp4") && entry.first != "limit" && rates_.contains("fp4"))
        std::printf("  fp4 is %.2fx", median("fp4") / rate);
      std::printf("\n");
    }
    std::fflush(stdout);
    rates_.clear();
  }

 private:
  double median(const std::string& contender) {
    std::vector<double>& rates = rates_[contender];
    std::ranges::sort(rates);
    return rates[rates.size() / 2];
  }

  std::string group_;
  std::map<std::string, std::vector<double>> rates_;
};

using contenders = std::vector<std::pair<std::string, std::function<void(benchmark::State&)>>>;

inline void add_case(const std::string& name, const contenders& entries) {
  constexpr int repetitions = 3;
  for (int i = 0; i < repetitions; ++i) {
    for (const auto& [contender, body] : entries) {
      benchmark::RegisterBenchmark(std::string(name).append("/").append(contender).c_str(), body)
          ->MinTime(0.02)
          ->UseRealTime();
    }
  }
}

inline int run_cases(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  ratio_reporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  return 0;
}
