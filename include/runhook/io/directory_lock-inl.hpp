#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>

#include "runhook/core/format.hpp"
#include "runhook/io/directory_lock.hpp"
#include "runhook/io/io_errors.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE DirectoryLock::DirectoryLock(const StorageClient& storage,
                                            const detail::Path& directory, std::string_view kind,
                                            WarningCallback warn) {
  using namespace detail;
  std::error_code error;
  try {
    file_ = storage.open_file(join_path(directory, format_message(".runhook-{}.lock", kind)),
                              OpenMode::update);
    // `read_run_status` holds the lock for a moment.
    for (const int delay_milliseconds : {0, 2, 20}) {
      if (delay_milliseconds > 0)
        system_clock().sleep_for(std::chrono::milliseconds(delay_milliseconds));
      error = retry_on_interrupt([&] { return file_->get_handle().try_lock(); });
      if (error != std::errc::operation_would_block) break;
    }
  } catch (const IoError& open_error) {
    if (storage.can_modify_files()) throw;
    error = open_error.code();
  }
  // SMB mounts report contention as EACCES.
  if (file_ &&
      (error == std::errc::operation_would_block || error == std::errc::permission_denied)) {
    throw IoError(format_message(
        "{} already has a writer of {}, {}: stop that process or use another directory",
        format_path(directory), kind, read_holder()));
  }
  if (error) {
    file_.reset();
    warn(
        format_message("this file system has no locks ({}), so nothing prevents a second job from "
                       "writing to this run's directory",
                       error.message()));
    return;
  }
  // The holder's name only improves a message, so errors are ignored.
  std::size_t count = 0;
  (void)file_->get_handle().truncate(0);
  (void)file_->get_handle().write(0, os::describe_current_process(), count);
}

RUNHOOK_INLINE DirectoryLock::~DirectoryLock() {
  if (file_) (void)file_->get_handle().truncate(0);
}

RUNHOOK_INLINE std::string DirectoryLock::read_holder() {
  std::string holder(512, '\0');
  std::size_t count = 0;
  (void)file_->get_handle().read(0, holder, count);
  return count > 0 ? holder.substr(0, count) : "an unknown process";
}

}  // namespace runhook::inline RUNHOOK_ABI
