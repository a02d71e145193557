#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/io_errors.hpp"
#include "runhook/io/storage_client.hpp"
#include "runhook/io/system_file_system.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline constexpr std::string_view staging_prefix = ".runhook-";
inline constexpr std::string_view staging_suffix = ".partial";

/// The file name of `path`, changed so that TensorBoard does not read the file.
inline std::string hide_from_tensorboard(const Path& path) {
  return replace_all(format_path(path.filename()), "tfevents", "tf-events");
}

[[noreturn]] inline void throw_in_place_required(std::string_view operation, const Path& path,
                                                 std::error_code error) {
  throw IoError(format_message("cannot {0} {1}. On a mount that cannot {0} files, set the option "
                               ".storage = {{.in_place = true}}. The cause",
                               operation, format_path(path)),
                error);
}

}  // namespace detail

RUNHOOK_INLINE StorageClient::StorageClient(const Storage& storage) : storage_(storage) {
  if (storage.thread_count < 1)
    throw ConfigError(
        detail::format_message("thread_count is {}, and must be 1 or more", storage.thread_count));
  if (storage_.file_system == nullptr) storage_.file_system = &system_file_system();
}

RUNHOOK_INLINE detail::Path StorageClient::get_absolute_path(const detail::Path& path) const {
  return path.empty() ? path : storage_.file_system->get_absolute_path(path);
}

RUNHOOK_INLINE StorageFile StorageClient::open_file(const detail::Path& path, OpenMode mode) const {
  std::unique_ptr<FileHandle> handle;
  const std::error_code error =
      detail::retry_on_interrupt([&] { return storage_.file_system->open(path, mode, handle); });
  if (mode == OpenMode::update && can_modify_files() && detail::is_unsupported(error))
    detail::throw_in_place_required("update", path, error);
  detail::throw_if_failed(error, mode == OpenMode::read ? "open" : "open for writing", path);
  return {path, std::move(handle)};
}

RUNHOOK_INLINE std::optional<StorageFile> StorageClient::open_file_if_exists(
    const detail::Path& path) const {
  std::unique_ptr<FileHandle> handle;
  const std::error_code error = detail::retry_on_interrupt(
      [&] { return storage_.file_system->open(path, OpenMode::read, handle); });
  if (detail::is_not_found(error)) return std::nullopt;
  detail::throw_if_failed(error, "open", path);
  return StorageFile(path, std::move(handle));
}

RUNHOOK_INLINE bool StorageClient::has_file(const detail::Path& path) const {
  return open_file_if_exists(path).has_value();
}

RUNHOOK_INLINE std::optional<std::string> StorageClient::read_file(const detail::Path& path) const {
  std::optional<StorageFile> file = open_file_if_exists(path);
  if (!file) return std::nullopt;
  return file->read_string(0, file->get_size());
}

RUNHOOK_INLINE std::optional<std::uint64_t> StorageClient::get_file_size(
    const detail::Path& path) const {
  std::optional<StorageFile> file = open_file_if_exists(path);
  return file ? std::optional(file->get_size()) : std::nullopt;
}

RUNHOOK_INLINE void StorageClient::create_empty_file(const detail::Path& path) const {
  open_file(path, OpenMode::create).close_file();
}

RUNHOOK_INLINE void StorageClient::truncate_file(const detail::Path& path,
                                                 std::uint64_t size) const {
  StorageFile file = open_file(path, size == 0 ? OpenMode::create : OpenMode::update);
  if (size > 0) file.truncate_to(size);
  file.sync_data();
  file.close_file();
}

RUNHOOK_INLINE void StorageClient::remove_file(const detail::Path& path) const {
  const std::error_code error =
      detail::retry_on_interrupt([&] { return storage_.file_system->remove(path); });
  if (!detail::is_not_found(error)) detail::throw_if_failed(error, "remove", path);
}

RUNHOOK_INLINE std::vector<DirectoryEntry> StorageClient::list_directory(
    const detail::Path& directory) const {
  std::vector<DirectoryEntry> entries;
  const std::error_code error =
      detail::retry_on_interrupt([&] { return storage_.file_system->list(directory, entries); });
  if (!detail::is_not_found(error)) detail::throw_if_failed(error, "list", directory);
  return entries;
}

RUNHOOK_INLINE void StorageClient::create_directories(const detail::Path& directory) const {
  if (!directory.has_relative_path()) return;
  create_directories(directory.parent_path());
  if (directory.has_filename()) create_directory(directory);
}

RUNHOOK_INLINE void StorageClient::create_directory(const detail::Path& directory) const {
  detail::throw_if_failed(
      detail::retry_on_interrupt([&] { return storage_.file_system->create_directory(directory); }),
      "create directory", directory);
  // Even if the directory existed, since its creator may have been killed before this sync.
  sync_directory(detail::get_parent_directory(directory));
}

