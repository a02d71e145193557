#pragma once

#include <filesystem>

#include "runhook/checkpoint/copy_queue.hpp"
#include "runhook/session/hook_list.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Code that runs around each save. Under a coordinator it runs only on the chief.
class CheckpointSaverListener {
 public:
  virtual ~CheckpointSaverListener() = default;

  /// Called once, with the directory locked.
  virtual void begin(SessionRunContext& /*context*/) {}
  /// With `async_save`, called after `begin`. A worker thread calls the result, unless it is empty,
  /// for each checkpoint as soon as that is durable.
  virtual CopyFunction start_background_copies() { return {}; }
  /// Called before each search for a checkpoint: at the start, and at each rollback.
  virtual void before_restore(SessionRunContext& /*context*/) {}
  /// Called after each restore from a checkpoint.
  virtual void after_restore(SessionRunContext& /*context*/) {}
  /// Called before each save reads the variables.
  virtual void before_save(SessionRunContext& /*context*/) {}
  /// Called once the file is durable. It may request a stop. With `async_save` it comes just before
  /// the next `before_save`, rollback, `on_error` or `end`, and `context.saved_step()` is its step.
  virtual void after_save(SessionRunContext& /*context*/, const std::filesystem::path& /*path*/) {}
  /// Called by `close()` after the last save, even if another listener's `end` throws.
  virtual void end(SessionRunContext& /*context*/) {}
  /// Called after every `end`, once the summaries are closed and the outcome is recorded.
  virtual void after_close(SessionRunContext& /*context*/) {}
  /// Called instead of `end` if an exception ends the session.
  virtual void on_error(SessionRunContext& /*context*/) {}
};

/// The listeners of a saver. It owns and borrows as a `HookList` does.
using ListenerList = OwningList<CheckpointSaverListener>;

}  // namespace runhook::inline RUNHOOK_ABI
