#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "runhook/io/thread_executor.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

struct ThreadExecutor::Thread : std::thread {
  using std::thread::thread;
};

RUNHOOK_INLINE ThreadExecutor::ThreadExecutor() = default;
RUNHOOK_INLINE ThreadExecutor::~ThreadExecutor() { join_thread(); }

RUNHOOK_INLINE void ThreadExecutor::submit_task(std::function<void()> task) {
  join_thread();
  thread_ = std::make_unique<Thread>(std::move(task));
}

RUNHOOK_INLINE void ThreadExecutor::join_thread() {
  if (thread_) std::exchange(thread_, nullptr)->join();
}

RUNHOOK_INLINE void submit_or_run(Executor& executor, const std::function<void()>& task) {
  try {
    executor.submit_task(task);
  } catch (const std::exception&) {
    task();
  }
}

/// It polls, since a notification would touch an object that the waiter may already have destroyed.
RUNHOOK_INLINE void wait_for_task(Executor& executor, FunctionRef<bool()> is_running) {
  while (is_running()) {
    if (!executor.run_queued_task()) system_clock().sleep_for(std::chrono::microseconds(100));
  }
}

RUNHOOK_INLINE void run_in_parallel(std::size_t thread_count, FunctionRef<void()> work) {
  if (thread_count <= 1) return work();
  std::exception_ptr error;
  {
    ThreadExecutor others;
    submit_or_run(others, [&] {
      try {
        run_in_parallel(thread_count / 2, work);
      } catch (...) {
        error = std::current_exception();
      }
    });
    run_in_parallel(thread_count - thread_count / 2, work);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
