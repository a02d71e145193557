#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runhook/core/text.hpp"
#include "runhook/session/trigger.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE bool Trigger::due(const SessionRunContext& context) {
  const std::int64_t step = context.running_step();
  if (step == evaluated_step_) return is_due_;
  evaluated_step_ = step;
  is_due_ = interval_ != Duration::max() && context.elapsed() - timer_start_ >= interval_;
  for (const Period& period : periods_) is_due_ = is_due_ || period.get_remainder(step) == 0;
  if (is_due_) timer_start_ = context.elapsed();
  return is_due_;
}

RUNHOOK_INLINE Due Trigger::next(const SessionRunContext& context) const {
  Due next;
  const std::int64_t step = context.running_step();
  for (const Period& period : periods_)
    next.step = std::min(next.step, step - period.get_remainder(step) + period.steps);
  if (interval_ != Duration::max()) next.elapsed = timer_start_ + interval_;
  return next;
}

RUNHOOK_INLINE void Trigger::restart(const SessionRunContext& context) {
  timer_start_ = context.elapsed();
  evaluated_step_ = -1;
}

RUNHOOK_INLINE bool Trigger::is_always() const {
  return std::any_of(periods_.begin(), periods_.end(),
                     [](const Period& period) { return period.steps == 1; });
}

RUNHOOK_INLINE Trigger every_steps(std::int64_t steps) {
  return detail::every_shifted_steps(steps, nullptr);
}

RUNHOOK_INLINE Trigger detail::every_shifted_steps(std::int64_t steps,
                                                   std::shared_ptr<const std::int64_t> shift) {
  if (steps < 1)
    throw ConfigError(detail::format_message(
        "every_steps({}) needs a period of 1 or more. To disable a trigger, use never()", steps));
  Trigger trigger;
  trigger.periods_.push_back({steps, std::move(shift)});
  return trigger;
}

RUNHOOK_INLINE Trigger every(std::chrono::duration<double> interval) {
  if (!is_finite(interval.count()) || interval.count() <= 0) {
    throw ConfigError(detail::format_message(
        "every({} s) needs a positive time. To disable a trigger, use never()",
        detail::format_number(interval.count())));
  }
  Trigger trigger;
  trigger.interval_ = detail::to_duration(interval);
  return trigger;
}

RUNHOOK_INLINE Trigger operator|(Trigger a, const Trigger& b) {
  for (const Trigger::Period& period : b.periods_) a.periods_.push_back(period);
  a.interval_ = std::min(a.interval_, b.interval_);
  return a;
}

RUNHOOK_INLINE std::string to_string(const Trigger& trigger) {
  using namespace detail;
  std::vector<std::string> parts;
  parts.reserve(trigger.periods_.size() + 1);
  for (const Trigger::Period& period : trigger.periods_)
    parts.push_back(format_message("every_steps({})", period.steps));
  if (trigger.interval_ != Duration::max())
    parts.push_back(format_message("every({} s)", format_number(to_seconds(trigger.interval_))));
  return parts.empty() ? "never()" : join_strings(parts, " | ");
}

}  // namespace runhook::inline RUNHOOK_ABI
