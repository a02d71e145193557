#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "runhook/session/step.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void Step::signal_end_of_input() {
  // A rollback takes precedence, since the model may be invalid.
  if (!state_->pending_exception)
    set_pending_exception("signal_end_of_input", std::make_exception_ptr(EndOfInput()));
}

RUNHOOK_INLINE void Step::request_rollback(std::string_view reason) {
  set_pending_exception("request_rollback",
                        std::make_exception_ptr(AbortedError(std::string(reason))));
}

RUNHOOK_INLINE void Step::set_pending_exception(std::string_view function_name,
                                                const std::exception_ptr& exception) {
  if (!state_->is_step_open())
    throw ConfigError(
        detail::format_message("{}() was called after its step had ended", function_name));
  state_->pending_exception = exception;
  state_->leave_fast_path();
}

}  // namespace runhook::inline RUNHOOK_ABI
