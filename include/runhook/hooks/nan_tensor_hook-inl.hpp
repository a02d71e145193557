#pragma once

#include <string>
#include <utility>

#include "runhook/hooks/nan_tensor_hook.hpp"
#include "runhook/tensor/finite.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE NanTensorHook::NanTensorHook(NanTensorOptions options)
    : options_(std::move(options)) {
  if (options_.names.empty()) throw ConfigError("NanTensorHook needs at least one name to watch");
}

RUNHOOK_INLINE void NanTensorHook::begin(SessionRunContext& context) {
  // `report` can test a number and wake this hook, so that finite steps stay on the fast path.
  uses_wake_on_ = options_.when.is_always();
  for (const std::string& name : options_.names)
    uses_wake_on_ = uses_wake_on_ && !context.values().is_variable(name);
  for (const std::string& name : options_.names) {
    if (uses_wake_on_) context.wake_on(name, WakeOn::non_finite);
  }
  options_.when.restart(context);
  are_names_validated_ = false;
}

RUNHOOK_INLINE void NanTensorHook::resume_step(SessionRunContext& context) {
  check_values(context);
}

RUNHOOK_INLINE void NanTensorHook::before_run(SessionRunContext& context, SessionRunArgs& args) {
  is_step_due_ = options_.when.due(context);
  if (!is_step_due_) return context.skip_until(options_.when.next(context));
  for (const std::string& name : options_.names) args.fetch(name);
}

RUNHOOK_INLINE void NanTensorHook::after_run(SessionRunContext& context,
                                             const SessionRunValues& values) {
  if (!std::exchange(is_step_due_, false) && !uses_wake_on_) return;
  for (const std::string& name : options_.names) {
    if (!are_names_validated_ && values.latest(name) == nullptr && !values.is_variable(name))
      context.log("NanTensorHook is waiting for {}, which has not been reported so far",
                  detail::quote_json(name));
  }
  are_names_validated_ = true;
  check_values(context);
  if (uses_wake_on_) context.skip_until({});
}

RUNHOOK_INLINE void NanTensorHook::before_checkpoint(SessionRunContext& context) {
  check_values(context);
}

RUNHOOK_INLINE void NanTensorHook::on_stop(SessionRunContext& context) { check_values(context); }

RUNHOOK_INLINE void NanTensorHook::check_values(SessionRunContext& context) const {
  using namespace detail;
  if (has_failed(context)) return;
  for (const std::string& name : options_.names) {
    if (!context.values().contains(name)) continue;
    const TensorView tensor = context.values().tensor(name);
    if (all_finite(tensor)) continue;
    const std::string message = format_message("step {}: {} is {}", context.global_step(),
                                               quote_json(name), describe_non_finite(tensor));
    if (options_.on_nan == OnNan::fail) throw NonFiniteError(message);
    if (options_.on_nan == OnNan::roll_back) throw AbortedError(message);
    context.warn("{}; stopping", message);
    return context.request_stop(StopReason::diverged);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
