#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <typeinfo>
#include <utility>

#include "runhook/core/path.hpp"
#include "runhook/hooks/profiler_hook.hpp"
#include "runhook/io/atomic_file_writer.hpp"
#include "runhook/os/type_name.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE ProfilerHook::ProfilerHook(ProfilerOptions options) : options_(std::move(options)) {
  if (!options_.trace_file.empty() && !detail::is_plain_file_name(options_.trace_file)) {
    throw ConfigError(detail::format_message(
        "ProfilerHook's trace_file is {}, and must be a name with no directory",
        detail::quote_json(options_.trace_file)));
  }
}

RUNHOOK_INLINE std::string ProfilerHook::table() const {
  using detail::to_seconds;
  Duration total_time{1};  // Never 0.
  for (const Row& row : rows_) total_time += row.total;
  std::string text = "  share    total s      calls    mean ms  longest ms";
  for (const Row& row : rows_) {
    const double seconds = to_seconds(row.total);
    text += detail::format_message("\n{:6.1f}% {:10.3f} {:10} {:10.4f} {:11.3f}  {}",
                                   100 * seconds / to_seconds(total_time), seconds, row.calls,
                                   1e3 * seconds / static_cast<double>(row.calls),
                                   1e3 * to_seconds(row.longest), row.name);
  }
  return text;
}

RUNHOOK_INLINE void ProfilerHook::begin(SessionRunContext& context) {
  start_time_ = context.now();
  context.time_calls([this](const TimedCall& call) { record_call(call); });
}

RUNHOOK_INLINE void ProfilerHook::after_create_session(SessionRunContext& context) {
  context.skip_until({});
}

RUNHOOK_INLINE void ProfilerHook::end(SessionRunContext& context) {
  context.log(table());
  if (options_.trace_file.empty() || context.summary_dir().empty()) return;
  const StorageClient storage(context.storage());
  storage.create_directories(context.summary_dir());
  replace_file(storage, detail::join_path(context.summary_dir(), options_.trace_file),
               format_trace());
}

RUNHOOK_INLINE void ProfilerHook::record_call(const TimedCall& call) {
  if (call.hook == this) return;
  const auto index =
      static_cast<std::size_t>(std::find(hooks_.begin(), hooks_.end(), call.hook) - hooks_.begin());
  if (index == hooks_.size()) {
    hooks_.push_back(call.hook);
    rows_.push_back(
        {call.hook == nullptr ? "step functor" : detail::get_type_name(typeid(*call.hook))});
  }
  Row& row = rows_[index];
  ++row.calls;
  row.total += call.end - call.begin;
  row.longest = std::max(row.longest, call.end - call.begin);
  if (trace_events_.size() < options_.max_trace_calls) trace_events_.push_back({index, call});
}

/// In the Trace Event Format, whose times are microseconds.
RUNHOOK_INLINE std::string ProfilerHook::format_trace() const {
  using namespace detail;
  std::string json = "{\"traceEvents\":[";
  for (const auto& [row_index, call] : trace_events_) {
    json += format_message(
        R"({}{{"name":{},"cat":"{}","ph":"X","pid":1,"tid":1,"ts":{:.3f},"dur":{:.3f}}})",
        json.back() == '[' ? "\n" : ",\n", quote_json(rows_[row_index].name), call.method,
        1e6 * to_seconds(call.begin - start_time_), 1e6 * to_seconds(call.end - call.begin));
  }
  return json += "\n]}\n";
}

}  // namespace runhook::inline RUNHOOK_ABI
