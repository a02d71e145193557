#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runhook/core/clock.hpp"
#include "runhook/core/containers.hpp"
#include "runhook/core/path.hpp"
#include "runhook/io/directory_lock.hpp"
#include "runhook/summary/earlier_curves.hpp"
#include "runhook/summary/format/events.hpp"
#include "runhook/summary/format/records.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A position in a directory's events: an offset in one file, after all the files before it.
struct EventPosition {
  std::string file_name;
  std::uint64_t offset = 0;
};

/// The event files of one directory, and the lock that allows adding to them. A file is never
/// reopened, since readers neither recover from a truncated record nor notice a truncation.
class EventLog {
 public:
  /// Creates the directory. `suffix`, one of format/file_names.hpp, selects the files.
  EventLog(const StorageClient& storage, const Path& directory, std::string_view suffix,
           Clock& clock, WarningCallback warn);

  RecordBuffer& get_buffer() { return buffer_; }
  std::string_view get_suffix() const { return suffix_; }
  /// Reads the files that other writers have left here: those with this log's suffix, or the
  /// others.
  EarlierCurves read_earlier_curves(bool selects_own_suffix, bool selects_other_suffixes) const;
  /// After a failure, a retry writes the same bytes at the same offset, so no record is torn.
  void flush_buffer();
  /// Makes all events durable, and returns their end.
  EventPosition sync_events();
  /// Flushes, and reports errors that only closing reveals.
  void close_file();

  /// The highest step of each tag that is at most `max_step`. It reads all the files.
  StringMap<std::int64_t> read_last_steps(std::int64_t max_step);

  /// Returns to the checkpoint of `step`, which was saved at `position`. Later events are
  /// quarantined, but the points that were written before the next step began are first written
  /// again. It is idempotent, so it can be repeated after a crash.
  void rewind_to(const EventPosition& position, std::int64_t step);
  /// Whether the last `rewind_to` has kept this point, whose step is beyond the restored one.
  bool has_kept_later_point(std::string_view tag, std::int64_t step) const;

 private:
  void list_files();
  void create_file();
  void for_each_event(std::string_view file_name, std::uint64_t offset,
                      FunctionRef<void(std::string_view)> visit) const;
  void rewrite_points(const std::vector<EventPosition>& tails, std::int64_t step,
                      bool uses_markers);

  StorageClient storage_;
  Path directory_;
  std::string_view suffix_;
  Clock* clock_;
  std::optional<DirectoryLock> lock_;
  StringSet file_names_;
  std::int64_t last_file_number_ = 0;
  std::optional<std::string> first_created_name_;
  std::optional<StorageFile> file_;
  std::uint64_t last_file_size_ = 0;
  bool is_data_synced_ = false;
  bool is_directory_synced_ = false;
  StringSet points_beyond_step_;
  RecordBuffer preamble_;
  RecordBuffer buffer_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/event_log-inl.hpp"
#endif
