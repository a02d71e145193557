#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runhook/checkpoint/warm_start.hpp"
#include "runhook/distributed/coordinator.hpp"
#include "runhook/session/hook_list.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `MonitoredSession`. Pointers are borrowed, and relative paths are resolved when
/// the session is constructed. `TrainingOptions` repeats these fields, since designated
/// initializers cannot name those of a base class.
struct SessionOptions {
  ///@{
  /// A default that `TrainingOptions` shares.
  static constexpr int default_max_recoveries = 3;
  static constexpr Duration default_max_wait = std::chrono::minutes(30);
  ///@}

  /// Where checkpoints are restored from and saved to. Empty for none.
  std::filesystem::path checkpoint_dir{};
  /// The state that checkpoints hold. The tracked objects must outlive the session.
  Variables variables{};
  HookList hooks{};  ///< They run by `Place`, and then in this order.
  /// Where event files and CSV logs are written. Empty means `checkpoint_dir`.
  std::filesystem::path summary_dir{};
  /// Runs if there is no checkpoint.
  std::function<void()> init_fn{};
  /// Loaded after `init_fn`, if there is no checkpoint.
  std::optional<WarmStart> warm_start{};
  /// If false, the session waits for the chief's checkpoint, omits the saver, and writes nothing. A
  /// coordinator overrides it.
  bool is_chief = true;
  HookList chief_only_hooks{};  ///< Further hooks, which only the chief runs.
  /// The number of rollbacks allowed without a new checkpoint between them.
  int max_recoveries = default_max_recoveries;
  Coordinator* coordinator = nullptr;  ///< Borrowed, or null for a single process.
  LogSink log{};                       ///< Receives messages, or is empty for standard error.
  Clock* clock = nullptr;              ///< Borrowed, or null for `system_clock()`.
  /// Hyperparameters, which are written when the run first starts, and compared with the checkpoint
  /// at each resume.
  HParams hparams{};
  /// Restore this step, and rename the later ones to `*.abandoned`. Once the run has saved again,
  /// the same value resumes from its newest checkpoint, so the command can be repeated.
  std::optional<std::int64_t> resume_from{};
  Storage storage{};  ///< How checkpoints and summaries are read and written.
  /// How long a process with `is_chief = false` waits for the first checkpoint, before it throws
  /// `CheckpointError`.
  Duration max_wait = default_max_wait;
  /// Replaces the event files.
  SummarySinkFn summary_sink{};
  /// Any new value makes `resume_from` go back to the same step again.
  std::string resume_tag{};
  /// If false, resuming with other `hparams`, or other options that hooks declare, is a
  /// `ConfigError` instead of a warning.
  bool allow_changed_hparams = true;
};

}  // namespace runhook::inline RUNHOOK_ABI
