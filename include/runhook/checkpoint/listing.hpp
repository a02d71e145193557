#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "runhook/checkpoint/checkpoint_reader.hpp"
#include "runhook/checkpoint/checkpoint_store.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The checkpoints in a directory, oldest first, from its listing alone. One that does not exist
/// has none.
std::vector<Checkpoint> list_checkpoints(const std::filesystem::path& directory,
                                         const Storage& storage = {});

/// Reads every byte of a file and of its rank files. Throws `DamagedCheckpointError` if any is
/// invalid.
void verify_checkpoint(const std::filesystem::path& path, const Storage& storage = {});

/// The file with the highest step, if there is one. It is not opened.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& directory,
                                                       const Storage& storage = {});

/// The file that `keep_best` is keeping, as of the newest checkpoint with a valid header.
std::optional<std::filesystem::path> best_checkpoint(const std::filesystem::path& directory,
                                                     const Storage& storage = {});

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/listing-inl.hpp"
#endif
