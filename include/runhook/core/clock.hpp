#pragma once

#include <chrono>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Any `std::chrono` duration with an integer count, such as `30s`, converts to it.
using Duration = std::chrono::nanoseconds;
/// A reading of a monotonic `Clock`.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// The library's only source of time. Replace it to test timed behaviour without waiting. The
/// default is `system_clock()`.
class Clock {
 public:
  virtual ~Clock() = default;

  /// Monotonic and precise.
  virtual TimePoint now() = 0;
  /// Monotonic and cheap, accurate to a few milliseconds. Compare it only with itself.
  virtual TimePoint coarse_now() { return now(); }
  /// Seconds since 1970, accurate to a few milliseconds.
  virtual double wall_time() = 0;
  /// Blocks the calling thread. A test clock can advance its time instead.
  virtual void sleep_for(Duration duration) = 0;
};

namespace detail {

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

/// Saturates at a century, so that adding two durations cannot overflow.
inline Duration to_duration(std::chrono::duration<double> duration) {
  constexpr Duration century = std::chrono::years(100);
  return duration < century ? std::chrono::round<Duration>(duration) : century;
}

}  // namespace detail

}  // namespace runhook::inline RUNHOOK_ABI
