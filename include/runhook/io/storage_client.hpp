#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/io/storage.hpp"
#include "runhook/io/storage_file.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Operations on the paths of a `Storage`. Each either completes or throws an `IoError`. This is
/// the one class that knows how renaming storage and write-once (`in_place`) storage differ.
class StorageClient {
 public:
  /// Copies `storage`. Throws `ConfigError` if its `thread_count` is less than 1.
  explicit StorageClient(const Storage& storage = {});

  /// Its `file_system` is never null.
  const Storage& get_storage() const { return storage_; }
  /// False on write-once storage, which has no append, seek, truncation or rename.
  bool can_modify_files() const { return !storage_.in_place; }

  /// Resolves `path` against the current working directory. An empty path stays empty.
  std::filesystem::path get_absolute_path(const std::filesystem::path& path) const;

  /// With `OpenMode::read`, a missing file is an `IoError`.
  StorageFile open_file(const std::filesystem::path& path, OpenMode mode = OpenMode::read) const;
  /// Opens for reading, or returns nothing if the file does not exist.
  std::optional<StorageFile> open_file_if_exists(const std::filesystem::path& path) const;
  /// Tests by opening it, so a file that is not readable is an `IoError`.
  bool has_file(const std::filesystem::path& path) const;
  /// In bytes, or nothing if the file does not exist.
  std::optional<std::uint64_t> get_file_size(const std::filesystem::path& path) const;
  /// Returns the whole contents, or nothing if the file does not exist.
  std::optional<std::string> read_file(const std::filesystem::path& path) const;
  /// The caller syncs the directory.
  void create_empty_file(const std::filesystem::path& path) const;
  /// Durably. On write-once storage, `size` must be 0.
  void truncate_file(const std::filesystem::path& path, std::uint64_t size) const;
  /// A file that does not exist is not an error.
  void remove_file(const std::filesystem::path& path) const;

  /// In no particular order. A directory that does not exist is empty.
  std::vector<DirectoryEntry> list_directory(const std::filesystem::path& directory) const;
  /// Creates `directory` durably. Its parent must exist.
  void create_directory(const std::filesystem::path& directory) const;
  /// Creates `directory` and its ancestors durably.
  void create_directories(const std::filesystem::path& directory) const;
  /// Makes the creations, renames and removals in `directory` durable.
  void sync_directory(const std::filesystem::path& directory) const;
  /// Throws an `IoError` that names the operation unless files can be created, replaced and removed
  /// there.
  void verify_permissions(const std::filesystem::path& directory) const;

  /// Makes what was written to `file` durable. Write-once storage requires closing it for that,
  /// which leaves `file` empty.
  void make_durable(std::optional<StorageFile>& file) const;
  /// Makes a file durable whose writer may have been killed before it synced, and returns its size.
  std::uint64_t sync_existing_file(const std::filesystem::path& path) const;

  /// Where a new version of `path` is written before `publish_file`.
  std::filesystem::path get_staging_path(const std::filesystem::path& path) const;
  /// The name of the file that `name` stages, if it is the name of a staging file.
  static std::optional<std::string_view> parse_staging_name(std::string_view name);
  /// Replaces `path` by its closed staging file. The caller syncs the directory.
  void publish_file(const std::filesystem::path& path) const;

  /// Moves a file to an unused name beside it that ends in `label`, and returns that path. The
  /// caller syncs the directory.
  std::filesystem::path quarantine_file(const std::filesystem::path& path,
                                        std::string_view label) const;
  /// Like `quarantine_file`, but keeps the original.
  void quarantine_copy(const std::filesystem::path& path, std::string_view label) const {
    copy_to_quarantine(path, 0, label);
  }
  /// Truncates a file to `size` durably, and keeps the removed bytes in a file beside it.
  void quarantine_tail(const std::filesystem::path& path, std::uint64_t size,
                       std::string_view label) const;

 private:
  void rename_file(const std::filesystem::path& source,
                   const std::filesystem::path& destination) const;
  std::filesystem::path find_quarantine_path(const std::filesystem::path& path,
                                             std::string_view label) const;
  std::filesystem::path copy_to_quarantine(const std::filesystem::path& path, std::uint64_t offset,
                                           std::string_view label) const;

  Storage storage_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/storage_client-inl.hpp"
#endif
