#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/session_variables.hpp"
#include "runhook/checkpoint/shard_layout.hpp"
#include "runhook/checkpoint/tensor_source.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/state/saved_value.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The options `resume_from` and `resume_tag`.
struct ResumeRequest {
  std::optional<std::int64_t> step{};
  std::string tag{};

  /// As checkpoints record it. Empty if there is no request.
  std::string format_request() const { return step ? format_branch(*step, tag) : std::string(); }
};

struct RestoredCheckpoint {
  std::int64_t step = 0;
  Metadata metadata;
  /// The optional variables that it lacks.
  std::vector<std::string> absent_names;
};

/// Chooses the checkpoint that a session starts from, and loads it on every rank. It changes no
/// file.
class CheckpointRestorer {
 public:
  struct Result {
    /// Nothing only if the run has no checkpoint.
    std::optional<RestoredCheckpoint> checkpoint;
    std::vector<std::int64_t> damaged_steps;
    // The rest is set only on the chief.
    /// Whether the `ResumeRequest` has chosen the step.
    bool is_going_back = false;
    /// The history after this restore, if the newest header had to be read to choose the step.
    std::optional<RunHistory> history;
  };

  /// Borrows its arguments.
  CheckpointRestorer(const CheckpointStore& store, const SessionVariables& variables,
                     const ShardIndex& shards, ProcessGroup& ranks)
      : store_(&store), variables_(&variables), shards_(&shards), ranks_(&ranks) {}

  Result restore_checkpoint(const ResumeRequest& request, WarningCallback warn);

 private:
  std::vector<std::int64_t> list_candidates(const ResumeRequest& request, Result& result) const;
  std::vector<std::int64_t> broadcast_steps(const std::vector<std::int64_t>& steps);
  void run_on_all_ranks(std::int64_t step, FunctionRef<void()> read_step);
  Metadata load_step(std::int64_t step);
  void throw_unless_rank_state_adapts(const Path& path, std::int64_t saved_rank_count) const;
  void load_file(TensorSource& source, std::optional<bool> per_rank, std::int64_t saved_rank_count);
  void record_initial_values(const TrackedItems& items);
  void record_skipped_items(const TrackedItems& items);
  void reset_to_initial_value(const TrackedItem& item, const Path& path);

  const CheckpointStore* store_;
  const SessionVariables* variables_;
  const ShardIndex* shards_;
  ProcessGroup* ranks_;
  StringMap<SavedValue> initial_values_;
  StringSet skipped_names_;  // By the first load. They are unchanged until training starts.
  bool has_changed_variables_ = false;
  bool is_reloading_ = false;  // Whether they had changed before the current `load_step`.
  // From the step that was last loaded.
  std::vector<std::string> warnings_;
  std::vector<std::string> absent_names_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_restorer-inl.hpp"
#endif
