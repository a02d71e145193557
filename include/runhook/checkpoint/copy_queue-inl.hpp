#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <iterator>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/checkpoint/copy_queue.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/io/thread_executor.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE std::optional<std::int64_t> CopyQueue::add_step(
    CopyContext context, std::vector<CopyFunction> functions) {
  std::unique_lock lock(mutex_);
  const Retention& retention = context.retention;
  std::erase_if(waiting_steps_, [&](std::int64_t step) {
    return !retention.is_kept_as_best(step) &&
           (retention.keep_every == 0 || step % retention.keep_every != 0);
  });
  waiting_steps_.push_back(context.step);
  newest_context_ = std::move(context);
  functions_ = std::move(functions);
  if (std::exchange(has_task_, true)) return current_step_;
  lock.unlock();
  submit_or_run(*executor_, [this] { copy_steps(); });
  return std::nullopt;
}

RUNHOOK_INLINE void CopyQueue::wait_for_copies(bool cancels_waiting_steps) {
  if (const std::scoped_lock lock(mutex_); cancels_waiting_steps) {
    waiting_steps_.clear();
  } else if (!waiting_steps_.empty()) {
    // The machine may be about to disappear.
    std::rotate(waiting_steps_.begin(), std::prev(waiting_steps_.end()), waiting_steps_.end());
  }
  wait_for_task(*executor_, [this] {
    const std::scoped_lock lock(mutex_);
    return has_task_;
  });
}

RUNHOOK_INLINE Duration CopyQueue::estimate_backlog() {
  const std::scoped_lock lock(mutex_);
  return longest_copy_.load() * std::ssize(waiting_steps_);
}

RUNHOOK_INLINE void CopyQueue::take_messages(const LogSink& write_log) {
  std::unique_lock lock(mutex_);
  const auto messages = std::exchange(messages_, {});
  lock.unlock();
  for (const auto& [level, text] : messages) write_log(level, text);
}

RUNHOOK_INLINE void CopyQueue::throw_if_taken_over() {
  const std::scoped_lock lock(mutex_);
  if (fatal_error_) std::rethrow_exception(std::exchange(fatal_error_, nullptr));
}

RUNHOOK_INLINE void CopyQueue::copy_steps() {
  std::unique_lock lock(mutex_);
  while (!waiting_steps_.empty()) {
    CopyContext context = newest_context_;
    const std::vector<CopyFunction> functions = functions_;
    current_step_ = context.step = waiting_steps_.front();
    context.is_newest = context.step == newest_context_.step;
    waiting_steps_.erase(waiting_steps_.begin());
    lock.unlock();

    context.store = &store_;
    context.write_log = [this](LogLevel level, std::string_view text) {
      const std::scoped_lock message_lock(mutex_);
      messages_.emplace_back(level, text);
    };
    const TimePoint start_time = system_clock().now();
    for (const CopyFunction& copy : functions) {
      try {
        copy(context);
      } catch (const TakeoverError&) {
        const std::scoped_lock error_lock(mutex_);
        fatal_error_ = std::current_exception();
      } catch (...) {
        context.write_log(LogLevel::warning, describe_exception(std::current_exception()));
      }
    }
    longest_copy_ = std::max(longest_copy_.load(), system_clock().now() - start_time);
    lock.lock();
  }
  current_step_.reset();
  has_task_ = false;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
