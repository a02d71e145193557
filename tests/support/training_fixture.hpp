#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <runhook/runhook.hpp>
#include <string_view>
#include <utility>

#include "support/assertions.hpp"
#include "support/fake_clock.hpp"
#include "support/files.hpp"
#include "support/log_recorder.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"

/// Gives each test a temporary directory, a log, a clock and a model, and runs sessions with them.
class TrainingFixture : public testing::Test {
 protected:
  /// Sets the fixture's log and clock, and `checkpoint_dir` and `variables` if they are empty.
  rh::TrainingOptions apply_defaults(rh::TrainingOptions options, const rh::Variables& variables) {
    if (options.checkpoint_dir.empty()) options.checkpoint_dir = run_directory;
    if (options.variables.empty()) options.variables = variables;
    options.log = log.make_sink();
    options.clock = &clock;
    return options;
  }

  rh::TrainingOptions apply_defaults(rh::TrainingOptions options) {
    return apply_defaults(std::move(options), model.get_variables());
  }

  /// Resets `model`, as a process restart would, and trains it in `run_directory`.
  rh::Outcome train(rh::TrainingOptions options) {
    model = ToyModel();
    return rh::MonitoredTrainingSession(model, apply_defaults(std::move(options))).train();
  }

  /// Like `train(options)`, with `step_fn` as the step functor.
  rh::Outcome train(const std::function<void(rh::Step&)>& step_fn, rh::TrainingOptions options) {
    model = ToyModel();
    return rh::MonitoredTrainingSession(step_fn, apply_defaults(std::move(options))).train();
  }

  /// Restores `model` without running a step, and returns the restored global step.
  std::int64_t restore_model(rh::TrainingOptions options = {}) {
    options.hooks.add(stop_at(0));
    return train(std::move(options)).global_step;
  }

  /// Runs a session with only `hooks` and no directory. Summaries are stored in `summaries`.
  rh::Outcome run_hooks(const std::function<void(rh::Step&)>& step_fn, rh::HookList hooks) {
    const auto get_sink = [this](std::string_view /*subdirectory*/) -> rh::SummarySink& {
      return summaries;
    };
    return rh::MonitoredSession(step_fn, {.variables = model.get_variables(),
                                          .hooks = std::move(hooks),
                                          .log = log.make_sink(),
                                          .clock = &clock,
                                          .summary_sink = get_sink})
        .train();
  }

  fs::path get_checkpoint_path(std::int64_t step) const {
    return run_directory / fmt::format("ckpt-{:08}.safetensors", step);
  }

  TemporaryDirectory temporary_directory;
  fs::path root = temporary_directory.get_path();
  fs::path run_directory = root / "run";
  LogRecorder log;
  FakeClock clock;
  ToyModel model;
  rh::MemorySummaries summaries;
};
