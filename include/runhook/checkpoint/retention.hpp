#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The checkpoints that rotation keeps.
struct Retention {
  /// This many of the newest. 0 keeps all.
  std::int64_t max_to_keep = 0;
  /// Those whose step is a multiple of this, unless it is 0.
  std::int64_t keep_every = 0;
  std::optional<std::int64_t> best_step{};  ///< The one that `keep_best` keeps.
  /// Those that stopped being the best without a better score, as when `keep_best` changes.
  std::vector<std::int64_t> former_best_steps{};

  /// Whether `step` is `best_step` or one of `former_best_steps`.
  bool is_kept_as_best(std::int64_t step) const {
    return step == best_step || std::find(former_best_steps.begin(), former_best_steps.end(),
                                          step) != former_best_steps.end();
  }
};

}  // namespace runhook::inline RUNHOOK_ABI
