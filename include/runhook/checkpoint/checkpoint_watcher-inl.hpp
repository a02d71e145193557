#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/checkpoint_watcher.hpp"
#include "runhook/checkpoint/saver.hpp"
#include "runhook/os/console.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CheckpointWatcher::CheckpointWatcher(std::filesystem::path directory,
                                                    WatchOptions options)
    : directory_(std::move(directory)), options_(std::move(options)) {}

RUNHOOK_INLINE std::optional<std::int64_t> CheckpointWatcher::restore_next(
    const Variables& variables) {
  Clock& clock = options_.clock != nullptr ? *options_.clock : system_clock();
  const TimePoint start_time = clock.now();
  while (true) {
    if (const auto step = try_restore_next(variables)) return options_.after = step;
    const Duration remaining = options_.timeout - (clock.now() - start_time);
    if (remaining <= Duration::zero()) return std::nullopt;
    clock.sleep_for(std::min(remaining, options_.poll));
  }
}

RUNHOOK_INLINE std::optional<std::int64_t> CheckpointWatcher::try_restore_next(
    const Variables& variables) {
  const CheckpointStore store(directory_, options_.storage);
  const auto list_new_steps = [&] {
    std::vector<std::int64_t> steps = store.list_steps();
    std::erase_if(steps, [&](std::int64_t step) { return step <= options_.after; });
    if (!options_.newest_only) std::reverse(steps.begin(), steps.end());
    return steps;
  };
  const CheckpointSearchResult result = find_valid_checkpoint(
      list_new_steps,
      [&](std::int64_t step) { Saver(variables, options_.storage).restore(store.get_path(step)); });
  // A damaged step is tried again, since it may still be being written or may be replaced.
  for (std::size_t i = 0; i < result.damaged_steps.size(); ++i) {
    if (result.damaged_steps[i] <= last_warned_step_) continue;
    detail::Console(options_.log).write_warning(result.damage_messages[i]);
    last_warned_step_ = result.damaged_steps[i];
  }
  return result.valid_step;
}

}  // namespace runhook::inline RUNHOOK_ABI
