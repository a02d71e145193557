#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/checkpoint/checkpoint_reader.hpp"
#include "runhook/checkpoint/retention.hpp"
#include "runhook/checkpoint/run_history.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/io/directory_lock.hpp"
#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The files of one step.
struct Checkpoint {
  std::int64_t step = 0;         ///< The number of completed steps.
  std::filesystem::path path{};  ///< The main file.
  /// Under a coordinator, the files of the per-rank variables, which are beside `path`.
  std::vector<std::filesystem::path> rank_paths{};
};

/// Which run a directory holds, and how far it has got.
struct DirectoryState {
  /// Empty if there is no checkpoint.
  RunHistory history{};
  /// The committed steps in increasing order.
  std::vector<std::int64_t> steps{};
  std::optional<std::int64_t> newest_step{};  ///< The newest step whose header is valid.
  Metadata newest_metadata{};                 ///< The metadata of that header.
  /// Whether a run has ever used the directory, even if it has no checkpoint.
  bool is_in_use = false;

  /// The last step here that `current`, which is `history` or extends it, has not abandoned.
  std::int64_t get_last_usable_step(const RunHistory& current) const {
    return current.get_last_shared_step(get_history(newest_metadata));
  }
  /// The `steps` up to `get_last_usable_step(current)`.
  std::vector<std::int64_t> list_usable_steps(const RunHistory& current) const;
};

/// The checkpoints of one directory. A step is committed once its main file has been published,
/// which happens after its rank files. Failed file operations throw `IoError`.
class CheckpointStore {
 public:
  /// Does not access the directory.
  explicit CheckpointStore(std::filesystem::path directory, const Storage& storage = {});
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  ~CheckpointStore();

  /// As given to the constructor.
  const std::filesystem::path& get_directory() const { return directory_; }
  /// Accesses the same storage.
  const StorageClient& get_client() const { return client_; }
  /// The main file of `step`, or the file of one rank.
  std::filesystem::path get_path(std::int64_t step, std::optional<std::int64_t> rank = {}) const;

  // Reading needs no lock and no write permission.

  /// The committed steps in increasing order, from the directory listing alone.
  std::vector<std::int64_t> list_steps() const;
  /// The files of each of `list_steps()`.
  std::vector<Checkpoint> list_checkpoints() const;
  /// Lists the directory and reads the newest valid header. With `is_header_optional` it omits the
  /// header unless the run has gone back, which leaves only `steps` and `list_usable_steps` valid.
  DirectoryState read_state(bool is_header_optional = false) const;
  /// The labels that `add_label` has given to `step`.
  std::vector<std::string> list_labels(std::int64_t step) const;

  /// Opens the main file of `step`, and throws as `CheckpointReader` does.
  CheckpointReader open_step(std::int64_t step) const;
  /// A missing rank file is a `DamagedCheckpointError`, unless the whole step has been removed.
  CheckpointReader open_rank_file(const CheckpointReader& main_file, std::int64_t rank) const;

  /// Whether a crash during the first save can explain that no step of `steps` is valid. Nothing is
  /// then lost by starting from step 0.
  bool may_be_interrupted_first_save(std::span<const std::int64_t> steps) const;

  // Writing.

  /// Starts the main file of `step`, or the file of one rank, which its writer then publishes.
  std::unique_ptr<AtomicFileWriter> create_file(std::int64_t step,
                                                std::optional<std::int64_t> rank = {}) const;
  /// Publishes the main file. The files of ranks 0 to `rank_count` - 1 must have been published.
  void commit_step(std::int64_t step, AtomicFileWriter& main_file, std::int64_t rank_count);
  /// Durably records a fact about `step` outside its files, before or after it is committed. The
  /// label is removed with the step.
  void add_label(std::int64_t step, std::string_view label);

  // Removing and renaming.

  /// Locks the directory, which must exist. Throws `IoError` if another writer has locked it.
  void lock_directory(WarningCallback warn);
  /// Releases the lock, if it is held. The destructor does too.
  void unlock_directory();
  /// Whether this object has called `lock_directory`, and not yet `unlock_directory`.
  bool is_locked() const { return lock_.has_value(); }

  /// Removes the files of interrupted saves, and lists the directory once, since no other writer
  /// changes it. Throws `ConfigError` without the lock. Until it is called, so do
  /// `complete_history`, `write_history`, `quarantine_steps`, `apply_retention` and
  /// `check_free_space`.
  void prepare_for_writing();
  /// The directory's history, given the metadata of a checkpoint that it has not abandoned.
  RunHistory complete_history(const Metadata& metadata) const;
  /// Durably makes `history` the directory's history.
  void write_history(const RunHistory& history);
  /// Renames the files of the steps in [first_step, last_step] to end in `label`, oldest first.
  void quarantine_steps(std::int64_t first_step, std::int64_t last_step, std::string_view label);
  /// Removes the steps that `retention` does not keep. One that `may_remove` rejects is ignored
  /// from then on.
  void apply_retention(
      const Retention& retention,
      FunctionRef<bool(std::int64_t step)> may_remove = [](std::int64_t /*step*/) { return true; });
  /// Calls `warn` if the disk cannot hold the checkpoints that `retention` will keep, judging by
  /// the newest.
  void check_free_space(const Retention& retention, WarningCallback warn) const;

 private:
  struct StepFiles {
    bool is_committed = false;
    std::vector<std::int64_t> ranks;
    std::vector<std::string> labels;
  };
  using StepIndex = std::map<std::int64_t, StepFiles>;

  struct Listing {
    StepIndex steps;
    detail::StringSet history_markers;
    std::vector<std::string> staging_files;
  };

  Listing list_directory() const;
  static std::vector<std::int64_t> list_committed_steps(const Listing& listing);
  std::filesystem::path get_label_path(std::int64_t step, std::string_view label) const;
  void throw_unless_prepared() const;
  void remove_labels(const StepIndex::value_type& step) const;
  void remove_step(const StepIndex::value_type& step) const;

  std::filesystem::path directory_;
  StorageClient client_;
  std::optional<DirectoryLock> lock_;
  bool is_prepared_ = false;
  Listing listing_;
  // The steps that only `keep_every` keeps. They leave `listing_`, so that rotation never visits
  // them again.
  StepIndex periodic_steps_;
  std::int64_t keep_every_ = 0;
};

/// The number of rank files that belong to a main file.
std::int64_t get_rank_file_count(const CheckpointReader& main_file);
/// The step that `keep_best` was keeping when a main file was saved.
std::optional<std::int64_t> get_best_step(const Metadata& metadata);

/// What a hook had given to `set_metadata` when a main file was saved, or an empty string. The
/// result borrows from `metadata`.
std::string_view get_hook_metadata(const Metadata& metadata, std::string_view key);

/// The number that was reported as `name` in the step of a main file, or by its final evaluation.
std::optional<double> get_reported_number(const Metadata& metadata, std::string_view name);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_store-inl.hpp"
#endif
