// Times launches with CUDA events, side by side, and prints each case as a row of a Markdown table.
//
// Google Benchmark is not used: a graph of launches is timed on the device, and the program must run where that library
// is not installed.
#pragma once

#include <algorithm>
#include <fp4/core.hpp>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common.hpp"

inline void must(cudaError_t code) {
  must(code == cudaSuccess ? fp4::status{} : fp4::status::failure(cudaGetErrorString(code)));
}

/// Each launches one call, on the data from an element on. `limit` only moves as many bytes, names that start with
/// `fp4` are ours, and the others are peers.
using contenders = std::vector<std::pair<std::string, std::function<void(fp4::index_t)>>>;

/// A graph of calls, which leaves out the host's part of a launch.
class replay {
 public:
  replay(cudaStream_t stream, const std::function<void()>& calls) : stream_(stream) {
    cudaGraph_t graph = nullptr;
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    calls();
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&graph_, graph));
    must(cudaGraphDestroy(graph));
    must(cudaEventCreate(&start_));
    must(cudaEventCreate(&stop_));
  }
  replay(const replay&) = delete;
  replay& operator=(const replay&) = delete;
  ~replay() {
    cudaEventDestroy(start_);
    cudaEventDestroy(stop_);
    cudaGraphExecDestroy(graph_);
  }

  [[nodiscard]] double seconds() const {
    float milliseconds = 0;
    must(cudaEventRecord(start_, stream_));
    must(cudaGraphLaunch(graph_, stream_));
    must(cudaEventRecord(stop_, stream_));
    must(cudaEventSynchronize(stop_));
    must(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds / 1e3;
  }

 private:
  cudaStream_t stream_;
  cudaGraphExec_t graph_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

inline void print_header() {
  std::puts("| Case | G elements/s | Of the limit | Lead over the best peer | Other forms, of the limit |");
  std::puts("|---|--:|--:|---|---|");
}

/// Times `calls` calls of each contender, on `slots` parts of the buffers that lie `spacing` elements apart. The
/// contenders take turns for `rounds`, so that drift affects them alike, and each one's figure is its median.
struct schedule {
  cudaStream_t stream;
  fp4::index_t calls;
  fp4::index_t slots;
  fp4::index_t spacing;
  std::size_t rounds;
};

inline void print_case(const std::string& name, shape size, const contenders& entries, const schedule& plan) {
  std::map<std::string, replay> graphs;
  for (const auto& [contender, call] : entries) {
    call(0);  // loads its kernels
    graphs.try_emplace(contender, plan.stream, [&] {
      for (fp4::index_t i = 0; i < plan.calls; ++i) call(i % plan.slots * plan.spacing);
    });
  }
  std::map<std::string, std::vector<double>> times;
  for (std::size_t round = 0; round < plan.rounds; ++round) {
    for (const auto& [contender, graph] : graphs) times[contender].push_back(graph.seconds());
  }
  for (auto& entry : times) std::ranges::sort(entry.second);
  const auto median = [&](const std::string& contender) { return times.at(contender)[plan.rounds / 2]; };
  const auto share = [&](const std::string& contender) { return 100 * median("limit") / median(contender); };

  std::string best_peer;
  for (const auto& [contender, call] : entries) {
    const bool is_peer = !contender.starts_with("fp4") && contender != "limit";
    if (is_peer && (best_peer.empty() || median(contender) < median(best_peer))) best_peer = contender;
  }
  std::printf("| %s, %s | %.4g | %.0f%% | ", name.c_str(), size.name().c_str(),
              static_cast<double>(plan.calls * size.size()) / median("fp4") / 1e9, share("fp4"));
  if (!best_peer.empty()) std::printf("%.2fx %s", median(best_peer) / median("fp4"), best_peer.c_str());
  const char* separator = " | ";
  for (const auto& [contender, call] : entries) {
    if (contender.starts_with("fp4 "))
      std::printf("%s%s %.0f%%", std::exchange(separator, ", "), &contender[4], share(contender));
  }
  std::puts(separator[0] == ',' ? " |" : " | |");
  std::fflush(stdout);
}
