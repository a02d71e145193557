#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/format/heartbeat.hpp"
#include "runhook/checkpoint/listing.hpp"
#include "runhook/checkpoint/run_control.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/io/io_errors.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// Nothing if the file system cannot tell.
inline std::optional<bool> is_directory_locked(const StorageClient& storage,
                                               const Path& directory) {
  const Path path = join_path(directory, ".runhook-checkpoints.lock");
  std::optional<StorageFile> file = storage.open_file_if_exists(path);
  if (!file) return std::nullopt;
  try {
    file = storage.open_file(path, OpenMode::update);  // NFS locks only a writable file.
  } catch (const IoError&) {  // NOLINT(bugprone-empty-catch): a reader needs no write permission.
  }
  const std::error_code error = retry_on_interrupt([&] { return file->get_handle().try_lock(); });
  if (error == std::errc::operation_would_block || error == std::errc::permission_denied)
    return true;
  return error ? std::nullopt : std::optional(false);
}

inline RunState judge_open_job(const Heartbeat& heartbeat, std::optional<bool> is_locked,
                               double stall_seconds) {
  const auto get_host = [](std::string_view process) {
    return std::string(process.substr(process.rfind(' ') + 1));
  };
  const bool is_recent = system_clock().wall_time() - heartbeat.wall_time <=
                         std::max(stall_seconds, 3 * heartbeat.longest_interval);
  // Some file systems show a lock only to the host that holds it.
  if (is_locked == false &&
      (!is_recent || get_host(heartbeat.process) == get_host(os::describe_current_process())))
    return RunState::interrupted;
  return is_recent ? RunState::running : RunState::stalled;
}

}  // namespace detail

RUNHOOK_INLINE RunStatus read_run_status(const detail::Path& directory, double stall_seconds,
                                         const Storage& storage) {
  using namespace detail;
  const CheckpointStore store(directory, storage);
  const std::optional<bool> is_locked = is_directory_locked(store.get_client(), directory);
  if (const std::optional<Heartbeat> heartbeat = read_heartbeat(store.get_client(), directory)) {
    const RunState state = heartbeat->outcome.empty()
                               ? judge_open_job(*heartbeat, is_locked, stall_seconds)
                           : heartbeat->exit_code == 0 ? RunState::finished
                                                       : RunState::interrupted;
    return {
        state,
        heartbeat->outcome,
        heartbeat->process,
        heartbeat->global_step,
        heartbeat->steps_per_second > 0 ? std::optional(heartbeat->steps_per_second) : std::nullopt,
        heartbeat->wall_time,
        heartbeat->job_id};
  }
  if (is_locked == true) return {RunState::running};
  const DirectoryState state = store.read_state();
  if (!state.is_in_use)
    throw CheckpointError(format_message("{} holds no run", format_path(directory)));
  if (!state.newest_step) return {RunState::interrupted};
  if (state.history.run_id.empty()) return {RunState::unknown};
  const std::vector<std::string> labels = store.list_labels(*state.newest_step);
  return {std::find(labels.begin(), labels.end(), "closed") != labels.end()
              ? RunState::finished
              : RunState::interrupted};
}

RUNHOOK_INLINE detail::Path send_job_request(const detail::Path& directory, JobRequest request,
                                             const Storage& storage) {
  using namespace detail;
  const StorageClient client(storage);
  const std::optional<Heartbeat> heartbeat = read_heartbeat(client, directory);
  if (!read_run_status(directory, 60, storage).is_live())
    throw ConfigError(format_message("no job is running in {}", format_path(directory)));
  if (!heartbeat)
    throw ConfigError(format_message(
        "the job in {} takes no requests: it uses release 0.1, or this is its mirror",
        format_path(directory)));
  Path path =
      get_request_path(directory, heartbeat->job_id, request == JobRequest::save ? "save" : "stop");
  client.create_empty_file(path);
  return path;
}

RUNHOOK_INLINE std::vector<std::int64_t> roll_back_run(const detail::Path& directory,
                                                       std::int64_t step, const Storage& storage) {
  using namespace detail;
  if (const RunStatus status = read_run_status(directory, 60, storage); status.is_live())
    throw ConfigError(format_message(
        "a job is live in {}: stop it before rolling back{}", format_path(directory),
        status.state == RunState::stalled
            ? format_message(". If it has died, remove the file {} there", heartbeat_file_name)
            : ""));
  CheckpointStore store(directory, storage);
  store.lock_directory([](std::string_view /*warning*/) {});
  const DirectoryState state = store.read_state();
  const std::vector<std::int64_t> steps = state.list_usable_steps(state.history);
  if (!std::binary_search(steps.begin(), steps.end(), step))
    throw CheckpointError(
        format_message("{} has no checkpoint of step {}", format_path(directory), step));
  verify_checkpoint(store.get_path(step), storage);
  std::vector<std::int64_t> later_steps(
      std::upper_bound(state.steps.begin(), state.steps.end(), step), state.steps.end());

  // The branch also tells a mirror that its later steps are abandoned.
  RunHistory history = state.history;
  if (history.run_id.empty()) history.run_id = generate_run_id(true);
  history.branches.push_back(format_branch(step, format_message("{}", os::generate_random_bits())));
  store.get_client().verify_permissions(directory);
  store.prepare_for_writing();
  store.write_history(history);
  store.quarantine_steps(step + 1, std::numeric_limits<std::int64_t>::max(), "abandoned");
  store.get_client().remove_file(join_path(directory, heartbeat_file_name));
  return later_steps;
}

}  // namespace runhook::inline RUNHOOK_ABI
