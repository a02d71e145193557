#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runhook/hooks/names.hpp"
#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// When due, replaces reported numbers by their mean over the ranks that reported them, before the
/// other hooks see them. Every rank must have this hook.
class AverageOverRanksHook : public PeriodicHook {
 public:
  /// It also acts on the first step after a start, as logging and summaries do.
  AverageOverRanksHook(Names names, Trigger when)
      : PeriodicHook(std::move(when), true), names_(std::move(names)) {}

  Place place() const override { return Place::evaluation; }
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;

  Names names_;
  std::int64_t averaged_step_ = 0;
  std::vector<double> totals_;  // A sum and a count for each name.
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/average_over_ranks_hook-inl.hpp"
#endif
