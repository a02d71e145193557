#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/core/format.hpp"
#include "runhook/session/detail/stop_state.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

inline constexpr std::string_view closed_label = "closed";

inline std::string format_stop_label(StopReason reason) {
  return format_message("stop-{}", to_string(reason));
}

/// 0 for no reason, so that the maximum over the ranks is the reason with the highest precedence.
inline std::int64_t encode_stop_reason(std::optional<StopReason> reason) {
  return reason ? std::to_underlying(*reason) + 1 : 0;
}

inline std::optional<StopReason> decode_stop_reason(std::int64_t code) {
  return code == 0 ? std::nullopt : std::optional(static_cast<StopReason>(code - 1));
}

RUNHOOK_INLINE void StopState::add_request(StopReason reason, bool is_durable) {
  if (is_interruption(reason)) was_interrupted_ = true;
  if (!reason_ || (is_failure(reason) && reason > *reason_)) reason_ = reason;
  if (is_durable && !durable_reason_ && !is_failure(reason) && !is_interruption(reason))
    durable_reason_ = reason;
}

RUNHOOK_INLINE void StopState::interrupt_success(StopReason reason) {
  if (is_successful()) reason_ = reason;
}

RUNHOOK_INLINE void StopState::write_to(ControlState& state) const {
  state.stop_code = encode_stop_reason(reason_);
  state.durable_stop_code = encode_stop_reason(durable_reason_);
}

RUNHOOK_INLINE void StopState::read_from(const ControlState& state) {
  reason_ = decode_stop_reason(state.stop_code);
  durable_reason_ = decode_stop_reason(state.durable_stop_code);
}

RUNHOOK_INLINE void StopState::label_step(CheckpointStore& store, std::int64_t step) const {
  if (store.is_locked() && durable_reason_ && !is_failure(*reason_))
    store.add_label(step, format_stop_label(*durable_reason_));
}

RUNHOOK_INLINE void StopState::label_step_as_closed(CheckpointStore& store, std::int64_t step) {
  if (store.is_locked()) store.add_label(step, closed_label);
}

RUNHOOK_INLINE bool StopState::restore_labels(const CheckpointStore& store, std::int64_t step,
                                              bool may_be_open, ProcessGroup& ranks) {
  bool is_open = may_be_open;
  std::optional<StopReason> reason;
  for (const std::string& label :
       may_be_open ? store.list_labels(step) : std::vector<std::string>()) {
    if (label == closed_label) is_open = false;
    for (const StopReason candidate : {StopReason::requested, StopReason::end_of_input,
                                       StopReason::early_stop, StopReason::finished}) {
      if (label == format_stop_label(candidate)) reason = candidate;
    }
  }
  const ControlState agreed = ranks.synchronize_ranks(
      {.durable_stop_code = is_open ? encode_stop_reason(reason) : 0, .value = is_open});
  if (const auto agreed_reason = decode_stop_reason(agreed.durable_stop_code))
    add_request(*agreed_reason, true);
  return agreed.value != 0;
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
