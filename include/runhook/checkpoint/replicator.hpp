#pragma once

#include <cstdint>

#include "runhook/checkpoint/checkpoint_store.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Copies the files and labels of `step` and commits it in `destination`. Each copy is read back
/// and verified before it is published. Throws `DamagedCheckpointError` if the source is damaged.
void copy_checkpoint(const CheckpointStore& source, CheckpointStore& destination,
                     std::int64_t step);

/// Adds the labels of `step` in `source` to `destination`.
void copy_labels(const CheckpointStore& source, CheckpointStore& destination, std::int64_t step);

/// Whether `destination` has a complete copy of `step`. It compares only the headers, which contain
/// the checksums of the data.
bool has_checkpoint_copy(const CheckpointStore& source, const CheckpointStore& destination,
                         std::int64_t step);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/replicator-inl.hpp"
#endif
