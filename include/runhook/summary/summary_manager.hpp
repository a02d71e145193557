#pragma once

#include <cstdint>
#include <string_view>

#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/summary/event_writer.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A session's event writers, one for each directory, opened on first use. It keeps them consistent
/// with the checkpoints, whose metadata records the position of each directory's events.
class SummaryManager {
 public:
  /// If `custom_sink` is set, it replaces the event files. Only the chief writes anything.
  SummaryManager(const Path& directory, const Storage& storage, SummarySinkFn custom_sink,
                 Clock& clock, LogSink log, bool is_chief);

  const Path& get_directory() const { return directory_; }
  bool is_available() const { return custom_sink_ || !directory_.empty(); }
  bool has_open_writer() const { return !writers_.empty(); }
  /// Valid until `close_writers`. Throws `ConfigError` for an invalid name or without a directory.
  SummarySink& get_sink(std::string_view subdirectory);

  /// For a session with a saver: its event files are those that a restore may truncate. It borrows
  /// `running_step`.
  void enable_rewinding(const std::int64_t& running_step) {
    if (is_chief_ && !custom_sink_) running_step_ = &running_step;
  }
  /// Call it when the step is known. `metadata` is the restored checkpoint's, or null.
  void start_at_step(std::int64_t step, const Metadata* metadata);
  /// Makes all events durable, and records their end in `metadata`.
  void record_positions(Metadata& metadata);

  void flush_writers();
  /// Closes every writer, and then rethrows the first error.
  void close_writers();

 private:
  class NullSink final : public SummarySink {
    void scalar(std::string_view, double, std::int64_t) override {}
    void text(std::string_view, std::string_view, std::int64_t) override {}
    void hparams(const HParams&) override {}
    void write_histogram(std::string_view, const TensorView&, std::int64_t) override {}
    void write_image(std::string_view, const TensorView&, std::int64_t) override {}
    void write_encoded_image(std::string_view, std::string_view, std::int64_t) override {}
  };

  bool is_rewindable() const { return running_step_ != nullptr; }
  void open_existing_writers(const Metadata* metadata);
  bool has_subrun_events(std::string_view subdirectory) const;

  Path directory_;
  StorageClient storage_;
  SummarySinkFn custom_sink_;
  Clock* clock_;
  LogSink log_;
  bool is_chief_;
  const std::int64_t* running_step_ = nullptr;
  bool starts_at_step_zero_ = false;
  bool is_closed_ = false;
  std::int64_t resumed_step_ = 0;
  StringMap<EventWriter> writers_;
  NullSink null_sink_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/summary_manager-inl.hpp"
#endif
