#pragma once

#include "runhook/core/error.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE IoError::IoError(const std::string& message, std::error_code code)
    : Error(code ? message + ": " + code.message() : message), code_(code) {}

}  // namespace runhook::inline RUNHOOK_ABI
