#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/session/detail/session_engine.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE SessionEngine::~SessionEngine() {
  if (is_in_forked_child()) return;
  logger_.set_status("");
  if (state_->phase == Phase::closed) return;
  ranks_.notify_exit();
  if (std::uncaught_exceptions() > 0) return;
  std::optional<std::int64_t> saved_step = checkpoints_.get_saved_step();
  if (!ranks_.is_distributed()) saved_step = std::max(saved_step, context_.pending_step());
  context_.warn(
      "the session ended without close(), so no hook's end() was called{}",
      has_saver() && saved_step < state_->global_step
          ? format_message(" and the steps after {} were not saved", saved_step.value_or(0))
          : "");
}

RUNHOOK_INLINE void SessionEngine::throw_if_in_forked_child() const {
  if (is_in_forked_child())
    throw ConfigError(
        "a forked child process cannot use its parent's session: fork before constructing the "
        "session");
}

// Starting.

RUNHOOK_INLINE void SessionEngine::start_session() {
  run_or_fail([&] {
    scheduler_.arrange_hooks(is_chief_, ranks_.is_distributed());
    validate_options();
    for (const HookEntry& entry : scheduler_.get_entries()) {
      Variables hook_state;
      entry.hook->track(hook_state);
      variables_.add_hook_state(hook_state);
    }
    variables_.finalize_initial_sizes();
    if (has_saver() && is_chief_) {
      checkpoints_.lock_directory();
      monitor_.emplace(storage_, checkpoints_.get_directory(), *state_->clock);
      summaries_.enable_rewinding(state_->table.get_step());
    }
    for (HookEntry& entry : scheduler_.get_entries())
      scheduler_.call_hook(entry, hook_methods::begin, context_);
    if (!is_chief_ && !ranks_.is_distributed()) initializer_.wait_for_first_checkpoint(context_);
    if (restore_checkpoint()) {
      context_.log("resumed from step {} ({})", state_->global_step,
                   format_path(checkpoints_.get_store().get_path(state_->global_step)));
      if (context_.stop_requested())
        context_.log("the job had stopped there but was not closed, so it takes no further step");
    } else {
      variables_.throw_if_partially_restored();
      summaries_.start_at_step(0, nullptr);
      initializer_.initialize_run(context_, configuration_.get_hparams());
    }
    state_->phase = Phase::running;
    call_after_create_session();
  });
}

RUNHOOK_INLINE void SessionEngine::validate_options() {
  const auto require = [](bool is_satisfied, const char* rule) {
    if (!is_satisfied) throw ConfigError(rule);
  };
  const bool has_directory = !context_.checkpoint_dir().empty();
  require(!has_saver() || has_directory,
          "a checkpoint saver needs a directory: set the session's checkpoint_dir");
  require(!has_saver() || !variables_.get_user_variables().empty(),
          "a checkpoint saver needs something to save: track the model and set the session's "
          "variables");
  require(is_chief_ || ranks_.is_distributed() || has_directory,
          "is_chief = false needs the checkpoint_dir in which the chief saves");
  require(!context_.resume_from() || has_directory, "resume_from needs a checkpoint_dir");
  require(max_recoveries_ >= 0, "max_recoveries cannot be negative");
}

RUNHOOK_INLINE bool SessionEngine::restore_checkpoint() {
  for (HookEntry& entry : scheduler_.get_entries())
    scheduler_.call_hook(entry, hook_methods::before_restore, context_);
  const TimePoint start_time = context_.now();
  const std::optional<RestoredCheckpoint> restored =
      checkpoints_.restore_checkpoint([&](const Metadata& metadata) {
        if (has_saver() && is_chief_)
          configuration_.compare_settings(metadata,
                                          [&](std::string_view text) { logger_.warn_once(text); });
      });
  if (!restored) return false;
  if (state_->phase == Phase::starting) {
    statistics_.read_from(restored->metadata);
    recovery_count_at_save_ = statistics_.recovery_count;
    is_job_resumed_ =
        stop_state_.restore_labels(checkpoints_.get_store(), restored->step,
                                   checkpoints_.is_on_current_branch(*restored), ranks_);
  }
  if (!restored->absent_names.empty() && state_->phase == Phase::starting)
    context_.log("the checkpoint lacks the optional {}, so the program's values stay",
                 format_name_list(restored->absent_names));
  statistics_.add_save_time(context_.now() - start_time);
  statistics_.restore_hook_texts(restored->metadata);
  postponed_.restore_state(restored->metadata);
  restored_step_ = state_->global_step = restored->step;
  state_->table.reset_to_step(restored->step);
  values_.restore_numbers(restored->metadata);
  summaries_.start_at_step(restored->step, &restored->metadata);
  return true;
}

