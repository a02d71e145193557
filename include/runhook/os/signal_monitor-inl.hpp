#pragma once

#include <csignal>
#include <cstddef>
#include <optional>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/os/host.hpp"
#include "runhook/os/signal_monitor.hpp"

#if defined(_WIN32)
#include "runhook/os/windows/signals.hpp"
#else
#include "runhook/os/posix/signals.hpp"
#endif

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE SignalMonitor::SignalMonitor(std::vector<int> signals)
    : fork_depth_(os::get_fork_depth()) {
  if (const auto number = process_state::find_unhandled_pipe_signal()) signals.push_back(*number);
  for (const int number : signals) {
    const bool is_valid = number > 0 && number < NSIG;
    const std::optional<unsigned> count =
        is_valid ? process_state::acquire_signal(number) : std::nullopt;
    if (!count) {
      release_signals();
      throw ConfigError(format_message("signal {} cannot be caught", number));
    }
    signals_.push_back(
        {number, &process_state::signal_counts[static_cast<std::size_t>(number)], *count});
  }
}

RUNHOOK_INLINE SignalMonitor::~SignalMonitor() { release_signals(); }

RUNHOOK_INLINE void SignalMonitor::release_signals() {
  if (fork_depth_ != os::get_fork_depth()) return;
  for (const MonitoredSignal& signal : signals_) process_state::release_signal(signal.number);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
