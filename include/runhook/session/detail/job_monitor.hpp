#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "runhook/checkpoint/format/heartbeat.hpp"
#include "runhook/core/clock.hpp"
#include "runhook/session/outcome.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Writes the heartbeat of a session that has locked its directory, and takes operators' requests.
/// Neither is worth a failed run, so it ignores I/O errors.
class JobMonitor {
 public:
  struct Requests {
    bool should_save = false;
    bool should_stop = false;
  };

  /// Borrows `clock`.
  JobMonitor(const Storage& storage, Path directory, Clock& clock);

  /// The session's elapsed time at which `poll_requests` is next due.
  Duration get_due_time() const { return due_time_; }
  /// After a restore, so that the rate counts only steps that were run.
  void restart_at_step(std::int64_t global_step);
  Requests poll_requests(std::int64_t global_step, Duration elapsed);
  void record_outcome(const Outcome& outcome);

 private:
  void publish_heartbeat();
  bool take_request(std::string_view request) const;

  static constexpr Duration min_interval = std::chrono::seconds(2);

  StorageClient storage_;
  Path directory_;
  Clock* clock_;
  Heartbeat heartbeat_;
  Duration due_time_ = min_interval;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/job_monitor-inl.hpp"
#endif
