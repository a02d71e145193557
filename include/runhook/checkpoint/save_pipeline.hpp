#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/copy_queue.hpp"
#include "runhook/checkpoint/snapshot_memory.hpp"
#include "runhook/core/path.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/io/thread_executor.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Takes one save at a time from its capture to its commit. Under a coordinator, every rank makes
/// the same calls.
///
/// *Capture* lays out a snapshot on the caller's thread, and for an asynchronous save copies it.
/// *Write* checksums, writes and syncs it. *Commit* publishes the step once every rank has written,
/// and then rotates. The last two run on a worker for an asynchronous save.
class SavePipeline {
 public:
  /// In an agreement round, the highest counts.
  enum Status : std::int64_t { idle, running, failed };

  struct Request {
    std::int64_t step = 0;
    Metadata metadata{};
    Retention retention{};
    PartitionedItems items{};
    std::optional<AsyncSaveOptions> async_options{};
    Path summary_dir{};
    bool has_rank_files = false;
  };

  /// Borrows `store` and `ranks`. `write_log` is called only on the caller's thread.
  SavePipeline(CheckpointStore& store, ProcessGroup& ranks, LogSink write_log);
  SavePipeline(const SavePipeline&) = delete;
  SavePipeline& operator=(const SavePipeline&) = delete;
  /// Waits for the running write and copy, and abandons the rest.
  ~SavePipeline();

  std::optional<std::int64_t> get_pending_step() const {
    return save_ ? std::optional(save_->request.step) : std::nullopt;
  }
  Status get_status() const;
  /// The longest time that workers have taken for a save and for its copies.
  Duration get_longest_background_time() const {
    return longest_write_ + copies_.get_longest_copy();
  }

  Duration estimate_copy_backlog() { return copies_.estimate_backlog(); }

  /// No save may be pending.
  void start_save(Request request);
  /// Acts on the status that the ranks have agreed on: commits a save that all have written, or
  /// throws the error.
  void advance_save(Status agreed_status);
  /// After a failure has been shared: abandons a save that another rank does not have.
  void discard_unshared_save();
  /// A collective if a save is pending. Waits for its write, and starts its commit.
  void commit_pending_save();
  /// Waits until the pending save is committed, and returns its step. Without `is_collective`, a
  /// save that other ranks have yet to agree on is abandoned.
  std::optional<std::int64_t> finish_save(bool is_collective);

  /// Until the next `start_save` or `advance_save`, no worker changes the store.
  void wait_for_worker();
  void wait_for_copies(bool cancels_waiting_steps);

 private:
  struct PendingSave {
    Request request;
    /// The chief writes it, and the other ranks only checksum it.
    std::optional<Snapshot> replicated;
    std::optional<Snapshot> per_rank;
    bool is_chief = false;
    bool uses_worker = false;
    bool is_commit_started = false;
    std::atomic<bool> is_running = false;
    // While `is_running`, these belong to the worker.
    std::unique_ptr<AtomicFileWriter> main_file;
    std::string replica_description;
    std::exception_ptr error;
    std::vector<std::string> warnings;
    Duration duration{};
  };

  bool copy_snapshots(PendingSave& save);
  void run_task(void (SavePipeline::*task)(PendingSave&));
  void collect_result();
  void start_commit();
  void verify_replicas(const std::string& description);
  std::unique_ptr<PendingSave> take_save();
  void write_save(PendingSave& save);
  void commit_save(PendingSave& save);

  CheckpointStore* store_;
  ProcessGroup* ranks_;
  LogSink write_log_;
  std::array<SnapshotMemory, 2> memories_;
  std::unique_ptr<PendingSave> save_;
  /// Set if the last rotation has skipped a file that was being copied.
  std::optional<Retention> deferred_retention_;
  Duration longest_write_{};
  ThreadExecutor write_thread_;
  ThreadExecutor copy_thread_;
  Executor* executor_;
  CopyQueue copies_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/save_pipeline-inl.hpp"
#endif
