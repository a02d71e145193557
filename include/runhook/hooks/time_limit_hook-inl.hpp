#pragma once

#include <algorithm>
#include <chrono>
#include <string_view>
#include <utility>

#include "runhook/core/text.hpp"
#include "runhook/hooks/time_limit_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline constexpr std::string_view longest_step_key = "time_limit/longest_step_ns";

}  // namespace detail

RUNHOOK_INLINE TimeLimitHook::TimeLimitHook(std::chrono::duration<double> budget) {
  if (!is_finite(budget.count()) || budget.count() <= 0)
    throw ConfigError(detail::format_message("TimeLimitHook's budget is {} s, and must be positive",
                                             detail::format_number(budget.count())));
  budget_ = detail::to_duration(budget);
}

RUNHOOK_INLINE void TimeLimitHook::begin(SessionRunContext& context) {
  deadline_ = context.now() + budget_;
  first_step_.reset();
  save_start_time_.reset();
  remeasured_save_.reset();
}

RUNHOOK_INLINE void TimeLimitHook::after_create_session(SessionRunContext& context) {
  step_start_time_ = context.now();
  if (!first_step_) load_estimates(context);
  stop_unless_step_fits(context, step_start_time_);
}

RUNHOOK_INLINE void TimeLimitHook::before_run(SessionRunContext& context,
                                              SessionRunArgs& /*args*/) {
  if (save_start_time_) {
    step_start_time_ = context.now();
    if (remeasured_save_)
      remeasured_save_ = std::max(*remeasured_save_, step_start_time_ - *save_start_time_);
    save_start_time_.reset();
  }
  if (remeasured_save_ && context.global_step() == first_step_) context.request_checkpoint();
}

RUNHOOK_INLINE void TimeLimitHook::after_run(SessionRunContext& context,
                                             const SessionRunValues& /*values*/) {
  const TimePoint now = context.now();
  longest_step_ = std::max(longest_step_, now - std::exchange(step_start_time_, now));
  stop_unless_step_fits(context, now);
}

RUNHOOK_INLINE void TimeLimitHook::before_checkpoint(SessionRunContext& context) {
  save_start_time_ = context.now();
  context.set_metadata(detail::longest_step_key,
                       detail::format_message("{}", longest_step_.count()));
  stop_unless_step_fits(context, *save_start_time_ + estimate_save_time(context));
}

/// An estimate that leaves no time to train would make every later job stop at once, so it is
/// measured again.
RUNHOOK_INLINE void TimeLimitHook::load_estimates(SessionRunContext& context) {
  using namespace detail;
  first_step_ = context.global_step();
  longest_step_ = Duration(parse_integer(context.get_metadata(longest_step_key)).value_or(0));
  if (context.stop_requested()) return;
  const Duration remaining = deadline_ - step_start_time_;
  if (remaining <= Duration::zero()) {
    throw ConfigError(format_message(
        "starting the session took {} s, which leaves nothing of TimeLimitHook's budget of {} s",
        format_number(to_seconds(budget_ - remaining)), format_number(to_seconds(budget_))));
  }
  const Duration max_reserve = remaining - remaining / 10;
  const auto warn_of_estimate = [&](std::string_view kind, Duration duration) {
    context.warn(
        "an earlier {} took {} s, which leaves no time to train within TimeLimitHook's budget of "
        "{} s. If that recurs, this job will overrun it",
        kind, format_number(to_seconds(duration)), format_number(to_seconds(budget_)));
  };
  if (context.has_saver() && context.longest_save() > max_reserve) {
    warn_of_estimate("save", context.longest_save());
    remeasured_save_ = Duration::zero();
  }
  if (longest_step_ + estimate_save_time(context) > max_reserve)
    warn_of_estimate("step", std::exchange(longest_step_, {}));
}

RUNHOOK_INLINE Duration TimeLimitHook::estimate_save_time(const SessionRunContext& context) const {
  const Duration save_time = remeasured_save_.value_or(context.longest_save());
  if (remeasured_save_) return save_time * (context.pending_step() ? 2 : 1);
  return save_time + context.estimate_background_time();
}

RUNHOOK_INLINE void TimeLimitHook::stop_unless_step_fits(SessionRunContext& context,
                                                         TimePoint step_start_time) const {
  if (step_start_time + longest_step_ + estimate_save_time(context) <= deadline_ ||
      context.global_step() <= first_step_ || context.stop_requested())
    return;
  context.log("time limit: stopping after step {}", context.global_step());
  context.request_stop(StopReason::out_of_time);
}

}  // namespace runhook::inline RUNHOOK_ABI
