#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/distributed/process_group.hpp"
#include "runhook/session/outcome.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Why a session is stopping, and what its restart must know of that.
///
/// A successful stop that user code requests is *durable*: it is recorded as a label of the last
/// step, and a restart repeats it until that step also has the label of a closed job.
class StopState {
 public:
  std::optional<StopReason> get_reason() const { return reason_; }

  /// The first reason is kept, unless a later one is a failure.
  void add_request(StopReason reason, bool is_durable);
  /// Replaces a successful reason, for a signal that arrives during the shutdown.
  void interrupt_success(StopReason reason);
  bool is_successful() const {
    return reason_ && !is_failure(*reason_) && !is_interruption(*reason_);
  }

  /// Whether a request since the last call was an interruption, even if an earlier reason was kept.
  bool take_interruption_request() { return std::exchange(was_interrupted_, false); }

  void write_to(ControlState& state) const;
  void read_from(const ControlState& state);

  /// Records the durable request, if there is one and this process has locked `store`.
  void label_step(CheckpointStore& store, std::int64_t step) const;
  static void label_step_as_closed(CheckpointStore& store, std::int64_t step);

  /// A collective. Returns whether the job that saved `step` has yet to close, and if so repeats
  /// its durable request. `may_be_open` is false on the ranks other than the chief.
  bool restore_labels(const CheckpointStore& store, std::int64_t step, bool may_be_open,
                      ProcessGroup& ranks);

 private:
  std::optional<StopReason> reason_;
  std::optional<StopReason> durable_reason_;
  bool was_interrupted_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/stop_state-inl.hpp"
#endif
