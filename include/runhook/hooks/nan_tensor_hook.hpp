#pragma once

#include <utility>

#include "runhook/hooks/names.hpp"
#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// What a `NanTensorHook` does when it finds NaN or infinity.
enum class OnNan {
  fail,       ///< Throw `NonFiniteError`.
  stop,       ///< Stop as `diverged`.
  roll_back,  ///< Restore the newest checkpoint.
};

/// The options of a `NanTensorHook`.
struct NanTensorOptions {
  /// Reported values or tracked variables. One that is absent on the first step that is checked
  /// gets a log line, and a warning if it looks misspelt or never appears.
  Names names{};
  OnNan on_nan = OnNan::fail;  ///< The action for a value that is not finite.
  /// The steps to check. The available values are also checked before each save.
  Trigger when = every_steps(1);
};

/// Checks for NaN and infinity. The state of a step in which it finds one is never saved.
class NanTensorHook : public SessionRunHook {
 public:
  /// Throws `ConfigError` if `names` is empty.
  explicit NanTensorHook(NanTensorOptions options);
  /// With the default options. It is a template so that braces which match both constructors select
  /// the one with options.
  template <class = void>
  explicit NanTensorHook(Names names) : NanTensorHook(NanTensorOptions{std::move(names)}) {}
#if !defined(__clang__)
  /// The same for one name. Without it, GCC finds `({"loss"})` ambiguous.
  explicit NanTensorHook(const char* name) : NanTensorHook(NanTensorOptions{name}) {}
#endif

  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void resume_step(SessionRunContext& context) override;
  RUNHOOK_INLINE void before_run(SessionRunContext& context, SessionRunArgs& args) override;
  RUNHOOK_INLINE void after_run(SessionRunContext& context,
                                const SessionRunValues& values) override;
  /// A step that is not due is still checked before it is saved, on the values that are available.
  RUNHOOK_INLINE void before_checkpoint(SessionRunContext& context) override;
  RUNHOOK_INLINE void on_stop(SessionRunContext& context) override;

 private:
  void check_values(SessionRunContext& context) const;

  NanTensorOptions options_;
  bool uses_wake_on_ = false;
  bool is_step_due_ = false;
  bool are_names_validated_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/nan_tensor_hook-inl.hpp"
#endif
