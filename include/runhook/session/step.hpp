#pragma once

#include <cstdint>
#include <exception>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runhook/session/detail/step_state.hpp"
#include "runhook/session/session_run_context.hpp"
#include "runhook/tensor/tensor_adapter.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The interface of a step functor or a loop body to its session. The session owns it.
class Step {
 public:
  /// @private
  Step(detail::StepState& state, SessionRunContext& context) : state_(&state), context_(&context) {}

  /// The number of steps completed before this one.
  std::int64_t global_step() const { return state_->table.get_step() - 1; }
  /// The number of rollbacks in this run. It survives a restart, and a rollback does not undo it.
  int recoveries() const { return context_->recoveries(); }

  /// Offers the hooks a number, a tensor, or a callable that returns one. A number is always
  /// stored. A tensor is copied, and a callable called, only if a hook has fetched `name` for this
  /// step. The last report of a name in a step wins.
  template <class T>
  [[gnu::always_inline]] void report(std::string_view name, T&& value) {
    store_value(state_->table[name], std::forward<T>(value));
  }

  /// Adds to a weighted mean, which is the step's value of `name`. Logs, summaries and CSV files
  /// show the mean since their previous scheduled output. Under a coordinator the means are over
  /// all ranks. A `weight` of 0 adds nothing, and one that is negative or not finite is a
  /// `ConfigError`.
  template <Number T, Number Weight = double>
  [[gnu::always_inline]] void accumulate(std::string_view name, T value, Weight weight = 1) {
    state_->table.accumulate_number(state_->table[name], static_cast<double>(value),
                                    static_cast<double>(weight));
  }

  /// Whether a hook has fetched `name` for this step.
  bool wanted(std::string_view name) const {
    return state_->table.offer_value(state_->table[name]);
  }

  /// The number that a hook has fed to this step, or `fallback`. The result is a float if
  /// `fallback` is one, and otherwise a double.
  template <Number T>
  auto fed(std::string_view name, T fallback) const {
    using Result = std::conditional_t<std::is_same_v<T, float>, float, double>;
    return static_cast<Result>(
        state_->table.read_feed(state_->table[name], static_cast<double>(fallback)));
  }

  /// The writer of the run, or of a subdirectory. Use `global_step() + 1` as the step, as hooks do.
  SummarySink& summaries(std::string_view subdirectory = {}) {
    return context_->summaries(subdirectory);
  }

  /// Makes this step the last. It and its hooks still finish.
  void request_stop(StopReason reason = StopReason::requested) { context_->request_stop(reason); }
  /// Makes the saver save this step once its hooks have run.
  void request_checkpoint() { context_->request_checkpoint(); }

  /// Like throwing `EndOfInput` at the end of this step: it does not count, and training ends as
  /// `end_of_input`. The step must not change the model. Throws `ConfigError` after the step has
  /// ended.
  void signal_end_of_input();
  /// Like throwing `AbortedError` at the end of this step: the newest checkpoint is then restored.
  /// Throws `ConfigError` after the step has ended.
  void request_rollback(std::string_view reason = "the step requested a rollback");

 private:
  template <class T>
  [[gnu::always_inline]] void store_value(Value& slot, T&& value) {
    using Plain = std::remove_cvref_t<T>;
    detail::ValueTable& table = state_->table;
    if constexpr (Number<Plain> || std::is_arithmetic_v<Plain>) {
      table.report_number(slot, static_cast<double>(value));
    } else if constexpr (TensorLike<Plain>) {
      if (table.offer_value(slot))
        detail::with_view(value, [&](const TensorView& view) { table.report_tensor(slot, view); });
    } else if constexpr (std::is_invocable_v<T>) {
      if (table.offer_value(slot)) store_value(slot, std::forward<T>(value)());
    } else {
      static_assert(false,
                    "report a number, an Eigen expression, a contiguous range of numbers, or a "
                    "callable that returns one");
    }
  }

  void set_pending_exception(std::string_view function_name, const std::exception_ptr& exception);

  detail::StepState* state_;
  SessionRunContext* context_;
};

}  // namespace runhook::inline RUNHOOK_ABI

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/step-inl.hpp"
#endif
