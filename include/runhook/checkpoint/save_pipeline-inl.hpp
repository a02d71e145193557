#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/checkpoint/save_pipeline.hpp"
#include "runhook/core/text.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A line for each tensor and each container, which equal replicas share.
inline std::string describe_replica(const Snapshot& snapshot) {
  std::string lines;
  for (const TensorEntry& entry : snapshot.get_entries())
    lines += format_message("{} {}\n", entry.crc32c, quote_json(entry.name));
  Metadata sizes;
  snapshot.write_sizes(sizes);
  for_each_with_prefix(sizes, size_key_prefix, [&](std::string_view name, std::string_view size) {
    lines += format_message("{} {}\n", take_field(size, ' '), quote_json(name));
  });
  return lines;
}

RUNHOOK_INLINE SavePipeline::SavePipeline(CheckpointStore& store, ProcessGroup& ranks,
                                          LogSink write_log)
    : store_(&store),
      ranks_(&ranks),
      write_log_(std::move(write_log)),
      executor_(store.get_client().get_storage().executor),
      copies_(store.get_directory(), store.get_client().get_storage(),
              executor_ != nullptr ? *executor_ : copy_thread_) {
  if (executor_ == nullptr) executor_ = &write_thread_;
}

RUNHOOK_INLINE SavePipeline::~SavePipeline() {
  wait_for_worker();
  copies_.wait_for_copies(true);
}

RUNHOOK_INLINE SavePipeline::Status SavePipeline::get_status() const {
  if (!save_) return idle;
  return save_->is_running ? running : save_->error ? failed : idle;
}

RUNHOOK_INLINE void SavePipeline::start_save(Request request) {
  auto save = std::make_unique<PendingSave>();
  save->is_chief = store_->is_locked();
  save->replicated.emplace(std::move(request.items.replicated)).throw_unless_restorable();
  if (request.has_rank_files) {
    save->per_rank.emplace(std::move(request.items.per_rank)).throw_unless_restorable();
    set_integer(request.metadata, rank_count_key, ranks_->get_rank_count());
    set_integer(request.metadata, save_id_key,
                ranks_->reduce_maximum(static_cast<std::int64_t>(os::generate_random_bits() >> 1)));
  }
  save->request = std::move(request);
  save->uses_worker = save->request.async_options && copy_snapshots(*save);
  save->is_commit_started = !ranks_->is_distributed();
  save_ = std::move(save);
  ranks_->set_pending_save(true);
  run_task(&SavePipeline::write_save);
}

RUNHOOK_INLINE void SavePipeline::advance_save(Status agreed_status) {
  if (agreed_status == running) return;
  collect_result();
  if (agreed_status == failed) ranks_->wait_at_barrier();  // It receives the other rank's error.
  if (save_ && !save_->is_commit_started) start_commit();
}

RUNHOOK_INLINE void SavePipeline::discard_unshared_save() {
  if (!save_ || save_->is_commit_started || ranks_->is_pending_save_shared()) return;
  wait_for_worker();
  take_save();
}

RUNHOOK_INLINE void SavePipeline::commit_pending_save() {
  if (!save_ || save_->is_commit_started) return;
  collect_result();
  start_commit();
}

RUNHOOK_INLINE std::optional<std::int64_t> SavePipeline::finish_save(bool is_collective) {
  if (!save_) return std::nullopt;
  if (is_collective) commit_pending_save();
  collect_result();
  const std::unique_ptr<PendingSave> save = take_save();
  if (is_collective) ranks_->wait_at_barrier();
  return save->is_commit_started ? std::optional(save->request.step) : std::nullopt;
}

RUNHOOK_INLINE void SavePipeline::wait_for_worker() {
  wait_for_task(*executor_, [this] { return save_ && save_->is_running; });
}

RUNHOOK_INLINE void SavePipeline::wait_for_copies(bool cancels_waiting_steps) {
  wait_for_worker();
  copies_.wait_for_copies(cancels_waiting_steps);
  copies_.take_messages(write_log_);
  try {
    if (const auto retention = std::exchange(deferred_retention_, std::nullopt))
      store_->apply_retention(*retention);
  } catch (const IoError& error) {
    write_log_(LogLevel::warning, error.what());
  }
}

RUNHOOK_INLINE bool SavePipeline::copy_snapshots(PendingSave& save) {
  auto* memory = memories_.data();
  for (std::optional<Snapshot>* snapshot : {&save.replicated, &save.per_rank}) {
    if (!*snapshot) continue;
    std::optional<Snapshot> copy =
        memory++->copy_snapshot(**snapshot, save.request.async_options->snapshot_on_device,
                                store_->get_client().get_storage().thread_count);
    if (!copy) {
      write_log_(LogLevel::warning,
                 "there is not enough memory for the snapshot of async_save, so training waits for "
                 "the save");
      return false;
    }
    snapshot->swap(copy);
  }
  return true;
}

