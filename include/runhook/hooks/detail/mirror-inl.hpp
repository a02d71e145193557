#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/checkpoint/best_record.hpp"
#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/checkpoint/listing.hpp"
#include "runhook/checkpoint/replicator.hpp"
#include "runhook/core/path.hpp"
#include "runhook/hooks/detail/mirror.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline bool contains_step(const std::vector<std::int64_t>& sorted_steps, std::int64_t step) {
  return std::binary_search(sorted_steps.begin(), sorted_steps.end(), step);
}

RUNHOOK_INLINE Mirror::Mirror(const Path& directory, const Storage& storage)
    : store_(directory, storage) {}

RUNHOOK_INLINE Mirror::Mirror(const std::shared_ptr<ObjectStore>& object_store)
    : objects_(std::make_unique<ObjectFileSystem>(object_store)),
      store_(objects_->get_root(), {.file_system = objects_.get()}),
      has_verified_permissions_(true) {}  // The claim does that in fewer requests.

RUNHOOK_INLINE RunComparison Mirror::compare_directories(const CopyContext& context) {
  RunComparison comparison = compare_with_mirror(context, store_);
  if (has_been_in_use_ && !comparison.mirror.is_in_use)
    throw IoError(format_message("the mirror {} has disappeared. Is it still mounted?",
                                 format_path(store_.get_directory())));
  has_been_in_use_ = comparison.mirror.is_in_use;
  return comparison;
}

RUNHOOK_INLINE void Mirror::connect_to_directory(const CopyContext& context,
                                                 const DirectoryState& state) {
  const StorageClient& storage = store_.get_client();
  const Path& directory = store_.get_directory();
  if (store_.is_locked()) return;
  if (!state.is_in_use) {
    storage.create_directories(directory);
    context.write_log(LogLevel::info,
                      format_message("created the mirror {}", format_path(directory)));
    const auto device = storage.get_storage().file_system->get_device_id(directory);
    if (device && device == context.store->get_client().get_storage().file_system->get_device_id(
                                context.store->get_directory()))
      context.warn(
          "the new mirror {} is on the same device as checkpoint_dir, and would be lost with it. "
          "Is its volume mounted?",
          format_path(directory));
  }
  store_.lock_directory([&](std::string_view text) { context.warn("in the mirror: {}", text); });
  if (!has_verified_permissions_) storage.verify_permissions(directory);
  has_verified_permissions_ = true;
}

// Fetching.

RUNHOOK_INLINE void Mirror::fetch_checkpoints(SessionRunContext& context) {
  log_copier_.reset();
  std::optional<RunComparison> comparison;
  for (const int delay_seconds : {0, 1, 4, -1}) {
    try {
      comparison = compare_directories(make_copy_context(context));
      if (objects_) {
        // First, since the earlier job may otherwise rotate away what is being fetched.
        connect_to_directory(make_copy_context(context), comparison->mirror);
        comparison = compare_directories(make_copy_context(context));
      }
      fetch_from_mirror(context, *comparison);
      break;
    } catch (const IoError& error) {
      if (delay_seconds >= 0 && !objects_) {  // An object store has its own retries.
        context.clock().sleep_for(std::chrono::seconds(delay_seconds));
        continue;
      }
      // Training from step 0, or from a step that is known to be outdated, would repeat saved work.
      context.fail_without_checkpoint(std::current_exception());
      const std::vector<std::int64_t> local_steps = context.checkpoint_store().list_steps();
      if (comparison || is_listed_after(local_steps.empty() ? -1 : local_steps.back())) throw;
      return context.warn("the mirror cannot be read: {}", error.what());
    }
  }
  try {
    connect_to_directory(make_copy_context(context), comparison->mirror);
    if (!damaged_steps_.empty()) store_.prepare_for_writing();
    for (; !damaged_steps_.empty(); damaged_steps_.pop_back())
      quarantine_copy(damaged_steps_.back());
  } catch (const IoError& error) {
    store_.unlock_directory();
    // Any other failure may be an outage, which the first copy reports.
    if (error.code() == std::errc::permission_denied ||
        error.code() == std::errc::operation_not_permitted)
      throw;
  }
}

