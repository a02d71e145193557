#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "runhook/checkpoint/warm_start.hpp"
#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Everything that a session does only before its first checkpoint exists.
class RunInitializer {
 public:
  /// Moves from `options`, which is a `SessionOptions` or a `TrainingOptions`.
  template <class Options>
  explicit RunInitializer(Options& options)
      : init_fn_(std::move(options.init_fn)),
        warm_start_(std::move(options.warm_start)),
        max_wait_(options.max_wait) {}

  /// For a process that is not the chief and has no coordinator.
  void wait_for_first_checkpoint(SessionRunContext& context) const;
  /// Gives the variables their first values, and describes the run in the summaries.
  void initialize_run(SessionRunContext& context, const HParams& hparams) const;

 private:
  std::function<void()> init_fn_;
  std::optional<WarmStart> warm_start_;
  Duration max_wait_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/run_initializer-inl.hpp"
#endif
