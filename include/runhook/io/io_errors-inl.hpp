#pragma once

#include <cerrno>

#include "runhook/core/format.hpp"
#include "runhook/io/io_errors.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::error_code retry_on_interrupt(FunctionRef<std::error_code()> operation) {
  while (true) {
    const std::error_code error = operation();
    if (!error || error != std::errc::interrupted) return error;
  }
}

RUNHOOK_INLINE void throw_if_failed(std::error_code error, std::string_view action,
                                    const Path& path) {
  if (error) throw IoError(format_message("cannot {} {}", action, format_path(path)), error);
}

RUNHOOK_INLINE bool is_not_found(std::error_code error) {
  return error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
}

RUNHOOK_INLINE bool is_stale([[maybe_unused]] std::error_code error) {
#if defined(ESTALE)
  return error == static_cast<std::errc>(ESTALE);
#else
  return false;
#endif
}

RUNHOOK_INLINE bool is_unsupported(std::error_code error) {
  return error == std::errc::function_not_supported ||
         error == std::errc::operation_not_supported || error == std::errc::operation_not_permitted;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