RUNHOOK_INLINE void SavePipeline::run_task(void (SavePipeline::*task)(PendingSave&)) {
  const auto run = [this, task, &save = *save_] {
    const TimePoint start_time = system_clock().now();
    try {
      (this->*task)(save);
    } catch (const NonFiniteError& error) {
      save.error = std::make_exception_ptr(
          NonFiniteError(format_message("step {}: {}", save.request.step, error.what())));
    } catch (...) {
      save.error = std::current_exception();
    }
    if (save.error) save.main_file.reset();
    if (save.uses_worker) save.duration += system_clock().now() - start_time;
    save.is_running = false;
  };
  if (!save_->uses_worker) return run();
  save_->is_running = true;
  submit_or_run(*executor_, run);
}

RUNHOOK_INLINE void SavePipeline::collect_result() {
  copies_.take_messages(write_log_);
  if (!save_) return;
  wait_for_worker();
  longest_write_ = std::max(longest_write_, save_->duration);
  for (const std::string& warning : std::exchange(save_->warnings, {}))
    write_log_(LogLevel::warning, warning);
  if (save_->error) std::rethrow_exception(take_save()->error);
  copies_.throw_if_taken_over();
}

RUNHOOK_INLINE void SavePipeline::start_commit() {
  try {
    verify_replicas(save_->replica_description);
    ranks_->wait_at_barrier();
  } catch (...) {
    take_save();
    throw;
  }
  save_->is_commit_started = true;
  if (save_->is_chief) run_task(&SavePipeline::commit_save);
}

RUNHOOK_INLINE std::unique_ptr<SavePipeline::PendingSave> SavePipeline::take_save() {
  ranks_->set_pending_save(false);
  return std::move(save_);
}

RUNHOOK_INLINE void SavePipeline::verify_replicas(const std::string& description) {
  std::array<std::string, 2> descriptions{description, description};
  ranks_->broadcast_from_chief(descriptions[1]);
  if (descriptions[0] == descriptions[1]) return;
  std::array<StringSet, 2> lines;
  for (std::size_t i = 0; i < 2; ++i) {
    for (std::string_view text = descriptions[i]; !text.empty();)
      lines[i].emplace(take_field(text, '\n'));
  }
  for (std::size_t i = 0; i < 2; ++i) {
    for (const std::string& line : lines[i]) {
      const std::string_view name = std::string_view(line).substr(line.find(' ') + 1);
      // The chief may have more hooks.
      if (lines[1 - i].contains(line) || (i == 1 && is_hook_state(name.substr(1)))) continue;
      throw CheckpointError(
          format_message("{} differs between rank {} and the chief. Keep it equal, or track it "
                         "with {{.per_rank = true}}",
                         name, ranks_->get_rank()));
    }
  }
}

RUNHOOK_INLINE void SavePipeline::write_save(PendingSave& save) {
  const std::int64_t step = save.request.step;
  const int thread_count = store_->get_client().get_storage().thread_count;
  if (save.is_chief) {
    save.main_file = store_->create_file(step);
    write_checkpoint(*save.replicated, save.request.metadata, NonFinitePolicy::reject,
                     *save.main_file, thread_count);
  } else {
    compute_checksums(*save.replicated, NonFinitePolicy::reject, thread_count);
  }
  if (save.per_rank) {
    Metadata metadata;
    set_integer(metadata, step_key, step);
    set_text(metadata, save_id_key, format_rank_save_id(save.request.metadata, ranks_->get_rank()));
    const std::unique_ptr<AtomicFileWriter> file = store_->create_file(step, ranks_->get_rank());
    write_checkpoint(*save.per_rank, metadata, NonFinitePolicy::reject, *file, thread_count);
    file->publish_file();
  }
  if (save.is_commit_started) return commit_save(save);
  // Now, since a snapshot that is not a copy is valid only during this step.
  save.replica_description = describe_replica(*save.replicated);
}

RUNHOOK_INLINE void SavePipeline::commit_save(PendingSave& save) {
  const Request& request = save.request;
  store_->commit_step(request.step, *save.main_file, save.per_rank ? ranks_->get_rank_count() : 0);
  Retention retention = request.retention;
  if (request.async_options && !request.async_options->copy_functions.empty()) {
    const std::optional<std::int64_t> copied_step = copies_.add_step(
        {.step = request.step, .retention = retention, .summary_dir = request.summary_dir},
        request.async_options->copy_functions);
    deferred_retention_ = copied_step ? std::optional(retention) : std::nullopt;
    if (copied_step) retention.former_best_steps.push_back(*copied_step);
  }
  const auto warn = [&](std::string_view text) { save.warnings.emplace_back(text); };
  try {
    store_->apply_retention(retention);
    store_->check_free_space(retention, warn);
  } catch (const IoError& error) {
    // The new checkpoint is durable, and the next save retries the removal.
    if (save.uses_worker) throw;
    warn(error.what());
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
