#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/clock.hpp"
#include "runhook/io/object_store.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of an `RcloneStore`.
struct RcloneOptions {
  /// As rclone spells it, such as "s3:bucket/runs/first". The first part of the path must exist.
  std::string remote{};
  /// A path, or a name to find in PATH.
  std::string program = "rclone";
  /// Added to each command, such as "--config=rclone.conf".
  std::vector<std::string> flags{};
  /// A transient failure is retried until this long after the first one, with delays that double
  /// from 0.25 s to 8 s.
  Duration retry_time = std::chrono::seconds(30);
  /// For each command. One that transfers nothing for a minute fails earlier.
  Duration timeout = std::chrono::hours(1);
};

/// An `ObjectStore` that runs the rclone program, without a shell. Errors name their cause, but
/// never quote rclone's output or arguments, which may contain secrets. A missing program, remote
/// or bucket, a wrong key or a denied request is a `ConfigError`.
class RcloneStore final : public ObjectStore {
 public:
  /// Throws `ConfigError` unless `remote` has the form "REMOTE:PATH" and `timeout` is positive. It
  /// runs nothing.
  explicit RcloneStore(RcloneOptions options);

  std::string get_name() const override { return name_; }
  [[gnu::cold]] RUNHOOK_INLINE std::vector<ObjectInfo> list_objects() override;
  [[gnu::cold]] RUNHOOK_INLINE std::string get_object(std::string_view key, std::uint64_t offset,
                                                      std::uint64_t size) override;
  [[gnu::cold]] RUNHOOK_INLINE void put_object(std::string_view key,
                                               std::string_view bytes) override;
  [[gnu::cold]] RUNHOOK_INLINE void download_object(
      std::string_view key, const std::filesystem::path& destination) override;
  [[gnu::cold]] RUNHOOK_INLINE void upload_object(std::string_view key,
                                                  const std::filesystem::path& source) override;
  [[gnu::cold]] RUNHOOK_INLINE void move_object(std::string_view source_key,
                                                std::string_view destination_key) override;
  [[gnu::cold]] RUNHOOK_INLINE void remove_object(std::string_view key) override;

 private:
  struct Command {
    const char* action;  ///< For messages.
    std::string_view key;
    std::vector<std::string> arguments;
    std::vector<std::string> paths;
    std::string_view input{};
  };

  std::string format_remote(std::string_view key) const;
  /// Returns the output, or nothing if the path does not exist.
  std::optional<std::string> run_command(const Command& command) const;
  void run_or_throw(const Command& command) const;

  RcloneOptions options_;
  std::size_t path_offset_ = 0;  // In `options_.remote`.
  std::string name_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/rclone_store-inl.hpp"
#endif
