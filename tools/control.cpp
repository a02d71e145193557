// status, save, stop and rollback.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <runhook/checkpoint/listing.hpp>
#include <runhook/os/host.hpp>
#include <utility>

#include "commands.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

const char* get_state_name(rh::RunState state) {
  constexpr std::array names{"running", "stalled", "interrupted", "finished", "unknown"};
  return names.at(static_cast<std::size_t>(state));
}

std::optional<std::int64_t> find_newest_step(const fs::path& directory) {
  const std::vector<std::int64_t> steps = rh::CheckpointStore(directory).list_steps();
  return steps.empty() ? std::nullopt : std::optional(steps.back());
}

struct LastSave {
  std::optional<std::int64_t> step;
  std::optional<double> time;
};

/// The newest checkpoint whose header can be read.
LastSave find_last_save(const fs::path& directory) {
  const rh::CheckpointStore store(directory);
  for (const std::int64_t step : store.list_steps() | std::views::reverse) {
    try {
      return {step, get_save_time(store.open_step(step))};
    } catch (const rh::Error&) {
      continue;  // It is damaged, or the job has just removed it.
    }
  }
  return {};
}

std::string format_age(double time) {
  const double seconds = std::max(rh::system_clock().wall_time() - time, 0.0);
  const std::string age = seconds < 120    ? fmt::format("{:.0f} s", seconds)
                          : seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60)
                                           : fmt::format("{:.0f} h", seconds / 3600);
  return fmt::format("{} ({} ago)", format_time(time), age);
}

}  // namespace

int show_status(const fs::path& directory, double stall_seconds, bool as_json) {
  const rh::RunStatus status = rh::read_run_status(directory, stall_seconds);
  const auto [saved_step, save_time] = find_last_save(directory);
  const std::optional<std::int64_t> step = std::max(status.global_step, saved_step);
  if (as_json) {
    print_json({{"state", get_state_name(status.state)},
                {"stop_reason", status.stop_reason.empty() ? Json() : Json(status.stop_reason)},
                {"step", to_json_or_null(step)},
                {"steps_per_second", to_json_or_null(status.steps_per_second)},
                {"saved_step", to_json_or_null(saved_step)},
                {"save_time", to_json_or_null(save_time)},
                {"heartbeat_time", to_json_or_null(status.heartbeat_time)},
                {"process", status.process.empty() ? Json() : Json(status.process)}});
    return 0;
  }
  Table table{{"state", get_state_name(status.state) +
                            (status.stop_reason.empty() || status.stop_reason == "finished"
                                 ? ""
                                 : fmt::format(" ({})", status.stop_reason))}};
  if (step) table.push_back({"step", std::to_string(*step)});
  if (status.steps_per_second)
    table.push_back({"rate", fmt::format("{:.4g} steps/s", *status.steps_per_second)});
  table.push_back(
      {"last save",
       saved_step ? fmt::format("step {}, {}", *saved_step, format_age(*save_time)) : "none"});
  if (status.heartbeat_time)
    table.push_back({"heartbeat", fmt::format("{}, from {}", format_age(*status.heartbeat_time),
                                              status.process)});
  print_table(table);
  return 0;
}

int send_request(const fs::path& directory, rh::JobRequest request, double timeout_seconds,
                 bool as_json) {
  const std::uint64_t job_id = rh::read_run_status(directory).job_id;
  const fs::path request_path = rh::send_job_request(directory, request);
  const auto deadline = rh::system_clock().now() + std::chrono::duration<double>(timeout_seconds);
  // The job writes its heartbeat just before it takes a request.
  std::optional<std::int64_t> requested_step;
  std::optional<std::int64_t> saved_step;
  while (timeout_seconds > 0) {
    const bool is_taken = !fs::exists(request_path);
    const rh::RunStatus status = rh::read_run_status(directory);
    const bool is_same_job = status.job_id == job_id;
    if (is_taken && !requested_step) requested_step = status.global_step;
    saved_step = find_newest_step(directory);
    const bool is_saved = requested_step && saved_step >= requested_step;
    if (is_same_job &&
        (status.state == rh::RunState::finished || (is_saved && request == rh::JobRequest::save)))
      break;
    if (!is_same_job || !status.is_live()) {
      print_error(is_same_job
                      ? "the job was interrupted before it completed the request: see its log"
                      : "another job has replaced the one that was asked: repeat the request");
      return 1;
    }
    if (rh::system_clock().now() >= deadline) {
      print_error(
          fmt::format("the job has not completed the request within {} s. It may still do so",
                      timeout_seconds));
      return 1;
    }
    rh::system_clock().sleep_for(std::chrono::milliseconds(100));
  }
  as_json ? print_json({{"saved_step", to_json_or_null(saved_step)}})
          : print_line(saved_step
                           ? fmt::format(
                                 "{} step {}",
                                 request == rh::JobRequest::save ? "saved" : "saved and stopped at",
                                 *saved_step)
                           : "the request is sent");
  return 0;
}

int roll_back(const fs::path& directory, std::int64_t step, const rh::Storage& storage,
              bool as_json) {
  const std::vector<std::int64_t> steps = rh::roll_back_run(directory, step, storage);
  as_json ? print_json({{"step", step}, {"abandoned_steps", steps}})
          : print_line(fmt::format("the next job resumes from step {}{}", step,
                                   steps.empty()
                                       ? ""
                                       : fmt::format(". These steps are kept as *.abandoned: {}",
                                                     fmt::join(steps, ", "))));
  return 0;
}

}  // namespace cli
