#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/session/hook_list.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// A method of `SessionRunHook`, with the name that observers see. A direct virtual call would make
/// GCC compile the override in every hook, used or not.
template <class... Parameters>
struct HookMethod {
  std::string_view name;
  void (SessionRunHook::*pointer)(SessionRunContext&, Parameters...);
};

namespace hook_methods {
inline constexpr HookMethod begin{"begin", &SessionRunHook::begin};
inline constexpr HookMethod before_restore{"before_restore", &SessionRunHook::before_restore};
inline constexpr HookMethod after_create_session{"after_create_session",
                                                 &SessionRunHook::after_create_session};
inline constexpr HookMethod resume_step{"resume_step", &SessionRunHook::resume_step};
inline constexpr HookMethod before_run{"before_run", &SessionRunHook::before_run};
inline constexpr HookMethod after_run{"after_run", &SessionRunHook::after_run};
inline constexpr HookMethod before_checkpoint{"before_checkpoint",
                                              &SessionRunHook::before_checkpoint};
inline constexpr HookMethod on_stop{"on_stop", &SessionRunHook::on_stop};
inline constexpr HookMethod end{"end", &SessionRunHook::end};
inline constexpr HookMethod after_close{"after_close", &SessionRunHook::after_close};
inline constexpr HookMethod on_error{"on_error", &SessionRunHook::on_error};
}  // namespace hook_methods

/// Owns the hooks of one process, in the order of their calls, and knows when each is next due.
class HookScheduler {
 public:
  struct Entry {
    SessionRunHook* hook;
    bool is_chief_only;
    bool watches_values = false;
    Due due{.step = 0};

    bool is_due(std::int64_t step, Duration elapsed) const {
      return step >= due.step || elapsed >= due.elapsed;
    }
  };

  HookScheduler(Clock& clock, HookList hooks, HookList chief_only_hooks);

  /// Selects and orders the hooks of this process. Every rank has the saver, since each takes part
  /// in a save. Without a coordinator, only the chief has it.
  void arrange_hooks(bool is_chief, bool is_distributed);

  std::span<Entry> get_entries() { return entries_; }
  /// The last entry, or null if there is no saver.
  Entry* get_saver() const { return saver_; }
  /// The entry whose method is running, or null.
  Entry* get_current_entry() const { return current_entry_; }
  const SessionRunHook* get_current_hook() const {
    return current_entry_ != nullptr ? current_entry_->hook : nullptr;
  }

  template <class... Parameters, class... Args>
  void call_hook(Entry& entry, const HookMethod<Parameters...>& method, SessionRunContext& context,
                 Args&... args) {
    const CurrentEntryGuard guard{&current_entry_, std::exchange(current_entry_, &entry)};
    const auto call = [&] { (entry.hook->*method.pointer)(context, args...); };
    if (observers_.empty() || guard.previous != nullptr) return call();
    time_call(entry.hook, method.name, call);
  }

  // These two apply to the current entry, and throw `ConfigError` without one.
  void skip_current_hook_until(const Due& due);
  void mark_current_hook_as_watcher();

  void make_all_hooks_due();

  /// The hooks that are due or that watch a value. A hook that stays due does not invalidate this
  /// list, so it does not make each step visit the skipped hooks.
  std::span<Entry* const> get_active_hooks(std::int64_t step, Duration elapsed) {
    if (is_stale_ || step >= next_due_.step || elapsed >= next_due_.elapsed)
      rebuild_active_hooks(step, elapsed);
    return active_hooks_;
  }

  /// Until then, no hook or observer needs a call.
  Due get_next_deadline(std::int64_t step, Duration elapsed) {
    if (is_stale_) rebuild_active_hooks(step, elapsed);
    return has_due_hook_ || !observers_.empty() ? Due{.step = 0} : next_due_;
  }

  /// Whether a hook that every rank has is waiting for exactly `step`, or for a time up to
  /// `elapsed`.
  bool is_step_awaited(std::int64_t step, Duration elapsed) const;

  /// As of the last `get_active_hooks`.
  bool has_due_hook() const { return has_due_hook_; }

  void add_observer(std::function<void(const TimedCall&)> observer);
  void start_step_timer() {
    if (!observers_.empty()) step_start_time_ = clock_->now();
  }
  void stop_step_timer() {
    if (step_start_time_)
      notify_observers(
          {nullptr, "step", *std::exchange(step_start_time_, std::nullopt), clock_->now()});
  }

 private:
  struct CurrentEntryGuard {
    Entry** current;
    Entry* previous;
    ~CurrentEntryGuard() { *current = previous; }
  };

  void add_entry(const Entry& entry, Place place);
  void rebuild_active_hooks(std::int64_t step, Duration elapsed);
  Entry& modify_current_entry(std::string_view function_name);
  void time_call(const SessionRunHook* hook, std::string_view method_name,
                 FunctionRef<void()> call);
  void notify_observers(const TimedCall& call) const;

  Clock* clock_;
  HookList hooks_;
  HookList chief_only_hooks_;
  std::vector<Entry> entries_;
  Entry* saver_ = nullptr;
  Entry* current_entry_ = nullptr;

  std::vector<Entry*> active_hooks_;
  Due next_due_;  // The earliest among the hooks that are not due.
  bool has_due_hook_ = false;
  bool is_stale_ = true;  // Of the three members above.

  std::vector<std::function<void(const TimedCall&)>> observers_;
  std::optional<TimePoint> step_start_time_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/hook_scheduler-inl.hpp"
#endif
