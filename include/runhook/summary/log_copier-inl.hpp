#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/summary/format/file_names.hpp"
#include "runhook/summary/log_copier.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline constexpr std::uint64_t compared_tail_size = 4096;

/// The CRC of the last `tail_size` bytes before `end`.
inline std::uint32_t compute_tail_crc(StorageFile& file, std::uint64_t end,
                                      std::uint64_t tail_size = compared_tail_size) {
  std::uint32_t crc = 0;
  for (std::uint64_t offset = end - std::min(end, tail_size), size = 0; offset < end;
       offset += size) {
    size = std::min<std::uint64_t>(end - offset, 1 << 20);
    crc = compute_crc32c(file.read_string(offset, size), crc);
  }
  return crc;
}

/// The part of `name` up to and including its '/', if it has one.
inline std::string_view get_subdirectory(std::string_view name) {
  return name.substr(0, name.find('/') + 1);
}

inline std::string_view get_log_suffix(std::string_view name) {
  return get_event_file_suffix(name.substr(get_subdirectory(name).size()));
}

/// Beside `path`, and hidden from TensorBoard.
inline Path get_backup_path(const Path& path) {
  return join_path(path.parent_path(),
                   format_message(".runhook-{}.backup", replace_all(format_path(path.filename()),
                                                                    "tfevents", "tf-events")));
}

/// Visits the name, relative to the run directory, and the size of each event file that `metadata`
/// records.
inline void for_each_event_position(const Metadata& metadata,
                                    FunctionRef<void(const std::string&, std::uint64_t)> visit) {
  for (const auto& [key, value] : metadata) {
    if (!key.starts_with(events_key_prefix)) continue;
    const std::string_view subdirectory = std::string_view(key).substr(events_key_prefix.size());
    std::string_view file_name = value;
    const auto size =
        static_cast<std::uint64_t>(parse_integer(take_field(file_name, ' ')).value_or(0));
    if (size > 0)
      visit(format_message("{}{}{}", subdirectory, subdirectory.empty() ? "" : "/", file_name),
            size);
  }
}

}  // namespace detail

RUNHOOK_INLINE LogCopier::LogCopier(const StorageClient& source_storage, detail::Path source,
                                    const StorageClient& destination_storage,
                                    detail::Path destination)
    : source_storage_(source_storage),
      source_(std::move(source)),
      destination_storage_(destination_storage),
      destination_(std::move(destination)) {}

RUNHOOK_INLINE void LogCopier::copy_logs() {
  using namespace detail;
  const std::vector<DirectoryEntry> source_entries = source_storage_.list_directory(source_);
  const std::vector<DirectoryEntry> destination_entries =
      destination_storage_.list_directory(destination_);
  copy_directory("", source_entries, destination_entries);
  std::size_t entry_count = destination_entries.size() + source_entries.size();

  StringSet subdirectories;
  for (const DirectoryEntry& entry : source_entries) {
    if (entry.is_directory) subdirectories.insert(entry.name);
  }
  for (const DirectoryEntry& entry : destination_entries) {
    if (entry.is_directory) subdirectories.insert(entry.name);
    if (entry.is_link) subdirectories.erase(entry.name);  // It may lead to another run's files.
  }
  for (const std::string& name : subdirectories) {
    if (name == "lost+found") continue;
    const std::vector<DirectoryEntry> entries =
        source_storage_.list_directory(join_path(source_, name));
    copy_directory(name + '/', entries,
                   destination_storage_.list_directory(join_path(destination_, name)));
    entry_count += entries.size();
  }
  constexpr std::size_t entries_per_call = 64;
  calls_until_listing_ = entry_count / entries_per_call;
}

RUNHOOK_INLINE void LogCopier::restore_logs() {
  is_restoring_ = true;
  destination_storage_.create_directories(destination_);
  copy_logs();
}

