#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/path.hpp"
#include "runhook/core/text.hpp"
#include "runhook/hooks/csv_log_hook.hpp"
#include "runhook/io/tail_files.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// Quoted, and marked as text if a spreadsheet would interpret it as a formula.
inline std::string format_csv_text(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  return format_message("\"{}{}\"", is_formula ? "'" : "", replace_all(text, "\"", "\"\""));
}

}  // namespace detail

RUNHOOK_INLINE CsvLogHook::CsvLogHook(CsvLogOptions options)
    : PeriodicHook(options.when), options_(std::move(options)) {
  if (options_.names.empty()) throw ConfigError("CsvLogHook needs at least one name to log");
  if (!detail::is_plain_file_name(options_.file))
    throw ConfigError(
        detail::format_message("CsvLogHook's file is {}, and must be a name with no directory",
                               detail::quote_json(options_.file)));
}

RUNHOOK_INLINE void CsvLogHook::track(Variables& state) {
  state.track(detail::format_message("csv_log/{}/bytes", options_.file), file_size_);
  state.track(detail::format_message("csv_log/{}/written_step", options_.file), written_step_);
}

RUNHOOK_INLINE void CsvLogHook::begin(SessionRunContext& context) {
  const StorageClient storage(context.storage());
  if (context.summary_dir().empty())
    throw ConfigError("CsvLogHook needs a directory: set checkpoint_dir or summary_dir");
  if (!storage.can_modify_files())
    throw ConfigError("CsvLogHook appends to its file, which storage.in_place does not allow");
  storage.create_directories(context.summary_dir());
  // The session has already warned if there are no locks.
  lock_ = std::make_unique<DirectoryLock>(storage, context.summary_dir(), options_.file,
                                          [](std::string_view /*warning*/) {});
  file_size_ = 0;
  written_step_ = 0;
  context.track_means("csv_log/" + options_.file);
}

RUNHOOK_INLINE void CsvLogHook::after_create_session(SessionRunContext& context) {
  PeriodicHook::after_create_session(context);
  buffer_.clear();
  file_.reset();
  const StorageClient storage(context.storage());
  const detail::Path path = detail::join_path(context.summary_dir(), options_.file);
  if (context.has_saver()) {
    rewind_to_checkpoint(context, storage, path);
  } else {
    seek_to_end(storage, path);
    written_step_ = context.global_step();
  }
  file_ = storage.open_file(path, OpenMode::update);
  storage.sync_directory(context.summary_dir());
  if (file_size_ == 0) buffer_ = format_header();
  flush_rows(context);
}

RUNHOOK_INLINE void CsvLogHook::resume_step(SessionRunContext& context) {
  if (is_scheduled(context)) after_due_run(context, context.values());
}

RUNHOOK_INLINE void CsvLogHook::before_checkpoint(SessionRunContext& context) {
  flush_rows(context);
  file_->sync_data();
}

RUNHOOK_INLINE void CsvLogHook::on_stop(SessionRunContext& context) {
  if (!is_interruption(context.stop_reason().value_or(StopReason::requested)) &&
      !context.is_evaluation_postponed())
    append_rows(context);
}

RUNHOOK_INLINE void CsvLogHook::end(SessionRunContext& context) { close_file(context); }

RUNHOOK_INLINE void CsvLogHook::on_error(SessionRunContext& context, std::exception_ptr /*error*/) {
  close_file(context);
}

RUNHOOK_INLINE void CsvLogHook::before_due_run(SessionRunContext& /*context*/,
                                               SessionRunArgs& args) {
  detail::fetch_names(args, options_.names);
}

RUNHOOK_INLINE void CsvLogHook::after_due_run(SessionRunContext& context,
                                              const SessionRunValues& /*values*/) {
  constexpr std::size_t flush_size = 64 << 10;
  constexpr Duration flush_interval = std::chrono::seconds(1);
  if (context.is_evaluation_postponed()) return;  // `resume_step` writes the complete row.
  append_rows(context);
  context.reset_means();
  if (buffer_.size() >= flush_size || context.elapsed() - last_flush_time_ >= flush_interval)
    flush_rows(context);
}

