#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runhook/checkpoint/retention.hpp"
#include "runhook/core/clock.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/log.hpp"
#include "runhook/io/storage.hpp"
#include "runhook/session/outcome.hpp"
#include "runhook/session/session_run_values.hpp"
#include "runhook/summary/summary_sink.hpp"

namespace runhook::inline RUNHOOK_ABI {

struct AsyncSaveOptions;
class CheckpointStore;
class SessionRunHook;
class Variables;

/// A step or a value of `elapsed()`, whichever is reached first. The default is never reached.
struct Due {
  std::int64_t step = std::numeric_limits<std::int64_t>::max();  ///< A value of `running_step()`.
  Duration elapsed = Duration::max();  ///< Since the session's construction.
};

/// The results of an evaluation, by name.
using Metrics = std::map<std::string, double>;

/// Which reports make `SessionRunContext::wake_on` call a hook.
enum class WakeOn {
  report,      ///< Any report of the name.
  non_finite,  ///< A number that is NaN or infinite, or any tensor.
  /// Any report, for `SessionRunValues::find_score`. "train/<name>" means the step's own. It is a
  /// `ConfigError` once the name has two sources, such as the step and an evaluation.
  score,
};

/// One timed call of a hook, or of the step functor, for which `hook` is null.
struct TimedCall {
  const SessionRunHook* hook = nullptr;  ///< Borrowed.
  std::string_view method{};             ///< Such as "after_run".
  ///@{
  /// From the session's clock.
  TimePoint begin{};
  TimePoint end{};
  ///@}
};

/// A hook's interface to its session. The built-in hooks have no other. The session owns it.
class SessionRunContext {
 public:
  // Progress.

  /// Completed steps: N - 1 in the `before_run` of step N, and N in its `after_run`.
  virtual std::int64_t global_step() const = 0;
  /// N in both calls of step N, and `global_step()` between steps.
  virtual std::int64_t running_step() const = 0;
  /// The checkpoint that the session last started from or rolled back to, if any.
  virtual std::optional<std::int64_t> restored_step() const = 0;
  /// Whether the session has resumed a job that was killed, interrupted or failed. After a session
  /// has closed with exit code 0, and after going back, the next session begins a new job.
  virtual bool is_job_resumed() const = 0;
  /// The number of rollbacks in this run. It survives a restart.
  virtual int recoveries() const = 0;
  /// The session's option `clock`, or else `system_clock()`.
  virtual Clock& clock() const = 0;
  /// Precise. Unlike `elapsed`, it reads the clock and differs between ranks.
  TimePoint now() const { return clock().now(); }
  /// Coarse time from the session's construction to the end of the last step or save. It does not
  /// read the clock, and is equal on all ranks.
  virtual Duration elapsed() const = 0;

  // Stopping.

  /// The current step and all its hooks finish. The first reason is kept, unless a later one is a
  /// failure, or `end` gives an interruption after a success. If the process is killed before the
  /// session has closed, its restart repeats a successful stop.
  void request_stop(StopReason reason = StopReason::requested) {
    record_stop_request(reason, true);
  }
  /// The same, but a restart does not repeat it. It is for a hook that decides again after a
  /// restore.
  void request_transient_stop(StopReason reason) { record_stop_request(reason, false); }
  /// Whether there is a `stop_reason`.
  bool stop_requested() const { return stop_reason().has_value(); }
  /// Why the session is stopping, once a stop has been requested.
  virtual std::optional<StopReason> stop_reason() const = 0;

  /// Whether user code on this rank has learned of an interruption, or requested one, since the
  /// last call. It may then have ended its work early.
  virtual bool take_interruption_notice() = 0;
  /// Adds a source to that. `take_notice` must stay valid until the hooks' `end`.
  virtual void add_interruption_source(std::function<bool()> take_notice) = 0;

  // Values.

