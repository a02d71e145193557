#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "runhook/hooks/names.hpp"
#include "runhook/hooks/periodic_hook.hpp"

// Functions as hooks, for work that has no state to save.

namespace runhook::inline RUNHOOK_ABI {

/// The result of the `on_...` functions, each of which sets one of its functions. They own `fn`,
/// which need not be copyable, and may omit the arguments after the context.
class LambdaHook final : public PeriodicHook {
 public:
  /// A function with the arguments of a hook's method.
  template <class... Extra>
  using Call = std::function<void(SessionRunContext&, Extra...)>;

  /// The functions of a `LambdaHook`. Any may be empty.
  struct Calls {
    ///@{
    /// Called by the hook's method of this name. `before_run` and `after_run` are called when due.
    Call<> begin{}, after_create_session{}, end{};
    Call<SessionRunArgs&> before_run{};
    Call<const SessionRunValues&> after_run{};
    Call<std::exception_ptr> on_error{};
    ///@}
    Names fetches{};  ///< The names to fetch on the steps that are due.
  };

  /// `when` applies only to `before_run` and `after_run`.
  explicit LambdaHook(Calls calls, Trigger when = never());

  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_error(SessionRunContext& context, std::exception_ptr error) override;

 private:
  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;

  Calls calls_;
};

namespace detail {

template <class Fn, class... Extra>
inline constexpr bool is_hook_function =
    std::disjunction_v<std::is_invocable<Fn&, SessionRunContext&, Extra...>,
                       std::is_invocable<Fn&, SessionRunContext&>>;

/// `fn` may omit the arguments after the context, and need not be copyable.
template <class... Extra, class Fn>
LambdaHook::Call<Extra...> wrap_hook_function(Fn fn) {
  return [shared = std::make_shared<Fn>(std::move(fn))](SessionRunContext& context,
                                                        [[maybe_unused]] Extra... extra) {
    if constexpr (std::is_invocable_v<Fn&, SessionRunContext&, Extra...>) {
      (*shared)(context, extra...);
    } else if constexpr (std::is_invocable_v<Fn&, SessionRunContext&>) {
      (*shared)(context);
    }
  };
}

}  // namespace detail

/// A hook that calls `fn(context)` in `SessionRunHook::begin`.
template <class Fn>
LambdaHook on_begin(Fn fn) {
  static_assert(detail::is_hook_function<Fn>, "on_begin takes a function of (SessionRunContext&)");
  return LambdaHook({.begin = detail::wrap_hook_function<>(std::move(fn))});
}

/// A hook that calls `fn(context)` after each restore or initialization.
template <class Fn>
LambdaHook on_after_create_session(Fn fn) {
  static_assert(detail::is_hook_function<Fn>,
                "on_after_create_session takes a function of (SessionRunContext&)");
  return LambdaHook({.after_create_session = detail::wrap_hook_function<>(std::move(fn))});
}

/// A hook that calls `fn(context, args)` before each step on which `when` fires.
template <class Fn>
LambdaHook on_before_run(Trigger when, Fn fn) {
  static_assert(detail::is_hook_function<Fn, SessionRunArgs&>,
                "on_before_run takes a function of (SessionRunContext&, SessionRunArgs&)");
  return LambdaHook({.before_run = detail::wrap_hook_function<SessionRunArgs&>(std::move(fn))},
                    std::move(when));
}

/// A hook that calls `fn(context, values)` after each step on which `when` fires. `fetches` names
/// the tensors and callables that `fn` reads.
template <class Fn>
LambdaHook on_after_run(Trigger when, Fn fn, const Names& fetches = {}) {
  static_assert(detail::is_hook_function<Fn, const SessionRunValues&>,
                "on_after_run takes a function of (SessionRunContext&, const SessionRunValues&)");
  return LambdaHook(
      {.after_run = detail::wrap_hook_function<const SessionRunValues&>(std::move(fn)),
       .fetches = fetches},
      std::move(when));
}

/// A hook that calls `fn(context)` in `SessionRunHook::end`.
template <class Fn>
LambdaHook on_end(Fn fn) {
  static_assert(detail::is_hook_function<Fn>, "on_end takes a function of (SessionRunContext&)");
  return LambdaHook({.end = detail::wrap_hook_function<>(std::move(fn))});
}

/// A hook that calls `fn(context, error)` in `SessionRunHook::on_error`.
template <class Fn>
LambdaHook on_error(Fn fn) {
  static_assert(detail::is_hook_function<Fn, std::exception_ptr>,
                "on_error takes a function of (SessionRunContext&, std::exception_ptr)");
  return LambdaHook({.on_error = detail::wrap_hook_function<std::exception_ptr>(std::move(fn))});
}

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/lambda_hooks-inl.hpp"
#endif
