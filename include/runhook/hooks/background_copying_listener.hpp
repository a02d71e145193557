#pragma once

#include <filesystem>

#include "runhook/hooks/copying_listener.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A `CopyingListener` whose copies need only a `CopyContext`. With `async_save`, they run on a
/// worker thread, but never at the same time as a method other than `before_save` and `after_save`.
class BackgroundCopyingListener : public CopyingListener {
 public:
  /// An override must call this one.
  void begin(SessionRunContext& /*context*/) override { is_in_background_ = false; }
  RUNHOOK_INLINE CopyFunction start_background_copies() final;
  RUNHOOK_INLINE void after_save(SessionRunContext& context,
                                 const std::filesystem::path& path) override;

 private:
  /// Copies `context.step`, and the earlier steps whose copies have failed, or throws an `Error`.
  virtual void copy_checkpoints(const CopyContext& context) = 0;
  RUNHOOK_INLINE void copy_pending_checkpoints(SessionRunContext& context) final;

  bool is_in_background_ = false;
};

/// For the step that the session has last saved or restored, on the caller's thread.
CopyContext make_copy_context(SessionRunContext& context);

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/background_copying_listener-inl.hpp"
#endif
