#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "runhook/session/detail/hook_scheduler.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE HookScheduler::HookScheduler(Clock& clock, HookList hooks, HookList chief_only_hooks)
    : clock_(&clock), hooks_(std::move(hooks)), chief_only_hooks_(std::move(chief_only_hooks)) {}

RUNHOOK_INLINE void HookScheduler::arrange_hooks(bool is_chief, bool is_distributed) {
  for (const Place place : {Place::evaluation, Place::normal, Place::logging, Place::saver}) {
    for (const HookList* list : {&hooks_, &chief_only_hooks_}) {
      for (SessionRunHook* hook : *list) {
        if (hook->place() != place) continue;
        // `chief_only` is called through a member pointer for the same reason as a `HookMethod`.
        const bool is_chief_only =
            place == Place::saver
                ? !is_distributed
                : list == &chief_only_hooks_ || std::invoke(&SessionRunHook::chief_only, hook);
        if (is_chief || !is_chief_only) add_entry({hook, is_chief_only}, place);
      }
    }
  }
}

RUNHOOK_INLINE void HookScheduler::skip_current_hook_until(const Due& due) {
  modify_current_entry("skip_until").due = due;
}

RUNHOOK_INLINE void HookScheduler::mark_current_hook_as_watcher() {
  modify_current_entry("wake_on").watches_values = true;
}

RUNHOOK_INLINE void HookScheduler::make_all_hooks_due() {
  for (Entry& entry : entries_) entry.due = {.step = 0};
  is_stale_ = true;
}

RUNHOOK_INLINE bool HookScheduler::is_step_awaited(std::int64_t step, Duration elapsed) const {
  for (const Entry& entry : entries_) {
    if (!entry.is_chief_only && (entry.due.step == step || elapsed >= entry.due.elapsed))
      return true;
  }
  return false;
}

RUNHOOK_INLINE void HookScheduler::add_observer(std::function<void(const TimedCall&)> observer) {
  observers_.push_back(std::move(observer));
}

RUNHOOK_INLINE void HookScheduler::add_entry(const Entry& entry, Place place) {
  if (saver_ != nullptr)
    throw ConfigError(
        "a session can have only one checkpoint saver: combine their triggers with |");
  for (const Entry& other : entries_) {
    if (other.hook == entry.hook) throw ConfigError("one hook was given to the session twice");
  }
  entries_.push_back(entry);
  if (place == Place::saver) saver_ = &entries_.back();
}

[[gnu::noinline]] RUNHOOK_INLINE void HookScheduler::rebuild_active_hooks(std::int64_t step,
                                                                          Duration elapsed) {
  active_hooks_.clear();
  active_hooks_.reserve(entries_.size());
  next_due_ = {};
  is_stale_ = has_due_hook_ = false;
  for (Entry& entry : entries_) {
    const bool is_due = entry.is_due(step, elapsed);
    if (is_due || entry.watches_values) active_hooks_.push_back(&entry);
    if (!is_due)
      next_due_ = {std::min(next_due_.step, entry.due.step),
                   std::min(next_due_.elapsed, entry.due.elapsed)};
    has_due_hook_ = has_due_hook_ || is_due;
  }
}

RUNHOOK_INLINE HookScheduler::Entry& HookScheduler::modify_current_entry(
    std::string_view function_name) {
  if (current_entry_ == nullptr)
    throw ConfigError(
        format_message("{} can only be called from within a hook's method", function_name));
  is_stale_ = true;
  return *current_entry_;
}

[[gnu::noinline]] RUNHOOK_INLINE void HookScheduler::time_call(const SessionRunHook* hook,
                                                               std::string_view method_name,
                                                               FunctionRef<void()> call) {
  const TimePoint start_time = clock_->now();
  call();
  notify_observers({hook, method_name, start_time, clock_->now()});
}

RUNHOOK_INLINE void HookScheduler::notify_observers(const TimedCall& call) const {
  for (const auto& observer : observers_) observer(call);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