  ///@{
  /// Reports a number to the hooks that run after this one.
  virtual void report(std::string_view name, double number) = 0;
  template <Number T>
  void report(std::string_view name, T number) {
    report(name, static_cast<double>(number));
  }
  ///@}
  /// The values of the latest step, for the methods that do not receive them.
  virtual const SessionRunValues& values() const = 0;

  /// The user's variables.
  virtual const Variables& variables() const = 0;

  /// For `begin`: starts this hook's own means of the accumulated values, which
  /// `SessionRunValues::get_mean` returns. Checkpoints hold them under `key`.
  virtual void track_means(std::string_view key) = 0;
  /// Starts the calling hook's means again, as after an output.
  virtual void reset_means() = 0;

  // Evaluation.

  /// Reports each number as "<subdirectory>/<name>", and as `name` unless this step already has
  /// that. In `on_stop`, only `SessionRunValues::find_score` sees them. If it throws, it has
  /// reported none.
  virtual void report_metrics(std::string_view subdirectory, const Metrics& metrics) = 0;

  /// Marks this step as lacking an evaluation, so that restoring it calls `resume_step`. If `error`
  /// is set, the session finishes the step's hooks, saves it, and then throws that.
  virtual void postpone_evaluation(std::exception_ptr error) = 0;
  /// Whether this step lacks its evaluation. A hook can then read the metrics in `resume_step`.
  virtual bool is_evaluation_postponed() const = 0;

  // Scheduling, for hooks that have nothing to do on most steps.

  /// The session may omit this hook's `before_run` and `after_run` until `due`, or until a restore.
  /// If the time is reached during a step, `after_run` is called without its `before_run`.
  virtual void skip_until(const Due& due) = 0;
  /// Fetches `name` on every step from now on, and calls this hook's `after_run` at least on the
  /// steps where `when` holds, even if it is being skipped.
  virtual void wake_on(std::string_view name, WakeOn when) = 0;

  // Output.

  /// The writer of the run, or of a subdirectory such as "eval". It is valid until the session
  /// closes, and discards everything unless this process is the chief.
  SummarySink& summaries(std::string_view subdirectory = {}) {
    return get_summary_sink(subdirectory);
  }
  /// False if the session has no directory, in which case `summaries` throws `ConfigError`.
  virtual bool has_summaries() const = 0;

  ///@{
  /// Writes text, or a fmt format with its arguments, to the session's log. `log` writes only on
  /// rank 0, and `warn` on every rank.
  void log(std::string_view text) { write_log(LogLevel::info, text); }
  void warn(std::string_view text) { write_log(LogLevel::warning, text); }
  template <class First, class... Rest>
  void log(fmt::format_string<const First&, const Rest&...> format, const First& first,
           const Rest&... rest) {
    log(detail::format_message<First, Rest...>(format, first, rest...));
  }
  template <class First, class... Rest>
  void warn(fmt::format_string<const First&, const Rest&...> format, const First& first,
            const Rest&... rest) {
    warn(detail::format_message<First, Rest...>(format, first, rest...));
  }
  ///@}

  /// The column count available to a status line, or 0 if the log does not go to a terminal.
  virtual int status_width() const = 0;
  /// Shows a line that stays below the log. An empty one removes it.
  virtual void set_status(std::string_view line) = 0;

  // Checkpoints.

