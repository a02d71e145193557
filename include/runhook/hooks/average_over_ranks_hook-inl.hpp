#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "runhook/hooks/average_over_ranks_hook.hpp"

namespace runhook::inline RUNHOOK_ABI {

RUNHOOK_INLINE void AverageOverRanksHook::after_create_session(SessionRunContext& context) {
  PeriodicHook::after_create_session(context);
  averaged_step_ = context.global_step();
}

RUNHOOK_INLINE void AverageOverRanksHook::resume_step(SessionRunContext& context) {
  averaged_step_ = is_scheduled(context) ? -1 : context.global_step();
  after_due_run(context, context.values());
}

RUNHOOK_INLINE void AverageOverRanksHook::on_stop(SessionRunContext& context) {
  after_due_run(context, context.values());
}

RUNHOOK_INLINE void AverageOverRanksHook::before_due_run(SessionRunContext& /*context*/,
                                                         SessionRunArgs& args) {
  detail::fetch_names(args, names_);
}

RUNHOOK_INLINE void AverageOverRanksHook::after_due_run(SessionRunContext& context,
                                                        const SessionRunValues& values) {
  if (std::exchange(averaged_step_, context.global_step()) == context.global_step()) return;
  totals_.clear();
  for (const std::string& name : names_) {
    const Value* value = values.latest(name);
    const bool is_present = values.contains(name) && (value == nullptr || !value->is_restored());
    totals_.push_back(is_present ? values.scalar(name) : 0);
    totals_.push_back(is_present ? 1 : 0);
  }
  context.sum_over_ranks(totals_);
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (totals_[2 * i + 1] > 0) context.report(names_[i], totals_[2 * i] / totals_[2 * i + 1]);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI
