#pragma once

#include <runhook/core/log.hpp>
#include <string>
#include <string_view>
#include <vector>

/// Stores log messages by level.
struct LogRecorder {
  /// The sink borrows this object.
  runhook::LogSink make_sink() {
    return [this](runhook::LogLevel level, std::string_view text) {
      (level == runhook::LogLevel::info ? info_lines : warnings).emplace_back(text);
    };
  }

  std::vector<std::string> info_lines;
  std::vector<std::string> warnings;
};
