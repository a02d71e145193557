#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "runhook/core/clock.hpp"
#include "runhook/core/log.hpp"
#include "runhook/io/storage.hpp"
#include "runhook/summary/summary_sink.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {
class EventWriter;
}

/// The options of a `SummaryWriter`.
struct SummaryWriterOptions {
  LogSink log{};  ///< Receives its warnings. Empty means standard error.
  /// Borrowed. Null means `system_clock()`.
  Clock* clock = nullptr;
  Storage storage{};  ///< How the event files are written.
};

/// Writes TensorBoard event files. Points are buffered until `flush`, the destructor, or the first
/// write that comes two seconds after the last flush.
class SummaryWriter final : public SummarySink {
 public:
  /// Creates `directory`. Throws `IoError` if it has another writer.
  explicit SummaryWriter(const std::filesystem::path& directory,
                         const SummaryWriterOptions& options = {});
  SummaryWriter(const SummaryWriter&) = delete;
  SummaryWriter& operator=(const SummaryWriter&) = delete;
  /// Flushes. A failure is a warning.
  RUNHOOK_INLINE ~SummaryWriter() override;

  RUNHOOK_INLINE void scalar(std::string_view tag, double value, std::int64_t step) override;
  RUNHOOK_INLINE void text(std::string_view tag, std::string_view text, std::int64_t step) override;
  RUNHOOK_INLINE void hparams(const HParams& hparams) override;
  RUNHOOK_INLINE void flush() override;

  /// The highest step of a tag here, from earlier processes too. It reads the event files.
  std::optional<std::int64_t> last_step(std::string_view tag);

 private:
  RUNHOOK_INLINE void write_histogram(std::string_view tag, const TensorView& values,
                                      std::int64_t step) override;
  RUNHOOK_INLINE void write_image(std::string_view tag, const TensorView& pixels,
                                  std::int64_t step) override;
  RUNHOOK_INLINE void write_encoded_image(std::string_view tag, std::string_view encoded,
                                          std::int64_t step) override;

  std::unique_ptr<detail::EventWriter> writer_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/summary/summary_writer-inl.hpp"
#endif
