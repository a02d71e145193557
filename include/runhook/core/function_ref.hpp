#pragma once

#include <type_traits>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Defined in `<runhook/core/function_ref.hpp>`, and only for a function type.
template <class Signature>
class FunctionRef;

/// Borrows a function object for the duration of a call. Unlike `std::function` it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  /// Borrows `fn`, which must outlive this object.
  template <class Fn>
    requires std::is_invocable_r_v<Result, const Fn&, Args...>
  FunctionRef(const Fn& fn) : object_(&fn), invoke_(&invoke_object<Fn>) {}

  /// Calls the function object as const.
  Result operator()(Args... args) const { return invoke_(object_, static_cast<Args&&>(args)...); }

 private:
  template <class Fn>
  static Result invoke_object(const void* object, Args... args) {
    return static_cast<Result>((*static_cast<const Fn*>(object))(static_cast<Args&&>(args)...));
  }

  const void* object_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace runhook::inline RUNHOOK_ABI
