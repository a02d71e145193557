#pragma once

#include <atomic>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Counts deliveries of some signals during its lifetime. Monitors may overlap in any order and on
/// any threads; the last for a signal restores the previous handler, as does `fork` in the child. A
/// second SIGINT ends the process.
class SignalMonitor {
 public:
  /// Also monitors SIGPIPE if it has its default action. Throws `ConfigError` for a signal that
  /// cannot be caught.
  explicit SignalMonitor(std::vector<int> signals);
  SignalMonitor(const SignalMonitor&) = delete;
  SignalMonitor& operator=(const SignalMonitor&) = delete;
  ~SignalMonitor();

  /// A signal that has arrived since construction, or 0. Thread-safe.
  int get_received_signal() const {
    for (const MonitoredSignal& signal : signals_) {
      if (signal.count->load(std::memory_order_relaxed) != signal.initial_count)
        return signal.number;
    }
    return 0;
  }

 private:
  struct MonitoredSignal {
    int number;
    const std::atomic<unsigned>* count;
    unsigned initial_count;
  };

  void release_signals();

  unsigned fork_depth_;
  std::vector<MonitoredSignal> signals_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/signal_monitor-inl.hpp"
#endif