/// Whether the mirror can at least be listed, and has a later step.
RUNHOOK_INLINE bool Mirror::is_listed_after(std::int64_t step) const {
  if (objects_ && !objects_->get_objects().is_listed()) return false;
  try {
    const std::vector<std::int64_t> steps = store_.list_steps();
    return !steps.empty() && steps.back() > step;
  } catch (const IoError&) {
    return false;
  }
}

RUNHOOK_INLINE void Mirror::fetch_from_mirror(SessionRunContext& context,
                                              const RunComparison& comparison) {
  CheckpointStore& local = context.checkpoint_store();
  const std::vector<std::int64_t> local_steps =
      comparison.local.list_usable_steps(comparison.history);
  const std::vector<std::int64_t> mirror_steps =
      comparison.mirror.list_usable_steps(comparison.history);
  std::vector<std::int64_t> steps;
  std::set_union(local_steps.begin(), local_steps.end(), mirror_steps.begin(), mirror_steps.end(),
                 std::back_inserter(steps));
  if (comparison.mirror.steps.empty()) return;
  const CheckpointError no_checkpoint_error(format_message(
      "no checkpoint in the mirror {} is valid", format_path(store_.get_directory())));
  if (steps.empty()) throw CheckpointError(no_checkpoint_error);
  adopt_history(context, comparison, local_steps.size());

  LogCopier log_copier(store_.get_client(), store_.get_directory(), local.get_client(),
                       context.summary_dir());
  const auto restore_logs = [&] {
    if (!is_same_directory(context.summary_dir(), store_.get_directory()))
      log_copier.restore_logs();
  };
  const auto fetch_best_step = [&](std::int64_t step, const CheckpointStore& store) {
    const std::optional<std::int64_t> best_step = read_best_step(store, step);
    if (best_step && *best_step < step && contains_step(mirror_steps, *best_step))
      fetch_older_step(context, *best_step);
  };
  const auto fetch_step = [&](std::int64_t step) {
    const bool is_mirrored = contains_step(mirror_steps, step);
    try {
      if (contains_step(local_steps, step)) {
        verify_checkpoint(local.get_path(step), context.storage());
        fetch_best_step(step, local);
        if (!is_mirrored) return;
        if (!log_copier.has_events_of_checkpoint(local.open_step(step).metadata())) restore_logs();
        return copy_labels(store_, local, step);
      }
    } catch (const DamagedCheckpointError& error) {
      if (!is_mirrored) throw;
      context.warn("{}; trying the mirror", error.what());
    }
    try {
      // The step itself is copied last, so that an interrupted fetch is repeated.
      const bool has_events =
          log_copier.has_events_of_checkpoint(store_.open_step(step).metadata());
      if (!has_events || local_steps.empty() || step > local_steps.back()) restore_logs();
      fetch_best_step(step, store_);
      copy_checkpoint(store_, local, step);
      context.log("fetched step {} from the mirror {}", step, format_path(store_.get_directory()));
    } catch (const DamagedCheckpointError& error) {
      context.warn("in the mirror: {}", error.what());
      damaged_steps_.push_back(step);
      throw;
    }
  };
  damaged_steps_.clear();
  const std::optional<std::int64_t> valid_step =
      find_valid_checkpoint([&] { return steps; }, fetch_step).valid_step;
  if (!valid_step && !store_.may_be_interrupted_first_save(mirror_steps)) {
    context.fail_without_checkpoint(std::make_exception_ptr(no_checkpoint_error));
    damaged_steps_.clear();  // They must still be there at the next attempt.
  }
  const std::optional<std::int64_t> requested_step = context.resume_from();
  if (requested_step && requested_step < valid_step && contains_step(steps, *requested_step) &&
      fetch_older_step(context, *requested_step))
    fetch_best_step(*requested_step, local);
}

