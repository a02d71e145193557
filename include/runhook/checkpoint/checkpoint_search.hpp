#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runhook/core/function_ref.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The result of `find_valid_checkpoint`.
struct CheckpointSearchResult {
  /// The step that was read successfully, if any.
  std::optional<std::int64_t> valid_step{};
  std::vector<std::int64_t> damaged_steps{};   ///< The steps that were tried before it.
  std::vector<std::string> damage_messages{};  ///< The error message of each of those.
};

/// Calls `read_step` on the steps of `list_steps`, from the last to the first, until a call does
/// not throw `DamagedCheckpointError`. If a file has been removed, as by another process's
/// rotation, it lists the steps again and restarts. Other exceptions propagate: after a failed read
/// the file may still be valid, so there is no fallback.
CheckpointSearchResult find_valid_checkpoint(FunctionRef<std::vector<std::int64_t>()> list_steps,
                                             FunctionRef<void(std::int64_t step)> read_step);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_search-inl.hpp"
#endif
