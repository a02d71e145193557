#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/checkpoint/format/heartbeat.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE void write_heartbeat(const StorageClient& storage, const Path& directory,
                                    const Heartbeat& heartbeat) {
  const Path path = join_path(directory, heartbeat_file_name);
  StorageFile file = storage.open_file(storage.get_staging_path(path), OpenMode::create);
  file.write_bytes(0, format_message("{:016x} {} {} {} {} {} {} {}\n", heartbeat.job_id,
                                     format_bits(heartbeat.wall_time), heartbeat.global_step,
                                     format_bits(heartbeat.steps_per_second),
                                     format_bits(heartbeat.longest_interval), heartbeat.outcome,
                                     heartbeat.exit_code, heartbeat.process));
  file.close_file();
  storage.publish_file(path);
}

RUNHOOK_INLINE std::optional<Heartbeat> read_heartbeat(const StorageClient& storage,
                                                       const Path& directory) {
  std::optional<StorageFile> file =
      storage.open_file_if_exists(join_path(directory, heartbeat_file_name));
  const std::string line =
      file ? file->read_string(0, std::min<std::uint64_t>(file->get_size(), 1024)) : "";
  std::string_view text = line;
  const auto job_id = parse_hexadecimal(take_field(text, ' '));
  if (!job_id || !line.ends_with('\n')) return std::nullopt;
  const auto take_double = [&] { return parse_bits(take_field(text, ' ')).value_or(0); };
  const auto take_integer = [&] { return parse_integer(take_field(text, ' ')).value_or(0); };
  return Heartbeat{*job_id,
                   take_double(),
                   take_integer(),
                   take_double(),
                   take_double(),
                   std::string(take_field(text, ' ')),
                   static_cast<int>(take_integer()),
                   std::string(take_field(text, '\n'))};
}

RUNHOOK_INLINE Path get_request_path(const Path& directory, std::uint64_t job_id,
                                     std::string_view request) {
  return join_path(directory, format_message("{}{:016x}.{}", request_file_prefix, job_id, request));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
