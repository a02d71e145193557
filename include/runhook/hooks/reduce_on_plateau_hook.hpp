#pragma once

#include <cstdint>
#include <string>

#include "runhook/hooks/detail/best_score.hpp"
#include "runhook/hooks/mode.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `ReduceOnPlateauHook`.
struct ReduceOnPlateauOptions {
  /// A reported number with one source, such as "eval/loss". Each report of it is one evaluation.
  std::string name{};
  std::string feed = "learning_rate";  ///< The name that `Step::fed` reads.
  double initial = 0;                  ///< The first value. It is required, and must be positive.
  double factor = 0.1;  ///< The multiplier of each reduction, between 0 and 1 exclusive.
  /// Reduce after this many consecutive evaluations without an improvement, and count from 0 again.
  std::int64_t patience = 5;
  double min_delta = 0;   ///< An improvement must be larger than this.
  Mode mode = Mode::min;  ///< Whether a lower or a higher score is better.
  /// The value never goes below this. After a restart, a new one applies at once.
  double floor = 0;
  /// Reports up to this step are ignored.
  std::int64_t warm_up_steps = 0;
};

/// Feeds a value to every step, and multiplies it by `factor` whenever a score stops improving.
/// If a restart changes `initial`, the value starts again from that.
class ReduceOnPlateauHook : public SessionRunHook {
 public:
  /// Throws `ConfigError` if `name` is empty, `initial` or `factor` is out of range, `patience` is
  /// less than 1, or `min_delta` or `warm_up_steps` is negative.
  explicit ReduceOnPlateauHook(const ReduceOnPlateauOptions& options);

  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_checkpoint(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;

 private:
  std::string make_key() const { return "reduce_on_plateau/" + options_.feed; }
  void reduce_if_stalled(SessionRunContext& context);

  ReduceOnPlateauOptions options_;
  detail::BestScore best_score_;
  double value_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/reduce_on_plateau_hook-inl.hpp"
#endif
