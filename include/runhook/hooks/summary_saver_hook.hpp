#pragma once

#include <cstdint>
#include <utility>

#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `SummarySaverHook`.
struct SummarySaverOptions {
  Trigger when = every_steps(100);  ///< When to write the reported values.
};

/// Writes reported numbers as scalars and tensors as histograms, on the first step after a start
/// and when due. It also writes the numbers of the last step. A number that was reported on another
/// step is written under that step.
class SummarySaverHook : public PeriodicHook {
 public:
  /// The session must have a directory or a `summary_sink`, or `begin` throws `ConfigError`.
  explicit SummarySaverHook(SummarySaverOptions options = {})
      : PeriodicHook(std::move(options.when), true) {}

  Place place() const override { return Place::logging; }
  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;
  void write_summaries(SessionRunContext& context, bool includes_histograms);

  std::int64_t written_step_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/summary_saver_hook-inl.hpp"
#endif
