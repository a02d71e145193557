#pragma once

#include <functional>
#include <string>

#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

class VariableGuard;

/// Evaluates the model when due, before the other hooks' `after_run`. Each metric is written to the
/// summaries of `subdirectory`, and reported as "<subdirectory>/<name>" and, unless the step has
/// used it, as its bare name.
///
/// It also evaluates the last step of a successful run. That leaves the tracked random states
/// unchanged, and only the curves and `keep_best` receive it.
///
/// If the function throws, or learns of an interruption from `StopOnSignalHook::signalled`, the
/// step is saved without its evaluation, and the restart evaluates it first. Nothing is saved after
/// an `AbortedError`, or if the function has left a variable changed.
class EvaluationHook : public PeriodicHook {
 public:
  /// Owns `evaluate`. Throws `ConfigError` if it or `subdirectory` is empty.
  EvaluationHook(Trigger when, std::function<Metrics()> evaluate,
                 std::string subdirectory = "eval");

  Place place() const override { return Place::evaluation; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;

 private:
  enum class Occasion { scheduled, resumed, final };

  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;
  void evaluate_step(SessionRunContext& context, Occasion occasion);
  void write_metrics(SessionRunContext& context, const Metrics& metrics, Occasion occasion) const;
  void check_side_effects(SessionRunContext& context, const VariableGuard& guard,
                          Occasion occasion);

  std::function<Metrics()> evaluate_;
  std::string subdirectory_;
  std::string metadata_key_;  // Of the last step that was evaluated or postponed.
  bool is_postponed_ = false;
  bool has_warned_of_random_state_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/evaluation_hook-inl.hpp"
#endif
