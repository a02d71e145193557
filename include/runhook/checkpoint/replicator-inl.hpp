#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "runhook/checkpoint/replicator.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline std::unique_ptr<AtomicFileWriter> stage_copy(CheckpointReader& original,
                                                    const CheckpointStore& source,
                                                    const CheckpointStore& destination,
                                                    std::int64_t step,
                                                    std::optional<std::int64_t> rank) {
  std::unique_ptr<AtomicFileWriter> writer = destination.create_file(step, rank);
  writer->copy_file(source.get_client(), original.path());
  writer->finish_writing();
  try {
    CheckpointReader(writer->get_staging_path(), destination.get_client().get_storage()).verify();
  } catch (const DamagedCheckpointError& error) {
    original.verify();  // If the original is damaged, that is the error to report.
    throw IoError(format_message("a copy of {} differs from it: {}", format_path(original.path()),
                                 error.what()));
  }
  return writer;
}

}  // namespace detail

RUNHOOK_INLINE void copy_checkpoint(const CheckpointStore& source, CheckpointStore& destination,
                                    std::int64_t step) {
  CheckpointReader main_file = source.open_step(step);
  const std::int64_t rank_count = get_rank_file_count(main_file);
  for (std::int64_t rank = 0; rank < rank_count; ++rank) {
    CheckpointReader rank_file = source.open_rank_file(main_file, rank);
    detail::stage_copy(rank_file, source, destination, step, rank)->publish_file();
  }
  copy_labels(source, destination, step);
  destination.commit_step(step, *detail::stage_copy(main_file, source, destination, step, {}),
                          rank_count);
}

RUNHOOK_INLINE void copy_labels(const CheckpointStore& source, CheckpointStore& destination,
                                std::int64_t step) {
  for (const std::string& label : source.list_labels(step)) destination.add_label(step, label);
}

RUNHOOK_INLINE bool has_checkpoint_copy(const CheckpointStore& source,
                                        const CheckpointStore& destination, std::int64_t step) {
  if (!destination.get_client().has_file(destination.get_path(step))) return false;
  const CheckpointReader original = source.open_step(step);
  try {
    const CheckpointReader copy = destination.open_step(step);
    for (std::int64_t rank = 0; rank < get_rank_file_count(copy); ++rank)
      destination.open_rank_file(copy, rank);
    return copy.metadata() == original.metadata();
  } catch (const DamagedCheckpointError&) {
    return false;
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
