#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/io/read_ahead_buffer.hpp"
#include "runhook/summary/event_log.hpp"
#include "runhook/summary/format/file_names.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline std::string format_point_key(std::string_view tag, std::int64_t step) {
  return format_message("{} {}", step, tag);
}

RUNHOOK_INLINE EventLog::EventLog(const StorageClient& storage, const Path& directory,
                                  std::string_view suffix, Clock& clock, WarningCallback warn)
    : storage_(storage),
      directory_(storage.get_absolute_path(directory)),
      suffix_(suffix),
      clock_(&clock) {
  if (directory_.empty()) throw ConfigError("a SummaryWriter needs a directory");
  storage_.create_directories(directory_);
  lock_.emplace(storage_, directory_, "summaries", warn);
  list_files();
}

RUNHOOK_INLINE void EventLog::flush_buffer() {
  if (buffer_.get_size() == 0) return;
  if (!file_) create_file();
  for (RecordBuffer* records : {&preamble_, &buffer_}) {
    file_->write_bytes(last_file_size_, records->finalize_records());
    last_file_size_ += records->get_size();
    records->clear_records();
    is_data_synced_ = false;
  }
}

RUNHOOK_INLINE EventPosition EventLog::sync_events() {
  flush_buffer();
  if (file_names_.empty()) return {};
  const std::string& last_name = *file_names_.rbegin();
  if (!is_data_synced_ && file_) {
    storage_.make_durable(file_);
    // This bounds what a mirror that cannot append must upload again.
    constexpr std::uint64_t max_file_size = 1 << 20;
    if (last_file_size_ >= max_file_size) close_file();
  } else if (!is_data_synced_) {
    last_file_size_ = storage_.sync_existing_file(join_path(directory_, last_name));
  }
  if (!is_directory_synced_) storage_.sync_directory(directory_);
  is_data_synced_ = is_directory_synced_ = true;
  return {last_name, last_file_size_};
}

RUNHOOK_INLINE void EventLog::close_file() {
  flush_buffer();
  if (file_) std::exchange(file_, std::nullopt)->close_file();
}

RUNHOOK_INLINE StringMap<std::int64_t> EventLog::read_last_steps(std::int64_t max_step) {
  flush_buffer();
  StringMap<std::int64_t> last_steps;
  for (const std::string& name : file_names_) {
    for_each_event(name, 0, [&](std::string_view event) {
      const std::optional<events::Point> point = events::parse_point(event);
      if (point && point->step <= max_step) events::update_last_step(last_steps, *point);
    });
  }
  return last_steps;
}

RUNHOOK_INLINE EarlierCurves EventLog::read_earlier_curves(bool selects_own_suffix,
                                                           bool selects_other_suffixes) const {
  return {storage_, directory_, [&](std::string_view name) {
            if (!name.ends_with(suffix_)) return selects_other_suffixes;
            return selects_own_suffix && (!first_created_name_ || name < *first_created_name_);
          }};
}

RUNHOOK_INLINE void EventLog::rewind_to(const EventPosition& position, std::int64_t step) {
  list_files();
  // If a mirror has replaced the events by those of another machine, only their steps can be used.
  const bool is_position_valid =
      position.offset == 0 ||
      storage_.get_file_size(join_path(directory_, position.file_name)) >= position.offset;
  std::vector<EventPosition> tails;
  for (auto name = is_position_valid ? file_names_.lower_bound(position.file_name)
                                     : file_names_.begin();
       name != file_names_.end(); ++name) {
    const std::uint64_t offset =
        is_position_valid && *name == position.file_name ? position.offset : 0;
    const Path path = join_path(directory_, *name);
    const std::uint64_t size = storage_.sync_existing_file(path);
    if (size > offset) tails.push_back({*name, offset});
    // A killed rewind may have emptied the file. Write-once storage syncs that only by a new write.
    if (size == 0 && !storage_.can_modify_files()) storage_.truncate_file(path, 0);
  }
  if (tails.empty()) return;

  // For readers that are running. They ignore the first session start that they see.
  for (int i = 0; i < 2; ++i)
    buffer_.add_record(events::encode_session_start(clock_->wall_time(), step + 1));
  buffer_.add_record(events::encode_step_marker(clock_->wall_time(), step));
  rewrite_points(tails, step, is_position_valid);
  sync_events();
  // An empty file stays, since TensorBoard's Python reader stalls if the one that it reads
  // disappears.
  for (const EventPosition& tail : tails)
    storage_.quarantine_tail(join_path(directory_, tail.file_name), tail.offset, "abandoned");
}

