#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/checkpoint_manager.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/os/host.hpp"
#include "runhook/session/detail/engine_context.hpp"
#include "runhook/session/detail/hook_scheduler.hpp"
#include "runhook/session/detail/job_monitor.hpp"
#include "runhook/session/detail/postponed_step.hpp"
#include "runhook/session/detail/run_configuration.hpp"
#include "runhook/session/detail/run_initializer.hpp"
#include "runhook/session/detail/run_statistics.hpp"
#include "runhook/session/detail/session_logger.hpp"
#include "runhook/session/detail/session_values.hpp"
#include "runhook/session/detail/step_state.hpp"
#include "runhook/session/detail/stop_state.hpp"
#include "runhook/summary/summary_manager.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Orders everything in a session but the steps themselves: start, hooks, save, rollback, stop and
/// failure.
///
/// A member that fails the session calls the hooks' `on_error`, releases the directory, and then
/// rethrows.
class SessionEngine {
 public:
  /// Borrows `state`, and moves from `options`, which is a `SessionOptions` or a `TrainingOptions`.
  template <class Options>
  SessionEngine(StepState& state, Options& options)
      : state_(&state),
        storage_(options.storage),
        initializer_(options),
        configuration_(std::move(options.hparams), options.allow_changed_hparams),
        max_recoveries_(options.max_recoveries),
        ranks_(options.coordinator),
        is_chief_(options.coordinator != nullptr ? ranks_.get_rank() == 0 : options.is_chief),
        logger_(std::move(options.log), ranks_.get_rank()),
        variables_(options.variables),
        scheduler_(*state.clock, std::move(options.hooks), std::move(options.chief_only_hooks)),
        values_(state.table, variables_, scheduler_, ranks_),
        postponed_(state.table, scheduler_, variables_),
        checkpoints_(options.checkpoint_dir, storage_,
                     {options.resume_from, std::move(options.resume_tag)}, variables_, ranks_,
                     [this](LogLevel level, std::string_view text) {
                       level == LogLevel::info ? logger_.write_message(level, text)
                                               : logger_.warn_once(text);
                     }),
        summaries_(
            options.summary_dir.empty() ? options.checkpoint_dir : options.summary_dir, storage_,
            std::move(options.summary_sink), *state.clock,
            [this](LogLevel /*level*/, std::string_view text) { logger_.warn_once(text); },
            is_chief_),
        context_(*this, state) {}
  SessionEngine(const SessionEngine&) = delete;
  SessionEngine& operator=(const SessionEngine&) = delete;
  ~SessionEngine();

  SessionRunContext& get_context() { return context_; }

  /// Restores or initializes, between the hooks' `begin` and `after_create_session`.
  void start_session();

  /// The slow paths of a step's boundaries. Each returns false if there is no step to run or to
  /// count.
  bool begin_step();
  bool end_step();
  /// Ends the open step without counting it. `exception` stops, rolls back or fails the session.
  void handle_step_exception(std::exception_ptr exception);
  /// Ends the open step of a loop that its caller has left. It fails the session without throwing.
  void abandon_step();

  /// Between the steps of a single process, this also acts on the request.
  void request_stop(StopReason reason);
  Outcome close_session(StopReason reason);

 private:
  friend class EngineContext<SessionEngine>;
  using HookEntry = HookScheduler::Entry;

  static constexpr Duration flush_interval = std::chrono::seconds(2);

  bool has_saver() const { return scheduler_.get_saver() != nullptr; }
  bool is_in_hook() const { return scheduler_.get_current_entry() != nullptr; }
  /// The files belong to the process that constructed the session.
  bool is_in_forked_child() const { return fork_depth_ != os::get_fork_depth(); }
  void throw_if_in_forked_child() const;
  Duration get_elapsed() const {
    return ranks_.is_distributed() ? agreed_elapsed_ : state_->elapsed;
  }

  // Starting.
  void validate_options();
  bool restore_checkpoint();
  void call_after_create_session();

  // Running.
  template <class Argument>
  void call_step_hook(HookEntry& entry, const HookMethod<Argument&>& method, Argument& argument);
  void resume_postponed_step();
  void call_all_hooks(const HookMethod<>& method);
  void call_saver(FunctionRef<void(HookEntry&)> call);
  /// Returns whether any rank has hooks to call, or sums that may wake one.
  bool synchronize_ranks(std::string_view failure_message = {}, bool has_hook_calls = false);
  void take_operator_requests();
  void update_elapsed();
  void prepare_next_step();
  void warn_of_misspelt_names() {
    values_.warn_of_misspelt_names([&](std::string_view text) { logger_.warn_once(text); });
  }
  void request_checkpoint();
  bool start_save(std::optional<AsyncSaveOptions> async_options);
  std::optional<Path> finish_save();
  Duration get_longest_save() const {
    return std::max(statistics_.longest_save,
                    checkpoints_.get_pipeline().get_longest_background_time());
  }

  // Ending.
  void throw_held_error();
  void warn_of_error(const std::exception_ptr& error) {
    if (error) context_.warn(describe_exception(error));
  }
  void record_stop_request(StopReason reason, bool is_durable);
  void stop_between_steps(std::string_view failure_message);
  void reset_open_step();
  void record_outcome(bool has_error);
  void roll_back_or_fail(const std::exception_ptr& local_error);
  std::exception_ptr share_failure(const std::exception_ptr& local_error);
  void run_or_fail(FunctionRef<void()> action);
  void fail_session(const std::exception_ptr& error);
  void call_last_hooks(FunctionRef<void(HookEntry&)> call, ExceptionCollector& errors);
  void release_resources(StopReason reason);

  StepState* state_;
  Storage storage_;
  RunInitializer initializer_;
  RunConfiguration configuration_;
  int max_recoveries_;

  ProcessGroup ranks_;
  bool is_chief_;
  SessionLogger logger_;
  SessionVariables variables_;
  HookScheduler scheduler_;
  SessionValues values_;
  PostponedStep postponed_;
  CheckpointManager checkpoints_;
  SummaryManager summaries_;
  EngineContext<SessionEngine> context_;

  unsigned fork_depth_ = os::get_fork_depth();
  std::optional<JobMonitor> monitor_;  // With the directory's lock.
  StopState stop_state_;
  RunStatistics statistics_;
  Outcome outcome_;  // Set in Phase::closed.
  std::optional<std::int64_t> restored_step_;
  bool is_job_resumed_ = false;
  int recovery_count_at_save_ = 0;
  Duration agreed_elapsed_{};
  Duration next_flush_time_ = flush_interval;
  bool is_checkpoint_requested_ = false;
  bool is_saver_woken_ = false;
  bool is_agreement_step_ = true;
  SavePipeline::Status agreed_save_status_ = SavePipeline::idle;
  bool is_error_held_ = false;  // By a postponed step, on any rank.
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/session_engine-inl.hpp"
#endif
