#pragma once

#include <cstdint>
#include <utility>

#include "runhook/hooks/step_counter_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE StepCounterHook::StepCounterHook(const StepCounterOptions& options)
    : PeriodicHook(options.when),
      examples_per_step_(options.examples_per_step),
      logs_rates_(options.log) {
  if (examples_per_step_ < 0)
    throw ConfigError(detail::format_message(
        "StepCounterHook's examples_per_step is {}, and cannot be negative", examples_per_step_));
}

RUNHOOK_INLINE void StepCounterHook::after_create_session(SessionRunContext& context) {
  PeriodicHook::after_create_session(context);
  previous_step_ = context.global_step();
  previous_time_ = context.now();
}

RUNHOOK_INLINE void StepCounterHook::after_due_run(SessionRunContext& context,
                                                   const SessionRunValues& /*values*/) {
  const TimePoint now = context.now();
  if (now == previous_time_) return;
  const std::int64_t step = context.global_step();
  const double step_rate = static_cast<double>(step - std::exchange(previous_step_, step)) /
                           detail::to_seconds(now - std::exchange(previous_time_, now));
  const double example_rate = step_rate * static_cast<double>(examples_per_step_);
  if (context.has_summaries()) {
    context.summaries().scalar("steps_per_second", step_rate, step);
    if (examples_per_step_ > 0)
      context.summaries().scalar("examples_per_second", example_rate, step);
  }
  if (logs_rates_ || !context.has_summaries())
    context.log(
        "step {}: {:.1f} steps/s{}", step, step_rate,
        examples_per_step_ > 0 ? detail::format_message(", {:.1f} examples/s", example_rate) : "");
}

}  // namespace runhook::inline RUNHOOK_ABI
