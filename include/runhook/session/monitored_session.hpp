#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "runhook/session/session_base.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// The functor type of a session that is constructed from an `Fn&&`.
template <class Fn>
using StepFnOf = std::conditional_t<std::is_function_v<std::remove_reference_t<Fn>>,
                                    std::decay_t<Fn>, std::remove_reference_t<Fn>>;

template <class Fn>
concept StatefulFunctor =
    std::is_class_v<std::remove_reference_t<Fn>> && !std::is_empty_v<std::decay_t<Fn>>;

}  // namespace detail

/// Runs a step functor with only the given hooks around it, on the caller's thread.
/// `SessionRunHook` gives the order of the calls.
template <class StepFn>
class MonitoredSession : public SessionBase {
 public:
  /// Restores the newest valid checkpoint, or else runs `init_fn` and then `warm_start`. An lvalue
  /// functor is borrowed, and an rvalue is owned. Throws `ConfigError` if an owned functor contains
  /// a tracked object, and otherwise as `SessionBase` describes.
  template <class Fn>
    requires std::is_convertible_v<Fn, StepFn> || std::is_same_v<Fn, StepFn&>
  explicit MonitoredSession(Fn&& step_fn, SessionOptions options = {})
      : MonitoredSession(std::in_place, std::forward<Fn>(step_fn), options) {}

  /// Calls the functor with a `Step&` and `args`, between the hooks. Returns its result in an
  /// optional, or true for a void functor. The result is empty, or false, if the input has ended or
  /// the step was rolled back. The last step is saved within the call that stops.
  ///
  /// Throws `ConfigError` if the session has stopped. An exception from the functor, a hook or a
  /// save propagates after the hooks' `on_error`, and makes the outcome `failed`, unless it is an
  /// `EndOfInput` from the functor, or an `AbortedError` from which the session recovers.
  template <class... Args>
  auto run(Args&&... args) {
    static_assert(std::is_invocable_v<StepFn&, Step&, Args...>,
                  "the step functor must take a runhook::Step& and then the arguments of run()");
    using Result = std::remove_cvref_t<std::invoke_result_t<StepFn&, Step&, Args...>>;
    std::conditional_t<std::is_void_v<Result>, bool,
                       std::optional<std::conditional_t<std::is_void_v<Result>, bool, Result>>>
        result{};
    if (!try_begin_step()) return result;
    try {
      if constexpr (std::is_void_v<Result>) {
        std::invoke(*step_fn_, get_step(), std::forward<Args>(args)...);
        result = true;
      } else {
        result.emplace(std::invoke(*step_fn_, get_step(), std::forward<Args>(args)...));
      }
    } catch (...) {
      handle_step_exception();
      return result;
    }
    if (!try_end_step()) return decltype(result){};
    return result;
  }

  /// Runs steps until the session stops, and closes it.
  Outcome train() {
    while (!should_stop()) run();
    return close();
  }

 protected:
  /// Moves from `options`, which is a `SessionOptions` or a `TrainingOptions`.
  template <class Fn, class Options>
  MonitoredSession(std::in_place_t /*tag*/, Fn&& step_fn, Options& options)
      : SessionBase(options, get_moved_bytes<Fn>(step_fn)) {
    if constexpr (std::is_lvalue_reference_v<Fn> &&
                  std::is_convertible_v<std::remove_reference_t<Fn>*, StepFn*>) {
      step_fn_ = std::addressof(step_fn);
    } else if constexpr (std::is_lvalue_reference_v<Fn> && detail::StatefulFunctor<Fn>) {
      // Such as a model for a session of std::function, which would otherwise train a copy.
      static_assert(std::is_constructible_v<StepFn, decltype(std::ref(step_fn))>,
                    "this functor cannot be borrowed as a StepFn: let the session deduce its type");
      step_fn_ = std::addressof(owned_step_fn_.emplace(std::ref(step_fn)));
    } else {
      step_fn_ = std::addressof(owned_step_fn_.emplace(std::forward<Fn>(step_fn)));
    }
  }

 private:
  template <class Fn>
  static std::span<const std::byte> get_moved_bytes(const std::remove_reference_t<Fn>& step_fn) {
    if constexpr (!std::is_lvalue_reference_v<Fn> && detail::StatefulFunctor<Fn>)
      return {reinterpret_cast<const std::byte*>(std::addressof(step_fn)), sizeof step_fn};
    return {};
  }

  std::optional<std::remove_const_t<StepFn>> owned_step_fn_;
  StepFn* step_fn_ = nullptr;
};

///@{
/// Deduces the functor's type. A function becomes a function pointer.
template <class Fn>
MonitoredSession(Fn&&) -> MonitoredSession<detail::StepFnOf<Fn>>;
template <class Fn>
MonitoredSession(Fn&&, SessionOptions) -> MonitoredSession<detail::StepFnOf<Fn>>;
///@}

}  // namespace runhook::inline RUNHOOK_ABI
