#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <runhook/runhook.hpp>
#include <utility>

namespace rh = runhook;

struct ModelSpec {
  rh::Variables variables{};
  /// Takes one step and returns its loss.
  std::function<double(rh::Step&)> train_step{};
  rh::HookList hooks{};
  rh::HookList chief_only_hooks{};
};

struct TrainConfig {
  std::filesystem::path directory{};
  std::int64_t max_steps = 0;
  rh::HookList hooks{};
  std::int64_t max_to_keep = 5;
  bool is_chief = true;
  rh::LogSink log{};
};

/// Returns the last loss, or nothing if there was no step left to take.
inline std::optional<double> train(ModelSpec model, TrainConfig config) {
  rh::HookList hooks{rh::StopAtStepHook({.last_step = config.max_steps}), rh::NanTensorHook("loss"),
                     rh::LoggingTensorHook("loss", rh::every_steps(100))};
  hooks.append(std::move(config.hooks));
  hooks.append(std::move(model.hooks));
  if (hooks.find<rh::CheckpointSaverHook>() == nullptr &&
      model.chief_only_hooks.find<rh::CheckpointSaverHook>() == nullptr) {
    hooks.add(rh::CheckpointSaverHook({.max_to_keep = config.max_to_keep}));
  }

  std::optional<double> last_loss;
  const auto step_fn = [&](rh::Step& step) {
    step.accumulate("loss", last_loss.emplace(model.train_step(step)));
  };
  rh::MonitoredTrainingSession session(step_fn,
                                       {.checkpoint_dir = config.directory,
                                        .variables = model.variables,
                                        .hooks = std::move(hooks),
                                        .is_chief = config.is_chief,
                                        .chief_only_hooks = std::move(model.chief_only_hooks),
                                        .log = config.log});
  session.train();
  return last_loss;
}
