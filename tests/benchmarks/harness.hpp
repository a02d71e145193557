#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace bench {

using namespace std::chrono_literals;

inline double measure_seconds(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// One side of a comparison.
struct Workload {
  std::string name{};
  std::function<void()> run{};
  /// The time is divided by this.
  double units = 1;
  /// Runs before each trial, and is not timed.
  std::function<void()> prepare{};
  /// Replaces `run` for work that can time only a part of itself. Returns that time in seconds.
  std::function<double()> run_and_measure{};
};

class BenchmarkRunner {
 public:
  BenchmarkRunner(std::filesystem::path scratch, std::string filter)
      : scratch_directory(std::move(scratch)), filter_(std::move(filter)) {}

  bool is_selected(std::string_view name) const {
    return name.find(filter_) != std::string_view::npos;
  }

  /// Whether the filter may select a row "<anything>: <subject>".
  bool may_select(std::string_view subject) const {
    const std::size_t colon = filter_.find(": ");
    return colon == std::string::npos ? is_selected(subject)
                                      : subject.starts_with(filter_.substr(colon + 2));
  }

  /// Interleaves the workloads, and prints the best trial of each. `pause` precedes each
  /// trial, for disks that throttle.
  void compare(const Workload& subject, const Workload& baseline, double target = 0,
               std::chrono::milliseconds pause = 0ms) const {
    if (!is_selected(subject.name)) return;
    double subject_seconds = 1e30;
    double baseline_seconds = 1e30;
    for (int round = 0; round < trial_count; ++round) {
      baseline_seconds = std::min(baseline_seconds, run_trial(baseline, pause));
      subject_seconds = std::min(subject_seconds, run_trial(subject, pause));
    }
    const double ratio = subject_seconds / baseline_seconds;
    const std::string verdict =
        target > 0 ? fmt::format("  target {} {}", target, ratio <= target ? "met" : "MISSED") : "";
    fmt::print("{:<60} {:>9} = {:6.2f} x {:>9} {}{}\n", subject.name,
               format_duration(subject_seconds), ratio, format_duration(baseline_seconds),
               baseline.name, verdict);
    (void)std::fflush(stdout);
  }

  std::filesystem::path scratch_directory;
  int trial_count = 9;

 private:
  static double run_trial(const Workload& work, std::chrono::milliseconds pause) {
    if (work.prepare) work.prepare();
    std::this_thread::sleep_for(pause);
    return (work.run_and_measure ? work.run_and_measure() : measure_seconds(work.run)) / work.units;
  }

  static std::string format_duration(double time) {
    if (time < 1e-6) return fmt::format("{:.3g} ns", time * 1e9);
    return time < 1e-3 ? fmt::format("{:.3g} us", time * 1e6)
                       : fmt::format("{:.{}g} ms", time * 1e3, time < 10 ? 4 : 6);
  }

  std::string filter_;
};

/// The main function of a benchmark program. Usage: PROGRAM SCRATCH_DIRECTORY [FILTER]. It runs the
/// comparisons whose names contain FILTER.
inline int run_main(int argc, char** argv, void (*run_benchmarks)(const BenchmarkRunner&),
                    int trial_count = 9) {
  if (argc < 2) return 2;
  BenchmarkRunner runner(argv[1], argc > 2 ? argv[2] : "");
  runner.trial_count = trial_count;
  run_benchmarks(runner);
  return 0;
}

}  // namespace bench
