#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "runhook/hooks/names.hpp"
#include "runhook/hooks/periodic_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Logs the latest value of some names on the first step after a start, when due, and on the last
/// step. Those first and last lines have only the values that are new.
class LoggingTensorHook : public PeriodicHook {
 public:
  /// Returns the line. If it asks for a value that the last step lacks, the default line is used.
  using Formatter = std::function<std::string(std::int64_t step, const SessionRunValues& values)>;

  /// An empty `formatter` gives the default line. Throws `ConfigError` if `names` is empty.
  LoggingTensorHook(Names names, Trigger when, Formatter formatter = {});

  Place place() const override { return Place::logging; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;

 private:
  RUNHOOK_INLINE void before_due_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_due_run(SessionRunContext& context,
                                    const SessionRunValues& values) override;
  void log_default_line(SessionRunContext& context, bool shows_every_name) const;

  Names names_;
  Formatter formatter_;
  std::int64_t logged_step_ = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/logging_tensor_hook-inl.hpp"
#endif
