#pragma once

#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/io/atomic_file_writer.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// With `reject`, a NaN or an infinity is a `NonFiniteError` unless its variable allows them.
enum class NonFinitePolicy { allow, reject };

/// Sets the checksums of the snapshot's entries.
void compute_checksums(Snapshot& snapshot, NonFinitePolicy policy, int thread_count = 1);

/// Streams the snapshot into a safetensors file and makes it durable. It does not publish it.
void write_checkpoint(Snapshot& snapshot, Metadata metadata, NonFinitePolicy policy,
                      AtomicFileWriter& writer, int thread_count = 1);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_writer-inl.hpp"
#endif