RUNHOOK_INLINE void SessionEngine::call_after_create_session() {
  ranks_.notify_step_state(state_->global_step, false);
  if (monitor_) monitor_->restart_at_step(state_->global_step);
  scheduler_.make_all_hooks_due();
  update_elapsed();
  call_all_hooks(hook_methods::after_create_session);
  if (postponed_.begin_resuming()) resume_postponed_step();
  prepare_next_step();
}

RUNHOOK_INLINE void SessionEngine::resume_postponed_step() {
  const SessionRunValues& values = values_;
  for (HookEntry& entry : scheduler_.get_entries()) {
    if (&entry == scheduler_.get_saver()) continue;
    scheduler_.call_hook(entry, hook_methods::resume_step, context_);
    if (postponed_.is_waiting(entry) && !postponed_.is_postponed())
      scheduler_.call_hook(entry, hook_methods::after_run, context_, values);
  }
  state_->table.clear_wake_request();
  synchronize_ranks();
  if (has_saver())
    call_saver([&](HookEntry& saver) {
      scheduler_.call_hook(saver, hook_methods::resume_step, context_);
    });
}

// Running.

/// With other ranks, an exception waits for the next agreement round, so that this rank still
/// takes part in the collectives of the step and of the remaining hooks.
template <class Argument>
void SessionEngine::call_step_hook(HookEntry& entry, const HookMethod<Argument&>& method,
                                   Argument& argument) {
  const auto call = [&] { scheduler_.call_hook(entry, method, context_, argument); };
  try {
    postponed_.is_postponed() ? postponed_.call_after_run(entry, call) : call();
  } catch (...) {
    ranks_.defer_current_exception();
  }
}

RUNHOOK_INLINE bool SessionEngine::begin_step() {
  throw_if_in_forked_child();
  if (state_->phase != Phase::running) {
    // A loop that ignores `should_stop` would otherwise meet a repeated stop at every start.
    if (state_->phase == Phase::stopped && is_job_resumed_ &&
        restored_step_ == state_->global_step && stop_state_.is_successful())
      StopState::label_step_as_closed(checkpoints_.get_store(), state_->global_step);
    throw ConfigError(
        "a step cannot begin after the session has stopped: check should_stop() first");
  }
  if (is_in_hook()) throw ConfigError("a step cannot begin from a hook");
  const std::int64_t step = state_->global_step + 1;
  if (state_->is_step_open())
    throw ConfigError(
        format_message("a step cannot begin while step {} is in progress. After a break or an "
                       "exception in a loop, call close()",
                       step));
  state_->table.begin_step(step);
  try {
    const Duration elapsed = get_elapsed();
    is_agreement_step_ = !ranks_.is_distributed() || ranks_.is_agreement_step(step) ||
                         scheduler_.is_step_awaited(step, elapsed);
    // In the step, so that a restore removes it along with the step's other summaries.
    if (configuration_.has_unwritten_changes())
      configuration_.write_changes(context_.summaries(), step);
    SessionRunArgs args(state_->table, context_);
    for (HookEntry* entry : scheduler_.get_active_hooks(step, elapsed)) {
      if (entry->is_due(step, elapsed)) call_step_hook(*entry, hook_methods::before_run, args);
    }
    ranks_.notify_step_state(state_->global_step, true);
    scheduler_.start_step_timer();
    return true;
  } catch (...) {
    reset_open_step();
    roll_back_or_fail(std::current_exception());
    return false;
  }
}

