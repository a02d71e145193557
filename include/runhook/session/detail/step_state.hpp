#pragma once

#include <cstdint>
#include <exception>

#include "runhook/core/clock.hpp"
#include "runhook/os/host.hpp"
#include "runhook/session/detail/value_table.hpp"
#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

enum class Phase {
  starting,  ///< In the constructor, until the first step may begin.
  running,
  stopped,  ///< No step will follow.
  closed,   ///< The hooks have had `end` or `on_error`.
};

/// Everything that the fast path accesses. The session holds it by value, and the engine borrows
/// it.
struct StepState {
  explicit StepState(Clock& session_clock)
      : clock(&session_clock),
        has_system_clock(clock == &system_clock()),
        start_time(clock->coarse_now()) {}

  /// True from the first `before_run` of a step until its first `after_run`.
  bool is_step_open() const { return table.get_step() != global_step; }
  void read_clock() {
    if (has_system_clock) [[likely]]
      elapsed = os::read_coarse_system_clock() - start_time;
    else
      elapsed = clock->coarse_now() - start_time;
  }
  /// Makes the next step boundary call the engine.
  void leave_fast_path() { deadline.step = 0; }

  Clock* clock;
  bool has_system_clock;
  TimePoint start_time;
  Duration elapsed{};  ///< On this rank.
  std::int64_t global_step = 0;
  Due deadline{.step = 0};  ///< Until then, no hook is due.
  Phase phase = Phase::starting;
  ValueTable table;
  /// The end of the open step handles this as if the step had thrown it.
  std::exception_ptr pending_exception;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
