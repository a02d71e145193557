#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "runhook/io/storage_client.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Writes a file that either replaces its target completely and durably, or is removed. On
/// write-once storage the target itself is written, so a crash can leave it truncated. Failed
/// operations throw `IoError`.
class AtomicFileWriter {
 public:
  /// Copies `storage`, and creates the staging file. The directory of `target` must exist.
  AtomicFileWriter(const StorageClient& storage, std::filesystem::path target);
  AtomicFileWriter(const AtomicFileWriter&) = delete;
  AtomicFileWriter& operator=(const AtomicFileWriter&) = delete;
  /// Removes the file unless it was published.
  ~AtomicFileWriter();

  /// Valid until `finish_writing`.
  StorageFile& get_file() { return *file_; }
  /// Whether bytes may be written out of order.
  bool can_seek() const { return storage_.can_modify_files(); }
  /// Where the contents can be read between `finish_writing` and `publish_file`.
  const std::filesystem::path& get_staging_path() const { return staging_path_; }

  /// Takes all its contents from `source`, which must not change before `publish_file`.
  void copy_file(const StorageClient& source_storage, const std::filesystem::path& source);

  /// Makes the contents durable and closes the file.
  void finish_writing();
  /// Finishes writing, and durably replaces the target.
  void publish_file();

 private:
  StorageClient storage_;
  std::filesystem::path target_;
  std::filesystem::path staging_path_;
  std::optional<StorageFile> file_;
  bool is_durable_ = false;
  bool is_published_ = false;
};

/// Replaces `path` by `contents` through an `AtomicFileWriter`.
void replace_file(const StorageClient& storage, const std::filesystem::path& path,
                  std::string_view contents);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/atomic_file_writer-inl.hpp"
#endif
