#pragma once

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Whether a lower or a higher score is better.
enum class Mode {
  min,  ///< Lower is better, as for a loss.
  max,  ///< Higher is better, as for an accuracy.
};

}  // namespace runhook::inline RUNHOOK_ABI
