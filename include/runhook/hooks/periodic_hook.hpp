#pragma once

#include <string>
#include <utility>

#include "runhook/hooks/names.hpp"
#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The base of hooks that act when a trigger fires, and cost nothing on the other steps. An
/// override of `after_create_session` must call this one.
class PeriodicHook : public SessionRunHook {
 public:
  /// With `first_step`, it also acts on the first step after each start or rollback.
  explicit PeriodicHook(Trigger when, bool first_step = false)
      : trigger_(std::move(when)), acts_on_first_step_(first_step) {}

  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_run(SessionRunContext& context, SessionRunArgs& args) final;
  RUNHOOK_INLINE void after_run(SessionRunContext& context, const SessionRunValues& values) final;

 protected:
  /// Called before each step that is due. Fetch and feed here.
  virtual void before_due_run(SessionRunContext& /*context*/, SessionRunArgs& /*args*/) {}
  /// Called after each step that is due. If a timer expires during a step, the next one is due.
  virtual void after_due_run(SessionRunContext& /*context*/, const SessionRunValues& /*values*/) {}

  /// The hook's own copy of `when`.
  Trigger& trigger() { return trigger_; }
  /// Whether the trigger fires on this step, as opposed to an output for the first or the last
  /// step.
  bool is_scheduled(const SessionRunContext& context) { return trigger_.due(context); }

 private:
  Trigger trigger_;
  bool acts_on_first_step_;
  bool is_first_step_pending_ = false;
  bool is_step_due_ = false;
};

namespace detail {

inline void fetch_names(SessionRunArgs& args, const Names& names) {
  for (const std::string& name : names) args.fetch(name);
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/periodic_hook-inl.hpp"
#endif
