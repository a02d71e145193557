#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runhook/checkpoint/tensor_entry.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// What a session has recorded in the header of a checkpoint's main file.
struct CheckpointInfo {
  /// In seconds since 1970. Release 0.1 did not record it.
  std::optional<double> save_time{};
  /// The last report of each number, and the results of a final evaluation.
  std::map<std::string, double, std::less<>> metrics{};
  /// The step of each of those that is older than the checkpoint.
  std::map<std::string, std::int64_t, std::less<>> metric_steps{};
  /// Each hyperparameter as text. A string is quoted as in JSON.
  Metadata hparams{};
};

/// The fields are empty for a file that no session has saved.
CheckpointInfo get_checkpoint_info(const Metadata& metadata);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/checkpoint_info-inl.hpp"
#endif
