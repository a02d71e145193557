#pragma once

#include <filesystem>

#include "runhook/hooks/checkpoint_saver_listener.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The base of listeners that copy checkpoints elsewhere. A failed copy is a warning, and is
/// retried after the next save or restore. If the last attempt also fails, `close()` throws
/// `IoError`.
class CopyingListener : public CheckpointSaverListener {
 public:
  RUNHOOK_INLINE void after_restore(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_save(SessionRunContext& context,
                                 const std::filesystem::path& path) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;

 protected:
  /// Calls `copy`, and logs any `Error` but a `TakeoverError` as a warning. A success clears
  /// earlier failures, unless it `is_older_step` than one that was tried before.
  void copy_or_warn(FunctionRef<void()> copy, bool is_older_step, const LogSink& write_log);

 private:
  /// Copies the checkpoints that have no copy yet, or throws an `Error`.
  virtual void copy_pending_checkpoints(SessionRunContext& context) = 0;

  void copy_or_warn(SessionRunContext& context);

  bool has_pending_copies_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/copying_listener-inl.hpp"
#endif
