#pragma once

#include <cstdint>
#include <filesystem>
#include <runhook/runhook.hpp>
#include <vector>

// In runhook's inline namespace, so that each compile mode has its own definition.
namespace runhook::inline RUNHOOK_ABI::test {

/// See units.hpp.
inline bool train_and_verify(const std::filesystem::path& directory, std::int64_t first_step,
                             std::int64_t last_step) {
  std::vector<double> weights{0, 0};
  std::int64_t step_count = 0;
  Variables variables;
  variables.track("weights", weights);
  const auto step_fn = [&](Step& step) {
    weights[0] += 1;
    weights[1] += weights[0];
    ++step_count;
    step.report("loss", 1 / weights[1]);
  };
  const Outcome outcome =
      MonitoredTrainingSession(
          step_fn, {.checkpoint_dir = directory,
                    .variables = variables,
                    .hooks = {StopAtStepHook({.last_step = last_step}), NanTensorHook("loss")},
                    .save_checkpoint = every_steps(10)})
          .train();
  const auto n = static_cast<double>(last_step);
  return outcome.global_step == last_step && step_count == last_step - first_step &&
         weights == std::vector{n, n * (n + 1) / 2};
}

}  // namespace runhook::inline RUNHOOK_ABI::test
