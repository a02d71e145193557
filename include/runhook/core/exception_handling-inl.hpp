#pragma once

#include "runhook/core/exception_handling.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::string describe_exception(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (...) {
    return "an unknown exception";
  }
}

RUNHOOK_INLINE void ExceptionCollector::run_action(FunctionRef<void()> action) {
  try {
    action();
  } catch (...) {
    exceptions_.push_back(std::current_exception());
  }
}

RUNHOOK_INLINE void ExceptionCollector::rethrow_first() const {
  if (!exceptions_.empty()) std::rethrow_exception(exceptions_.front());
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
