#pragma once

#include <csignal>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "runhook/os/signal_monitor.hpp"
#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `StopOnSignalHook`.
struct StopOnSignalOptions {
#if defined(SIGUSR1)
  /// The signals to handle. Windows has SIGBREAK instead of SIGUSR1.
  std::vector<int> signals{SIGTERM, SIGINT, SIGUSR1};
#else
  std::vector<int> signals{SIGTERM, SIGINT, SIGBREAK};
#endif
};

/// On a signal, lets the step finish and be saved, and stops as `preempted`. That is also the
/// outcome if training has finished meanwhile. SIGPIPE counts too, unless the program handles it. A
/// second SIGINT ends the process immediately. The previous handlers are restored when the session
/// ends.
class StopOnSignalHook : public SessionRunHook {
 public:
  /// The handlers are installed in `begin`, which throws `ConfigError` for a signal that cannot be
  /// caught.
  explicit StopOnSignalHook(StopOnSignalOptions options = {}) : options_(std::move(options)) {}

  /// For long computations to poll, from any thread, while the session is open.
  /// An evaluation to which it returns true counts as interrupted.
  bool signalled() const {
    if (!has_signal()) return false;
    std::atomic_ref(was_signal_observed_).store(true);
    return true;
  }

  /// After the hooks that may have another reason to stop, and after any long computation in them.
  Place place() const override { return Place::logging; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_error(SessionRunContext& context, std::exception_ptr error) override;

 private:
  bool has_signal() const { return monitor_ && monitor_->get_received_signal() != 0; }
  void stop_if_signalled(SessionRunContext& context) const;

  StopOnSignalOptions options_;
  std::unique_ptr<detail::SignalMonitor> monitor_;
  mutable bool was_signal_observed_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/stop_on_signal_hook-inl.hpp"
#endif
