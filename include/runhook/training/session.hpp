#pragma once

#include <cstddef>
#include <iterator>

#include "runhook/session/session_base.hpp"
#include "runhook/training/default_hooks.hpp"
#include "runhook/training/training_options.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A session for a loop that the caller owns. It has the default hooks of a
/// `MonitoredTrainingSession`.
///
///     for (rh::Step& step : session.steps()) step.report("loss", update_model());
///     return session.close().exit_code();
///
/// To end the loop, call `step.request_stop()` and let the iteration finish. After a `break` or an
/// exception it is unknown whether the model was updated, so that step is never committed.
class Session : public SessionBase {
 public:
  /// An input iterator. Incrementing it ends a step and begins the next.
  class StepIterator {
   public:
    ///@{
    /// For `std::input_iterator`.
    using value_type = Step;
    using difference_type = std::ptrdiff_t;
    ///@}

    /// The step in progress.
    Step& operator*() const { return session_->get_step(); }
    ///@{
    /// Calls `end_step`, and begins the next step unless the session has stopped.
    [[gnu::always_inline]] StepIterator& operator++() {
      session_->end_step();
      is_step_open_ = session_->begin_next_step();
      return *this;
    }
    void operator++(int) { ++*this; }
    ///@}
    /// Whether the session has stopped.
    bool operator==(std::default_sentinel_t /*end*/) const { return !is_step_open_; }

   private:
    friend class Session;

    explicit StepIterator(Session& session)
        : session_(&session), is_step_open_(session.begin_next_step()) {}

    Session* session_;
    bool is_step_open_;
  };

  /// The result of `steps`.
  struct StepRange {
    Session* session;  ///< Borrowed.
    /// Begins a step, unless the session has stopped.
    StepIterator begin() const { return StepIterator(*session); }
    /// Reached when the session stops.
    static std::default_sentinel_t end() { return {}; }
  };

  /// Restores the newest valid checkpoint, or else runs `init_fn` and then `warm_start`. Throws as
  /// `SessionBase` describes.
  explicit Session(TrainingOptions options = {})
      : SessionBase(detail::add_default_hooks(options), {}) {}

  /// The steps until the session stops. After a rollback, they continue from the restored step.
  StepRange steps() & { return {this}; }

  /// For a library that calls back: runs the hooks' `before_run`. Throws `ConfigError` if the
  /// session has stopped or a step is in progress. The result is valid until `end_step`.
  Step& begin_step() {
    // If a hook rolls back and the session then stops, the caller still expects a step.
    if (!try_begin_step() && !begin_next_step()) [[unlikely]]
      begin_discarded_step();
    return get_step();
  }

  /// Runs the hooks' `after_run`, and saves if due. Returns false if the step does not count,
  /// because the input has ended or the variables were rolled back. Throws `ConfigError` without a
  /// `begin_step`.
  [[gnu::always_inline]] bool end_step() {
    return is_step_open() ? try_end_step() : end_step_with_hooks();
  }

  /// As `SessionBase::close`. If a step is still in progress, it instead writes the variables to
  /// `incomplete-ckpt-<step>.safetensors`, which no resume reads, warns, calls the hooks'
  /// `on_error`, and returns `failed`.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  Outcome close(StopReason reason = StopReason::requested) {
    if (is_step_open()) abandon_step();
    return SessionBase::close(reason);
  }

 private:
  /// Returns false if the session has stopped.
  [[gnu::always_inline]] bool begin_next_step() {
    while (!should_stop()) {
      if (try_begin_step()) [[likely]]
        return true;
    }
    return false;
  }
};

}  // namespace runhook::inline RUNHOOK_ABI