RUNHOOK_INLINE bool LogCopier::has_events_of_checkpoint(const Metadata& metadata) const {
  bool has_events = true;
  detail::for_each_event_position(metadata, [&](const std::string& name, std::uint64_t size) {
    has_events = has_events &&
                 destination_storage_.get_file_size(detail::join_path(destination_, name)) >= size;
  });
  return has_events;
}

/// A checkpoint names its own event files. Only other writers' new files need a listing.
RUNHOOK_INLINE void LogCopier::copy_logs_of_checkpoint(const Metadata& metadata) {
  using namespace detail;
  if (calls_until_listing_ == 0) return copy_logs();
  --calls_until_listing_;
  for_each_event_position(metadata, [&](const std::string& name, std::uint64_t /*size*/) {
    growing_files_.try_emplace(name);
  });
  // Only the last event file of each writer can still grow.
  StringMap<std::string> last_names;
  for (const auto& [name, prefix] : growing_files_) {
    copy_file(name);
    if (get_log_suffix(name).empty()) continue;
    std::string& last_name =
        last_names[format_message("{}{}", get_subdirectory(name), get_log_suffix(name))];
    if (!last_name.empty()) growing_files_.erase(last_name);
    last_name = name;
  }
}

RUNHOOK_INLINE void LogCopier::copy_directory(
    const std::string& subdirectory, const std::vector<DirectoryEntry>& source_entries,
    const std::vector<DirectoryEntry>& destination_entries) {
  using namespace detail;
  const std::string_view owned_suffix = subdirectory.empty() ? run_suffix : subrun_suffix;
  StringSet owned_names;
  StringSet unowned_names;
  for (const DirectoryEntry& entry : source_entries) {
    if (entry.is_directory) continue;
    if (is_event_file(entry.name, owned_suffix)) owned_names.insert(subdirectory + entry.name);
    if (is_event_file(entry.name, unowned_suffix)) unowned_names.insert(subdirectory + entry.name);
    if (subdirectory.empty() && entry.name.ends_with(".csv")) copy_file(entry.name);
  }
  for (const DirectoryEntry& entry : destination_entries) {
    if (is_event_file(entry.name, owned_suffix)) owned_names.insert(subdirectory + entry.name);
  }
  copy_event_files(owned_names);
  copy_event_files(unowned_names);
}

/// A writer finishes its files in order, and they are copied in order. So a file that has a copy
/// implies that all earlier ones have.
RUNHOOK_INLINE void LogCopier::copy_event_files(const detail::StringSet& names) {
  const auto has_copy = [&](const std::string& name) {
    std::optional<StorageFile> source = open_source(name);
    return source && find_copied_size(name, *source) > 0U;
  };
  auto name = names.end();
  while (name != names.begin()) {
    --name;
    if (has_copy(*name)) break;
  }
  while (name != names.end()) {
    copy_file(*name);
    const std::string& copied_name = *name;
    if (++name != names.end()) growing_files_.erase(copied_name);
  }
}

RUNHOOK_INLINE void LogCopier::copy_file(const std::string& name) {
  using namespace detail;
  const Path path = join_path(destination_, name);
  std::optional<StorageFile> source = open_source(name);
  const std::uint64_t size = source ? source->get_size() : 0;
  std::optional<CopiedPrefix>& copied = growing_files_[name];
  const std::string_view suffix = get_log_suffix(name);
  if (size == 0) {
    // The file stays, since TensorBoard's Python reader stalls if the one that it reads disappears.
    if (!suffix.empty() && destination_storage_.get_file_size(path) > 0U)
      destination_storage_.quarantine_tail(path, 0, "abandoned");
    if (!destination_storage_.can_modify_files())
      destination_storage_.remove_file(get_backup_path(path));
    return copied.reset();
  }
  prepare_directory(name);
  const std::uint64_t offset = find_copied_size(name, *source).value_or(0);
  if (offset == size) {
    if (!copied) destination_storage_.sync_existing_file(path);
  } else if (offset > 0 && destination_storage_.can_modify_files()) {
    StorageFile copy = destination_storage_.open_file(path, OpenMode::update);
    const std::uint64_t end = std::min(offset, copy.get_size());
    copy.copy_from(*source, end, end);
    copy.sync_data();
    copy.close_file();
  } else if (suffix == unowned_suffix && destination_storage_.get_file_size(path) > size) {
    return;  // No run truncates such a file, so the destination's is the newer one.
  } else {
    if (suffix.empty() && !copied && offset == 0 && destination_storage_.get_file_size(path) > 0U) {
      const Path lock_path = join_path(destination_, format_message(".runhook-{}.lock", name));
      if (is_restoring_ && !destination_storage_.has_file(lock_path)) return;
      destination_storage_.quarantine_copy(path, "abandoned");
    }
    replace_copy(name, *source);
  }
  copied = {size, compute_tail_crc(*source, size)};
}

