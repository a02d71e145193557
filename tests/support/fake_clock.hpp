#pragma once

#include <chrono>
#include <functional>
#include <runhook/core/clock.hpp>

/// A clock that advances only through `sleep_for` or an assignment to `time`.
class FakeClock final : public runhook::Clock {
 public:
  runhook::TimePoint now() override { return time; }
  double wall_time() override {
    return wall_time_offset + std::chrono::duration<double>(time.time_since_epoch()).count();
  }
  void sleep_for(runhook::Duration duration) override {
    time += duration;
    if (on_sleep) on_sleep();
  }

  runhook::TimePoint time;
  /// The wall time, in seconds since the Unix epoch, when `time` is zero.
  double wall_time_offset = 1.7e9;
  /// If set, called at the end of each `sleep_for`.
  std::function<void()> on_sleep;
};
