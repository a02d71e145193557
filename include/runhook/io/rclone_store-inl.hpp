#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/rclone_store.hpp"
#include "runhook/os/host.hpp"
#include "runhook/os/process.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

struct RcloneFailure {
  std::string_view pattern;  ///< In what rclone has written to standard error.
  std::string_view cause;
  bool is_transient = false;
};

inline constexpr std::array rclone_failures{
    RcloneFailure{"didn't find section in config file",
                  "rclone's configuration has no such remote"},
    RcloneFailure{"didn't find backend", "rclone has no such backend"},
    RcloneFailure{"unknown flag", "this rclone does not know one of the flags"},
    RcloneFailure{"NoSuchBucket", "the bucket does not exist"},
    RcloneFailure{"ContainerNotFound", "the container does not exist"},
    RcloneFailure{"InvalidAccessKeyId", "the access key is unknown"},
    RcloneFailure{"SignatureDoesNotMatch", "the secret key is wrong"},
    RcloneFailure{"ExpiredToken", "the credentials have expired"},
    RcloneFailure{"AuthenticationFailed", "the credentials are wrong"},
    RcloneFailure{"unable to authenticate", "the credentials are wrong"},
    RcloneFailure{"Unauthorized", "the credentials are wrong"},
    RcloneFailure{"AccessDenied", "access is denied"},
    RcloneFailure{"AuthorizationPermissionMismatch", "access is denied"},
    RcloneFailure{"Forbidden", "access is denied"},
    RcloneFailure{"Error 403", "access is denied"},
    RcloneFailure{"permission denied", "access is denied"},
    RcloneFailure{"x509:", "the server's certificate is not trusted"},
    RcloneFailure{"no space left", "there is no space left", true},
    RcloneFailure{"connection refused", "the connection was refused", true},
    RcloneFailure{"no such host", "the host name cannot be resolved", true},
    RcloneFailure{"i/o timeout", "the connection timed out", true},
    RcloneFailure{"corrupted on transfer", "the data was corrupted in transit", true}};

inline constexpr std::array rclone_filter_variables{"RCLONE_EXCLUDE",
                                                    "RCLONE_EXCLUDE_FROM",
                                                    "RCLONE_EXCLUDE_IF_PRESENT",
                                                    "RCLONE_FILES_FROM",
                                                    "RCLONE_FILES_FROM_RAW",
                                                    "RCLONE_FILTER",
                                                    "RCLONE_FILTER_FROM",
                                                    "RCLONE_HASH_FILTER",
                                                    "RCLONE_INCLUDE",
                                                    "RCLONE_INCLUDE_FROM",
                                                    "RCLONE_MAX_AGE",
                                                    "RCLONE_MAX_SIZE",
                                                    "RCLONE_MIN_AGE",
                                                    "RCLONE_MIN_SIZE",
                                                    "RCLONE_METADATA_EXCLUDE",
                                                    "RCLONE_METADATA_EXCLUDE_FROM",
                                                    "RCLONE_METADATA_FILTER",
                                                    "RCLONE_METADATA_FILTER_FROM",
                                                    "RCLONE_METADATA_INCLUDE",
                                                    "RCLONE_METADATA_INCLUDE_FROM"};

}  // namespace detail

