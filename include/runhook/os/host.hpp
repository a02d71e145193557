#pragma once

#include <cstdint>
#include <ctime>
#include <string>

#include "runhook/core/clock.hpp"
#include "runhook/core/function_ref.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The real clock. It has no state.
Clock& system_clock();

namespace detail::os {

#if !defined(_WIN32)
inline Duration read_posix_clock(clockid_t clock) {
  timespec time;
  ::clock_gettime(clock, &time);
  return Duration(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}
#endif

/// Equals `system_clock().coarse_now()`. Every step calls it, so it is inline in both compile
/// modes.
inline TimePoint read_coarse_system_clock() {
#if defined(__linux__)
  return TimePoint(read_posix_clock(CLOCK_MONOTONIC_COARSE));
#else
  return system_clock().coarse_now();
#endif
}

/// The column count of standard error, or 0 if it is not a terminal that can redraw a line.
int get_terminal_width();

/// Such as "process 1234 on node7".
std::string describe_current_process();

/// From the system's entropy source.
std::uint64_t generate_random_bits();

/// Differs between a process and the children that it forks.
unsigned get_fork_depth();

/// Runs `action` so that writing to a broken pipe fails instead of ending the process.
void run_without_sigpipe(FunctionRef<void()> action);

}  // namespace detail::os

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/os/host-inl.hpp"
#endif
