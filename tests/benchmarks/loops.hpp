#pragma once

#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "harness.hpp"

// Short operations, which Google Benchmark repeats and times.

namespace bench {

struct IterationTimeReporter final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    seconds = runs.at(0).real_accumulated_time / static_cast<double>(runs.at(0).iterations);
  }
  double seconds = 0;
};

/// Each call of `body` counts as `units`. MPI ranks must make equally many calls, so they give an
/// `iteration_count`.
inline Workload repeat_work(const std::string& name, auto body, double units = 1,
                            int iteration_count = 0) {
  const auto measure_iteration = [=]() mutable {
    auto* loop = benchmark::RegisterBenchmark("loop", [&](benchmark::State& state) {
      for ([[maybe_unused]] auto iteration : state) body();
    });
    iteration_count > 0 ? loop->Iterations(iteration_count) : loop->MinTime(0.01);
    IterationTimeReporter reporter;
    benchmark::RunSpecifiedBenchmarks(&reporter);
    benchmark::ClearRegisteredBenchmarks();
    return reporter.seconds;
  };
  return {.name = name, .units = units, .run_and_measure = measure_iteration};
}

inline Workload make_clock_baseline() {
  return repeat_work("steady_clock::now()",
                     [] { benchmark::DoNotOptimize(std::chrono::steady_clock::now()); });
}

}  // namespace bench