  /// Whether this process has a saver, and so may truncate files to the state of a checkpoint.
  virtual bool has_saver() const = 0;
  /// Makes the saver save this step once its hooks have run.
  virtual void request_checkpoint() = 0;
  /// Whether a `request_checkpoint` is waiting for its save.
  virtual bool checkpoint_requested() const = 0;
  /// The checkpoint that was last saved or restored, if any.
  virtual std::optional<std::int64_t> saved_step() const = 0;
  /// The longest save of this run, including its listeners, or the restore if that took longer.
  virtual Duration longest_save() const = 0;
  ///@{
  /// An absolute path, or empty if the session has no such directory.
  virtual const std::filesystem::path& checkpoint_dir() const = 0;
  virtual const std::filesystem::path& summary_dir() const = 0;
  ///@}
  /// The session's option, for a `StorageClient`.
  virtual const Storage& storage() const = 0;
  /// The session's option.
  virtual std::optional<std::int64_t> resume_from() const = 0;
  /// For `before_restore`: if the search finds no checkpoint, it throws `error` instead of starting
  /// from step 0.
  virtual void fail_without_checkpoint(std::exception_ptr error) = 0;
  /// The checkpoints in `checkpoint_dir()`. It is locked if this process is the chief and has a
  /// saver. This waits while a worker is writing one.
  virtual CheckpointStore& checkpoint_store() = 0;
  ///@{
  /// Text for the headers of later checkpoints, such as a timing, which must not make the tensors
  /// of equal runs differ. Each restore brings it back, and it is empty if it was never set. Throws
  /// `ConfigError` unless it is UTF-8.
  virtual void set_metadata(std::string_view key, std::string_view text) = 0;
  virtual std::string_view get_metadata(std::string_view key) const = 0;
  ///@}
  /// For `begin`: names an option that affects the results. A change between restarts is reported
  /// like that of a hyperparameter.
  virtual void declare_option(std::string_view name, std::string_view value) = 0;

  /// The checkpoints that rotation keeps. A restore sets the best steps, and the saver the rest.
  virtual Retention& retention() = 0;
  /// Saves the current state durably, rotates, and returns the path. Returns nothing if a hook's
  /// `before_checkpoint` has stopped the run with a failure. Throws `ConfigError` unless the saver
  /// calls it, `NonFiniteError` for a NaN in a variable, and `IoError` for a failed write.
  virtual std::optional<std::filesystem::path> save_checkpoint() = 0;

  /// For the saver: like `save_checkpoint`, but returns once the state is copied, while a worker
  /// writes it. The next step boundary throws an error of that. No save may be pending.
  virtual void start_checkpoint(const AsyncSaveOptions& options) = 0;
  /// The step of that save, until `finish_checkpoint`.
  virtual std::optional<std::int64_t> pending_step() const = 0;
  /// Waits until the pending save, if any, is durable, makes it the `saved_step`, and returns its
  /// path.
  virtual std::optional<std::filesystem::path> finish_checkpoint() = 0;
  /// Waits for the copies of `AsyncSaveOptions`.
  virtual void finish_copies() = 0;
  /// How long the pending save and the queued copies may still take.
  virtual Duration estimate_background_time() const = 0;

  // Ranks.

  /// Whether this is rank 0, or without a coordinator, the option `is_chief`.
  virtual bool is_chief() const = 0;
  /// Replaces each number by its sum over the ranks, all of which must make this call.
  virtual void sum_over_ranks(std::span<double> numbers) = 0;

  /// The logical OR of `flag` over the ranks: a collective, except in a hook that only the chief
  /// has. If `failure_message` is not empty, the other ranks may be blocked: after a timeout, the
  /// job is aborted with it.
  virtual bool is_true_on_any_rank(bool flag, std::string_view failure_message) = 0;

  /// Passes each later call to `observer`, which adds a few clock reads to every step.
  virtual void time_calls(std::function<void(const TimedCall&)> observer) = 0;

 protected:
  ~SessionRunContext() = default;

 private:
  virtual void record_stop_request(StopReason reason, bool is_durable) = 0;
  virtual SummarySink& get_summary_sink(std::string_view subdirectory) = 0;
  virtual void write_log(LogLevel level, std::string_view text) = 0;
};

namespace detail {

inline LogSink make_log_sink(SessionRunContext& context) {
  return [&context](LogLevel level, std::string_view text) {
    level == LogLevel::info ? context.log(text) : context.warn(text);
  };
}

/// Whether the session is stopping with a state that must not be saved.
inline bool has_failed(const SessionRunContext& context) {
  return is_failure(context.stop_reason().value_or(StopReason::requested));
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI
