#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "runhook/os/file_types.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// An open file. Each method is one system call: it may be interrupted, and may transfer fewer
/// bytes than requested. The destructor closes the file if `close` has not.
class FileHandle {
 public:
  virtual ~FileHandle() = default;

  /// Sets `count` to the number of bytes read, which is 0 at the end of the file.
  virtual std::error_code read(std::uint64_t offset, std::span<char> buffer,
                               std::size_t& count) = 0;
  /// Sets `count` to the number of bytes written.
  virtual std::error_code write(std::uint64_t offset, std::string_view bytes,
                                std::size_t& count) = 0;
  /// Sets `byte_count` to the file's current size.
  virtual std::error_code size(std::uint64_t& byte_count) = 0;
  /// Sets the file's size, as `ftruncate` does.
  virtual std::error_code truncate(std::uint64_t byte_count) = 0;
  /// Makes the written data durable, as `fsync` does.
  virtual std::error_code sync() = 0;
  /// Called at most once. It must release the file even if it fails.
  virtual std::error_code close() = 0;
  /// Takes a lock that ends with the handle. `operation_would_block` and `permission_denied` mean
  /// that another handle holds it.
  virtual std::error_code try_lock() = 0;

  /// A hint: the file will grow to this size.
  virtual void reserve(std::uint64_t /*byte_count*/) {}
  /// A hint: this range is final and will be synced.
  virtual void start_write_back(std::uint64_t /*offset*/, std::uint64_t /*byte_count*/) {}
};

/// The library's only access to files. Replace it, through `Storage::file_system`, to inject faults
/// or to use other storage. A missing path is reported as `no_such_file_or_directory`. With
/// `async_save` or a `thread_count` above 1, it must be thread-safe.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// On success, sets `handle`, which the caller owns.
  virtual std::error_code open(const std::filesystem::path& path, OpenMode mode,
                               std::unique_ptr<FileHandle>& handle) = 0;
  /// Replaces `entries` with those of `directory`, in any order, without "." and "..".
  virtual std::error_code list(const std::filesystem::path& directory,
                               std::vector<DirectoryEntry>& entries) = 0;
  /// Succeeds if the directory exists.
  virtual std::error_code create_directory(const std::filesystem::path& directory) = 0;
  /// Makes the directory's entries durable.
  virtual std::error_code sync_directory(const std::filesystem::path& directory) = 0;
  /// Replaces `destination` atomically.
  virtual std::error_code rename(const std::filesystem::path& source,
                                 const std::filesystem::path& destination) = 0;
  /// Removes one file.
  virtual std::error_code remove(const std::filesystem::path& path) = 0;

  /// A path that keeps its meaning if the working directory changes.
  virtual std::filesystem::path get_absolute_path(const std::filesystem::path& path) {
    return path;
  }
  ///@{
  /// For remote storage: each copies a whole file from or to the system's file system, or returns
  /// false to have it read and written instead. The source stays unchanged until the copy has been
  /// renamed.
  virtual bool import_file(const std::filesystem::path& /*system_source*/,
                           const std::filesystem::path& /*destination*/) {
    return false;
  }
  virtual bool export_file(const std::filesystem::path& /*source*/,
                           const std::filesystem::path& /*system_destination*/) {
    return false;
  }
  ///@}

  /// The bytes that can still be written there, if known. Used only for warnings.
  virtual std::optional<std::uint64_t> get_available_space(
      const std::filesystem::path& /*directory*/) {
    return std::nullopt;
  }
  /// A number that identifies the volume, if known. Used only for warnings.
  virtual std::optional<std::uint64_t> get_device_id(const std::filesystem::path& /*directory*/) {
    return std::nullopt;
  }
};

}  // namespace runhook::inline RUNHOOK_ABI
