#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/core/clock.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/log.hpp"
#include "runhook/io/executor.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// What a listener needs to copy one checkpoint elsewhere. Unlike the session, it can be used on a
/// worker thread.
struct CopyContext {
  const CheckpointStore* store = nullptr;  ///< Borrowed. The session's checkpoints, for reading.
  std::int64_t step = 0;                   ///< The checkpoint to copy.
  Retention retention{};                   ///< What the session's rotation keeps.
  std::filesystem::path summary_dir{};     ///< Where the event files and CSV logs are.
  /// A worker's messages reach the session's log later, on the caller's thread.
  LogSink write_log{};
  /// False if a later step has been published.
  bool is_newest = true;

  /// Formats a warning with fmt, and passes it to `write_log`.
  template <class... Args>
  void warn(fmt::format_string<const Args&...> format, const Args&... args) const {
    write_log(LogLevel::warning, detail::format_message<Args...>(format, args...));
  }
};

/// Copies a checkpoint on a worker thread. A `TakeoverError` fails the session, and any other
/// exception is logged as a warning.
using CopyFunction = std::function<void(const CopyContext&)>;

/// The options of `SessionRunContext::start_checkpoint`, for a saver of your own.
struct AsyncSaveOptions {
  bool snapshot_on_device = false;  ///< As in `CheckpointSaverOptions`.
  /// On the chief, these run in order for each published step. If they cannot keep up, they skip
  /// the steps that are neither the newest, nor kept as the best or by `keep_every`. When the
  /// session waits for them, the newest step goes before the older ones.
  std::vector<CopyFunction> copy_functions{};
};

namespace detail {

/// The published steps that are waiting to be copied. Any thread may call `add_step` and
/// `take_messages`.
class CopyQueue {
 public:
  /// Borrows `executor`.
  CopyQueue(const std::filesystem::path& directory, const Storage& storage, Executor& executor)
      : store_(directory, storage), executor_(&executor) {}

  /// Returns the step that is being copied, which rotation must keep.
  std::optional<std::int64_t> add_step(CopyContext context, std::vector<CopyFunction> functions);
  /// The newest step goes first. No `add_step` may be in progress.
  void wait_for_copies(bool cancels_waiting_steps);
  void take_messages(const LogSink& write_log);
  void throw_if_taken_over();
  /// The time for the copies that have yet to start.
  Duration estimate_backlog();
  Duration get_longest_copy() const { return longest_copy_; }

 private:
  void copy_steps();

  CheckpointStore store_;  // Not the session's, which another thread changes.
  Executor* executor_;
  std::atomic<Duration> longest_copy_{};

  std::mutex mutex_;  // Guards the rest.
  CopyContext newest_context_;
  std::vector<CopyFunction> functions_;
  std::vector<std::int64_t> waiting_steps_;
  std::optional<std::int64_t> current_step_;
  bool has_task_ = false;
  std::exception_ptr fatal_error_;
  std::vector<std::pair<LogLevel, std::string>> messages_;
};

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/copy_queue-inl.hpp"
#endif
