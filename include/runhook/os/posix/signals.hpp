#pragma once

#include <csignal>
#include <cstddef>
#include <mutex>
#include <optional>

#include "runhook/os/posix/process_state.hpp"

namespace runhook::process_state {

inline void count_signal(int number) {
  const bool is_repeated = signal_counts[static_cast<std::size_t>(number)]++ > 0;
  if (number == SIGINT && is_repeated) {
    (void)std::signal(SIGINT, SIG_DFL);
    (void)std::raise(SIGINT);
  }
}

/// Returns the signal's delivery count so far, or nothing if it cannot be caught.
inline std::optional<unsigned> acquire_signal(int number) {
  ProcessState& state = get_process_state();
  const std::scoped_lock lock(state.mutex);
  const auto index = static_cast<std::size_t>(number);
  SignalSlot& slot = state.signal_slots[index];
  if (slot.monitor_count == 0) signal_counts[index] = 0;
  const unsigned count = signal_counts[index];
  struct sigaction action{};
  action.sa_handler = count_signal;
  action.sa_flags = SA_RESTART;  // The user's blocking calls must not start to fail with EINTR.
  if (slot.monitor_count == 0 && ::sigaction(number, &action, &slot.previous_action) != 0)
    return std::nullopt;
  ++slot.monitor_count;
  return count;
}

/// SIGPIPE, unless the program handles or ignores it. It would otherwise end the process unsaved.
inline std::optional<int> find_unhandled_pipe_signal() {
  struct sigaction action{};
  ::sigaction(SIGPIPE, nullptr, &action);
  return action.sa_handler == SIG_DFL || action.sa_handler == count_signal ? std::optional(SIGPIPE)
                                                                           : std::nullopt;
}

inline void release_signal(int number) {
  ProcessState& state = get_process_state();
  const std::scoped_lock lock(state.mutex);
  SignalSlot& slot = state.signal_slots[static_cast<std::size_t>(number)];
  if (--slot.monitor_count == 0) ::sigaction(number, &slot.previous_action, nullptr);
}

}  // namespace runhook::process_state
