#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Why training ended. If ranks give different reasons in one step, the last in this list wins.
enum class StopReason {
  preempted,     ///< By a signal. Exit code 75.
  out_of_time,   ///< By a `TimeLimitHook`. Exit code 75.
  requested,     ///< The default of `request_stop` and `close`. Exit code 0.
  end_of_input,  ///< The step has no more data. Exit code 0.
  early_stop,    ///< By an `EarlyStoppingHook`. Exit code 0.
  finished,      ///< The target step is reached. Exit code 0.
  diverged,      ///< By a `NanTensorHook`. Exit code 1, and the last state is not saved.
  failed,        ///< Also after an exception or an incomplete step. Otherwise as `diverged`.
};

/// The enumerator's name.
constexpr std::string_view to_string(StopReason reason) {
  constexpr std::array<std::string_view, 8> names{"preempted",    "out_of_time", "requested",
                                                  "end_of_input", "early_stop",  "finished",
                                                  "diverged",     "failed"};
  return names[static_cast<std::size_t>(reason)];
}

/// Whether the job must be run again to finish.
constexpr bool is_interruption(StopReason reason) {
  return reason == StopReason::preempted || reason == StopReason::out_of_time;
}

/// Whether the state at the stop is invalid, and so is not saved.
constexpr bool is_failure(StopReason reason) {
  return reason == StopReason::diverged || reason == StopReason::failed;
}

/// How and where a session ended.
struct Outcome {
  StopReason reason = StopReason::requested;  ///< Determines `exit_code()`.
  std::int64_t global_step = 0;               ///< The number of completed steps.

  /// 0 for success, 1 for a failure, or 75 (EX_TEMPFAIL) for an interruption.
  constexpr int exit_code() const {
    return is_failure(reason) ? 1 : is_interruption(reason) ? 75 : 0;
  }

  friend bool operator==(const Outcome&, const Outcome&) = default;
};

}  // namespace runhook::inline RUNHOOK_ABI
