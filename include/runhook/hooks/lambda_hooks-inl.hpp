#pragma once

#include <exception>
#include <utility>

#include "runhook/hooks/lambda_hooks.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE LambdaHook::LambdaHook(Calls calls, Trigger when)
    : PeriodicHook(std::move(when)), calls_(std::move(calls)) {}

RUNHOOK_INLINE void LambdaHook::begin(SessionRunContext& context) {
  if (calls_.begin) calls_.begin(context);
}

RUNHOOK_INLINE void LambdaHook::after_create_session(SessionRunContext& context) {
  PeriodicHook::after_create_session(context);
  if (calls_.after_create_session) calls_.after_create_session(context);
}

RUNHOOK_INLINE void LambdaHook::end(SessionRunContext& context) {
  if (calls_.end) calls_.end(context);
}

RUNHOOK_INLINE void LambdaHook::on_error(SessionRunContext& context, std::exception_ptr error) {
  if (calls_.on_error) calls_.on_error(context, error);
}

RUNHOOK_INLINE void LambdaHook::before_due_run(SessionRunContext& context, SessionRunArgs& args) {
  detail::fetch_names(args, calls_.fetches);
  if (calls_.before_run) calls_.before_run(context, args);
}

RUNHOOK_INLINE void LambdaHook::after_due_run(SessionRunContext& context,
                                              const SessionRunValues& values) {
  if (calls_.after_run) calls_.after_run(context, values);
}

}  // namespace runhook::inline RUNHOOK_ABI
