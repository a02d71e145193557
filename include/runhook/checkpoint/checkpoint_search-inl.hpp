#pragma once

#include <cstddef>
#include <utility>

#include "runhook/checkpoint/checkpoint_search.hpp"
#include "runhook/core/error.hpp"
#include "runhook/io/io_errors.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE CheckpointSearchResult
find_valid_checkpoint(FunctionRef<std::vector<std::int64_t>()> list_steps,
                      FunctionRef<void(std::int64_t step)> read_step) {
  CheckpointSearchResult result;
  std::vector<std::int64_t> steps = list_steps();
  for (std::size_t remaining_count = steps.size(); remaining_count > 0;) {
    const std::int64_t step = steps[--remaining_count];
    try {
      read_step(step);
      result.valid_step = step;
      break;
    } catch (const DamagedCheckpointError& error) {
      result.damaged_steps.push_back(step);
      result.damage_messages.emplace_back(error.what());
    } catch (const IoError& error) {
      if (!detail::is_not_found(error.code()) && !detail::is_stale(error.code())) throw;
      std::vector<std::int64_t> current_steps = list_steps();
      if (current_steps == steps) throw;
      steps = std::move(current_steps);
      remaining_count = steps.size();
      result = {};
    }
  }
  return result;
}

}  // namespace runhook::inline RUNHOOK_ABI
