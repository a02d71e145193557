#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The collective operations through which the ranks of a job agree. Rank 0 is the chief.
/// `MpiCoordinator` implements it. A session borrows it, and every rank calls the collectives in
/// the same order.
class Coordinator {
 public:
  virtual ~Coordinator() = default;

  /// This process's index, from 0 to `size()` - 1.
  virtual int rank() const = 0;
  /// The number of ranks.
  virtual int size() const = 0;
  /// Ranks agree on the steps that are multiples of this, and on those that a hook waits for.
  virtual std::int64_t agree_every() const { return 1; }

  /// Called when this rank enters the code of step `global_step` + 1, when it leaves that, and
  /// after a restore. It must not block.
  virtual void notify_step_state(std::int64_t /*global_step*/, bool /*is_in_step*/) {}

  /// Called when this rank destroys a session that it has not closed, and so will join no further
  /// collective. It must not block.
  virtual void notify_exit() {}

  /// Replaces each value by its maximum over the ranks. If `failure_message` is not empty, the
  /// other ranks may never join: after a bounded wait, it must print the message and abort the job.
  virtual void maximum(std::span<std::int64_t> values, std::string_view failure_message) = 0;
  /// Replaces each value by its sum over the ranks.
  virtual void sum(std::span<double> values) = 0;
  /// Gives every rank the text of rank `root`.
  virtual void broadcast(std::string& text, int root) = 0;
};

}  // namespace runhook::inline RUNHOOK_ABI
