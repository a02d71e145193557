#pragma once

#include <cerrno>
#include <system_error>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail::os {

inline std::error_code get_error_if(bool has_failed) {
  return has_failed ? std::error_code(errno, std::generic_category()) : std::error_code();
}

}  // namespace runhook::inline RUNHOOK_ABI::detail::os
