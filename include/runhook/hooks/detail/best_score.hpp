#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/hooks/mode.hpp"
#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The best of the scores that are reported under one name, and the number of reports since.
class BestScore {
 public:
  /// `owner` begins the names of the tracked state. Scores up to step `warm_up_steps` are ignored.
  BestScore(std::string_view owner, std::string name, Mode mode, double min_delta,
            std::int64_t warm_up_steps);

  const std::string& get_name() const { return name_; }
  double get_min_delta() const { return min_delta_; }
  /// The step of the best score, if there is one.
  std::optional<std::int64_t> get_step() const {
    return step_ < 0 ? std::nullopt : std::optional(step_);
  }
  double get_score() const { return score_; }
  /// The number of reports since the last improvement.
  std::int64_t get_miss_count() const { return miss_count_; }
  void reset_miss_count() { miss_count_ = 0; }
  bool is_in_warm_up(std::int64_t step) const {
    return step <= warm_up_steps_ && warm_up_steps_ > 0;
  }

  /// A name for state of the same hook. With another score or mode, that state starts anew.
  std::string make_state_name(std::string_view field) const;
  void track_state(Variables& state);
  /// Call it in `begin`. It discards the state of an earlier session that borrowed the hook.
  void start_watching(SessionRunContext& context);
  void declare_options(SessionRunContext& context, std::string_view prefix) const;
  /// Call it after a restore, since the warm-up may have been extended.
  void discard_warm_up_score();

  /// The score of the current step, if it has a new one and is past the warm-up.
  std::optional<double> find_score(const SessionRunContext& context) const;
  /// A score that is not finite never is.
  bool is_improvement(double score) const;
  /// A `step` of -1 means none.
  void set_best(double score, std::int64_t step);
  /// Counts the result of `find_score` as an improvement or a miss. Returns whether there was one.
  bool count_score(const SessionRunContext& context);

 private:
  std::string name_;
  std::string state_prefix_;
  Mode mode_;
  double min_delta_;
  std::int64_t warm_up_steps_;
  double score_ = 0;
  std::int64_t step_ = -1;
  std::int64_t miss_count_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/detail/best_score-inl.hpp"
#endif
