#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/core/error.hpp"
#include "runhook/core/exception_handling.hpp"
#include "runhook/core/format.hpp"
#include "runhook/distributed/process_group.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Encodes an exception's type for other ranks, so that all callers take the same branch.
template <class... Exceptions>
struct ExceptionCodec {
  static char encode_type(const std::exception_ptr& error) {
    char index = 0;
    (void)((holds_exception<Exceptions>(error) || (++index, false)) || ...);
    return index;
  }

  [[noreturn]] static void throw_decoded(char index, const std::string& message) {
    ((index-- == 0 ? throw Exceptions(message) : void()), ...);
    throw Error(message);
  }
};

RUNHOOK_INLINE ProcessGroup::ProcessGroup(Coordinator* coordinator)
    : coordinator_(coordinator != nullptr && coordinator->size() > 1 ? coordinator : nullptr),
      rank_(coordinator_ != nullptr ? coordinator_->rank() : 0),
      rank_count_(coordinator_ != nullptr ? coordinator_->size() : 1) {}

RUNHOOK_INLINE ControlState ProcessGroup::synchronize_ranks(const ControlState& state,
                                                            std::string_view failure_message) {
  if (!is_distributed()) return state;
  const std::exception_ptr error = std::exchange(deferred_error_, nullptr);
  const std::string description = error ? describe_exception(error) : std::string();
  if (error) failure_message = description.empty() ? std::string_view("an exception") : description;
  // The most severe failure wins, and among equals the lowest rank.
  const std::int64_t severity = !error ? 0 : holds_exception<AbortedError>(error) ? 1 : 2;
  std::array values{severity * rank_count_ + (rank_count_ - 1 - rank_),
                    state.global_step,
                    -state.global_step,
                    state.stop_code,
                    state.durable_stop_code,
                    state.is_saver_woken,
                    state.is_checkpoint_requested,
                    state.has_held_error,
                    state.has_hook_calls,
                    state.save_status,
                    state.sum_status,
                    state.value,
                    std::int64_t{has_pending_save_ ? 0 : 1}};
  coordinator_->maximum(values, failure_message);
  const auto [failure, max_step, negated_min_step, stop_code, durable_stop_code, is_saver_woken,
              is_requested, has_held_error, has_hook_calls, save_status, sum_status, value,
              lacks_pending_save] = values;
  is_pending_save_shared_ = lacks_pending_save == 0;
  is_failure_shared_ = failure >= rank_count_ || max_step != -negated_min_step;
  if (failure >= rank_count_)
    throw_failure_of_rank(rank_count_ - 1 - static_cast<int>(failure % rank_count_), error);
  if (is_failure_shared_) {
    throw Error(
        format_message("ranks are desynchronized: global_step ranges from {} to {}; all ranks must "
                       "run the same number of steps",
                       -negated_min_step, max_step));
  }
  return {max_step,       stop_code,      durable_stop_code, is_saver_woken, is_requested,
          has_held_error, has_hook_calls, save_status,       sum_status,     value};
}

RUNHOOK_INLINE void ProcessGroup::wait_at_barrier() { synchronize_ranks({}); }

RUNHOOK_INLINE std::int64_t ProcessGroup::reduce_maximum(std::int64_t value) {
  return synchronize_ranks({.value = value}).value;
}

RUNHOOK_INLINE void ProcessGroup::reduce_sum(std::span<double> values) {
  wait_at_barrier();
  reduce_sum_after_round(values);
}

RUNHOOK_INLINE void ProcessGroup::broadcast_from_chief(std::string& text) {
  wait_at_barrier();
  broadcast_after_round(text, 0);
}

RUNHOOK_INLINE void ProcessGroup::defer_current_exception() {
  if (!is_distributed() || is_failure_shared_) throw;
  if (!deferred_error_) deferred_error_ = std::current_exception();
}

RUNHOOK_INLINE std::exception_ptr ProcessGroup::propagate_failure(std::exception_ptr error) {
  if (is_distributed() && !is_failure_shared_) {
    if (!deferred_error_ || holds_exception<AbortedError>(deferred_error_)) deferred_error_ = error;
    try {
      wait_at_barrier();
    } catch (...) {
      error = std::current_exception();
    }
  }
  is_failure_shared_ = false;
  return error;
}

RUNHOOK_INLINE void ProcessGroup::throw_failure_of_rank(int failed_rank,
                                                        const std::exception_ptr& local_error) {
  using Codec = ExceptionCodec<AbortedError, NonFiniteError, CheckpointError, IoError, ConfigError>;
  std::string text;
  if (failed_rank == rank_)
    text = describe_exception(local_error) += Codec::encode_type(local_error);
  coordinator_->broadcast(text, failed_rank);
  if (failed_rank == rank_) std::rethrow_exception(local_error);
  const char type = text.back();
  text.pop_back();
  Codec::throw_decoded(type, format_message("on rank {}: {}", failed_rank, text));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
