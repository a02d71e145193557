#pragma once

#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "runhook/checkpoint/checkpoint_manager.hpp"
#include "runhook/checkpoint/checkpoint_writer.hpp"
#include "runhook/checkpoint/format/file_names.hpp"
#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE CheckpointManager::CheckpointManager(const Path& directory, const Storage& storage,
                                                    ResumeRequest resume_request,
                                                    const SessionVariables& variables,
                                                    ProcessGroup& ranks, LogSink write_log)
    : store_(StorageClient(storage).get_absolute_path(directory), storage),
      restorer_(store_, variables, shards_, ranks),
      resume_request_(std::move(resume_request)),
      variables_(&variables),
      ranks_(&ranks),
      write_log_(std::move(write_log)),
      pipeline_(new SavePipeline(store_, ranks, write_log_)),
      fork_depth_(os::get_fork_depth()) {}

/// A forked child has no workers to wait for, and must not remove its parent's unfinished file.
RUNHOOK_INLINE CheckpointManager::~CheckpointManager() {
  if (fork_depth_ != os::get_fork_depth()) std::ignore = pipeline_.release();
}

RUNHOOK_INLINE void CheckpointManager::lock_directory() {
  store_.get_client().create_directories(store_.get_directory());
  store_.lock_directory([&](std::string_view text) { warn(text); });
  store_.get_client().verify_permissions(store_.get_directory());
}

// Saving.

RUNHOOK_INLINE void CheckpointManager::start_save(std::int64_t step, Metadata metadata,
                                                  std::optional<AsyncSaveOptions> async_options,
                                                  const Path& summary_dir) {
  set_integer(metadata, step_key, step);
  if (retention_.best_step) set_integer(metadata, best_step_key, *retention_.best_step);
  std::string former_best_steps;
  for (const std::int64_t best_step : retention_.former_best_steps)
    former_best_steps += format_message("{} ", best_step);
  if (!former_best_steps.empty()) set_text(metadata, former_best_steps_key, former_best_steps);
  set_history(metadata, history_);
  if (resume_request_.step) set_text(metadata, resume_from_key, resume_request_.format_request());
  TrackedItems items = variables_->list_all_items();
  const bool has_rank_files = shards_.update_layouts(items, *ranks_);
  for (const auto& [name, layout] : shards_.get_layouts()) {
    if (has_rank_files) set_text(metadata, std::string(shards_key_prefix) += name, layout);
  }
  pipeline_->start_save({step, std::move(metadata), retention_,
                         partition_items(std::move(items), ranks_->is_distributed()),
                         std::move(async_options), summary_dir, has_rank_files});
}

RUNHOOK_INLINE std::optional<Path> CheckpointManager::finish_save(bool is_collective) {
  const std::optional<std::int64_t> step = pipeline_->finish_save(is_collective);
  if (!step) return std::nullopt;
  saved_step_ = step;
  return store_.get_path(*step);
}

RUNHOOK_INLINE std::optional<Path> CheckpointManager::save_incomplete_step(std::int64_t step) {
  const bool is_chief = get_store().is_locked();
  TrackedItems items = flatten_variables(variables_->get_user_variables());
  if (!is_chief) items = partition_items(std::move(items), true).per_rank;
  if (items.empty()) return std::nullopt;
  CheckpointFileName name{step};
  if (!is_chief) name.rank = ranks_->get_rank();
  Path path = join_path(store_.get_directory(), format_message("{}{}", incomplete_step_prefix,
                                                               format_checkpoint_name(name)));
  Snapshot snapshot(std::move(items));
  AtomicFileWriter writer(store_.get_client(), path);
  write_checkpoint(snapshot, {}, NonFinitePolicy::allow, writer);
  writer.publish_file();
  return path;
}

// Restoring.

RUNHOOK_INLINE std::optional<RestoredCheckpoint> CheckpointManager::restore_checkpoint(
    FunctionRef<void(const Metadata&)> validate) {
  if (store_.get_directory().empty()) return std::nullopt;
  // A single process checks only its outer variables, since expanding its containers takes time.
  if (ranks_->is_distributed() || store_.is_locked())
    shards_.update_layouts(ranks_->is_distributed() ? variables_->list_all_items()
                                                    : variables_->list_unexpanded_items(),
                           *ranks_);
  CheckpointRestorer::Result result =
      restorer_.restore_checkpoint(resume_request_, [&](std::string_view text) { warn(text); });
  const std::exception_ptr error = std::exchange(error_without_checkpoint_, nullptr);
  if (error && !result.checkpoint) std::rethrow_exception(error);
  if (result.checkpoint) {
    validate(result.checkpoint->metadata);
    restore_retention(result.checkpoint->metadata);
  }
  if (store_.is_locked()) {
    store_.prepare_for_writing();
    // First, so that the steps that a new branch abandons stay abandoned after a crash.
    update_history(result);
    for (const std::int64_t step : result.damaged_steps)
      store_.quarantine_steps(step, step, "damaged");
    store_.quarantine_steps(result.checkpoint ? result.checkpoint->step + 1 : 0,
                            std::numeric_limits<std::int64_t>::max(), "abandoned");
    if (resume_request_.step && !result.is_going_back && !saved_step_) {
      warn(
          format_message("resume_from = {} has already been applied, so the run continues from its "
                         "newest checkpoint. To go back again, set resume_tag to a new value",
                         *resume_request_.step));
    }
  }
  if (result.checkpoint) saved_step_ = result.checkpoint->step;
  return std::move(result.checkpoint);
}

RUNHOOK_INLINE bool CheckpointManager::is_on_current_branch(
    const RestoredCheckpoint& checkpoint) const {
  const RunHistory history = get_history(checkpoint.metadata);
  return store_.is_locked() && !history.run_id.empty() && history_.is_prefix_of(history);
}

RUNHOOK_INLINE void CheckpointManager::update_history(const CheckpointRestorer::Result& result) {
  if (result.checkpoint)
    history_ =
        result.history ? *result.history : store_.complete_history(result.checkpoint->metadata);
  if (history_.run_id.empty()) history_.run_id = generate_run_id(result.checkpoint.has_value());
  store_.write_history(history_);
}

RUNHOOK_INLINE void CheckpointManager::restore_retention(const Metadata& metadata) {
  retention_.best_step = get_best_step(metadata);
  retention_.former_best_steps.clear();
  for (std::string_view steps = get_text(metadata, former_best_steps_key); !steps.empty();) {
    if (const auto step = parse_integer(take_field(steps, ' ')))
      retention_.former_best_steps.push_back(*step);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
