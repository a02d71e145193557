#pragma once

#include <exception>

#include "runhook/checkpoint/variables.hpp"
#include "runhook/session/session_run_args.hpp"
#include "runhook/session/session_run_context.hpp"
#include "runhook/session/session_run_values.hpp"
#include "runhook/session/trigger.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Hooks run in this order, and within a `Place` in the order of their list.
enum class Place {
  evaluation,  ///< Produces numbers for the other hooks.
  normal,      ///< The default.
  logging,     ///< Sees the numbers that the hooks above have reported.
  saver,  ///< The session's one checkpoint saver. Having one makes the session lock its directory.
};

/// Code that runs around the steps of a session, on the thread that calls the session:
///
///     constructor   track, begin, before_restore, [restore or initialize], after_create_session
///     each step     before_run, [the step], after_run, and on_stop if it was the last step
///     close()       on_stop if it has not been called yet, then end, then after_close
///
/// An `AbortedError` from the step, `before_run` or `after_run` returns to `before_restore`. Any
/// other exception ends the session with `on_error`, and neither `on_stop` nor `end` follows.
///
/// Mark each method `override`: without it, one with a wrong signature is never called.
class SessionRunHook {
 public:
  virtual ~SessionRunHook() = default;

  /// Names the hook's own state, which is then saved and restored with each checkpoint. Two hooks
  /// that use one name are a `ConfigError`.
  virtual void track(Variables& /*state*/) {}
  /// Called once, before anything is restored or initialized.
  virtual void begin(SessionRunContext& /*context*/) {}
  /// Called before each search for a checkpoint: at the start, and at each rollback.
  virtual void before_restore(SessionRunContext& /*context*/) {}
  /// Called after each restore or initialization.
  virtual void after_create_session(SessionRunContext& /*context*/) {}
  /// Follows every hook's `after_create_session` if the restored step was saved with an evaluation
  /// postponed. That evaluation runs here, and then the hooks that need its metrics.
  virtual void resume_step(SessionRunContext& /*context*/) {}

  /// Called before each step, unless `SessionRunContext::skip_until` omits it. Fetch and feed here.
  virtual void before_run(SessionRunContext& /*context*/, SessionRunArgs& /*args*/) {}
  /// Called after each step that counts, unless it is omitted too. `global_step()` includes the
  /// step.
  virtual void after_run(SessionRunContext& /*context*/, const SessionRunValues& /*values*/) {}
  /// Called before each checkpoint. Make the hook's own files durable here.
  virtual void before_checkpoint(SessionRunContext& /*context*/) {}
  /// Called once it is known that no step will follow, and before the last step is saved.
  virtual void on_stop(SessionRunContext& /*context*/) {}
  /// Called on every hook, even if another hook's `end` throws.
  virtual void end(SessionRunContext& /*context*/) {}
  /// Called after every hook's `end`, once the summaries are closed and the outcome is recorded.
  virtual void after_close(SessionRunContext& /*context*/) {}
  /// Called instead of `end` after an exception. It cannot suppress the exception.
  virtual void on_error(SessionRunContext& /*context*/, std::exception_ptr /*error*/) {}

  /// When it runs relative to the other hooks. The default is `Place::normal`.
  virtual Place place() const { return Place::normal; }
  /// Whether processes other than the chief omit this hook.
  virtual bool chief_only() const { return false; }
};

}  // namespace runhook::inline RUNHOOK_ABI
