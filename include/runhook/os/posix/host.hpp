#pragma once

#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <string>
#include <string_view>

#include "runhook/core/error.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/core/format.hpp"
#include "runhook/os/host.hpp"
#include "runhook/os/posix/error.hpp"
#include "runhook/os/posix/process_state.hpp"
#include "runhook/os/posix/signal_blocker.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail::os {

class SystemClock final : public Clock {
 public:
  TimePoint now() override { return std::chrono::steady_clock::now(); }
  TimePoint coarse_now() override { return TimePoint(read_posix_clock(coarse_monotonic_clock)); }
  double wall_time() override { return to_seconds(read_posix_clock(coarse_realtime_clock)); }

  void sleep_for(Duration duration) override {
    timespec remaining{duration.count() / 1'000'000'000, duration.count() % 1'000'000'000};
    while (::nanosleep(&remaining, &remaining) != 0 && errno == EINTR) {
    }
  }

 private:
#if defined(__linux__)
  static constexpr clockid_t coarse_monotonic_clock = CLOCK_MONOTONIC_COARSE;
  static constexpr clockid_t coarse_realtime_clock = CLOCK_REALTIME_COARSE;
#else
  static constexpr clockid_t coarse_monotonic_clock = CLOCK_MONOTONIC;
  static constexpr clockid_t coarse_realtime_clock = CLOCK_REALTIME;
#endif
};

RUNHOOK_INLINE int get_terminal_width() {
  const char* terminal_type = std::getenv("TERM");
  if (terminal_type != nullptr && std::string_view(terminal_type) == "dumb") return 0;
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

RUNHOOK_INLINE std::string describe_current_process() {
  std::array<char, 256> host_name{};
  ::gethostname(host_name.data(), host_name.size() - 1);
  return format_message("process {} on {}", ::getpid(), host_name.data());
}

RUNHOOK_INLINE std::uint64_t generate_random_bits() {
  std::uint64_t bits = 0;
  if (const std::error_code error = get_error_if(::getentropy(&bits, sizeof bits) != 0))
    throw IoError("cannot read random bits", error);
  return bits;
}

RUNHOOK_INLINE unsigned get_fork_depth() {
  process_state::get_process_state();  // Installs the handler that counts.
  return process_state::fork_depth;
}

RUNHOOK_INLINE void run_without_sigpipe(FunctionRef<void()> action) {
  const SignalBlocker blocker(SIGPIPE);
  ExceptionCollector collector;
  collector.run_action(action);
  blocker.discard_pending_signal();
  collector.rethrow_first();
}

}  // namespace detail::os

RUNHOOK_INLINE Clock& system_clock() {
  static detail::os::SystemClock clock;
  return clock;
}

}  // namespace runhook::inline RUNHOOK_ABI
