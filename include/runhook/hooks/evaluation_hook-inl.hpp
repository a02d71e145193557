#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runhook/checkpoint/variable_guard.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/core/text.hpp"
#include "runhook/hooks/evaluation_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline std::string format_evaluation_status(const SessionRunContext& context, bool is_done) {
  return format_message("{} {}", context.global_step(), is_done ? "done" : "postponed");
}

}  // namespace detail

RUNHOOK_INLINE EvaluationHook::EvaluationHook(Trigger when, std::function<Metrics()> evaluate,
                                              std::string subdirectory)
    : PeriodicHook(std::move(when)),
      evaluate_(std::move(evaluate)),
      subdirectory_(std::move(subdirectory)) {
  if (!evaluate_) throw ConfigError("EvaluationHook needs a function");
  if (subdirectory_.empty())
    throw ConfigError("EvaluationHook needs a subdirectory for its curves, such as \"eval\"");
}

RUNHOOK_INLINE void EvaluationHook::begin(SessionRunContext& context) {
  // If the subdirectory has another writer, this fails before the first step.
  if (context.has_summaries()) context.summaries(subdirectory_);
  // Several hooks may share a subdirectory.
  metadata_key_ = "evaluation/" + subdirectory_;
  while (!context.get_metadata(metadata_key_).empty()) metadata_key_ += '+';
  context.set_metadata(metadata_key_, "none");
  context.declare_option(metadata_key_ + "/when", to_string(trigger()));
  is_postponed_ = has_warned_of_random_state_ = false;
}

RUNHOOK_INLINE void EvaluationHook::resume_step(SessionRunContext& context) {
  if (context.get_metadata(metadata_key_) == detail::format_evaluation_status(context, false))
    evaluate_step(context, Occasion::resumed);
}

RUNHOOK_INLINE void EvaluationHook::on_stop(SessionRunContext& context) {
  const bool is_successful =
      Outcome{context.stop_reason().value_or(StopReason::failed)}.exit_code() == 0;
  const bool was_closed_here =
      context.restored_step() == context.global_step() && !context.is_job_resumed();
  if (is_successful && !was_closed_here && !is_postponed_ &&
      context.get_metadata(metadata_key_) != detail::format_evaluation_status(context, true))
    evaluate_step(context, Occasion::final);
}

/// A job is not complete while it lacks an evaluation.
RUNHOOK_INLINE void EvaluationHook::end(SessionRunContext& context) {
  if (is_postponed_) context.request_stop(StopReason::preempted);
}

RUNHOOK_INLINE void EvaluationHook::after_due_run(SessionRunContext& context,
                                                  const SessionRunValues& /*values*/) {
  evaluate_step(context, Occasion::scheduled);
}

RUNHOOK_INLINE void EvaluationHook::evaluate_step(SessionRunContext& context, Occasion occasion) {
  using namespace detail;
  const VariableGuard guard(context.variables(), context.has_saver());
  Metrics metrics;
  std::exception_ptr error;
  context.take_interruption_notice();
  try {
    metrics = evaluate_();
  } catch (...) {
    error = std::current_exception();
  }
  const bool is_interrupted = context.take_interruption_notice();
  // It counts on every rank or on none, since the monitors' state must stay equal.
  is_postponed_ =
      context.is_true_on_any_rank(error || is_interrupted, error ? describe_exception(error) : "");
  if (error && holds_exception<AbortedError>(error)) std::rethrow_exception(error);
  try {
    if (!is_postponed_) context.report_metrics(subdirectory_, metrics);
  } catch (const ConfigError&) {
    error = std::current_exception();
    is_postponed_ = true;
  }
  // A restart repeats a final evaluation only if it ends there too.
  if (!is_postponed_ || occasion != Occasion::final)
    context.set_metadata(metadata_key_, format_evaluation_status(context, !is_postponed_));
  if (!is_postponed_) {
    write_metrics(context, metrics, occasion);
    return check_side_effects(context, guard, occasion);
  }

  guard.restore_random_states();
  if (const std::optional<std::string> name = guard.find_changed_data()) {
    const std::string message =
        format_message("step {} is not saved, since its incomplete evaluation has left {} changed",
                       context.global_step(), quote_json(*name));
    if (!error) throw Error(message);
    context.warn(message);
    std::rethrow_exception(error);
  }
  context.postpone_evaluation(error);
  if (error || !is_interrupted) return;
  context.log("step {}: the evaluation was interrupted, and is left to the restart",
              context.global_step());
  context.request_stop(StopReason::preempted);
}

RUNHOOK_INLINE void EvaluationHook::write_metrics(SessionRunContext& context,
                                                  const Metrics& metrics, Occasion occasion) const {
  using namespace detail;
  std::vector<std::string> parts;
  for (const auto& [name, number] : metrics) {
    if (context.has_summaries())
      context.summaries(subdirectory_).scalar(name, number, context.global_step());
    if (occasion != Occasion::scheduled)
      parts.push_back(format_message("{}/{} = {}", subdirectory_, name, format_number(number)));
  }
  // No logging hook is due for these.
  if (!parts.empty()) context.log("step {}: {}", context.global_step(), join_strings(parts, ", "));
}

RUNHOOK_INLINE void EvaluationHook::check_side_effects(SessionRunContext& context,
                                                       const VariableGuard& guard,
                                                       Occasion occasion) {
  using namespace detail;
  if (occasion == Occasion::final) {
    guard.restore_random_states();
    if (const std::optional<std::string> name = guard.find_changed_data())
      context.warn(
          "the final evaluation has changed {}, so an extended run would differ from an "
          "uninterrupted one",
          quote_json(*name));
  } else if (!has_warned_of_random_state_) {
    const std::vector<std::string> names = guard.list_changed_random_states();
    has_warned_of_random_state_ = !names.empty();
    if (has_warned_of_random_state_)
      context.warn(
          "the evaluation {} has changed {}, so training depends on when it runs. Give it its own "
          "random engine",
          quote_json(subdirectory_), format_name_list(names));
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
