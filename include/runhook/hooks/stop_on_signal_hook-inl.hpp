#pragma once

#include <exception>
#include <memory>
#include <utility>

#include "runhook/hooks/stop_on_signal_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void StopOnSignalHook::begin(SessionRunContext& context) {
  monitor_ = std::make_unique<detail::SignalMonitor>(options_.signals);
  context.add_interruption_source(
      [this] { return std::atomic_ref(was_signal_observed_).exchange(false); });
}

RUNHOOK_INLINE void StopOnSignalHook::after_create_session(SessionRunContext& context) {
  stop_if_signalled(context);
}

RUNHOOK_INLINE void StopOnSignalHook::after_run(SessionRunContext& context,
                                                const SessionRunValues& /*values*/) {
  stop_if_signalled(context);
}

RUNHOOK_INLINE void StopOnSignalHook::end(SessionRunContext& context) {
  // A signal that came too late to stop training must still reach the caller, as exit code 75.
  if (std::exchange(monitor_, nullptr)->get_received_signal() != 0)
    context.request_stop(StopReason::preempted);
}

RUNHOOK_INLINE void StopOnSignalHook::on_error(SessionRunContext& /*context*/,
                                               std::exception_ptr /*error*/) {
  monitor_.reset();
}

RUNHOOK_INLINE void StopOnSignalHook::stop_if_signalled(SessionRunContext& context) const {
  if (!has_signal() || context.stop_requested()) return;
  context.log("signal {}: stopping after step {}", monitor_->get_received_signal(),
              context.global_step());
  context.request_stop(StopReason::preempted);
}

}  // namespace runhook::inline RUNHOOK_ABI
