#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runhook/hooks/background_copying_listener.hpp"
#include "runhook/hooks/names.hpp"

namespace runhook::inline RUNHOOK_ABI {

class StorageClient;

/// The options of a `CommandListener`.
struct CommandOptions {
  /// The program and its arguments, which no shell interprets. Each "{}" becomes the file's
  /// absolute path, which is appended if there is none.
  Names command{};
  /// After this time, the program and its children are killed and the copy has failed.
  Duration timeout = std::chrono::minutes(10);
};

/// Runs a program, such as rclone, on each checkpoint file, and waits for it to exit with 0. It
/// runs in the working directory that the session started in. A file in the checkpoint directory
/// lists the completed steps, so the others are retried after a restart. It does not fetch, rotate
/// or abandon the copies.
class CommandListener : public BackgroundCopyingListener {
 public:
  /// Throws `ConfigError` if `command` is empty or `timeout` is not positive.
  explicit CommandListener(CommandOptions options);

  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_restore(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void copy_checkpoints(const CopyContext& context) override;
  std::vector<std::int64_t> list_pending_steps(const CheckpointStore& store);
  void record_step(const StorageClient& storage, std::int64_t step);
  void run_command(const std::filesystem::path& file) const;

  CommandOptions options_;
  std::filesystem::path working_directory_;
  std::filesystem::path record_path_;
  std::string record_;          // The contents of that file.
  bool is_up_to_date_ = false;  // Whether every step before the last save is in the record.
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/command_listener-inl.hpp"
#endif
