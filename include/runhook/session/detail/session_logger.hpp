#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/containers.hpp"
#include "runhook/core/format.hpp"
#include "runhook/os/console.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A session's messages. Ranks other than 0 write only warnings, with their rank.
class SessionLogger {
 public:
  SessionLogger(LogSink sink, int rank) : console_(std::move(sink)), rank_(rank) {}

  void write_message(LogLevel level, std::string_view text) const {
    if (rank_ == 0) return console_.write_message(level, text);
    if (level == LogLevel::warning)
      console_.write_warning(format_message("on rank {}: {}", rank_, text));
  }

  /// Drops a warning that it has already written.
  void warn_once(std::string_view text) {
    if (written_warnings_.insert(std::string(text)).second) write_message(LogLevel::warning, text);
  }

  int get_status_width() const { return rank_ == 0 ? console_.get_status_width() : 0; }
  void set_status(std::string_view line) {
    if (rank_ == 0) console_.set_status(line);
  }

 private:
  Console console_;
  int rank_;
  StringSet written_warnings_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
