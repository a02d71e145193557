#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/session/detail/value_table.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE ValueTable::ValueTable() : access_trace_{&sentinel_} {
  prediction_ = access_trace_.data();
}

RUNHOOK_INLINE ValueTable::~ValueTable() = default;

RUNHOOK_INLINE void ValueTable::report_tensor(Value& value, const TensorView& tensor) {
  if (tensor.rank() == 0) return report_number(value, tensor.at({}));
  value.store_copy(tensor);
  value.step_ = step_;
  value.is_number_ = false;
  if (value.last_fetched_step_ == max_step) has_wake_request_ = true;
}

RUNHOOK_INLINE Accumulator& ValueTable::get_accumulator(Value& value) {
  if (!value.accumulator_) {
    value.accumulator_ = std::make_unique<Accumulator>(make_accumulator());
    accumulated_values_.push_back(&value);
  }
  return *value.accumulator_;
}

RUNHOOK_INLINE void ValueTable::add_window() {
  ++window_count_;
  for (const Value* value : accumulated_values_) value->accumulator_->windows.resize(window_count_);
}

RUNHOOK_INLINE Accumulator ValueTable::make_accumulator() const {
  Accumulator sums;
  if (is_distributed_) sums.unshared_sum.emplace();
  sums.windows.resize(window_count_);
  return sums;
}

[[gnu::noinline]] RUNHOOK_INLINE void ValueTable::begin_step_sum(Value& value) {
  Accumulator& sums = value.accumulator_ ? *value.accumulator_ : get_accumulator(value);
  sums.commit_step(step_);
  sums.previous_step = std::exchange(sums.step, step_);
  sums.previous_number = value.number_;
  sums.step_sum = {};
  sums.is_step_committed = false;
}

RUNHOOK_INLINE void ValueTable::cancel_step(std::int64_t completed_step) {
  begin_step(completed_step);
  for (Value* value : accumulated_values_) {
    Accumulator& sums = *value->accumulator_;
    if (sums.step <= completed_step) continue;
    value->step_ = sums.step = sums.previous_step;
    value->number_ = sums.previous_number;
    sums.step_sum = {};
  }
}

RUNHOOK_INLINE void ValueTable::throw_unless_zero(Value& value, double weight) const {
  offer_value(value);
  if (is_finite(weight) && weight == 0) return;
  throw ConfigError(
      format_message("{} is accumulated with a weight of {}, which must be finite and 0 or more",
                     quote_json(value.name_), format_number(weight)));
}

RUNHOOK_INLINE void ValueTable::reset_to_step(std::int64_t step) {
  all_fetched_step_ = Value::no_step;
  has_wake_request_ = false;
  for (const auto& value : values_) {
    value->was_offered_ = was_ever_offered(*value);
    value->step_ = value->restored_step_ = value->fed_step_ = Value::no_step;
    if (value->accumulator_) *value->accumulator_ = make_accumulator();
    if (value->last_fetched_step_ != max_step) value->last_fetched_step_ = Value::no_step;
  }
  begin_step(step);
}

RUNHOOK_INLINE Value& ValueTable::restore_number(std::string_view name, std::int64_t step,
                                                 double number) {
  Value& value = find_or_add_value(name);
  value.number_ = number;
  value.step_ = value.restored_step_ = step;
  value.is_number_ = true;
  return value;
}

// Each new name extends the trace, so that a step which uses its names a few times each never
// allocates again.
inline constexpr std::size_t trace_entries_per_name = 4;

[[gnu::noinline]] RUNHOOK_INLINE Value& ValueTable::find_or_add_value(std::string_view name) {
  constexpr std::size_t max_extra_entry_count = 4096;
  const auto found = value_index_.find(name);
  Value& value = found != value_index_.end() ? *values_[found->second] : add_value(name);
  if (prediction_ == &access_trace_.back() &&
      access_trace_.size() < max_extra_entry_count + trace_entries_per_name * values_.size())
    extend_access_trace(access_trace_.size());
  if (prediction_ != &access_trace_.back()) *prediction_++ = &value;
  return value;
}

RUNHOOK_INLINE Value& ValueTable::add_value(std::string_view name) {
  if (name.empty() || !is_utf8(name))
    throw ConfigError(
        format_message("{} cannot name a value: use UTF-8 that is not empty", quote_json(name)));
  Value& value = *values_.emplace_back(std::make_unique<Value>());
  value.name_ = name;
  value.name_size_ = name.size();
  value_index_.try_emplace(value.name_, values_.size() - 1);
  extend_access_trace(trace_entries_per_name);
  return value;
}

RUNHOOK_INLINE void ValueTable::extend_access_trace(std::size_t count) {
  const auto index = prediction_ - access_trace_.data();
  for (; count > 0; --count) access_trace_.push_back(&sentinel_);
  prediction_ = access_trace_.data() + index;
}

RUNHOOK_INLINE void ValueTable::throw_fed_twice(const Value& value) const {
  throw ConfigError(
      format_message("{} is fed twice in step {}: remove one of the hooks that feed it",
                     quote_json(value.name_), step_));
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
