#pragma once

#include <limits>

#include "runhook/os/host.hpp"
#include "runhook/summary/event_writer.hpp"
#include "runhook/summary/format/file_names.hpp"
#include "runhook/summary/summary_writer.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE SummaryWriter::SummaryWriter(const detail::Path& directory,
                                            const SummaryWriterOptions& options)
    : writer_(std::make_unique<detail::EventWriter>(
          options.storage, directory, detail::unowned_suffix,
          options.clock != nullptr ? *options.clock : system_clock(), options.log)) {}

RUNHOOK_INLINE SummaryWriter::~SummaryWriter() = default;

RUNHOOK_INLINE void SummaryWriter::scalar(std::string_view tag, double value, std::int64_t step) {
  writer_->scalar(tag, value, step);
}

RUNHOOK_INLINE void SummaryWriter::text(std::string_view tag, std::string_view text,
                                        std::int64_t step) {
  writer_->text(tag, text, step);
}

RUNHOOK_INLINE void SummaryWriter::hparams(const HParams& hparams) { writer_->hparams(hparams); }

RUNHOOK_INLINE void SummaryWriter::flush() { writer_->flush(); }

RUNHOOK_INLINE std::optional<std::int64_t> SummaryWriter::last_step(std::string_view tag) {
  auto last_steps = writer_->get_log().read_last_steps(std::numeric_limits<std::int64_t>::max());
  const auto found = last_steps.find(tag);
  if (found == last_steps.end()) return std::nullopt;
  return found->second;
}

RUNHOOK_INLINE void SummaryWriter::write_histogram(std::string_view tag, const TensorView& values,
                                                   std::int64_t step) {
  writer_->histogram(tag, values, step);
}

RUNHOOK_INLINE void SummaryWriter::write_image(std::string_view tag, const TensorView& pixels,
                                               std::int64_t step) {
  writer_->image(tag, pixels, step);
}

RUNHOOK_INLINE void SummaryWriter::write_encoded_image(std::string_view tag,
                                                       std::string_view encoded,
                                                       std::int64_t step) {
  writer_->image(tag, encoded, step);
}

}  // namespace runhook::inline RUNHOOK_ABI