RUNHOOK_INLINE bool SessionEngine::end_step() {
  throw_if_in_forked_child();
  if (is_in_hook()) throw ConfigError("end_step() cannot be called from a hook");
  if (state_->phase != Phase::running || state_->pending_exception) {
    handle_step_exception(nullptr);
    return false;
  }
  if (!state_->is_step_open()) throw ConfigError("end_step() was called without begin_step()");
  const std::int64_t step = ++state_->global_step;
  state_->leave_fast_path();
  try {
    scheduler_.stop_step_timer();
    ranks_.notify_step_state(step, false);
    if (monitor_ && state_->elapsed >= monitor_->get_due_time()) take_operator_requests();
    const SessionRunValues& values = values_;
    const Duration elapsed = get_elapsed();
    const std::span<HookEntry* const> active_hooks = scheduler_.get_active_hooks(step, elapsed);
    // Hooks must see the means over all ranks. A second round carries what the hooks have done, if
    // any ran.
    const bool needs_second_round =
        ranks_.is_distributed() && is_agreement_step_ &&
        synchronize_ranks({}, scheduler_.has_due_hook() || state_->table.has_wake_request());
    for (HookEntry* entry : active_hooks) {
      const bool is_woken = entry->watches_values && state_->table.has_wake_request();
      if (entry == scheduler_.get_saver()) {
        is_saver_woken_ = is_saver_woken_ || is_woken;
      } else if (is_woken || entry->is_due(step, elapsed)) {
        call_step_hook(*entry, hook_methods::after_run, values);
      }
    }
    state_->table.clear_wake_request();
    if (step == restored_step_.value_or(0) + 1) warn_of_misspelt_names();
    if (!is_agreement_step_) return true;
    if (needs_second_round) synchronize_ranks();
    if (SavePipeline& pipeline = checkpoints_.get_pipeline(); pipeline.get_pending_step())
      pipeline.advance_save(ranks_.is_distributed() ? agreed_save_status_ : pipeline.get_status());
    if (has_saver() && (std::exchange(is_saver_woken_, false) || is_checkpoint_requested_ ||
                        scheduler_.get_saver()->is_due(step, get_elapsed())))
      call_saver([&](HookEntry& saver) {
        scheduler_.call_hook(saver, hook_methods::after_run, context_, values);
      });
  } catch (...) {
    roll_back_or_fail(std::current_exception());
    return false;
  }
  run_or_fail([&] { prepare_next_step(); });
  return true;
}

RUNHOOK_INLINE void SessionEngine::call_all_hooks(const HookMethod<>& method) {
  const auto call = [&](HookEntry& entry) { scheduler_.call_hook(entry, method, context_); };
  for (HookEntry& entry : scheduler_.get_entries()) {
    if (&entry != scheduler_.get_saver()) call(entry);
  }
  synchronize_ranks();
  if (has_saver()) call_saver(call);
}

RUNHOOK_INLINE void SessionEngine::call_saver(FunctionRef<void(HookEntry&)> call) {
  const std::optional<std::int64_t> previous_saved_step = checkpoints_.get_saved_step();
  const TimePoint start_time = context_.now();
  call(*scheduler_.get_saver());
  if (checkpoints_.get_saved_step() != previous_saved_step)
    statistics_.add_save_time(context_.now() - start_time);
  state_->read_clock();
  synchronize_ranks();  // The chief's listeners may have failed or requested a stop.
}

RUNHOOK_INLINE bool SessionEngine::synchronize_ranks(std::string_view failure_message,
                                                     bool has_hook_calls) {
  ControlState local{.global_step = state_->global_step,
                     .is_saver_woken = is_saver_woken_,
                     .is_checkpoint_requested = is_checkpoint_requested_,
                     .has_held_error = postponed_.has_error(),
                     .has_hook_calls = has_hook_calls,
                     .save_status = checkpoints_.get_pipeline().get_status(),
                     .sum_status = values_.get_means().get_sum_status(),
                     .value = state_->elapsed.count()};
  stop_state_.write_to(local);
  const ControlState agreed = ranks_.synchronize_ranks(local, failure_message);
  stop_state_.read_from(agreed);
  is_saver_woken_ = agreed.is_saver_woken != 0;
  is_checkpoint_requested_ = agreed.is_checkpoint_requested != 0;
  is_error_held_ = agreed.has_held_error != 0;
  agreed_save_status_ = static_cast<SavePipeline::Status>(agreed.save_status);
  agreed_elapsed_ = Duration(agreed.value);
  values_.get_means().share_sums(agreed.sum_status);
  return agreed.has_hook_calls != 0 || agreed.sum_status != 0;
}

