#pragma once

#include <type_traits>
#include <utility>

#include "runhook/session/monitored_session.hpp"
#include "runhook/training/default_hooks.hpp"
#include "runhook/training/training_options.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A `MonitoredSession` that, given a directory, adds a checkpoint saver, a summary saver and a
/// step counter, each unless the hooks have one or its trigger is `never()`.
template <class StepFn>
class MonitoredTrainingSession : public MonitoredSession<StepFn> {
 public:
  /// Adds those hooks to `options`, and then restores, borrows and throws as `MonitoredSession`
  /// does.
  template <class Fn>
    requires std::is_constructible_v<MonitoredSession<StepFn>, Fn, SessionOptions>
  explicit MonitoredTrainingSession(Fn&& step_fn, TrainingOptions options = {})
      : MonitoredSession<StepFn>(std::in_place, std::forward<Fn>(step_fn),
                                 detail::add_default_hooks(options)) {}
};

///@{
/// Deduces the functor's type. A function becomes a function pointer.
template <class Fn>
MonitoredTrainingSession(Fn&&) -> MonitoredTrainingSession<detail::StepFnOf<Fn>>;
template <class Fn>
MonitoredTrainingSession(Fn&&, TrainingOptions) -> MonitoredTrainingSession<detail::StepFnOf<Fn>>;
///@}

}  // namespace runhook::inline RUNHOOK_ABI
