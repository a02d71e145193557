#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/core/path.hpp"
#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view heartbeat_file_name = ".runhook-status";
inline constexpr std::string_view request_file_prefix = ".runhook-request-";

/// What a job last wrote about itself. docs/format.md describes the file.
struct Heartbeat {
  std::uint64_t job_id = 0;
  double wall_time = 0;
  std::int64_t global_step = 0;
  double steps_per_second = 0;
  double longest_interval = 0;  ///< In seconds.
  /// Empty while the job runs, and then its `StopReason`.
  std::string outcome{};
  int exit_code = 0;
  std::string process{};
};

/// It is not synced, since it means nothing after a power failure.
void write_heartbeat(const StorageClient& storage, const Path& directory,
                     const Heartbeat& heartbeat);
/// Returns nothing if the file is absent or incomplete.
std::optional<Heartbeat> read_heartbeat(const StorageClient& storage, const Path& directory);

/// An empty file there asks the job with this identifier, and no other, to "save" or to "stop".
Path get_request_path(const Path& directory, std::uint64_t job_id, std::string_view request);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/format/heartbeat-inl.hpp"
#endif
