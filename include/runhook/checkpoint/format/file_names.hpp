#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

struct CheckpointFileName {
  std::int64_t step = 0;
  /// Set for the file of one rank's variables, and not for the main file.
  std::optional<std::int64_t> rank{};
};

/// Such as "ckpt-00000200.safetensors" or "ckpt-00000200.rank-3.safetensors".
std::string format_checkpoint_name(const CheckpointFileName& name);
/// Accepts only the exact results of `format_checkpoint_name`.
std::optional<CheckpointFileName> parse_checkpoint_name(std::string_view name);

/// Of the empty files that hold the labels of a step, such as ".runhook-step-200.closed".
inline constexpr std::string_view step_label_prefix = ".runhook-step-";

/// Of the files that hold the variables of an incomplete step. No resume reads them.
inline constexpr std::string_view incomplete_step_prefix = "incomplete-";

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/checkpoint/format/file_names-inl.hpp"
#endif
