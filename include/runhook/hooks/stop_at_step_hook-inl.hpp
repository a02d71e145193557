#pragma once

#include <algorithm>
#include <cstdint>

#include "runhook/hooks/stop_at_step_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE StopAtStepHook::StopAtStepHook(const StopAtStepOptions& options)
    : options_(options) {
  if (options.last_step.has_value() == options.num_steps.has_value())
    throw ConfigError("StopAtStepHook needs exactly one of last_step and num_steps");
  const std::int64_t value = options.last_step.value_or(options.num_steps.value_or(0));
  if (value < 0)
    throw ConfigError(detail::format_message("StopAtStepHook's {} is {}, and cannot be negative",
                                             options.last_step ? "last_step" : "num_steps", value));
}

RUNHOOK_INLINE void StopAtStepHook::track(Variables& state) {
  if (options_.num_steps)
    state.track(detail::format_message("stop_at_step/{}/last_step", *options_.num_steps),
                saved_last_step_);
}

RUNHOOK_INLINE void StopAtStepHook::begin(SessionRunContext& /*context*/) {
  last_step_ = options_.last_step;
  saved_last_step_ = -1;
}

RUNHOOK_INLINE void StopAtStepHook::after_create_session(SessionRunContext& context) {
  const std::int64_t step = context.global_step();
  if (!last_step_)
    last_step_ = context.is_job_resumed() && saved_last_step_ >= 0
                     ? saved_last_step_
                     : step + std::min(*options_.num_steps, Due{}.step - step);
  saved_last_step_ = *last_step_;
  StopAtStepHook::after_run(context, context.values());
}

RUNHOOK_INLINE void StopAtStepHook::after_run(SessionRunContext& context,
                                              const SessionRunValues& /*values*/) {
  if (context.global_step() >= *last_step_) context.request_transient_stop(StopReason::finished);
  context.skip_until({.step = *last_step_});
}

}  // namespace runhook::inline RUNHOOK_ABI
