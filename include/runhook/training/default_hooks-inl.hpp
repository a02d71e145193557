#pragma once

#include <memory>
#include <utility>

#include "runhook/hooks/step_counter_hook.hpp"
#include "runhook/hooks/summary_saver_hook.hpp"
#include "runhook/training/default_hooks.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

template <class Hook>
bool has_hook(const TrainingOptions& options) {
  return options.hooks.find<Hook>() != nullptr || options.chief_only_hooks.find<Hook>() != nullptr;
}

inline bool has_saver(const TrainingOptions& options) {
  for (const HookList* list : {&options.hooks, &options.chief_only_hooks}) {
    for (const SessionRunHook* hook : *list) {
      if (hook->place() == Place::saver) return true;
    }
  }
  return false;
}

inline void add_default_saver(TrainingOptions& options) {
  const bool is_disabled = options.save_checkpoint && options.save_checkpoint->is_never();
  const bool is_required = (options.save_checkpoint && !is_disabled) || options.keep_best ||
                           options.keep_every != 0 || !options.listeners.empty() ||
                           options.async_save || options.snapshot_on_device;
  if (has_saver(options)) {
    if (!is_required && !options.max_to_keep) return;
    throw ConfigError(
        "the hooks include a checkpoint saver, so save_checkpoint, max_to_keep, keep_best, "
        "keep_every, listeners and async_save would have no effect: give them to that saver");
  }
  if (is_disabled && is_required)
    throw ConfigError(
        "save_checkpoint is never(), so keep_best, keep_every, listeners and async_save would have "
        "no effect");
  if (is_disabled || (options.checkpoint_dir.empty() && !is_required)) return;
  CheckpointSaverOptions saver{.keep_best = std::move(options.keep_best),
                               .keep_every = options.keep_every,
                               .listeners = std::move(options.listeners),
                               .async_save = options.async_save,
                               .snapshot_on_device = options.snapshot_on_device};
  if (options.save_checkpoint) saver.when = std::move(*options.save_checkpoint);
  if (options.max_to_keep) saver.max_to_keep = *options.max_to_keep;
  options.hooks.add(std::make_unique<CheckpointSaverHook>(std::move(saver)));
}

RUNHOOK_INLINE TrainingOptions& add_default_hooks(TrainingOptions& options) {
  add_default_saver(options);
  const bool has_summaries =
      !options.checkpoint_dir.empty() || !options.summary_dir.empty() || options.summary_sink;
  if (!has_summaries || options.save_summaries.is_never()) return options;
  if (!has_hook<SummarySaverHook>(options))
    options.hooks.add(SummarySaverHook({.when = options.save_summaries}));
  if (!has_hook<StepCounterHook>(options))
    options.hooks.add(StepCounterHook({.when = options.save_summaries}));
  return options;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
