#pragma once

#include <array>
#include <chrono>
#include <random>
#include <string>

#include "runhook/core/format.hpp"
#include "runhook/os/host.hpp"
#include "runhook/os/windows/api.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail::os {

class SystemClock final : public Clock {
 public:
  TimePoint now() override { return std::chrono::steady_clock::now(); }
  TimePoint coarse_now() override {
    return TimePoint(std::chrono::milliseconds(win32::get_tick_count()));
  }
  double wall_time() override {
    return to_seconds(std::chrono::system_clock::now().time_since_epoch());
  }
  void sleep_for(Duration duration) override { win32::sleep_for(win32::to_milliseconds(duration)); }
};

RUNHOOK_INLINE int get_terminal_width() {
  constexpr win32::Dword standard_error = 0xFFFF'FFF4, escape_sequences = 4;
  const win32::Handle console = win32::get_standard_handle(standard_error);
  win32::Dword mode = 0;
  win32::ConsoleInfo info{};
  const bool is_usable = win32::get_console_mode(console, &mode) != 0 &&
                         win32::set_console_mode(console, mode | escape_sequences) != 0 &&
                         win32::get_console_info(console, &info) != 0;
  return is_usable ? info.right - info.left + 1 : 0;
}

RUNHOOK_INLINE std::string describe_current_process() {
  std::array<char, 256> host_name{};
  win32::Dword size = host_name.size();
  win32::get_computer_name(host_name.data(), &size);
  return format_message("process {} on {}", win32::get_process_id(), host_name.data());
}

RUNHOOK_INLINE std::uint64_t generate_random_bits() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

RUNHOOK_INLINE unsigned get_fork_depth() { return 0; }

RUNHOOK_INLINE void run_without_sigpipe(FunctionRef<void()> action) { action(); }

}  // namespace detail::os

RUNHOOK_INLINE Clock& system_clock() {
  static detail::os::SystemClock clock;
  return clock;
}

}  // namespace runhook::inline RUNHOOK_ABI
