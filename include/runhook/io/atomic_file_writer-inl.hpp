#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/io/system_file_system.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE AtomicFileWriter::AtomicFileWriter(const StorageClient& storage, detail::Path target)
    : storage_(storage),
      target_(std::move(target)),
      staging_path_(storage.get_staging_path(target_)),
      file_(storage.open_file(staging_path_, OpenMode::create)) {}

RUNHOOK_INLINE AtomicFileWriter::~AtomicFileWriter() {
  if (is_published_) return;
  file_.reset();
  // If this fails, the next writer of the directory removes the file.
  (void)storage_.get_storage().file_system->remove(staging_path_);
}

RUNHOOK_INLINE void AtomicFileWriter::copy_file(const StorageClient& source_storage,
                                                const detail::Path& source) {
  FileSystem* const from = source_storage.get_storage().file_system;
  FileSystem* const to = storage_.get_storage().file_system;
  if (from == &system_file_system() && to->import_file(source, staging_path_)) return;
  if (to == &system_file_system() && can_seek() && from->export_file(source, staging_path_)) {
    file_ = storage_.open_file(staging_path_, OpenMode::update);  // It may have been replaced.
    return;
  }
  StorageFile source_file = source_storage.open_file(source);
  file_->copy_from(source_file, 0, 0);
}

RUNHOOK_INLINE void AtomicFileWriter::finish_writing() {
  if (is_durable_) return;
  // A sync that is repeated after a failure can succeed although the data was discarded.
  std::optional<StorageFile> file = std::exchange(file_, std::nullopt);
  if (!file)
    throw IoError(detail::format_message("{} cannot be published after a failed sync or close",
                                         detail::format_path(target_)));
  file->sync_data();
  file->close_file();
  is_durable_ = true;
}

RUNHOOK_INLINE void AtomicFileWriter::publish_file() {
  finish_writing();
  storage_.publish_file(target_);
  is_published_ = true;
  storage_.sync_directory(detail::get_parent_directory(target_));
}

RUNHOOK_INLINE void replace_file(const StorageClient& storage, const detail::Path& path,
                                 std::string_view contents) {
  AtomicFileWriter writer(storage, path);
  writer.get_file().write_bytes(0, contents);
  writer.publish_file();
}

}  // namespace runhook::inline RUNHOOK_ABI