RUNHOOK_INLINE RcloneStore::RcloneStore(RcloneOptions options) : options_(std::move(options)) {
  std::string& remote = options_.remote;
  // The parameters of a connection string may have colons within quotes.
  for (std::size_t i = 1, quote = 0; i < remote.size() && path_offset_ == 0; ++i) {
    if (quote != 0) {
      if (remote[i] == remote[quote]) quote = 0;
    } else if (remote[i] == '"' || remote[i] == '\'') {
      quote = i;
    } else if (remote[i] == ':') {
      path_offset_ = i + 1;
    }
  }
  // Otherwise a secret could be taken for a part of the path, which messages show.
  if (remote.find(',') < path_offset_ && remote.find(':', path_offset_) != std::string::npos)
    throw ConfigError(
        "RcloneOptions::remote has parameters and more than one possible start of its path: put "
        "quotes around each value that has a colon, such as an endpoint");
  // rclone would write to "a//b" as "a/b", but list nothing there.
  const std::u8string path =
      detail::join_path({}, remote.substr(path_offset_)).lexically_normal().generic_u8string();
  remote.replace(remote.begin() + static_cast<std::ptrdiff_t>(path_offset_), remote.end(),
                 path.begin(), path.end());
  while (remote.ends_with('/')) remote.pop_back();
  if (path_offset_ == 0 || path_offset_ >= remote.size())
    throw ConfigError(
        "RcloneOptions::remote must have the form REMOTE:PATH, such as s3:bucket/run");
  if (options_.timeout <= Duration::zero())
    throw ConfigError("RcloneStore needs a positive timeout");
  name_ = remote.substr(0, std::min(remote.find(','), path_offset_ - 1)) +
          remote.substr(path_offset_ - 1);
}

RUNHOOK_INLINE std::vector<ObjectInfo> RcloneStore::list_objects() {
  using namespace detail;
  for (const char* name : rclone_filter_variables) {
    if (std::getenv(name) != nullptr)
      throw ConfigError(
          format_message("cannot list {}: unset {}, which hides objects", name_, name));
  }
  const std::string& remote = options_.remote;
  // Without the '/', rclone first sends a HEAD request, whose refusal does not say why.
  const std::optional<std::string> output = run_command(
      {"list",
       "",
       {"lsf", "--recursive", "--max-depth=2", "--files-only", "--format=sp", "--separator=;"},
       {remote + '/'}});
  // Where directories are real, a new mirror's does not exist yet.
  const std::string top = remote.substr(0, remote.find('/', path_offset_ + 1));
  if (!output && (top == remote || !run_command({"list", "", {"lsf", "--dirs-only"}, {top}})))
    throw ConfigError(
        format_message("cannot list {}: the bucket or top directory {} does not exist", name_,
                       quote_json(top.substr(path_offset_))));
  std::vector<ObjectInfo> objects;
  for (std::string_view lines = output ? std::string_view(*output) : ""; !lines.empty();) {
    std::string_view line = take_field(lines, '\n');
    const std::optional<std::int64_t> size = parse_integer(take_field(line, ';'));
    if (!size)
      throw IoError(format_message("cannot list {}: rclone's output is not a listing", name_));
    if (*size >= 0) objects.push_back({std::string(line), static_cast<std::uint64_t>(*size)});
  }
  return objects;
}

RUNHOOK_INLINE std::string RcloneStore::get_object(std::string_view key, std::uint64_t offset,
                                                   std::uint64_t size) {
  using detail::format_message;
  return run_command(
             {"read",
              key,
              {"cat", format_message("--offset={}", offset), format_message("--count={}", size)},
              {format_remote(key)}})
      .value_or("");
}

/// Below the cutoff, rclone verifies the upload, and where that is not atomic, renames it.
RUNHOOK_INLINE void RcloneStore::put_object(std::string_view key, std::string_view bytes) {
  run_or_throw({"write",
                key,
                {"rcat", detail::format_message("--streaming-upload-cutoff={}B", bytes.size() + 1)},
                {format_remote(key)},
                bytes});
}

/// The caller verifies a checkpoint's own checksums, in a tenth of the time of rclone's MD5.
RUNHOOK_INLINE void RcloneStore::download_object(std::string_view key,
                                                 const std::filesystem::path& destination) {
  run_or_throw(
      {"download",
       key,
       {"copyto", "--no-check-dest", "--inplace", "--ignore-checksum", "--error-on-no-transfer"},
       {format_remote(key), detail::format_path(std::filesystem::absolute(destination))}});
}

