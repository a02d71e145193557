#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "runhook/core/text.hpp"
#include "runhook/hooks/reduce_on_plateau_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE ReduceOnPlateauHook::ReduceOnPlateauHook(const ReduceOnPlateauOptions& options)
    : options_(options),
      best_score_("reduce_on_plateau/" + options.feed, options.name, options.mode,
                  options.min_delta, options.warm_up_steps),
      value_(options.initial) {
  using namespace detail;
  if (options.initial > 0 && options.factor > 0 && options.factor < 1 && options.patience >= 1)
    return;
  throw ConfigError(format_message(
      "ReduceOnPlateauHook needs initial > 0, 0 < factor < 1 and patience >= 1, and has {}, {} and "
      "{}",
      format_number(options.initial), format_number(options.factor), options.patience));
}

RUNHOOK_INLINE void ReduceOnPlateauHook::track(Variables& state) {
  best_score_.track_state(state);
  state.track(best_score_.make_state_name("value"), value_);
}

RUNHOOK_INLINE void ReduceOnPlateauHook::begin(SessionRunContext& context) {
  best_score_.start_watching(context);
  value_ = options_.initial;
  const std::string prefix = make_key();
  best_score_.declare_options(context, prefix);
  context.declare_option(prefix + "/initial", detail::format_number(options_.initial, 0));
  context.declare_option(prefix + "/factor", detail::format_number(options_.factor, 0));
  context.declare_option(prefix + "/patience", std::to_string(options_.patience));
  context.declare_option(prefix + "/floor", detail::format_number(options_.floor, 0));
}

RUNHOOK_INLINE void ReduceOnPlateauHook::after_create_session(SessionRunContext& context) {
  using namespace detail;
  best_score_.discard_warm_up_score();
  std::string_view text = context.get_metadata(make_key());
  if (parse_bits(take_field(text, ' ')).value_or(options_.initial) != options_.initial) {
    value_ = options_.initial;
    best_score_.reset_miss_count();
  } else {
    value_ = parse_bits(text).value_or(value_);
  }
  value_ = std::max(value_, options_.floor);
}

/// Unlike the tracked state, this outlasts a change of the monitored name.
RUNHOOK_INLINE void ReduceOnPlateauHook::before_checkpoint(SessionRunContext& context) {
  using namespace detail;
  context.set_metadata(make_key(),
                       format_message("{} {}", format_bits(options_.initial), format_bits(value_)));
}

RUNHOOK_INLINE void ReduceOnPlateauHook::resume_step(SessionRunContext& context) {
  reduce_if_stalled(context);
}

RUNHOOK_INLINE void ReduceOnPlateauHook::before_run(SessionRunContext& /*context*/,
                                                    SessionRunArgs& args) {
  args.feed(options_.feed, value_);
}

RUNHOOK_INLINE void ReduceOnPlateauHook::after_run(SessionRunContext& context,
                                                   const SessionRunValues& /*values*/) {
  reduce_if_stalled(context);
}

RUNHOOK_INLINE void ReduceOnPlateauHook::reduce_if_stalled(SessionRunContext& context) {
  if (!best_score_.count_score(context)) return;
  if (best_score_.get_miss_count() < options_.patience || value_ <= options_.floor) return;
  best_score_.reset_miss_count();
  value_ = std::max(value_ * options_.factor, options_.floor);
  context.log("step {}: {} reduced to {}", context.global_step(), options_.feed,
              detail::format_number(value_));
}

}  // namespace runhook::inline RUNHOOK_ABI
