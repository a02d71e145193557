#pragma once

#include <functional>
#include <utility>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Calls `fn()` at `end`, after the last checkpoint, unless the run has failed or diverged.
class FinalOpsHook : public SessionRunHook {
 public:
  /// Owns `fn`. Throws `ConfigError` if it is empty.
  explicit FinalOpsHook(std::function<void()> fn) : fn_(std::move(fn)) {
    if (!fn_) throw ConfigError("FinalOpsHook needs a function");
  }

  void after_create_session(SessionRunContext& context) override { context.skip_until({}); }
  void end(SessionRunContext& context) override {
    if (!detail::has_failed(context)) fn_();
  }

 private:
  std::function<void()> fn_;
};

}  // namespace runhook::inline RUNHOOK_ABI
