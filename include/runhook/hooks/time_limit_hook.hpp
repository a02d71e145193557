#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Stops as `out_of_time` while the last save still fits into `budget`, which starts when the
/// session is constructed. It allows another step only if the longest step and the longest save of
/// the run both fit. Every job takes at least one step, or throws `ConfigError` if its start took
/// the whole budget.
///
/// A step's time includes its evaluation. With `async_save`, it also reserves time for the pending
/// save and the queued copies. An earlier duration that would take over 90% of the budget gets a
/// warning, and is measured again.
class TimeLimitHook : public SessionRunHook {
 public:
  /// Subtract the program's start-up time and a margin from `budget`. Throws `ConfigError` unless
  /// it is positive and finite.
  explicit TimeLimitHook(std::chrono::duration<double> budget);

  /// After the hooks that may have another reason to stop, and after any long computation in them.
  Place place() const override { return Place::logging; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;
  /// A periodic save becomes the last one if it leaves too little time for the next step.
  RUNHOOK_INLINE void before_checkpoint(SessionRunContext& context) override;

 private:
  void load_estimates(SessionRunContext& context);
  Duration estimate_save_time(const SessionRunContext& context) const;
  void stop_unless_step_fits(SessionRunContext& context, TimePoint step_start_time) const;

  Duration budget_{};
  TimePoint deadline_;
  std::optional<std::int64_t> first_step_;
  TimePoint step_start_time_;
  Duration longest_step_{};  // With its hooks, but without a save.
  std::optional<TimePoint> save_start_time_;
  /// Set if the run's longest save would leave no time to train. It has this job's saves only.
  std::optional<Duration> remeasured_save_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/time_limit_hook-inl.hpp"
#endif
