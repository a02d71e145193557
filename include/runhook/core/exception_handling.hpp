#pragma once

#include <exception>
#include <span>
#include <string>
#include <vector>

#include "runhook/core/function_ref.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Returns `what()`, or a placeholder for an exception that is not a `std::exception`.
std::string describe_exception(const std::exception_ptr& error);

template <class Exception>
bool holds_exception(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Exception&) {
    return true;
  } catch (...) {
    return false;
  }
}

/// Runs a series of actions that must all be attempted, even if some throw.
class ExceptionCollector {
 public:
  void run_action(FunctionRef<void()> action);

  /// In the order in which they were thrown.
  std::span<const std::exception_ptr> get_exceptions() const { return exceptions_; }
  /// Does nothing if no action has thrown.
  void rethrow_first() const;

 private:
  std::vector<std::exception_ptr> exceptions_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/core/exception_handling-inl.hpp"
#endif
