#pragma once

#include <functional>
#include <string_view>

#include "runhook/core/function_ref.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The severity of a message. Errors are exceptions, and have no level.
enum class LogLevel {
  info,     ///< Progress.
  warning,  ///< A problem that does not stop training.
};

/// Receives each message, without a final newline. An empty sink means standard error.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// Receives the warnings of one call.
using WarningCallback = FunctionRef<void(std::string_view)>;

}  // namespace runhook::inline RUNHOOK_ABI
