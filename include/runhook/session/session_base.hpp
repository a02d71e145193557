#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runhook/session/detail/step_state.hpp"
#include "runhook/session/session_options.hpp"
#include "runhook/session/step.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
class SessionEngine;
}

/// What every kind of session has. A session is not thread-safe, and is neither copied nor moved,
/// but a function can return one.
///
/// Its construction throws `ConfigError` for invalid options, `IoError` if the directory is
/// unusable or another job has locked it, and `CheckpointError` if the checkpoint is incompatible
/// or every file is damaged. Using it in a forked child process is a `ConfigError`.
///
/// Its destructor calls no hook and saves nothing. It flushes summaries, and warns if `close` was
/// not called.
class SessionBase {
 public:
  SessionBase(const SessionBase&) = delete;
  SessionBase& operator=(const SessionBase&) = delete;

  /// The number of completed steps.
  std::int64_t global_step() const { return state_.global_step; }
  /// Whether no step will follow. The last step has then been saved, unless the session has failed.
  bool should_stop() const { return state_.phase > detail::Phase::running; }
  /// The writer of the run, or of a subdirectory, that hooks also use.
  SummarySink& summaries(std::string_view subdirectory = {}) {
    return step_.summaries(subdirectory);
  }

  /// The values of the latest step, as hooks see them.
  const SessionRunValues& values() const;

  /// During a step, makes it the last. Between steps it stops and saves at once, or under a
  /// coordinator after the next step at which the ranks agree.
  void request_stop(StopReason reason = StopReason::requested);
  /// Saves the step in progress, or else the next one, once its hooks have run.
  void request_checkpoint() { step_.request_checkpoint(); }

  /// Saves the last step if it is not saved, and calls the hooks' `end`. `reason` applies if there
  /// is none yet, or if it is a failure. Later calls return the same outcome.
  ///
  /// Throws `ConfigError` if it is called from the functor or a hook, and `IoError` if the last
  /// save or copy fails. If a hook's `end` throws, the others are still called, and it rethrows the
  /// first exception.
  Outcome close(StopReason reason = StopReason::requested);

 protected:
  /// @cond INTERNAL

  /// Restores the newest valid checkpoint, if there is one. Moves from `options`, which is a
  /// `SessionOptions` or a `TrainingOptions`. No tracked object may lie within `moved_functor`.
  template <class Options>
  SessionBase(Options& options, std::span<const std::byte> moved_functor);
  ~SessionBase();

  Step& get_step() { return step_; }
  bool is_step_open() const { return state_.is_step_open(); }

  /// Returns false if a hook has rolled back instead.
  [[gnu::always_inline]] bool try_begin_step() {
    if (state_.global_step + 1 >= state_.deadline.step || state_.is_step_open()) [[unlikely]]
      return begin_step_with_hooks();
    state_.table.begin_step(state_.global_step + 1);
    return true;
  }

  /// Returns whether the step counts.
  [[gnu::always_inline]] bool try_end_step() {
    state_.read_clock();
    if (state_.table.get_step() >= state_.deadline.step ||
        state_.elapsed >= state_.deadline.elapsed || state_.table.has_wake_request()) [[unlikely]]
      return end_step_with_hooks();
    ++state_.global_step;
    return true;
  }

  bool end_step_with_hooks();
  /// Call it in the handler of an exception from the open step.
  void handle_step_exception();
  /// Opens a step on a session that has stopped. It calls no hook, and never counts.
  void begin_discarded_step() { state_.table.begin_step(state_.global_step + 1); }
  void abandon_step();
  /// @endcond

 private:
  bool begin_step_with_hooks();

  detail::StepState state_;
  std::unique_ptr<detail::SessionEngine> engine_;
  Step step_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/session_base-inl.hpp"
#endif