RUNHOOK_INLINE void SessionEngine::take_operator_requests() {
  const auto [should_save, should_stop] =
      monitor_->poll_requests(state_->global_step, state_->elapsed);
  if (should_save || should_stop)
    context_.log("step {}: an operator has requested a {}", state_->global_step,
                 should_stop ? "stop" : "save");
  if (should_save) request_checkpoint();
  // Not durable, since the request was for this job only.
  if (should_stop) record_stop_request(StopReason::requested, false);
}

RUNHOOK_INLINE void SessionEngine::update_elapsed() {
  state_->read_clock();
  agreed_elapsed_ = Duration(ranks_.reduce_maximum(state_->elapsed.count()));
}

/// Acts on a stop request, and sets the deadline of the fast path.
RUNHOOK_INLINE void SessionEngine::prepare_next_step() {
  if (is_error_held_ || postponed_.has_error()) {
    if (has_saver())
      call_saver(
          [&](HookEntry& saver) { scheduler_.call_hook(saver, hook_methods::on_stop, context_); });
    throw_held_error();
  }
  if (stop_state_.get_reason()) {
    state_->phase = Phase::stopped;
    call_all_hooks(hook_methods::on_stop);
    // The step may have been saved before the stop was known.
    if (checkpoints_.get_saved_step() == state_->global_step)
      stop_state_.label_step(checkpoints_.get_store(), state_->global_step);
    if (is_error_held_) throw_held_error();
  }
  const bool is_stopped = state_->phase == Phase::stopped;
  is_checkpoint_requested_ = false;
  if (is_stopped || state_->elapsed >= next_flush_time_) {
    summaries_.flush_writers();
    next_flush_time_ = state_->elapsed + flush_interval;
  }
  Due& deadline = state_->deadline =
      scheduler_.get_next_deadline(state_->global_step, get_elapsed());
  if (summaries_.has_open_writer()) deadline.elapsed = std::min(deadline.elapsed, next_flush_time_);
  if (monitor_) deadline.elapsed = std::min(deadline.elapsed, monitor_->get_due_time());
  if (is_stopped || ranks_.is_distributed() || configuration_.has_unwritten_changes() ||
      checkpoints_.get_pipeline().get_status() != SavePipeline::idle ||
      state_->elapsed >= deadline.elapsed)
    state_->leave_fast_path();
}

RUNHOOK_INLINE void SessionEngine::request_checkpoint() {
  if (!has_saver() && is_chief_)
    logger_.warn_once("a checkpoint was requested, but the session has no checkpoint saver");
  is_checkpoint_requested_ = true;
  state_->leave_fast_path();
}

/// Returns false if a hook has stopped the run with a failure instead.
RUNHOOK_INLINE bool SessionEngine::start_save(std::optional<AsyncSaveOptions> async_options) {
  if (!has_saver() || scheduler_.get_current_entry() != scheduler_.get_saver())
    throw ConfigError(
        "only the checkpoint saver may call save_checkpoint(): use request_checkpoint()");
  if (context_.pending_step()) throw ConfigError("call finish_checkpoint() before the next save");
  for (HookEntry& entry : scheduler_.get_entries())
    scheduler_.call_hook(entry, hook_methods::before_checkpoint, context_);
  if (ranks_.reduce_maximum(has_failed(context_) ? 1 : 0) != 0) return false;
  warn_of_misspelt_names();

  Metadata metadata;
  statistics_.add_save_time(get_longest_save());
  statistics_.write_to(metadata);
  set_text(metadata, save_time_key, format_bits(state_->clock->wall_time()));
  configuration_.save_settings(metadata);
  values_.save_numbers(metadata);
  postponed_.save_state(metadata);
  summaries_.record_positions(metadata);
  stop_state_.label_step(checkpoints_.get_store(), state_->global_step);
  checkpoints_.start_save(state_->global_step, std::move(metadata), std::move(async_options),
                          summaries_.get_directory());
  recovery_count_at_save_ = statistics_.recovery_count;
  return true;
}