RUNHOOK_INLINE std::string CsvLogHook::format_header() const {
  std::string line = "step";
  for (const std::string& name : options_.names)
    line.append(",").append(detail::format_csv_text(name));
  // Without a byte order mark, Excel does not read UTF-8.
  const bool is_ascii =
      std::all_of(line.begin(), line.end(), [](char byte) { return (byte & 0x80) == 0; });
  return detail::format_message("{}{}\n", is_ascii ? "" : "\xEF\xBB\xBF", line);
}

/// Quarantines the rows after the checkpoint, or the whole file if it does not match the
/// checkpoint.
RUNHOOK_INLINE void CsvLogHook::rewind_to_checkpoint(SessionRunContext& context,
                                                     const StorageClient& storage,
                                                     const detail::Path& path) {
  using detail::format_path;
  detail::append_tail_files(storage, path);
  std::optional<StorageFile> file = storage.open_file_if_exists(path);
  const std::uint64_t actual_size = file ? file->get_size() : 0;
  const std::string header = format_header();
  const bool is_matching = file_size_ >= header.size() && actual_size >= file_size_ &&
                           file->read_string(0, header.size()) == header &&
                           file->read_string(file_size_ - 1, 1) == "\n";
  file.reset();
  if (is_matching) {
    if (actual_size > file_size_) storage.quarantine_tail(path, file_size_, "abandoned");
    return;
  }
  if (actual_size > 0) {
    const detail::Path quarantine_path = storage.quarantine_file(path, "abandoned");
    if (file_size_ > 0)
      context.warn(
          "{} was edited or has other columns, so a new file replaces it; its rows are kept in {}",
          format_path(path), format_path(quarantine_path));
  } else if (file_size_ > 0) {
    context.warn("{} is missing, so a new file replaces it", format_path(path));
  }
  file_size_ = 0;
}

/// A session without a saver may not truncate anything.
RUNHOOK_INLINE void CsvLogHook::seek_to_end(const StorageClient& storage,
                                            const detail::Path& path) {
  std::optional<StorageFile> file = storage.open_file_if_exists(path);
  file_size_ = file ? file->get_size() : 0;
  if (file_size_ == 0) return;
  const std::string header = format_header();
  if (file_size_ < header.size() || file->read_string(0, header.size()) != header)
    throw ConfigError(detail::format_message(
        "{} has other columns: give this CsvLogHook another file", detail::format_path(path)));
  if (file->read_string(file_size_ - 1, 1) != "\n") buffer_ = "\n";
}

RUNHOOK_INLINE void CsvLogHook::append_rows(const SessionRunContext& context) {
  constexpr std::int64_t no_step = std::numeric_limits<std::int64_t>::max();
  const SessionRunValues& values = context.values();
  cells_.clear();
  for (const std::string& name : options_.names) {
    if (const Value* value = values.latest(name)) {
      cells_.push_back({value->step(), values.get_mean(*value)});
    } else {
      cells_.push_back(values.contains(name) ? Cell{context.global_step(), values.scalar(name)}
                                             : Cell{});
    }
  }
  while (true) {
    std::int64_t step = no_step;
    for (const Cell& cell : cells_)
      step = cell.step > written_step_ ? std::min(step, cell.step) : step;
    if (step == no_step) return;
    detail::append_integer(buffer_, written_step_ = step);
    for (const Cell& cell : cells_) {
      buffer_ += ',';
      if (cell.step == step) buffer_ += detail::format_number(cell.number, 0);
    }
    buffer_ += '\n';
  }
}

RUNHOOK_INLINE void CsvLogHook::flush_rows(const SessionRunContext& context) {
  file_->write_bytes(file_size_, buffer_);
  file_size_ += buffer_.size();
  buffer_.clear();
  last_flush_time_ = context.elapsed();
}

RUNHOOK_INLINE void CsvLogHook::close_file(const SessionRunContext& context) {
  const std::unique_ptr<DirectoryLock> lock = std::move(lock_);  // Released even if a write fails.
  if (!file_) return;
  flush_rows(context);
  std::exchange(file_, std::nullopt)->close_file();
}

}  // namespace runhook::inline RUNHOOK_ABI
