#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI {

class Trigger;

namespace detail {

/// Fires when the step minus `*shift` is a multiple of `steps`. `shift` may change at a restore, or
/// be null.
Trigger every_shifted_steps(std::int64_t steps, std::shared_ptr<const std::int64_t> shift);

}  // namespace detail

/// A condition on the step or the time. Each copy has its own timer. The default never fires.
class Trigger {
 public:
  /// Whether it fires on the step in progress. `before_run` and `after_run` get the same result.
  bool due(const SessionRunContext& context);
  /// When it can next fire, for `skip_until`.
  Due next(const SessionRunContext& context) const;
  /// Restarts the timer.
  void restart(const SessionRunContext& context);

  /// Whether it has neither a step period nor an interval.
  bool is_never() const { return periods_.empty() && interval_ == Duration::max(); }
  /// Whether it fires on every step, whatever the time.
  bool is_always() const;

 private:
  friend Trigger detail::every_shifted_steps(std::int64_t steps,
                                             std::shared_ptr<const std::int64_t> shift);
  friend std::string to_string(const Trigger& trigger);
  friend Trigger every(std::chrono::duration<double> interval);
  friend Trigger operator|(Trigger a, const Trigger& b);

  struct Period {
    std::int64_t steps;
    std::shared_ptr<const std::int64_t> shift;

    std::int64_t get_remainder(std::int64_t step) const {
      return (step - (shift ? *shift : 0)) % steps;
    }
  };

  std::vector<Period> periods_;
  Duration interval_ = Duration::max();
  Duration timer_start_{};
  std::int64_t evaluated_step_ = -1;
  bool is_due_ = false;  // At `evaluated_step_`.
};

/// Fires when the step is a multiple of `steps`, so a restart does not shift it. Throws
/// `ConfigError` unless `steps` is positive.
Trigger every_steps(std::int64_t steps);

/// Fires when `interval` has passed since it last fired, or since the session began. Throws
/// `ConfigError` unless `interval` is positive.
Trigger every(std::chrono::duration<double> interval);

/// Does not fire. As an option, it disables what the option schedules.
inline Trigger never() { return {}; }

/// Fires when either does, which also restarts its timer.
Trigger operator|(Trigger a, const Trigger& b);

/// Such as "every_steps(100) | every(30 s)".
std::string to_string(const Trigger& trigger);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/trigger-inl.hpp"
#endif
