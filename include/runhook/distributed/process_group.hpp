#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>

#include "runhook/distributed/coordinator.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// What the ranks exchange in an agreement round. Each field is replaced by its maximum.
struct ControlState {
  std::int64_t global_step = -1;  ///< Must be equal on all ranks.
  std::int64_t stop_code = 0;
  std::int64_t durable_stop_code = 0;
  std::int64_t is_saver_woken = 0;
  std::int64_t is_checkpoint_requested = 0;
  std::int64_t has_held_error = 0;
  std::int64_t has_hook_calls = 0;  ///< Still to come in this step.
  std::int64_t save_status = 0;     ///< Of an asynchronous save.
  std::int64_t sum_status = 0;      ///< Of accumulated values.
  std::int64_t value = 0;
};

/// The ranks of a job, or a single process, for which every collective does nothing.
///
/// Every collective begins with the same small agreement round, which also carries failures. A rank
/// that fails takes part in one round, and so matches whichever collective the others call next.
/// All ranks then throw.
class ProcessGroup {
 public:
  /// Borrows `coordinator`, which may be null.
  explicit ProcessGroup(Coordinator* coordinator);

  bool is_distributed() const { return coordinator_ != nullptr; }
  int get_rank() const { return rank_; }
  int get_rank_count() const { return rank_count_; }
  bool is_agreement_step(std::int64_t step) const {
    return step % coordinator_->agree_every() == 0;
  }

  void notify_step_state(std::int64_t global_step, bool is_in_step) {
    if (is_distributed()) coordinator_->notify_step_state(global_step, is_in_step);
  }

  void notify_exit() {
    if (is_distributed()) coordinator_->notify_exit();
  }

  /// Runs an agreement round, and throws if any rank has failed. `failure_message` says why the
  /// other ranks may not join, if they may not.
  ControlState synchronize_ranks(const ControlState& state, std::string_view failure_message = {});
  void wait_at_barrier();
  std::int64_t reduce_maximum(std::int64_t value);
  void reduce_sum(std::span<double> values);
  void broadcast_from_chief(std::string& text);

  /// These have no round of their own, so nothing that can fail may come between one and them.
  void reduce_sum_after_round(std::span<double> values) {
    if (is_distributed()) coordinator_->sum(values);
  }
  void broadcast_after_round(std::string& text, int root) {
    if (is_distributed()) coordinator_->broadcast(text, root);
  }

  /// Every round carries this, so that after a failure the ranks know whether all can finish the
  /// save.
  void set_pending_save(bool has_pending_save) { has_pending_save_ = has_pending_save; }
  /// As of the last round.
  bool is_pending_save_shared() const { return is_pending_save_shared_; }

  /// Defers the exception being handled to the next round, so that this rank stays synchronized
  /// until then. Rethrows it if no other rank needs to be told.
  void defer_current_exception();
  /// Reports `error` to the other ranks unless they know of it. Returns the error that all act on.
  std::exception_ptr propagate_failure(std::exception_ptr error);

 private:
  [[noreturn]] void throw_failure_of_rank(int failed_rank, const std::exception_ptr& local_error);

  Coordinator* coordinator_;
  int rank_;
  int rank_count_;
  std::exception_ptr deferred_error_;
  bool has_pending_save_ = false;
  bool is_pending_save_shared_ = true;
  bool is_failure_shared_ = false;  // Whether the exception in flight came from a round.
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/distributed/process_group-inl.hpp"
#endif
