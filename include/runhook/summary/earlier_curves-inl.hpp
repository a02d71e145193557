#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/summary/earlier_curves.hpp"
#include "runhook/summary/format/events.hpp"
#include "runhook/summary/format/file_names.hpp"
#include "runhook/summary/format/records.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The number that follows `event_file_prefix`.
inline std::string_view get_event_file_number(std::string_view name) {
  name.remove_prefix(event_file_prefix.size());
  return take_field(name, '.');
}

RUNHOOK_INLINE EarlierCurves::EarlierCurves(const StorageClient& storage, Path directory,
                                            FunctionRef<bool(std::string_view name)> is_selected)
    : storage_(storage), directory_(std::move(directory)) {
  for (const DirectoryEntry& entry : storage_.list_directory(directory_)) {
    if (get_event_file_suffix(entry.name).empty() || !is_selected(entry.name)) continue;
    StorageFile file = storage_.open_file(join_path(directory_, entry.name));
    for_each_record(file, 0, [&](std::string_view event) {
      const std::optional<events::Point> point = events::parse_point(event);
      if (!point) return;
      file_names_.insert(entry.name);
      events::update_last_step(last_steps_, *point);
      is_empty_ = is_empty_ && point->step <= 0;
    });
  }
}

RUNHOOK_INLINE bool EarlierCurves::is_overlapped_by(std::string_view tag, std::int64_t step) const {
  const auto found = last_steps_.find(tag);
  return found != last_steps_.end() && step <= found->second;
}

RUNHOOK_INLINE Path EarlierCurves::move_to_subdirectory(std::string_view own_suffix) const {
  for (const std::string& name : file_names_) {
    if (name.ends_with(unowned_suffix) || name.ends_with(own_suffix)) continue;
    throw ConfigError(
        format_message("{} has the curves of another run that has checkpoints, and this session "
                       "would draw over them: use another summary_dir",
                       format_path(directory_)));
  }
  // The first file gives the name and is cleared last, so the move can be repeated after a crash.
  Path subdirectory = join_path(
      directory_, format_message("previous-{}", get_event_file_number(*file_names_.begin())));
  storage_.create_directory(subdirectory);
  for (const std::string& name : file_names_) {
    StorageFile file = storage_.open_file(join_path(directory_, name));
    AtomicFileWriter copy(
        storage_,
        join_path(subdirectory, format_message("{}{}{}", event_file_prefix,
                                               get_event_file_number(name), unowned_suffix)));
    copy.get_file().copy_from(file, 0, 0);
    copy.publish_file();
  }
  for (auto name = file_names_.rbegin(); name != file_names_.rend(); ++name)
    storage_.truncate_file(join_path(directory_, *name), 0);
  return subdirectory;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
