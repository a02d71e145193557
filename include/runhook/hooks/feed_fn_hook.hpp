#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Feeds `fn(global_step)` to every step. The first step gets `fn(0)`.
class FeedFnHook : public SessionRunHook {
 public:
  /// Owns `fn`, such as a `Schedule`. Throws `ConfigError` if it is empty.
  FeedFnHook(std::string name, std::function<double(std::int64_t)> fn)
      : name_(std::move(name)), fn_(std::move(fn)) {
    if (!fn_)
      throw ConfigError(detail::format_message("the FeedFnHook for {} needs a function",
                                               detail::quote_json(name_)));
  }

  void before_run(SessionRunContext& context, SessionRunArgs& args) override {
    args.feed(name_, fn_(context.global_step()));
  }

 private:
  std::string name_;
  std::function<double(std::int64_t)> fn_;
};

}  // namespace runhook::inline RUNHOOK_ABI