/// After a failure, the ranks may no longer call the same collectives.
RUNHOOK_INLINE std::optional<Path> SessionEngine::finish_save() {
  const bool is_collective = state_->phase != Phase::closed;
  std::optional<Path> path = checkpoints_.finish_save(is_collective);
  if (path && is_collective) update_elapsed();
  return path;
}

// Ending.

RUNHOOK_INLINE void SessionEngine::handle_step_exception(std::exception_ptr exception) {
  const std::exception_ptr pending = std::exchange(state_->pending_exception, nullptr);
  if (pending && (!exception || holds_exception<EndOfInput>(exception))) exception = pending;
  reset_open_step();
  if (state_->phase != Phase::running) return;
  if (!holds_exception<EndOfInput>(exception)) return roll_back_or_fail(exception);
  record_stop_request(StopReason::end_of_input, true);
  stop_between_steps("its input has ended");
}

/// The other ranks receive the error in the round that reports it.
RUNHOOK_INLINE void SessionEngine::throw_held_error() {
  if (postponed_.has_error()) std::rethrow_exception(postponed_.take_error());
  ranks_.wait_at_barrier();
}

RUNHOOK_INLINE void SessionEngine::abandon_step() {
  throw_if_in_forked_child();
  if (is_in_hook()) return;
  if (state_->phase != Phase::running || state_->pending_exception)
    return handle_step_exception(nullptr);
  const std::int64_t step = state_->table.get_step();
  reset_open_step();
  const Error error(format_message(
      "the loop was left during step {}, by a break, a return or an exception", step));
  std::string file_note;
  try {
    if (const auto path = has_saver() ? checkpoints_.save_incomplete_step(step) : std::nullopt)
      file_note =
          format_message(" The variables are in {}, which no resume reads.", format_path(*path));
  } catch (...) {
    context_.warn(describe_exception(std::current_exception()));
  }
  context_.warn(
      "{}, so that step is not committed.{} To end training from within the loop, call "
      "step.request_stop() and let the iteration finish",
      error.what(), file_note);
  fail_session(share_failure(std::make_exception_ptr(error)));
}

RUNHOOK_INLINE void SessionEngine::reset_open_step() {
  state_->table.cancel_step(state_->global_step);
  if (!is_in_forked_child()) ranks_.notify_step_state(state_->global_step, false);
}

RUNHOOK_INLINE void SessionEngine::request_stop(StopReason reason) {
  if (state_->phase == Phase::closed) return;
  record_stop_request(reason, true);
  if (state_->phase == Phase::running && !ranks_.is_distributed() && !is_in_hook() &&
      !state_->is_step_open())
    stop_between_steps({});
}

RUNHOOK_INLINE Outcome SessionEngine::close_session(StopReason reason) {
  if (state_->phase == Phase::closed) return outcome_;
  throw_if_in_forked_child();
  if (is_in_hook() || state_->is_step_open())
    throw ConfigError("close() cannot be called from the functor or a hook: use request_stop()");
  record_stop_request(reason, !stop_state_.get_reason());
  if (state_->phase == Phase::running) stop_between_steps("it has left the training loop");
  outcome_ = {*stop_state_.get_reason(), state_->global_step};

  ExceptionCollector errors;
  call_last_hooks(
      [&](HookEntry& entry) { scheduler_.call_hook(entry, hook_methods::end, context_); }, errors);
  errors.run_action([&] { record_outcome(!errors.get_exceptions().empty()); });
  call_last_hooks(
      [&](HookEntry& entry) { scheduler_.call_hook(entry, hook_methods::after_close, context_); },
      errors);
  release_resources(errors.get_exceptions().empty() ? outcome_.reason : StopReason::failed);
  for (std::size_t i = 1; i < errors.get_exceptions().size(); ++i)
    context_.warn(describe_exception(errors.get_exceptions()[i]));
  if (state_->global_step != restored_step_.value_or(0)) values_.warn_of_unused_names(context_);
  errors.rethrow_first();
  return outcome_;
}

