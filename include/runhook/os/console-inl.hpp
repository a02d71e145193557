#pragma once

#include <cstdio>
#include <system_error>

#include "runhook/os/console.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view erase_line_sequence = "\r\033[K";

/// One call for each message, so that the lines of several processes do not interleave.
inline void write_standard_error(std::string_view text) {
  os::run_without_sigpipe([&] {
    (void)std::fwrite(text.data(), 1, text.size(), stderr);
    (void)std::fflush(stderr);
  });
}

RUNHOOK_INLINE void Console::write_message(LogLevel level, std::string_view text) const {
  if (!sink_) {
    std::string output(status_.empty() ? "" : erase_line_sequence);
    if (level == LogLevel::warning) output += "runhook: warning: ";
    return write_standard_error(output.append(text).append("\n").append(status_));
  }
  try {
    os::run_without_sigpipe([&] { sink_(level, text); });
  } catch (const std::system_error& error) {
    // fmt::print and std::print throw these for a broken or closed stream.
    if (error.code() != std::errc::broken_pipe && error.code() != std::errc::bad_file_descriptor &&
        error.code() != std::errc::io_error)
      throw;
  }
}

RUNHOOK_INLINE int Console::get_status_width() const {
  return sink_ ? 0 : os::get_terminal_width();
}

RUNHOOK_INLINE void Console::set_status(std::string_view line) {
  if (line == status_ || get_status_width() == 0) return;
  status_ = line;
  write_standard_error(std::string(erase_line_sequence).append(line));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
