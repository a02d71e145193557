#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>

#include "runhook/checkpoint/session_variables.hpp"
#include "runhook/checkpoint/tensor_entry.hpp"
#include "runhook/session/detail/hook_scheduler.hpp"
#include "runhook/session/detail/value_table.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The state of a step that is saved without its evaluation.
class PostponedStep {
 public:
  /// Borrows its arguments.
  PostponedStep(ValueTable& table, HookScheduler& scheduler, const SessionVariables& variables)
      : table_(&table), scheduler_(&scheduler), variables_(&variables) {}

  bool is_postponed() const { return step_ == table_->get_step(); }
  /// Holds `error`, if it is set, until the step is saved. Returns it if another is held already.
  std::exception_ptr postpone_step(const std::exception_ptr& error);
  bool has_error() const { return error_ != nullptr; }
  std::exception_ptr take_error() { return std::exchange(error_, nullptr); }

  /// Makes `call`, the `after_run` of a postponed step. If the hook looks for a value that the step
  /// lacks, the restart repeats the call. That requires the first to have changed no tracked state.
  void call_after_run(const HookScheduler::Entry& entry, FunctionRef<void()> call);

  void save_state(Metadata& metadata) const;
  void restore_state(const Metadata& metadata);
  /// Returns whether the restored step was postponed, which it then no longer is.
  bool begin_resuming() { return std::exchange(step_, std::nullopt).has_value(); }
  bool is_waiting(const HookScheduler::Entry& entry) const {
    return waiting_hooks_.contains(identify_hook(entry));
  }

 private:
  /// Text that survives changes to the hooks of other types.
  std::string identify_hook(const HookScheduler::Entry& entry) const;

  ValueTable* table_;
  HookScheduler* scheduler_;
  const SessionVariables* variables_;
  std::optional<std::int64_t> step_;
  std::exception_ptr error_;
  std::string waiting_hooks_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/postponed_step-inl.hpp"
#endif
