#pragma once

#include <cstdint>
#include <utility>

#include "runhook/hooks/summary_saver_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void SummarySaverHook::track(Variables& state) {
  state.track("summary_saver/written_step", written_step_);
}

RUNHOOK_INLINE void SummarySaverHook::begin(SessionRunContext& context) {
  context.summaries();  // If no writer can be opened, this fails before the first step.
  context.track_means("summary_saver");
  written_step_ = 0;
}

RUNHOOK_INLINE void SummarySaverHook::resume_step(SessionRunContext& context) {
  if (written_step_ < context.global_step()) return;  // The next output has the new numbers.
  for (const Value& value : context.values()) {
    if (!value.is_restored())
      context.summaries().scalar(value.name(), value.scalar(), value.step());
  }
}

RUNHOOK_INLINE void SummarySaverHook::on_stop(SessionRunContext& context) {
  write_summaries(context, false);
}

RUNHOOK_INLINE void SummarySaverHook::before_due_run(SessionRunContext& /*context*/,
                                                     SessionRunArgs& args) {
  args.fetch_all();
}

RUNHOOK_INLINE void SummarySaverHook::after_due_run(SessionRunContext& context,
                                                    const SessionRunValues& /*values*/) {
  write_summaries(context, true);
  if (is_scheduled(context)) context.reset_means();
}

RUNHOOK_INLINE void SummarySaverHook::write_summaries(SessionRunContext& context,
                                                      bool includes_histograms) {
  SummarySink& sink = context.summaries();
  const std::int64_t step = context.global_step();
  for (const Value& value : context.values().after(std::exchange(written_step_, step))) {
    if (value.is_number()) {
      sink.scalar(value.name(), context.values().get_mean(value), value.step());
    } else if (includes_histograms && value.step() == step) {
      sink.histogram(value.name(), value.tensor(), step);
    }
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