/// Gives the session's directory what the mirror knows of the run. Its first `usable_count` steps
/// stay.
RUNHOOK_INLINE void Mirror::adopt_history(SessionRunContext& context,
                                          const RunComparison& comparison,
                                          std::size_t usable_count) const {
  if (comparison.history.run_id == comparison.local.history.run_id &&
      !comparison.is_mirror_history_longer())
    return;
  CheckpointStore& local = context.checkpoint_store();
  const std::vector<std::int64_t>& steps = comparison.local.steps;
  local.prepare_for_writing();
  // First, since steps that the history abandons are an error at the next start if the mirror is
  // then unreachable.
  if (usable_count < steps.size()) {
    context.warn(
        "the run has gone back in the mirror {}, so the local checkpoints from step {} on are "
        "abandoned",
        format_path(store_.get_directory()), steps[usable_count]);
    local.quarantine_steps(steps[usable_count], steps.back(), "abandoned");
  }
  local.write_history(comparison.history);
}

/// Returns whether the session's directory then has a valid copy. It may not need one, so damage is
/// only a warning.
RUNHOOK_INLINE bool Mirror::fetch_older_step(SessionRunContext& context, std::int64_t step) {
  CheckpointStore& local = context.checkpoint_store();
  try {
    if (local.get_client().has_file(local.get_path(step))) {
      verify_checkpoint(local.get_path(step), context.storage());
      return true;
    }
  } catch (const DamagedCheckpointError& error) {
    context.warn("{}; trying the mirror", error.what());
  }
  try {
    if (!store_.get_client().has_file(store_.get_path(step))) return false;
    copy_checkpoint(store_, local, step);
    return true;
  } catch (const DamagedCheckpointError& error) {
    context.warn("in the mirror: {}", error.what());
    return false;
  }
}

// Copying.

RUNHOOK_INLINE void Mirror::copy_checkpoints(const CopyContext& context) {
  const std::int64_t step = context.step;
  if (objects_) objects_->get_objects().finish_start();
  try {
    Metadata metadata = context.store->open_step(step).metadata();
    if (has_last_copy()) {
      if (!context.is_newest && step < last_copied_step_) return (void)copy_step(context, step);
      if (!is_same_directory(context.summary_dir, store_.get_directory()))
        log_copier_->copy_logs_of_checkpoint(metadata);
      copy_step(context, step);
      rotate_copies(context);
    } else {
      if (log_copier_) store_.unlock_directory();  // Another directory has taken its path.
      synchronize_mirror(context);
    }
    last_copied_step_ = step;
    last_copied_metadata_.swap(metadata);
  } catch (...) {
    log_copier_.reset();
    if (objects_) objects_->get_objects().discard_cache();
    store_.unlock_directory();  // The mirror may have been remounted by the next attempt.
    throw;
  }
}

RUNHOOK_INLINE void Mirror::copy_final_state(SessionRunContext& context) {
  if (!has_last_copy()) return;
  copy_labels(context.checkpoint_store(), store_, last_copied_step_);
  if (!is_same_directory(context.summary_dir(), store_.get_directory())) log_copier_->copy_logs();
  if (objects_ && !is_interruption(context.stop_reason().value_or(StopReason::requested)))
    objects_->get_objects().join_tails();
}

RUNHOOK_INLINE void Mirror::undo_claim() {
  if (objects_) objects_->get_objects().undo_claim();
}

/// One read shows that the path still leads to the directory that was last updated.
RUNHOOK_INLINE bool Mirror::has_last_copy() const {
  if (!log_copier_) return false;
  try {
    return store_.open_step(last_copied_step_).metadata() == last_copied_metadata_;
  } catch (const Error&) {
    return false;
  }
}

