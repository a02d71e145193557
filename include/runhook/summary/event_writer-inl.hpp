#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <utility>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/os/host.hpp"
#include "runhook/summary/event_writer.hpp"
#include "runhook/summary/format/file_names.hpp"
#include "runhook/summary/format/png.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE EventWriter::EventWriter(const Storage& storage, const Path& directory,
                                        std::string_view suffix, Clock& clock, LogSink log)
    : console_(std::move(log)),
      clock_(&clock),
      log_(StorageClient(storage), directory, suffix, clock,
           [&](std::string_view text) { console_.write_warning(text); }),
      last_flush_time_(clock.wall_time()),
      fork_depth_(os::get_fork_depth()) {}

RUNHOOK_INLINE EventWriter::~EventWriter() {
  if (fork_depth_ != os::get_fork_depth()) return;  // The buffer is the parent's to write.
  try {
    log_.close_file();
  } catch (const std::exception& error) {
    console_.write_warning(format_message("some summaries were lost: {}", error.what()));
  }
}

RUNHOOK_INLINE void EventWriter::scalar(std::string_view tag, double value, std::int64_t step) {
  write_point(tag, std::string_view(events::encode_scalar(value)), step);
}

RUNHOOK_INLINE void EventWriter::text(std::string_view tag, std::string_view text,
                                      std::int64_t step) {
  write_point(tag, events::encode_text(text), step);
}

RUNHOOK_INLINE void EventWriter::hparams(const HParams& hparams) {
  write_point(events::hparams_tag, events::encode_hparams(hparams, clock_->wall_time()), 0);
}

RUNHOOK_INLINE void EventWriter::flush() {
  if (fork_depth_ != os::get_fork_depth())
    throw ConfigError("a forked child process cannot write its parent's summaries");
  log_.flush_buffer();
  last_flush_time_ = clock_->wall_time();
}

RUNHOOK_INLINE void EventWriter::set_resumed_step(std::int64_t step) {
  resumed_step_ = step;
  last_written_steps_.reset();
}

/// The first marker is for the checkpoint's own step, and the second for the next one.
RUNHOOK_INLINE void EventWriter::restart_step_markers(const std::int64_t& running_step) {
  running_step_ = &running_step;
  marked_step_ = -1;
  pending_marker_count_ = 2;
}

RUNHOOK_INLINE void EventWriter::separate_earlier_curves(bool is_new_run) {
  const bool has_saver = log_.get_suffix() != unowned_suffix;
  if (has_saver && is_new_run) {
    if (const EarlierCurves own_curves = log_.read_earlier_curves(true, false);
        !own_curves.is_empty()) {
      move_curves(own_curves);
      for (int i = 0; i < 2; ++i)
        log_.get_buffer().add_record(events::encode_session_start(clock_->wall_time(), 1));
    }
  }
  earlier_curves_ = log_.read_earlier_curves(!has_saver, true);
  if (earlier_curves_->is_empty()) earlier_curves_.reset();
}

RUNHOOK_INLINE void EventWriter::move_curves(const EarlierCurves& curves) {
  console_.write_warning(format_message(
      "this run would draw over the curves of an earlier one, so they were moved to {}",
      format_path(curves.move_to_subdirectory(log_.get_suffix()))));
  last_written_steps_.reset();
}

RUNHOOK_INLINE void EventWriter::write_step_marker(double now) {
  marked_step_ = *running_step_;
  pending_marker_count_ = std::max(pending_marker_count_ - 1, 0);
  log_.get_buffer().add_record(events::encode_step_marker(now, marked_step_));
}

RUNHOOK_INLINE void EventWriter::write_histogram(std::string_view tag, const TensorView& values,
                                                 std::int64_t step) {
  write_point(tag, events::encode_histogram(histogram_builder_.build_histogram(values)), step);
}

RUNHOOK_INLINE void EventWriter::write_image(std::string_view tag, const TensorView& pixels,
                                             std::int64_t step) {
  write_encoded_image(tag, png::encode_image(pixels), step);
}

RUNHOOK_INLINE void EventWriter::write_encoded_image(std::string_view tag, std::string_view encoded,
                                                     std::int64_t step) {
  const bool is_png =
      encoded.starts_with(png::signature) && encoded.size() >= png::height_offset + 4;
  if (!is_png && !encoded.starts_with("\xFF\xD8\xFF") && !encoded.starts_with("GIF8"))
    throw ConfigError(format_message("the image {} is not the contents of a PNG, JPEG or GIF file",
                                     quote_json(tag)));
  // TensorBoard reads the size from the image itself, so other formats need not be parsed.
  const auto read_size = [&](std::size_t offset) {
    return is_png ? std::byteswap(load_unaligned<std::uint32_t>(&encoded[offset])) : 0;
  };
  write_point(
      tag,
      events::encode_image(encoded, read_size(png::height_offset), read_size(png::width_offset)),
      step);
}

RUNHOOK_INLINE void EventWriter::write_point(std::string_view tag, std::string_view value,
                                             std::int64_t step) {
  constexpr std::size_t max_value_size = std::size_t{1} << 30;
  constexpr std::size_t flush_size = 128 << 10;
  constexpr double flush_interval_seconds = 2;
  if (tag.empty() || !is_utf8(tag) || value.size() > max_value_size) [[unlikely]] {
    throw ConfigError(format_message(
        "cannot write the summary {}: a tag must be UTF-8 and not empty, and a point at most 1 GiB",
        quote_json(tag)));
  }
  if (earlier_curves_ && earlier_curves_->is_overlapped_by(tag, step)) [[unlikely]] {
    move_curves(*earlier_curves_);
    earlier_curves_.reset();
  }
  if (step <= resumed_step_ && is_already_written(tag, step)) return;
  if (running_step_ != nullptr && *running_step_ == resumed_step_ &&
      log_.has_kept_later_point(tag, step))
    return;
  const double now = clock_->wall_time();
  if (running_step_ != nullptr && (*running_step_ < marked_step_ ||
                                   (pending_marker_count_ > 0 && *running_step_ > marked_step_)))
    write_step_marker(now);
  RecordBuffer& buffer = log_.get_buffer();
  buffer.add_record(tag.size() + value.size() + events::max_point_overhead, [&](char* output) {
    return events::write_point(output, now, step, tag, value);
  });
  if (buffer.get_size() >= flush_size || std::abs(now - last_flush_time_) >= flush_interval_seconds)
    flush();
}

RUNHOOK_INLINE bool EventWriter::is_already_written(std::string_view tag, std::int64_t step) {
  if (!last_written_steps_) last_written_steps_ = log_.read_last_steps(resumed_step_);
  const auto found = last_written_steps_->find(tag);
  return found != last_written_steps_->end() && step <= found->second;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
