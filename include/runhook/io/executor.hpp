#pragma once

#include <functional>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// Runs background work. Implement it to use your own threads, or to control the order in a test.
class Executor {
 public:
  virtual ~Executor() = default;

  /// `task` does not throw, and may submit another. If this throws, the caller runs the task
  /// itself.
  virtual void submit_task(std::function<void()> task) = 0;
  /// Called repeatedly while a session waits for a task. An executor without threads runs its next
  /// task here, and returns whether it had one.
  virtual bool run_queued_task() { return false; }
};

}  // namespace runhook::inline RUNHOOK_ABI
