#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/log.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Sends messages to a sink or to standard error, where it keeps a status line below them. A closed
/// or broken stream loses the message and nothing else.
class Console {
 public:
  explicit Console(LogSink sink = {}) : sink_(std::move(sink)) {}

  void write_message(LogLevel level, std::string_view text) const;
  void write_warning(std::string_view text) const { write_message(LogLevel::warning, text); }

  /// 0 where a line cannot be redrawn.
  int get_status_width() const;
  void set_status(std::string_view line);

 private:
  LogSink sink_;
  std::string status_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/console-inl.hpp"
#endif
