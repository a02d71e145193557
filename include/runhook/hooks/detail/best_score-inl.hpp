#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/hooks/detail/best_score.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE BestScore::BestScore(std::string_view owner, std::string name, Mode mode,
                                    double min_delta, std::int64_t warm_up_steps)
    : name_(std::move(name)),
      state_prefix_(format_message("{}/{}/{}/", owner, name_, mode == Mode::min ? "min" : "max")),
      mode_(mode),
      min_delta_(min_delta),
      warm_up_steps_(warm_up_steps) {
  if (name_.empty())
    throw ConfigError(format_message("{} needs the name of a reported number", owner));
  if (!is_finite(min_delta) || min_delta < 0)
    throw ConfigError(format_message("{}'s min_delta is {}, and must be 0 or more", owner,
                                     format_number(min_delta)));
  if (warm_up_steps < 0)
    throw ConfigError(
        format_message("{}'s warm_up_steps is {}, and must be 0 or more", owner, warm_up_steps));
}

RUNHOOK_INLINE std::string BestScore::make_state_name(std::string_view field) const {
  return format_message("{}{}", state_prefix_, field);
}

RUNHOOK_INLINE void BestScore::track_state(Variables& state) {
  state.track(make_state_name("score"), score_);
  state.track(make_state_name("step"), step_);
  state.track(make_state_name("misses"), miss_count_);
}

RUNHOOK_INLINE void BestScore::start_watching(SessionRunContext& context) {
  set_best(0, -1);
  context.wake_on(name_, WakeOn::score);
}

RUNHOOK_INLINE void BestScore::declare_options(SessionRunContext& context,
                                               std::string_view prefix) const {
  context.declare_option(
      format_message("{}/score", prefix),
      format_message("{} of {}", mode_ == Mode::min ? "min" : "max", quote_json(name_)));
  if (min_delta_ > 0)
    context.declare_option(format_message("{}/min_delta", prefix), format_number(min_delta_, 0));
  if (warm_up_steps_ > 0)
    context.declare_option(format_message("{}/warm_up_steps", prefix),
                           format_message("{}", warm_up_steps_));
}

RUNHOOK_INLINE void BestScore::discard_warm_up_score() {
  if (step_ >= 0 && is_in_warm_up(step_)) set_best(0, -1);
}

RUNHOOK_INLINE std::optional<double> BestScore::find_score(const SessionRunContext& context) const {
  // Even during the warm-up, so that an ambiguous name is found early.
  const std::optional<double> score = context.values().find_score(name_);
  return is_in_warm_up(context.global_step()) ? std::nullopt : score;
}

RUNHOOK_INLINE bool BestScore::is_improvement(double score) const {
  const double improvement = mode_ == Mode::min ? score_ - score : score - score_;
  return is_finite(score) && (step_ < 0 || improvement > min_delta_);
}

RUNHOOK_INLINE void BestScore::set_best(double score, std::int64_t step) {
  score_ = score;
  step_ = step;
  miss_count_ = 0;
}

RUNHOOK_INLINE bool BestScore::count_score(const SessionRunContext& context) {
  const std::optional<double> score = find_score(context);
  if (!score) return false;
  ++miss_count_;
  if (is_improvement(*score)) set_best(*score, context.global_step());
  return true;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
