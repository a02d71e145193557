#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "runhook/core/function_ref.hpp"
#include "runhook/io/executor.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Runs each task on a new thread, after the previous one has ended. One thread at a time may call
/// it.
class ThreadExecutor final : public Executor {
 public:
  ThreadExecutor();
  ThreadExecutor(const ThreadExecutor&) = delete;
  ThreadExecutor& operator=(const ThreadExecutor&) = delete;
  RUNHOOK_INLINE ~ThreadExecutor() override;

  RUNHOOK_INLINE void submit_task(std::function<void()> task) override;

 private:
  struct Thread;
  void join_thread();

  std::unique_ptr<Thread> thread_;
};

/// Submits `task`, or runs it now if no thread can be had.
void submit_or_run(Executor& executor, const std::function<void()>& task);
/// Returns once `is_running`, which a task of `executor` clears as its last action, is false.
void wait_for_task(Executor& executor, FunctionRef<bool()> is_running);

/// Calls `work` on this thread and on `thread_count` - 1 others. Once all have returned, it
/// rethrows the first exception.
void run_in_parallel(std::size_t thread_count, FunctionRef<void()> work);

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/io/thread_executor-inl.hpp"
#endif
