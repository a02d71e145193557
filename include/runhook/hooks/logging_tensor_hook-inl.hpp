#pragma once

#include <optional>
#include <string>
#include <utility>

#include "runhook/core/text.hpp"
#include "runhook/hooks/detail/format_values.hpp"
#include "runhook/hooks/logging_tensor_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE LoggingTensorHook::LoggingTensorHook(Names names, Trigger when, Formatter formatter)
    : PeriodicHook(std::move(when), true),
      names_(std::move(names)),
      formatter_(std::move(formatter)) {
  if (names_.empty()) throw ConfigError("LoggingTensorHook needs at least one name to log");
}

RUNHOOK_INLINE void LoggingTensorHook::begin(SessionRunContext& context) {
  context.track_means("log/" + detail::join_strings(names_, ","));
}

RUNHOOK_INLINE void LoggingTensorHook::after_create_session(SessionRunContext& context) {
  PeriodicHook::after_create_session(context);
  logged_step_ = context.global_step();
}

RUNHOOK_INLINE void LoggingTensorHook::on_stop(SessionRunContext& context) {
  if (logged_step_ == context.global_step()) return;
  try {
    if (formatter_) return context.log(formatter_(context.global_step(), context.values()));
  } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch)
    // Nothing was fetched, since the stop was not known before the step.
  }
  log_default_line(context, false);
}

RUNHOOK_INLINE void LoggingTensorHook::before_due_run(SessionRunContext& /*context*/,
                                                      SessionRunArgs& args) {
  detail::fetch_names(args, names_);
}

RUNHOOK_INLINE void LoggingTensorHook::after_due_run(SessionRunContext& context,
                                                     const SessionRunValues& values) {
  if (formatter_ && !context.is_evaluation_postponed()) {
    context.log(formatter_(context.global_step(), values));
  } else {
    log_default_line(context, is_scheduled(context) && !context.is_evaluation_postponed());
  }
  logged_step_ = context.global_step();
  if (is_scheduled(context)) context.reset_means();
}

RUNHOOK_INLINE void LoggingTensorHook::log_default_line(SessionRunContext& context,
                                                        bool shows_every_name) const {
  const std::string text = detail::format_latest_values(
      context.values(), names_, shows_every_name ? std::nullopt : std::optional(logged_step_));
  if (!text.empty()) context.log("step {}: {}", context.global_step(), text);
}

}  // namespace runhook::inline RUNHOOK_ABI
