#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runhook/checkpoint/checkpoint_store.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Which checkpoint is the best, and why.
struct BestRecord {
  std::int64_t step = -1;  ///< -1 if none is.
  double score = 0;        ///< The reported number that `KeepBest` names, at `step`.
  /// A checksum of the score's name and mode.
  std::uint32_t criterion = 0;
};

/// A header names the step that was best when it was saved. Each later decision, until the next
/// save, is a label of that newest step. These are in order.
std::vector<BestRecord> list_best_records(const CheckpointStore& store, std::int64_t newest_step);
/// Durably appends `record` to the labels of `newest_step`. Throws `IoError` on failure.
void add_best_record(CheckpointStore& store, std::int64_t newest_step, const BestRecord& record);

/// The best step as of `newest_step`, from its header and its labels.
std::optional<std::int64_t> read_best_step(const CheckpointStore& store, std::int64_t newest_step);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/best_record-inl.hpp"
#endif
