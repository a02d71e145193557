#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/summary/format/file_names.hpp"
#include "runhook/summary/summary_manager.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline std::string get_events_key(std::string_view subdirectory) {
  return std::string(events_key_prefix).append(subdirectory);
}

RUNHOOK_INLINE SummaryManager::SummaryManager(const Path& directory, const Storage& storage,
                                              SummarySinkFn custom_sink, Clock& clock, LogSink log,
                                              bool is_chief)
    : directory_(StorageClient(storage).get_absolute_path(directory)),
      storage_(storage),
      custom_sink_(std::move(custom_sink)),
      clock_(&clock),
      log_(std::move(log)),
      is_chief_(is_chief) {}

RUNHOOK_INLINE SummarySink& SummaryManager::get_sink(std::string_view subdirectory) {
  if (is_closed_) throw ConfigError("the session is closed, and so are its summary writers");
  if (!is_chief_) return null_sink_;
  if (custom_sink_) return custom_sink_(subdirectory);
  if (const auto found = writers_.find(subdirectory); found != writers_.end()) return found->second;
  if (directory_.empty())
    throw ConfigError("summaries need a directory: set checkpoint_dir or summary_dir");
  if (!subdirectory.empty() && (!is_plain_file_name(subdirectory) || !is_utf8(subdirectory))) {
    throw ConfigError(format_message(
        "{} cannot name a subdirectory for summaries: use one plain name, such as \"eval\"",
        quote_json(subdirectory)));
  }
  const std::string_view suffix = !is_rewindable()       ? unowned_suffix
                                  : subdirectory.empty() ? run_suffix
                                                         : subrun_suffix;
  const Path directory = subdirectory.empty() ? directory_ : join_path(directory_, subdirectory);
  EventWriter& writer = writers_
                            .try_emplace(std::string(subdirectory), storage_.get_storage(),
                                         directory, suffix, *clock_, log_)
                            .first->second;
  writer.set_resumed_step(resumed_step_);
  if (is_rewindable()) writer.restart_step_markers(*running_step_);
  if (starts_at_step_zero_ || is_rewindable()) writer.separate_earlier_curves(false);
  return writer;
}

RUNHOOK_INLINE void SummaryManager::start_at_step(std::int64_t step, const Metadata* metadata) {
  if (is_rewindable()) open_existing_writers(metadata);
  resumed_step_ = is_rewindable() ? step : 0;
  starts_at_step_zero_ = step == 0;
  for (auto& [name, writer] : writers_) {
    writer.set_resumed_step(resumed_step_);
    if (is_rewindable()) writer.restart_step_markers(*running_step_);
    if (starts_at_step_zero_ || is_rewindable())
      writer.separate_earlier_curves(metadata == nullptr);
    if (!is_rewindable() || metadata == nullptr) continue;
    std::string_view position = get_text(*metadata, get_events_key(name));
    const std::int64_t offset = parse_integer(take_field(position, ' ')).value_or(0);
    writer.get_log().rewind_to({std::string(position), static_cast<std::uint64_t>(offset)}, step);
  }
}

RUNHOOK_INLINE void SummaryManager::record_positions(Metadata& metadata) {
  for (auto& [name, writer] : writers_) {
    const EventPosition end = writer.get_log().sync_events();
    set_text(metadata, get_events_key(name), format_message("{} {}", end.offset, end.file_name));
    if (is_rewindable()) writer.restart_step_markers(*running_step_);
  }
}

RUNHOOK_INLINE void SummaryManager::flush_writers() {
  for (auto& [name, writer] : writers_) writer.flush();
}

RUNHOOK_INLINE void SummaryManager::close_writers() {
  is_closed_ = true;
  ExceptionCollector collector;
  for (auto& [name, writer] : writers_) {
    collector.run_action([&log = writer.get_log()] {
      log.sync_events();
      log.close_file();
    });
  }
  writers_.clear();
  collector.rethrow_first();
}

/// A subdirectory may have been created after the checkpoint, so only the listing has them all. A
/// symbolic link may lead to another run, so it counts only if the checkpoint names it.
RUNHOOK_INLINE void SummaryManager::open_existing_writers(const Metadata* metadata) {
  get_sink("");
  for (const DirectoryEntry& entry : storage_.list_directory(directory_)) {
    if (entry.is_link &&
        (metadata == nullptr || get_text(*metadata, get_events_key(entry.name)).empty()))
      continue;
    if (entry.is_directory && has_subrun_events(entry.name)) get_sink(entry.name);
  }
}

RUNHOOK_INLINE bool SummaryManager::has_subrun_events(std::string_view subdirectory) const {
  try {
    for (const DirectoryEntry& entry :
         storage_.list_directory(join_path(directory_, subdirectory))) {
      if (is_event_file(entry.name, subrun_suffix)) return true;
    }
  } catch (const IoError& error) {
    if (error.code() != std::errc::permission_denied) throw;  // Such as lost+found.
  }
  return false;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
