#pragma once

#include <cstdint>
#include <functional>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A pure function of the step, for `FeedFnHook`. `cosine_decay`, `step_decay` and `warm_up` return
/// one, and throw `ConfigError` unless `steps` is positive.
using Schedule = std::function<double(std::int64_t step)>;

/// Half a cosine from `initial` at step 0 to `last` at `steps`, and then `last`.
Schedule cosine_decay(double initial, std::int64_t steps, double last = 0);

/// `initial`, multiplied by `factor` once every `steps`.
Schedule step_decay(double initial, std::int64_t steps, double factor);

/// Rises linearly to `then(0)` during the first `steps`, and continues with `then` from its step 0.
Schedule warm_up(std::int64_t steps, Schedule then);
/// Rises linearly to `value` during the first `steps`, and then stays there.
Schedule warm_up(std::int64_t steps, double value);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/schedules-inl.hpp"
#endif