RUNHOOK_INLINE void Mirror::synchronize_mirror(const CopyContext& context) {
  const CheckpointStore& local = *context.store;
  const RunComparison comparison = compare_directories(context);
  const std::int64_t saved_step = context.step;
  const std::int64_t last_usable_step = comparison.mirror.get_last_usable_step(comparison.history);
  std::vector<std::int64_t> kept_steps;
  std::vector<std::int64_t> obsolete_steps;
  for (const std::int64_t step : comparison.mirror.steps) {
    const bool is_damaged =
        step > comparison.mirror.newest_step ||
        std::find(damaged_steps_.begin(), damaged_steps_.end(), step) != damaged_steps_.end();
    (step > last_usable_step || is_damaged ? obsolete_steps : kept_steps).push_back(step);
  }
  if (comparison.is_mirror_history_longer() ||
      (!kept_steps.empty() && kept_steps.back() > saved_step)) {
    throw IoError(
        format_message("the mirror {} is ahead of step {}, so it is left unchanged. A restart "
                       "would resume from it",
                       format_path(store_.get_directory()), saved_step));
  }

  history_ = comparison.history;
  connect_to_directory(context, comparison.mirror);
  store_.prepare_for_writing();
  store_.write_history(history_);
  has_been_in_use_ = true;
  for (const std::int64_t step : obsolete_steps) quarantine_copy(step);
  damaged_steps_.clear();

  // Rotating before and after each copy lets a nearly full mirror recover from an outage.
  best_step_ = get_best_step(comparison.mirror.newest_metadata);
  rotate_copies(context);
  log_copier_.emplace(local.get_client(), context.summary_dir, store_.get_client(),
                      store_.get_directory());
  if (!is_same_directory(context.summary_dir, store_.get_directory())) log_copier_->copy_logs();
  bool are_older_copies_equal = false;
  for (auto step = comparison.local.steps.rbegin(); step != comparison.local.steps.rend(); ++step) {
    if (*step > saved_step || (are_older_copies_equal && contains_step(kept_steps, *step)))
      continue;
    try {
      are_older_copies_equal = copy_step(context, *step) || are_older_copies_equal;
    } catch (const DamagedCheckpointError& error) {
      if (*step == saved_step) throw;
      context.warn("an older checkpoint is omitted from the mirror: {}", error.what());
    } catch (const IoError&) {
      // In the background, rotation may have removed an older step meanwhile.
      if (*step == saved_step || local.get_client().has_file(local.get_path(*step))) throw;
    }
    rotate_copies(context);
  }
  store_.check_free_space(context.retention,
                          [&](std::string_view text) { context.warn("{}", text); });
}

RUNHOOK_INLINE bool Mirror::copy_step(const CopyContext& context, std::int64_t step) {
  const CheckpointStore& local = *context.store;
  if (store_.get_client().has_file(store_.get_path(step))) {
    if (has_checkpoint_copy(local, store_, step)) {
      copy_labels(local, store_, step);
      return true;
    }
    // A damaged file must not replace a valid one.
    verify_checkpoint(local.get_path(step), local.get_client().get_storage());
    quarantine_copy(step);
  }
  copy_checkpoint(local, store_, step);
  return false;
}

/// The previous best checkpoint stays until the mirror has the current one.
RUNHOOK_INLINE void Mirror::rotate_copies(const CopyContext& context) {
  Retention retention = context.retention;
  if (retention.best_step != best_step_ &&
      (!retention.best_step || store_.get_client().has_file(store_.get_path(*retention.best_step))))
    best_step_ = retention.best_step;
  retention.best_step = best_step_;
  store_.apply_retention(retention, [&](std::int64_t step) {
    try {
      return is_copy_of_this_run(step);
    } catch (const CheckpointError&) {
      return false;
    }
  });
}

RUNHOOK_INLINE void Mirror::quarantine_copy(std::int64_t step) {
  bool is_damaged =
      std::find(damaged_steps_.begin(), damaged_steps_.end(), step) != damaged_steps_.end();
  try {
    if (!is_damaged && !is_copy_of_this_run(step))
      throw ConfigError(
          format_message("{} belongs to another run", format_path(store_.get_path(step))));
  } catch (const DamagedCheckpointError&) {
    is_damaged = true;
  }
  store_.quarantine_steps(step, step, is_damaged ? "damaged" : "abandoned");
}

RUNHOOK_INLINE bool Mirror::is_copy_of_this_run(std::int64_t step) const {
  const CheckpointReader copy = store_.open_step(step);
  const std::string run_id = get_history(copy.metadata()).run_id;
  return copy.step() == step &&
         (run_id.empty() ? history_.predates_run_ids() : run_id == history_.run_id);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
