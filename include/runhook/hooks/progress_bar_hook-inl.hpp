#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "runhook/core/text.hpp"
#include "runhook/hooks/detail/format_values.hpp"
#include "runhook/hooks/progress_bar_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline std::string format_clock_time(double seconds) {
  const auto total = static_cast<std::int64_t>(std::min(seconds + 0.5, 1e12));
  if (total < 3600) return format_message("{}:{:02}", total / 60, total % 60);
  return format_message("{}:{:02}:{:02}", total / 3600, total / 60 % 60, total % 60);
}

/// A line that wraps cannot be erased. No character has more columns than bytes, so this counts
/// bytes.
inline std::string truncate_status_line(std::string line, std::size_t column_count) {
  std::replace_if(
      line.begin(), line.end(), [](char byte) { return static_cast<unsigned char>(byte) < 0x20; },
      ' ');
  while (line.size() >= column_count || !is_utf8(line)) line.pop_back();
  return line;
}

}  // namespace detail

RUNHOOK_INLINE void ProgressBarHook::begin(SessionRunContext& context) {
  context.track_means("progress_bar");
}

RUNHOOK_INLINE void ProgressBarHook::after_create_session(SessionRunContext& context) {
  trigger() = context.status_width() > 0 ? every(std::chrono::milliseconds(100)) : options_.plain;
  PeriodicHook::after_create_session(context);
  first_step_ = logged_step_ = context.global_step();
  start_time_ = context.now();
}

RUNHOOK_INLINE void ProgressBarHook::on_stop(SessionRunContext& context) {
  context.set_status("");
  log_plain_line(context);
}

RUNHOOK_INLINE void ProgressBarHook::before_due_run(SessionRunContext& /*context*/,
                                                    SessionRunArgs& args) {
  detail::fetch_names(args, options_.names);
}

RUNHOOK_INLINE void ProgressBarHook::after_due_run(SessionRunContext& context,
                                                   const SessionRunValues& /*values*/) {
  const auto width = static_cast<std::size_t>(context.status_width());
  if (width == 0) {
    log_plain_line(context);
  } else {
    context.set_status(
        detail::truncate_status_line(format_line(context, width >= 100 ? 20 : 10), width));
  }
  if (is_scheduled(context)) context.reset_means();
}

RUNHOOK_INLINE void ProgressBarHook::log_plain_line(SessionRunContext& context) {
  if (std::exchange(logged_step_, context.global_step()) != context.global_step())
    context.log(format_line(context, context.status_width() > 0 ? 10 : 0));
}

RUNHOOK_INLINE std::string ProgressBarHook::format_line(const SessionRunContext& context,
                                                        std::size_t bar_width) const {
  using namespace detail;
  const std::int64_t step = context.global_step();
  const std::int64_t last_step = options_.last_step;
  const double seconds = to_seconds(context.now() - start_time_);
  const double rate = seconds > 0 ? static_cast<double>(step - first_step_) / seconds : 0;
  std::string text = format_message("step {}", step);
  if (last_step > 0) {
    const double fraction =
        std::min(static_cast<double>(step) / static_cast<double>(last_step), 1.0);
    text = format_message("{}/{} {}%", step, last_step, static_cast<int>(100 * fraction));
    const std::string bar(static_cast<std::size_t>(fraction * static_cast<double>(bar_width)), '#');
    if (bar_width > 0) text += format_message(" [{:.<{}}]", bar, bar_width);
  }
  if (rate > 0)
    text += rate >= 1 ? format_message(" {:.1f} steps/s", rate)
                      : format_message(" {:.1f} s/step", 1 / rate);
  if (rate > 0 && last_step > step)
    text += format_message(", {} left",
                           format_clock_time(static_cast<double>(last_step - step) / rate));
  if (!options_.names.empty())
    text += format_message(", {}",
                           format_latest_values(context.values(), options_.names, std::nullopt, 4));
  return text;
}

}  // namespace runhook::inline RUNHOOK_ABI
