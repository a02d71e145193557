#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "runhook/hooks/names.hpp"
#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `ProgressBarHook`.
struct ProgressBarOptions {
  /// Without it there is no bar and no remaining time, only the step and the rate.
  std::int64_t last_step = 0;
  /// Values to show.
  Names names{};
  /// When to log a plain line if the log is not a terminal.
  Trigger plain = every(std::chrono::seconds(10));
};

/// Shows the step, the rate and the remaining time below the log. The rate counts only the steps
/// that this process has run, so it is correct immediately after a resume. Print with
/// `SessionRunContext::log`, so that your lines do not overwrite the bar.
class ProgressBarHook : public PeriodicHook {
 public:
  /// On a terminal, the bar is redrawn every 100 ms.
  explicit ProgressBarHook(ProgressBarOptions options = {})
      : PeriodicHook(never(), true), options_(std::move(options)) {}

  Place place() const override { return Place::logging; }
  bool chief_only() const override { return true; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;
  void log_plain_line(SessionRunContext& context);
  std::string format_line(const SessionRunContext& context, std::size_t bar_width) const;

  ProgressBarOptions options_;
  std::int64_t first_step_ = 0;
  std::int64_t logged_step_ = 0;
  TimePoint start_time_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/progress_bar_hook-inl.hpp"
#endif
