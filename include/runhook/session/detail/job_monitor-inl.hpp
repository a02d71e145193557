#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/os/host.hpp"
#include "runhook/session/detail/job_monitor.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE JobMonitor::JobMonitor(const Storage& storage, Path directory, Clock& clock)
    : storage_(storage),
      directory_(std::move(directory)),
      clock_(&clock),
      heartbeat_{.job_id = os::generate_random_bits(), .process = os::describe_current_process()} {
  try {
    // What the previous job has left unanswered.
    if (const auto previous = read_heartbeat(storage_, directory_)) {
      for (const char* request : {"save", "stop"})
        storage_.remove_file(get_request_path(directory_, previous->job_id, request));
    }
  } catch (const IoError&) {  // NOLINT(bugprone-empty-catch): no job will read those files.
  }
  publish_heartbeat();
}

RUNHOOK_INLINE void JobMonitor::restart_at_step(std::int64_t global_step) {
  heartbeat_.global_step = global_step;
  publish_heartbeat();
}

RUNHOOK_INLINE JobMonitor::Requests JobMonitor::poll_requests(std::int64_t global_step,
                                                              Duration elapsed) {
  const TimePoint start_time = clock_->now();
  const double interval = clock_->wall_time() - heartbeat_.wall_time;
  const auto step_count =
      static_cast<double>(global_step - std::exchange(heartbeat_.global_step, global_step));
  if (interval > 0) heartbeat_.steps_per_second = step_count / interval;
  heartbeat_.longest_interval = std::max(heartbeat_.longest_interval, interval);
  publish_heartbeat();
  const Requests requests{take_request("save"), take_request("stop")};
  // On slow storage, this takes at most a thousandth of the time.
  due_time_ = elapsed + std::clamp<Duration>(1000 * (clock_->now() - start_time), min_interval,
                                             std::chrono::seconds(20));
  return requests;
}

RUNHOOK_INLINE void JobMonitor::record_outcome(const Outcome& outcome) {
  heartbeat_.global_step = outcome.global_step;
  heartbeat_.outcome = to_string(outcome.reason);
  heartbeat_.exit_code = outcome.exit_code();
  publish_heartbeat();
}

RUNHOOK_INLINE void JobMonitor::publish_heartbeat() {
  heartbeat_.wall_time = clock_->wall_time();
  try {
    write_heartbeat(storage_, directory_, heartbeat_);
  } catch (const IoError&) {
    return;
  }
}

RUNHOOK_INLINE bool JobMonitor::take_request(std::string_view request) const {
  const Path path = get_request_path(directory_, heartbeat_.job_id, request);
  try {
    if (!storage_.has_file(path)) return false;
    storage_.remove_file(path);
    return true;
  } catch (const IoError&) {
    return false;
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
