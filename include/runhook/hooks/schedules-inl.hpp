#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/hooks/schedules.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

inline double validate_step_count(const char* schedule_name, std::int64_t steps) {
  if (steps < 1)
    throw ConfigError(
        format_message("{} was given {} steps, and needs 1 or more", schedule_name, steps));
  return static_cast<double>(steps);
}

}  // namespace detail

RUNHOOK_INLINE Schedule cosine_decay(double initial, std::int64_t steps, double last) {
  return [=, length = detail::validate_step_count("cosine_decay", steps)](std::int64_t step) {
    const double progress = std::min(static_cast<double>(step) / length, 1.0);
    return last + (initial - last) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
}

RUNHOOK_INLINE Schedule step_decay(double initial, std::int64_t steps, double factor) {
  return [=, length = detail::validate_step_count("step_decay", steps)](std::int64_t step) {
    return initial * std::pow(factor, std::floor(static_cast<double>(step) / length));
  };
}

RUNHOOK_INLINE Schedule warm_up(std::int64_t steps, Schedule then) {
  return [steps, length = detail::validate_step_count("warm_up", steps),
          next = std::move(then)](std::int64_t step) {
    return step < steps ? next(0) * static_cast<double>(step + 1) / length : next(step - steps);
  };
}

RUNHOOK_INLINE Schedule warm_up(std::int64_t steps, double value) {
  return warm_up(steps, [value](std::int64_t /*step*/) { return value; });
}

}  // namespace runhook::inline RUNHOOK_ABI
