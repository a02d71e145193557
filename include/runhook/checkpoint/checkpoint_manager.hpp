#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/checkpoint_restorer.hpp"
#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/save_pipeline.hpp"
#include "runhook/checkpoint/session_variables.hpp"
#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/core/path.hpp"
#include "runhook/distributed/process_group.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Saves and restores a session's variables, and keeps the run's history. Under a coordinator,
/// every rank makes the same calls.
class CheckpointManager {
 public:
  /// Borrows `variables` and `ranks`.
  CheckpointManager(const Path& directory, const Storage& storage, ResumeRequest resume_request,
                    const SessionVariables& variables, ProcessGroup& ranks, LogSink write_log);
  CheckpointManager(const CheckpointManager&) = delete;
  CheckpointManager& operator=(const CheckpointManager&) = delete;
  ~CheckpointManager();

  const Path& get_directory() const { return store_.get_directory(); }
  /// Waits while a worker is using it.
  CheckpointStore& get_store() {
    pipeline_->wait_for_worker();
    return store_;
  }
  SavePipeline& get_pipeline() const { return *pipeline_; }
  const ResumeRequest& get_resume_request() const { return resume_request_; }
  /// The step that was last saved or restored.
  std::optional<std::int64_t> get_saved_step() const { return saved_step_; }
  Retention& get_retention() { return retention_; }

  /// Makes this process the one that commits, removes and renames checkpoints.
  void lock_directory();

  /// Loads the newest valid checkpoint. Returns nothing only if the run has no checkpoint.
  /// `validate` can reject it before any file is changed.
  std::optional<RestoredCheckpoint> restore_checkpoint(FunctionRef<void(const Metadata&)> validate);
  void fail_without_checkpoint(std::exception_ptr error) {
    error_without_checkpoint_ = std::move(error);
  }
  /// With the lock: whether `checkpoint` may be from a job that has yet to finish. It is not if the
  /// run has since gone back, or if release 0.1 saved it.
  bool is_on_current_branch(const RestoredCheckpoint& checkpoint) const;

  void start_save(std::int64_t step, Metadata metadata,
                  std::optional<AsyncSaveOptions> async_options, const Path& summary_dir);
  /// As `SavePipeline::finish_save`, and returns the path.
  std::optional<Path> finish_save(bool is_collective);
  /// Writes the variables, as they are during the incomplete `step`, to a file that no resume
  /// reads. It is not a collective. Returns nothing on a rank that has nothing of its own to write.
  std::optional<Path> save_incomplete_step(std::int64_t step);

 private:
  void update_history(const CheckpointRestorer::Result& result);

  void restore_retention(const Metadata& metadata);
  void warn(std::string_view text) const { write_log_(LogLevel::warning, text); }

  CheckpointStore store_;
  ShardIndex shards_;
  CheckpointRestorer restorer_;
  ResumeRequest resume_request_;
  const SessionVariables* variables_;
  ProcessGroup* ranks_;
  LogSink write_log_;
  std::unique_ptr<SavePipeline> pipeline_;
  unsigned fork_depth_;
  std::exception_ptr error_without_checkpoint_;
  RunHistory history_;  // Only with the lock.
  std::optional<std::int64_t> saved_step_;
  Retention retention_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_manager-inl.hpp"
#endif
