#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "runhook/os/console.hpp"
#include "runhook/summary/event_log.hpp"
#include "runhook/summary/summary_sink.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Encodes summaries into an `EventLog`. Points are buffered until `flush`, the destructor, or the
/// first write that comes two seconds after the last flush.
class EventWriter final : public SummarySink {
 public:
  EventWriter(const Storage& storage, const Path& directory, std::string_view suffix, Clock& clock,
              LogSink log);
  EventWriter(const EventWriter&) = delete;
  EventWriter& operator=(const EventWriter&) = delete;
  RUNHOOK_INLINE ~EventWriter() override;

  RUNHOOK_INLINE void scalar(std::string_view tag, double value, std::int64_t step) override;
  RUNHOOK_INLINE void text(std::string_view tag, std::string_view text, std::int64_t step) override;
  RUNHOOK_INLINE void hparams(const HParams& hparams) override;
  RUNHOOK_INLINE void flush() override;

  EventLog& get_log() { return log_; }
  /// From now on, a point up to `step` is dropped if its tag has already reached it. A resumed
  /// program repeats what it wrote at its start, and what it wrote late for an earlier step.
  void set_resumed_step(std::int64_t step);

  /// Call it at each start and each checkpoint. The writer then marks where the points of later
  /// steps begin, which `EventLog::rewind_to` needs. It borrows `running_step`.
  void restart_step_markers(const std::int64_t& running_step);

  /// If a point is about to be drawn over an earlier run's curve, that run's
  /// files first move to a subdirectory. A saver's own files are moved at once if `is_new_run`.
  void separate_earlier_curves(bool is_new_run);

 private:
  RUNHOOK_INLINE void write_histogram(std::string_view tag, const TensorView& values,
                                      std::int64_t step) override;
  RUNHOOK_INLINE void write_image(std::string_view tag, const TensorView& pixels,
                                  std::int64_t step) override;
  RUNHOOK_INLINE void write_encoded_image(std::string_view tag, std::string_view encoded,
                                          std::int64_t step) override;

  void write_point(std::string_view tag, std::string_view value, std::int64_t step);
  void write_step_marker(double now);
  void move_curves(const EarlierCurves& curves);
  bool is_already_written(std::string_view tag, std::int64_t step);

  Console console_;
  Clock* clock_;
  EventLog log_;
  double last_flush_time_;
  unsigned fork_depth_;
  HistogramBuilder histogram_builder_;
  std::int64_t resumed_step_ = std::numeric_limits<std::int64_t>::min();
  std::optional<StringMap<std::int64_t>> last_written_steps_;
  std::optional<EarlierCurves> earlier_curves_;

  const std::int64_t* running_step_ = nullptr;
  std::int64_t marked_step_ = -1;
  int pending_marker_count_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/event_writer-inl.hpp"
#endif
