#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "runhook/checkpoint/variables.hpp"
#include "runhook/core/clock.hpp"
#include "runhook/core/log.hpp"
#include "runhook/io/storage.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `CheckpointWatcher`.
struct WatchOptions {
  /// How long each call waits for a new checkpoint.
  Duration timeout = std::chrono::hours(1);
  Duration poll = std::chrono::seconds(1);  ///< The interval between directory listings.
  /// Skip the checkpoints up to this step.
  std::optional<std::int64_t> after{};
  /// When several are new, restore only the newest.
  bool newest_only = false;
  LogSink log{};  ///< Receives a warning for each damaged file. Empty means standard error.
  Clock* clock = nullptr;  ///< Borrowed. Null means `system_clock()`.
  Storage storage{};       ///< How the directory is read.
};

/// Follows the checkpoints that another process writes. It takes no lock and writes nothing. It
/// skips files that are damaged or that rotation has removed.
class CheckpointWatcher {
 public:
  /// Does not access `directory`, which need not exist yet.
  explicit CheckpointWatcher(std::filesystem::path directory, WatchOptions options = {});

  /// Restores the next valid checkpoint and returns its step, or nothing after the timeout. Throws
  /// `CheckpointError` if it is incompatible with `variables`, and `IoError` for a failed read.
  std::optional<std::int64_t> restore_next(const Variables& variables);

 private:
  std::optional<std::int64_t> try_restore_next(const Variables& variables);

  std::filesystem::path directory_;
  WatchOptions options_;
  std::int64_t last_warned_step_ = -1;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_watcher-inl.hpp"
#endif
