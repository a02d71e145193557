#pragma once

#include <utility>

#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void PeriodicHook::after_create_session(SessionRunContext& context) {
  trigger_.restart(context);
  is_first_step_pending_ = acts_on_first_step_;
  is_step_due_ = false;
  if (!is_first_step_pending_) context.skip_until(trigger_.next(context));
}

RUNHOOK_INLINE void PeriodicHook::before_run(SessionRunContext& context, SessionRunArgs& args) {
  is_step_due_ = trigger_.due(context) || is_first_step_pending_;
  if (is_step_due_) return before_due_run(context, args);
  context.skip_until(trigger_.next(context));
}

RUNHOOK_INLINE void PeriodicHook::after_run(SessionRunContext& context,
                                            const SessionRunValues& values) {
  // If the timer expired during this step, nothing was fetched, so the hook acts on the next step.
  // A call for the restored step repeats one that lacked a postponed evaluation.
  if (!std::exchange(is_step_due_, false) && context.restored_step() != context.global_step())
    return;
  is_first_step_pending_ = false;
  context.skip_until(trigger_.next(context));
  after_due_run(context, values);
}

}  // namespace runhook::inline RUNHOOK_ABI
