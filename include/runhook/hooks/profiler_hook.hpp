#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "runhook/session/session_run_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of a `ProfilerHook`.
struct ProfilerOptions {
  /// The name of a file in the session's summary directory, for Perfetto. Empty for no trace.
  std::string trace_file = "trace.json";
  /// The trace holds the first calls, up to this many. The table counts all calls.
  std::size_t max_trace_calls = 100'000;
};

/// Times the steps and each hook in this process. At the end it logs a table and writes a trace.
class ProfilerHook : public SessionRunHook {
 public:
  /// The calls of the step functor, or of all methods of one hook.
  struct Row {
    std::string name{};      ///< "step functor", or the hook's type.
    std::int64_t calls = 0;  ///< The number of calls.
    Duration total{};        ///< The sum of their durations.
    Duration longest{};      ///< The longest of them.
  };

  /// Throws `ConfigError` if `trace_file` has a directory.
  explicit ProfilerHook(ProfilerOptions options = {});

  /// The step functor and each hook, in the order of their first calls.
  const std::vector<Row>& rows() const { return rows_; }
  /// `rows()` as text.
  std::string table() const;

  bool chief_only() const override { return true; }
  RUNHOOK_INLINE void begin(SessionRunContext& context) override;
  RUNHOOK_INLINE void after_create_session(SessionRunContext& context) override;
  RUNHOOK_INLINE void end(SessionRunContext& context) override;

 private:
  struct TraceEvent {
    std::size_t row_index;
    TimedCall call;
  };

  void record_call(const TimedCall& call);
  std::string format_trace() const;

  ProfilerOptions options_;
  TimePoint start_time_;
  std::vector<const SessionRunHook*> hooks_;  // One for each row.
  std::vector<Row> rows_;
  std::vector<TraceEvent> trace_events_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/hooks/profiler_hook-inl.hpp"
#endif
