#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "runhook/hooks/checkpoint_saver_hook.hpp"
#include "runhook/session/session_options.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `Session` or a `MonitoredTrainingSession`: the fields of `SessionOptions`, with
/// those of the default hooks after the first three. Pointers are borrowed, and relative paths are
/// resolved when the session is constructed.
///
/// `save_checkpoint`, `max_to_keep`, `keep_best`, `listeners`, `keep_every`, `async_save` and
/// `snapshot_on_device` configure the default saver. Setting one while `hooks` has a saver is a
/// `ConfigError`.
struct TrainingOptions {
  std::filesystem::path checkpoint_dir{};  ///< @copydoc SessionOptions::checkpoint_dir
  Variables variables{};                   ///< @copydoc SessionOptions::variables
  HookList hooks{};                        ///< @copydoc SessionOptions::hooks

  /// When to save, by default every 10 minutes. `never()` omits the default saver.
  std::optional<Trigger> save_checkpoint{};
  /// When to write summaries. `never()` omits the default summary saver and step counter.
  Trigger save_summaries = every_steps(100);
  /// The number of newest checkpoints that rotation keeps, by default 5. 0 keeps all.
  std::optional<std::int64_t> max_to_keep{};
  std::optional<KeepBest> keep_best{};  ///< @copydoc CheckpointSaverOptions::keep_best
  ListenerList listeners{};             ///< @copydoc CheckpointSaverOptions::listeners
  std::int64_t keep_every = 0;          ///< @copydoc CheckpointSaverOptions::keep_every

  std::filesystem::path summary_dir{};    ///< @copydoc SessionOptions::summary_dir
  std::function<void()> init_fn{};        ///< @copydoc SessionOptions::init_fn
  std::optional<WarmStart> warm_start{};  ///< @copydoc SessionOptions::warm_start
  bool is_chief = true;                   ///< @copydoc SessionOptions::is_chief
  HookList chief_only_hooks{};            ///< @copydoc SessionOptions::chief_only_hooks
  /// @copydoc SessionOptions::max_recoveries
  int max_recoveries = SessionOptions::default_max_recoveries;
  Coordinator* coordinator = nullptr;                    ///< @copydoc SessionOptions::coordinator
  LogSink log{};                                         ///< @copydoc SessionOptions::log
  Clock* clock = nullptr;                                ///< @copydoc SessionOptions::clock
  HParams hparams{};                                     ///< @copydoc SessionOptions::hparams
  std::optional<std::int64_t> resume_from{};             ///< @copydoc SessionOptions::resume_from
  Storage storage{};                                     ///< @copydoc SessionOptions::storage
  Duration max_wait = SessionOptions::default_max_wait;  ///< @copydoc SessionOptions::max_wait
  SummarySinkFn summary_sink{};                          ///< @copydoc SessionOptions::summary_sink
  std::string resume_tag{};                              ///< @copydoc SessionOptions::resume_tag
  bool allow_changed_hparams = true;  ///< @copydoc SessionOptions::allow_changed_hparams

  bool async_save = false;          ///< @copydoc CheckpointSaverOptions::async_save
  bool snapshot_on_device = false;  ///< @copydoc CheckpointSaverOptions::snapshot_on_device
};

}  // namespace runhook::inline RUNHOOK_ABI
