#pragma once

#include <cstdint>
#include <string>

#include "runhook/hooks/detail/best_score.hpp"
#include "runhook/hooks/mode.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of an `EarlyStoppingHook`.
struct EarlyStoppingOptions {
  /// A reported number with one source, such as "eval/loss". Each report of it is one evaluation.
  std::string name{};
  /// Stop after this many consecutive evaluations without an improvement.
  std::int64_t patience = 5;
  /// An improvement must be larger than this.
  double min_delta = 0;
  Mode mode = Mode::min;  ///< Whether a lower or a higher score is better.
  /// Reports up to this step are ignored.
  std::int64_t warm_up_steps = 0;
};

/// Stops as `early_stop` when a score no longer improves. After a restart, such a run takes no
/// step. NaN and infinity are never an improvement.
class EarlyStoppingHook : public SessionRunHook {
 public:
  /// Throws `ConfigError` if `name` is empty, `patience` is less than 1, or `min_delta` or
  /// `warm_up_steps` is negative.
  explicit EarlyStoppingHook(const EarlyStoppingOptions& options);

  RUNHOOK_INLINE void track(Variables& state) override;
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;

 private:
  void stop_if_stalled(SessionRunContext& context) const;

  detail::BestScore best_score_;
  std::int64_t patience_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/early_stopping_hook-inl.hpp"
#endif