RUNHOOK_INLINE void StorageClient::sync_directory(const detail::Path& directory) const {
  detail::throw_if_failed(
      detail::retry_on_interrupt([&] { return storage_.file_system->sync_directory(directory); }),
      "sync", directory);
}

RUNHOOK_INLINE void StorageClient::verify_permissions(const detail::Path& directory) const {
  using namespace detail;
  const Path probe = join_path(directory, ".runhook-probe");
  // An earlier probe may have been left by a mount that refuses deletes.
  std::string_view permission = has_file(probe) ? "overwrite" : "create";
  try {
    // On write-once storage, the second write is an overwrite.
    for (int i = 0; i < 2; ++i, permission = "overwrite") {
      create_empty_file(get_staging_path(probe));
      publish_file(probe);
    }
    permission = "delete";
    remove_file(probe);
  } catch (const IoError& error) {
    if (error.code() != std::errc::permission_denied &&
        error.code() != std::errc::operation_not_permitted)
      throw;
    throw IoError(format_message("{} needs the permission to {} files ({})", format_path(directory),
                                 permission, error.what()),
                  error.code());
  }
}

RUNHOOK_INLINE void StorageClient::make_durable(std::optional<StorageFile>& file) const {
  file->sync_data();
  if (!can_modify_files()) std::exchange(file, std::nullopt)->close_file();
}

RUNHOOK_INLINE std::uint64_t StorageClient::sync_existing_file(const detail::Path& path) const {
  if (!can_modify_files()) return open_file(path).get_size();
  StorageFile file = open_file(path, OpenMode::update);
  file.sync_data();
  return file.get_size();
}

RUNHOOK_INLINE detail::Path StorageClient::get_staging_path(const detail::Path& path) const {
  using namespace detail;
  if (!can_modify_files()) return path;
  return join_path(path.parent_path(), format_message("{}{}{}", staging_prefix,
                                                      hide_from_tensorboard(path), staging_suffix));
}

RUNHOOK_INLINE std::optional<std::string_view> StorageClient::parse_staging_name(
    std::string_view name) {
  if (!name.starts_with(detail::staging_prefix) || !name.ends_with(detail::staging_suffix))
    return std::nullopt;
  name.remove_prefix(detail::staging_prefix.size());
  name.remove_suffix(detail::staging_suffix.size());
  return name;
}

RUNHOOK_INLINE void StorageClient::publish_file(const detail::Path& path) const {
  if (can_modify_files()) rename_file(get_staging_path(path), path);
}

RUNHOOK_INLINE detail::Path StorageClient::quarantine_file(const detail::Path& path,
                                                           std::string_view label) const {
  if (!can_modify_files()) {
    detail::Path copy_path = copy_to_quarantine(path, 0, label);
    remove_file(path);
    return copy_path;
  }
  detail::Path destination = find_quarantine_path(path, label);
  rename_file(path, destination);
  return destination;
}

RUNHOOK_INLINE void StorageClient::quarantine_tail(const detail::Path& path, std::uint64_t size,
                                                   std::string_view label) const {
  copy_to_quarantine(path, size, label);
  truncate_file(path, size);
}

RUNHOOK_INLINE void StorageClient::rename_file(const detail::Path& source,
                                               const detail::Path& destination) const {
  const std::error_code error =
      detail::retry_on_interrupt([&] { return storage_.file_system->rename(source, destination); });
  // NFS can report a failure after the rename has succeeded.
  if (!error || (!has_file(source) && has_file(destination))) return;
  if (detail::is_unsupported(error)) detail::throw_in_place_required("rename", source, error);
  detail::throw_if_failed(
      error, detail::format_message("rename {} to", detail::format_path(source)), destination);
}

RUNHOOK_INLINE detail::Path StorageClient::find_quarantine_path(const detail::Path& path,
                                                                std::string_view label) const {
  using namespace detail;
  const std::string stem = format_message("{}.{}", hide_from_tensorboard(path), label);
  for (int number = 1;; ++number) {
    Path candidate =
        join_path(path.parent_path(), number == 1 ? stem : format_message("{}-{}", stem, number));
    if (!has_file(candidate)) return candidate;
  }
}

RUNHOOK_INLINE detail::Path StorageClient::copy_to_quarantine(const detail::Path& path,
                                                              std::uint64_t offset,
                                                              std::string_view label) const {
  StorageFile source = open_file(path);
  StorageFile copy = open_file(find_quarantine_path(path, label), OpenMode::create);
  copy.copy_from(source, offset, 0);
  copy.sync_data();
  copy.close_file();
  sync_directory(detail::get_parent_directory(path));
  return copy.get_path();
}

}  // namespace runhook::inline RUNHOOK_ABI
