#pragma once

#include <string>

#include "runhook/hooks/early_stopping_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE EarlyStoppingHook::EarlyStoppingHook(const EarlyStoppingOptions& options)
    : best_score_("early_stopping", options.name, options.mode, options.min_delta,
                  options.warm_up_steps),
      patience_(options.patience) {
  if (patience_ < 1)
    throw ConfigError(detail::format_message(
        "EarlyStoppingHook's patience is {}, and must be 1 or more", patience_));
}

RUNHOOK_INLINE void EarlyStoppingHook::track(Variables& state) { best_score_.track_state(state); }

RUNHOOK_INLINE void EarlyStoppingHook::begin(SessionRunContext& context) {
  best_score_.start_watching(context);
  const std::string prefix = "early_stopping/" + best_score_.get_name();
  best_score_.declare_options(context, prefix);
  context.declare_option(prefix + "/patience", std::to_string(patience_));
}

RUNHOOK_INLINE void EarlyStoppingHook::after_create_session(SessionRunContext& context) {
  best_score_.discard_warm_up_score();
  stop_if_stalled(context);
}

RUNHOOK_INLINE void EarlyStoppingHook::resume_step(SessionRunContext& context) {
  if (best_score_.count_score(context)) stop_if_stalled(context);
}

RUNHOOK_INLINE void EarlyStoppingHook::after_run(SessionRunContext& context,
                                                 const SessionRunValues& /*values*/) {
  best_score_.count_score(context);
  stop_if_stalled(context);
}

RUNHOOK_INLINE void EarlyStoppingHook::stop_if_stalled(SessionRunContext& context) const {
  context.skip_until({});
  if (best_score_.get_miss_count() < patience_) return;
  context.log("early stop at step {}: in {} reports, {} has not improved on {} by more than {}",
              context.global_step(), best_score_.get_miss_count(), best_score_.get_name(),
              best_score_.get_step() ? detail::format_number(best_score_.get_score()) : "nothing",
              detail::format_number(best_score_.get_min_delta()));
  context.request_transient_stop(StopReason::early_stop);
}

}  // namespace runhook::inline RUNHOOK_ABI