RUNHOOK_INLINE void RcloneStore::upload_object(std::string_view key,
                                               const std::filesystem::path& source) {
  run_or_throw({"upload",
                key,
                {"copyto", "--no-check-dest", "--copy-links", "--error-on-no-transfer"},
                {detail::format_path(std::filesystem::absolute(source)), format_remote(key)}});
}

RUNHOOK_INLINE void RcloneStore::move_object(std::string_view source_key,
                                             std::string_view destination_key) {
  run_or_throw({"move",
                source_key,
                {"moveto", "--ignore-times"},
                {format_remote(source_key), format_remote(destination_key)}});
}

RUNHOOK_INLINE void RcloneStore::remove_object(std::string_view key) {
  run_command({"remove", key, {"deletefile"}, {format_remote(key)}});
}

RUNHOOK_INLINE std::string RcloneStore::format_remote(std::string_view key) const {
  return detail::format_message("{}/{}", options_.remote, key);
}

RUNHOOK_INLINE std::optional<std::string> RcloneStore::run_command(const Command& command) const {
  using namespace detail;
  constexpr int directory_not_found = 3, file_not_found = 4, nothing_transferred = 9;
  std::vector<std::string> arguments{options_.program,      command.arguments.front(),
                                     "--retries=1",         "--low-level-retries=2",
                                     "--contimeout=10s",    "--timeout=1m",
                                     "--s3-no-check-bucket"};
  arguments.insert(arguments.end(), options_.flags.begin(), options_.flags.end());
  arguments.insert(arguments.end(), command.arguments.begin() + 1, command.arguments.end());
  // These override the user's environment variables.
  for (const char* flag :
       {"--progress=false", "--dry-run=false", "--ask-password=false", "--log-file=", "--"})
    arguments.emplace_back(flag);
  arguments.insert(arguments.end(), command.paths.begin(), command.paths.end());
  const std::string action = format_message("cannot {} {}{}{}", command.action, name_,
                                            command.key.empty() ? "" : "/", command.key);

  Clock& clock = system_clock();
  std::optional<TimePoint> deadline;
  for (Duration delay = std::chrono::milliseconds(250);;
       delay = std::min<Duration>(2 * delay, std::chrono::seconds(8))) {
    os::ProcessResult result;
    try {
      result = os::capture_process(arguments, options_.timeout, command.input);
    } catch (const IoError& error) {
      if (error.code() != std::errc::no_such_file_or_directory &&
          error.code() != std::errc::permission_denied)
        throw;
      throw ConfigError(format_message("{}: {}. Install rclone, or set RcloneOptions::program",
                                       action, error.what()));
    }
    if (result.status == 0) return std::move(result.output);
    if (result.status == directory_not_found || result.status == file_not_found ||
        result.status == nothing_transferred)
      return std::nullopt;

    std::string cause =
        result.status ? format_message("rclone exited with {}. Run `rclone {}` on it to see why",
                                       *result.status, command.arguments.front())
                      : format_message("rclone did not finish within {} s",
                                       format_number(to_seconds(options_.timeout)));
    for (const RcloneFailure& failure : rclone_failures) {
      if (!result.errors.contains(failure.pattern)) continue;
      if (!failure.is_transient) throw ConfigError(format_message("{}: {}", action, failure.cause));
      cause = failure.cause;
      break;
    }
    if (!deadline) deadline = clock.now() + options_.retry_time;
    if (clock.now() + delay > *deadline) throw IoError(format_message("{}: {}", action, cause));
    clock.sleep_for(delay);
  }
}

RUNHOOK_INLINE void RcloneStore::run_or_throw(const Command& command) const {
  if (!run_command(command))
    throw IoError(detail::format_message("cannot {} {}/{}", command.action, name_, command.key),
                  std::make_error_code(std::errc::no_such_file_or_directory));
}

}  // namespace runhook::inline RUNHOOK_ABI
