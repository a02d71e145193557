#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runhook/io/storage.hpp"

namespace runhook::inline RUNHOOK_ABI {

// Operations on a run from outside its job, also from another host on the same file system.

/// What a run's last job is doing.
enum class RunState {
  running,      ///< It is alive, and has reached a step boundary recently.
  stalled,      ///< It seems alive, but has not.
  interrupted,  ///< It was killed, was preempted, or has failed.
  finished,     ///< It has closed with exit code 0.
  unknown,      ///< It has ended under release 0.1, which did not record how.
};

/// The result of `read_run_status`. The fields after `state` are empty if the job wrote no
/// heartbeat.
struct RunStatus {
  RunState state = RunState::unknown;  ///< From the heartbeat and the directory's lock.
  std::string stop_reason{};           ///< The name of its `StopReason`, if it has ended by itself.
  std::string process{};               ///< Such as "process 1234 on node7".
  std::optional<std::int64_t> global_step{};  ///< At the last heartbeat.
  std::optional<double> steps_per_second{};   ///< Between the last two heartbeats.
  std::optional<double> heartbeat_time{};     ///< In seconds since 1970.
  std::uint64_t job_id = 0;  ///< A random number that distinguishes it from later jobs.

  /// Whether it is running or stalled.
  bool is_live() const { return state == RunState::running || state == RunState::stalled; }
};

/// A job is stalled after `stall_seconds` without a heartbeat, or three times its longest interval
/// if that is longer. Throws `CheckpointError` if `directory` holds no run.
RunStatus read_run_status(const std::filesystem::path& directory, double stall_seconds = 60,
                          const Storage& storage = {});

/// What `send_job_request` asks for.
enum class JobRequest {
  save,  ///< Save a checkpoint, and continue.
  stop,  ///< Save, and stop as `StopReason::requested`.
};

/// Asks the live job, and no later one. It acts at a step boundary, and then removes the file whose
/// path this returns. Throws `ConfigError` if no job that takes requests is live.
std::filesystem::path send_job_request(const std::filesystem::path& directory, JobRequest request,
                                       const Storage& storage = {});

/// Makes `step` the run's newest checkpoint, as `resume_from` would. Later ones are renamed to
/// `*.abandoned`, and their steps are returned. Throws `ConfigError` while a job is live, and
/// `CheckpointError` unless the step is there and valid.
std::vector<std::int64_t> roll_back_run(const std::filesystem::path& directory, std::int64_t step,
                                        const Storage& storage = {});

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/run_control-inl.hpp"
#endif
