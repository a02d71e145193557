#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/hooks/background_copying_listener.hpp"
#include "runhook/hooks/detail/run_comparison.hpp"
#include "runhook/io/object_file_system.hpp"
#include "runhook/summary/log_copier.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The copies between a session's directory and one mirror, for the lifetime of the session.
///
/// It changes the mirror only after comparing the two histories, and renames or removes only files
/// whose headers it has read.
class Mirror {
 public:
  Mirror(const std::filesystem::path& directory, const Storage& storage);
  explicit Mirror(const std::shared_ptr<ObjectStore>& object_store);

  /// Gives the session's directory the newest valid checkpoint of either, and the one that
  /// `resume_from` names.
  void fetch_checkpoints(SessionRunContext& context);
  /// Copies the saved step, the logs, and any steps that an earlier call has missed.
  void copy_checkpoints(const CopyContext& context);
  /// Copies what a closed session has written since its last save.
  void copy_final_state(SessionRunContext& context);
  /// After a failure. A job that could not start must not stop one that is running.
  void undo_claim();

 private:
  RunComparison compare_directories(const CopyContext& context);
  void connect_to_directory(const CopyContext& context, const DirectoryState& state);

  bool is_listed_after(std::int64_t step) const;
  void fetch_from_mirror(SessionRunContext& context, const RunComparison& comparison);
  void adopt_history(SessionRunContext& context, const RunComparison& comparison,
                     std::size_t usable_count) const;
  bool fetch_older_step(SessionRunContext& context, std::int64_t step);

  bool has_last_copy() const;
  void synchronize_mirror(const CopyContext& context);
  /// Returns whether the mirror already had the copy.
  bool copy_step(const CopyContext& context, std::int64_t step);
  void rotate_copies(const CopyContext& context);
  void quarantine_copy(std::int64_t step);
  bool is_copy_of_this_run(std::int64_t step) const;

  /// Null for a directory.
  std::unique_ptr<ObjectFileSystem> objects_;
  CheckpointStore store_;
  bool has_been_in_use_ = false;
  bool has_verified_permissions_ = false;
  std::vector<std::int64_t> damaged_steps_;  // Found by a fetch, and not yet quarantined.

  // These are valid while `log_copier_` is set, which means that the mirror was up to date after
  // the last call.
  std::optional<LogCopier> log_copier_;
  RunHistory history_;
  std::int64_t last_copied_step_ = 0;
  Metadata last_copied_metadata_;
  std::optional<std::int64_t> best_step_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/detail/mirror-inl.hpp"
#endif