RUNHOOK_INLINE std::optional<StorageFile> LogCopier::open_source(const std::string& name) const {
  const detail::Path path = detail::join_path(source_, name);
  std::optional<StorageFile> file = source_storage_.open_file_if_exists(path);
  if (!file || source_storage_.can_modify_files()) return file;
  std::optional<StorageFile> backup =
      source_storage_.open_file_if_exists(detail::get_backup_path(path));
  return backup && backup->get_size() > file->get_size() ? std::move(backup) : std::move(file);
}

/// Write-once storage has no atomic replacement, so a backup covers the time during which the file
/// is incomplete.
RUNHOOK_INLINE void LogCopier::replace_copy(const std::string& name, StorageFile& source) const {
  const StorageClient& storage = destination_storage_;
  const detail::Path path = detail::join_path(destination_, name);
  const auto write_atomically = [&](const detail::Path& target) {
    AtomicFileWriter writer(storage, target);
    writer.get_file().copy_from(source, 0, 0);
    writer.publish_file();
  };
  const std::optional<std::uint64_t> old_size =
      storage.can_modify_files() ? std::nullopt : storage.get_file_size(path);
  if (!old_size) return write_atomically(path);
  const detail::Path backup_path = detail::get_backup_path(path);
  if (storage.get_file_size(backup_path) <= old_size) write_atomically(backup_path);
  StorageFile file = storage.open_file(path, OpenMode::create);
  file.copy_from(source, 0, 0);
  file.sync_data();
  file.close_file();
  storage.remove_file(backup_path);
}

/// The size of the copy, if it is a prefix of `source`. A crash can leave an append with its length
/// but without its data.
RUNHOOK_INLINE std::optional<std::uint64_t> LogCopier::find_copied_size(const std::string& name,
                                                                        StorageFile& source) const {
  using namespace detail;
  std::optional<CopiedPrefix> prefix;
  std::uint64_t tail_size = compared_tail_size;
  if (const auto known = growing_files_.find(name); known != growing_files_.end())
    prefix = known->second;
  if (!prefix) {
    std::optional<StorageFile> copy =
        destination_storage_.open_file_if_exists(join_path(destination_, name));
    if (!copy) return std::nullopt;
    const std::uint64_t size = copy->get_size();
    // Events have timestamps, whereas two different CSV files can end alike.
    if (get_log_suffix(name).empty()) tail_size = size;
    prefix = {size, compute_tail_crc(*copy, size, tail_size)};
  }
  if (prefix->size > source.get_size() ||
      compute_tail_crc(source, prefix->size, tail_size) != prefix->tail_crc)
    return std::nullopt;
  return prefix->size;
}

RUNHOOK_INLINE void LogCopier::prepare_directory(std::string_view name) {
  std::string_view subdirectory = detail::get_subdirectory(name);
  if (!prepared_directories_.insert(std::string(subdirectory)).second) return;
  if (subdirectory.empty()) return destination_storage_.sync_directory(destination_);
  subdirectory.remove_suffix(1);
  const detail::Path directory = detail::join_path(destination_, subdirectory);
  destination_storage_.create_directory(directory);
  destination_storage_.sync_directory(
      directory);  // An earlier copier may have been killed before its sync.
}

}  // namespace runhook::inline RUNHOOK_ABI
