#pragma once

#include <cstdint>

#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `StepCounterHook`.
struct StepCounterOptions {
  Trigger when = every_steps(100);  ///< When to write the rates.
  /// If positive, the rate of examples is also written.
  std::int64_t examples_per_step = 0;
  /// Also log the rates. A session without summaries always does.
  bool log = false;
};

/// Writes the scalars "steps_per_second" and "examples_per_second", measured since its last output.
class StepCounterHook : public PeriodicHook {
 public:
  /// Throws `ConfigError` if `examples_per_step` is negative.
  explicit StepCounterHook(const StepCounterOptions& options = {});

  Place place() const override { return Place::logging; }
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;

  std::int64_t examples_per_step_;
  bool logs_rates_;
  std::int64_t previous_step_ = 0;
  TimePoint previous_time_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/step_counter_hook-inl.hpp"
#endif