/// The job is closed only if every rank exits with 0.
RUNHOOK_INLINE void SessionEngine::record_outcome(bool has_error) {
  const ControlState agreed =
      ranks_.synchronize_ranks({.stop_code = stop_state_.get_reason() == StopReason::preempted,
                                .value = has_error || !stop_state_.is_successful()},
                               "it has called close(), which every rank must do");
  if (agreed.stop_code != 0 && outcome_.exit_code() == 0) outcome_.reason = StopReason::preempted;
  if (agreed.value == 0)
    StopState::label_step_as_closed(checkpoints_.get_store(), state_->global_step);
}

RUNHOOK_INLINE void SessionEngine::record_stop_request(StopReason reason, bool is_durable) {
  if (state_->phase == Phase::closed && reason == StopReason::preempted)
    stop_state_.interrupt_success(reason);
  stop_state_.add_request(reason, is_durable && state_->phase <= Phase::running);
  state_->leave_fast_path();
}

RUNHOOK_INLINE void SessionEngine::stop_between_steps(std::string_view failure_message) {
  throw_if_in_forked_child();
  run_or_fail([&] {
    synchronize_ranks(failure_message);
    prepare_next_step();
  });
}

RUNHOOK_INLINE void SessionEngine::roll_back_or_fail(const std::exception_ptr& local_error) {
  if (is_in_forked_child()) std::rethrow_exception(local_error);
  const std::exception_ptr error = share_failure(local_error);
  bool is_rolled_back = false;
  run_or_fail([&] {
    if (!holds_exception<AbortedError>(error) ||
        statistics_.recovery_count - recovery_count_at_save_ >= max_recoveries_)
      return;
    stop_state_ = {};  // First, since the listeners of a pending save may request a stop.
    is_rolled_back = restore_checkpoint();
    if (!is_rolled_back) return;
    ++statistics_.recovery_count;
    warn_of_error(postponed_.take_error());
    is_checkpoint_requested_ = is_saver_woken_ = is_error_held_ = false;
    context_.warn("rolled back to step {}: {}", state_->global_step, describe_exception(error));
    call_after_create_session();
  });
  if (is_rolled_back) return;
  fail_session(error);
  std::rethrow_exception(error);
}

RUNHOOK_INLINE std::exception_ptr SessionEngine::share_failure(
    const std::exception_ptr& local_error) {
  std::exception_ptr error = ranks_.propagate_failure(local_error);
  checkpoints_.get_pipeline().discard_unshared_save();
  return error;
}

RUNHOOK_INLINE void SessionEngine::run_or_fail(FunctionRef<void()> action) {
  try {
    action();
  } catch (...) {
    if (is_in_forked_child()) throw;
    const std::exception_ptr error = share_failure(std::current_exception());
    fail_session(error);
    std::rethrow_exception(error);
  }
}

RUNHOOK_INLINE void SessionEngine::fail_session(const std::exception_ptr& error) {
  record_stop_request(StopReason::failed, false);
  outcome_ = {StopReason::failed, state_->global_step};
  warn_of_error(postponed_.take_error());
  try {
    checkpoints_.get_pipeline().commit_pending_save();
  } catch (...) {
    warn_of_error(share_failure(std::current_exception()));
  }
  ExceptionCollector errors;
  call_last_hooks(
      [&](HookEntry& entry) {
        scheduler_.call_hook(entry, hook_methods::on_error, context_, error);
      },
      errors);
  release_resources(StopReason::failed);
  for (const std::exception_ptr& other_error : errors.get_exceptions())
    context_.warn(describe_exception(other_error));
}

/// Calls every hook and closes the summaries, whatever throws.
RUNHOOK_INLINE void SessionEngine::call_last_hooks(FunctionRef<void(HookEntry&)> call,
                                                   ExceptionCollector& errors) {
  state_->phase = Phase::closed;
  for (HookEntry& entry : scheduler_.get_entries()) errors.run_action([&] { call(entry); });
  errors.run_action([&] { summaries_.close_writers(); });
}

RUNHOOK_INLINE void SessionEngine::release_resources(StopReason reason) {
  logger_.set_status("");
  checkpoints_.get_pipeline().wait_for_copies(true);
  if (monitor_) monitor_->record_outcome({reason, state_->global_step});
  checkpoints_.get_store().unlock_directory();
  variables_.unfreeze_variables();
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
