#pragma once

#include <cstdint>
#include <string_view>

#include "runhook/session/detail/value_table.hpp"
#include "runhook/session/session_run_context.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// A long run must not learn of a misspelt feed only at its end.
inline constexpr std::int64_t max_unread_feed_count = 1000;

inline void warn_of_unread_feed(SessionRunContext& context, std::string_view name) {
  context.warn("{0} is fed by a hook, but no step has read it with step.fed({0}, ...)",
               quote_json(name));
}

}  // namespace detail

/// What a hook requests from the next step, and passes to it.
class SessionRunArgs {
 public:
  /// @private
  SessionRunArgs(detail::ValueTable& table, SessionRunContext& context)
      : table_(&table), context_(&context) {}

  /// If the step reports a tensor under `name`, it is copied; if a callable, it is called. A name
  /// that no step reports gets a warning at `close()`, or earlier if it looks misspelt.
  void fetch(std::string_view name) { table_->fetch_value((*table_)[name]); }
  /// Fetches every name that the step reports.
  void fetch_all() { table_->fetch_all_values(); }

  /// Passes a number to `Step::fed`. Feeding one name twice in a step is a `ConfigError`. One that
  /// no step reads gets a warning.
  template <Number T>
  void feed(std::string_view name, T number) {
    Value& value = (*table_)[name];
    table_->feed_number(value, static_cast<double>(number));
    if (detail::ValueTable::get_unread_feed_count(value) == detail::max_unread_feed_count)
      detail::warn_of_unread_feed(*context_, name);
  }

 private:
  detail::ValueTable* table_;
  SessionRunContext* context_;
};

}  // namespace runhook::inline RUNHOOK_ABI