RUNHOOK_INLINE bool EventLog::has_kept_later_point(std::string_view tag, std::int64_t step) const {
  return !points_beyond_step_.empty() && points_beyond_step_.contains(format_point_key(tag, step));
}

/// The later steps will be run again and write their own points, whatever axis those use.
RUNHOOK_INLINE void EventLog::rewrite_points(const std::vector<EventPosition>& tails,
                                             std::int64_t step, bool uses_markers) {
  StringSet rewritten_points;
  points_beyond_step_.clear();
  std::optional<StringMap<std::int64_t>> kept_last_steps;
  const auto is_kept = [&](const events::Point& point) {
    if (!kept_last_steps) {
      kept_last_steps.emplace();
      for (const std::string& name : file_names_) {
        if (name > tails.front().file_name ||
            (name == tails.front().file_name && tails.front().offset == 0))
          break;
        for_each_event(name, 0, [&](std::string_view event) {
          if (const auto kept = events::parse_point(event))
            events::update_last_step(*kept_last_steps, *kept);
        });
      }
    }
    const auto found = kept_last_steps->find(point.tag);
    return found != kept_last_steps->end() && point.step <= found->second;
  };
  for (const EventPosition& tail : tails) {
    std::optional<std::int64_t> running_step;  // Release 0.1 wrote no markers.
    for_each_event(tail.file_name, tail.offset, [&](std::string_view event) {
      const std::optional<std::int64_t> marked_step = events::parse_step_marker(event);
      if (marked_step && uses_markers) running_step = marked_step;
      const std::optional<events::Point> point = events::parse_point(event);
      if (!point || running_step > step || (running_step != step && point->step > step)) return;
      // What a hook writes in `begin`, a mirror may have supplied since.
      if (running_step && *running_step < step && is_kept(*point)) return;
      const std::string key = format_point_key(point->tag, point->step);
      if (point->step > step) points_beyond_step_.insert(key);
      if (rewritten_points.insert(key).second) buffer_.add_record(event);
      if (buffer_.get_size() >= ReadAheadBuffer::window_size) flush_buffer();
    });
  }
}

/// A rewind lists again, since a mirror may have added files after this log was opened.
RUNHOOK_INLINE void EventLog::list_files() {
  if (file_) close_file();
  file_names_.clear();
  is_data_synced_ = is_directory_synced_ = false;
  for (const DirectoryEntry& entry : storage_.list_directory(directory_)) {
    if (!entry.name.starts_with(event_file_prefix)) continue;
    std::string_view remainder = std::string_view(entry.name).substr(event_file_prefix.size());
    last_file_number_ =
        std::max(last_file_number_, parse_integer(take_field(remainder, '.')).value_or(0));
    if (entry.name.ends_with(suffix_)) file_names_.insert(entry.name);
  }
  close_file();
}

RUNHOOK_INLINE void EventLog::create_file() {
  // A checkpoint stores only the offset in the last event file, so sync earlier files first.
  if (!is_data_synced_ && !file_names_.empty() && suffix_ != unowned_suffix)
    storage_.sync_existing_file(join_path(directory_, *file_names_.rbegin()));
  // Readers order files by name, so the number must increase even if the clock does not.
  const double now = clock_->wall_time();
  last_file_number_ = std::max(last_file_number_ + 1, static_cast<std::int64_t>(now));
  const std::string name =
      format_message("{}{:010}{}", event_file_prefix, last_file_number_, suffix_);
  file_ = storage_.open_file(join_path(directory_, name), OpenMode::create);
  file_names_.insert(name);
  if (!first_created_name_) first_created_name_ = name;
  last_file_size_ = 0;
  is_data_synced_ = is_directory_synced_ = false;
  preamble_.clear_records();
  preamble_.add_record(events::encode_file_version(now));
}

RUNHOOK_INLINE void EventLog::for_each_event(std::string_view file_name, std::uint64_t offset,
                                             FunctionRef<void(std::string_view)> visit) const {
  StorageFile file = storage_.open_file(join_path(directory_, file_name));
  for_each_record(file, offset, visit);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
