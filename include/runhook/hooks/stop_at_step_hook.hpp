#pragma once

#include <cstdint>
#include <optional>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `StopAtStepHook`. Set exactly one.
struct StopAtStepOptions {
  std::optional<std::int64_t> last_step{};  ///< The `global_step` at which to stop.
  /// This many more than the step at which the job started. A restart keeps that target while this
  /// value is unchanged, until a session closes with exit code 0.
  std::optional<std::int64_t> num_steps{};
};

/// Stops as `finished` at a given step. A run that has already reached it takes no step.
class StopAtStepHook : public SessionRunHook {
 public:
  /// Throws `ConfigError` unless exactly one option is set, and is not negative.
  explicit StopAtStepHook(const StopAtStepOptions& options);

  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;

 private:
  StopAtStepOptions options_;
  std::optional<std::int64_t> last_step_;
  std::int64_t saved_last_step_ = -1;  // A copy, since a rollback may restore an earlier job's.
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/stop_at_step_hook-inl.hpp"
#endif
