#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/core/log.hpp"
#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The exclusive right to write one kind of file in a directory. The system holds the lock, so it
/// ends with the process however that ends; the lock file only identifies the holder.
class DirectoryLock {
 public:
  /// Locks `kind` in `directory`, which must exist, until destruction. Throws an `IoError` that
  /// names the holder if there is one. If the file system has no locks, calls `warn` and continues
  /// without.
  DirectoryLock(const StorageClient& storage, const std::filesystem::path& directory,
                std::string_view kind, WarningCallback warn);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

 private:
  std::string read_holder();

  std::optional<StorageFile> file_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/directory_lock-inl.hpp"
#endif
