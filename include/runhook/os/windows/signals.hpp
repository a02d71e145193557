#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <mutex>
#include <optional>

#include "runhook/core/config.hpp"

// Handlers belong to the whole process. This is outside the inline namespaces so that both compile
// modes share one instance.

namespace runhook::process_state {

struct SignalSlot {
  int monitor_count = 0;
  void (*previous_handler)(int) = nullptr;
};

inline constinit std::array<std::atomic<unsigned>, NSIG> signal_counts{};
inline constinit std::array<SignalSlot, NSIG> signal_slots{};
inline std::mutex signal_mutex;

inline void count_signal(int number) {
  // Windows has restored the default handler before this call.
  const bool is_repeated = signal_counts[static_cast<std::size_t>(number)]++ > 0;
  if (number == SIGINT && is_repeated) (void)std::raise(SIGINT);
  (void)std::signal(number, count_signal);
}

/// Returns the signal's delivery count so far, or nothing if it cannot be caught.
inline std::optional<unsigned> acquire_signal(int number) {
  const std::scoped_lock lock(signal_mutex);
  const auto index = static_cast<std::size_t>(number);
  SignalSlot& slot = signal_slots[index];
  if (slot.monitor_count == 0) signal_counts[index] = 0;
  const unsigned count = signal_counts[index];
  if (slot.monitor_count == 0) slot.previous_handler = std::signal(number, count_signal);
  if (slot.previous_handler == SIG_ERR) return std::nullopt;
  ++slot.monitor_count;
  return count;
}

inline std::optional<int> find_unhandled_pipe_signal() { return std::nullopt; }

inline void release_signal(int number) {
  const std::scoped_lock lock(signal_mutex);
  SignalSlot& slot = signal_slots[static_cast<std::size_t>(number)];
  if (--slot.monitor_count == 0) (void)std::signal(number, slot.previous_handler);
}

}  // namespace runhook::process_state
