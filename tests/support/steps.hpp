#pragma once

#include <cstdint>
#include <vector>

using Steps = std::vector<std::int64_t>;

/// Returns `period`, `2 * period`, ..., up to and including `last_step`.
inline Steps make_multiples(std::int64_t period, std::int64_t last_step) {
  Steps steps;
  for (std::int64_t step = period; step <= last_step; step += period) steps.push_back(step);
  return steps;
}
