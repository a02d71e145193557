#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "runhook/core/containers.hpp"
#include "runhook/session/value.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// The reports, fetches and feeds that pass by name between a step and the hooks. Each records its
/// step, so beginning a step clears nothing.
class ValueTable {
 public:
  ValueTable();
  ValueTable(const ValueTable&) = delete;
  ValueTable& operator=(const ValueTable&) = delete;
  ~ValueTable();

  const std::int64_t& get_step() const { return step_; }
  /// In the order in which the names were first used.
  const std::vector<std::unique_ptr<Value>>& get_values() const { return values_; }

  void begin_step(std::int64_t step) {
    step_ = step;
    prediction_ = access_trace_.data();
  }

  /// Adds the name if it is new. Most steps use the same names in the same order, so the previous
  /// step predicts each lookup, and only a misprediction costs a hash.
  [[gnu::always_inline]] Value& operator[](std::string_view name) {
    Value& predicted = **prediction_;
    if (predicted.name_size_ != name.size() ||
        !are_bytes_equal(predicted.name_.data(), name.data(), name.size())) [[unlikely]]
      return find_or_add_value(name);
    ++prediction_;
    return predicted;
  }

  // Reports.

  [[gnu::always_inline]] void report_number(Value& value, double number) {
    value.number_ = number;
    value.step_ = step_;
    value.is_number_ = true;
    if ((get_opaque_bits(number) & value.wake_mask_) == value.wake_mask_) [[unlikely]]
      has_wake_request_ = true;
  }
  /// A hook can report again in the step that was restored.
  void report_hook_number(Value& value, double number) {
    value.restored_step_ = Value::no_step;
    report_number(value, number);
  }

  void report_tensor(Value& value, const TensorView& tensor);

  /// Records that the step has a tensor or a callable, and returns whether a hook has fetched it.
  bool offer_value(Value& value) const {
    value.was_offered_ = true;
    return is_fetched(value);
  }
  static bool was_ever_offered(const Value& value) {
    return value.was_offered_ || value.step_ != Value::no_step;
  }

  // Means.

  [[gnu::always_inline]] void accumulate_number(Value& value, double number, double weight) {
    if (!is_finite(weight) || weight <= 0) [[unlikely]]
      return throw_unless_zero(value, weight);
    if (!value.accumulator_ || value.accumulator_->step != step_) begin_step_sum(value);
    WeightedSum& sum = value.accumulator_->step_sum;
    sum.add_sum({number * weight, weight});
    report_number(value, sum.get_mean());
  }

  /// Creates it if necessary.
  Accumulator& get_accumulator(Value& value);
  const std::vector<Value*>& get_accumulated_values() const { return accumulated_values_; }
  void add_window();
  void set_distributed(bool is_distributed) { is_distributed_ = is_distributed; }

  // Fetches.

  void fetch_value(Value& value) const {
    if (value.last_fetched_step_ < step_) value.last_fetched_step_ = step_;
  }
  void fetch_all_values() { all_fetched_step_ = step_; }
  bool is_fetched(const Value& value) const {
    return value.last_fetched_step_ >= step_ || all_fetched_step_ == step_;
  }
  static bool was_ever_fetched(const Value& value) {
    return value.last_fetched_step_ != Value::no_step;
  }

  /// Fetches `value` on every step. Each tensor then requests a wake-up, as does each number that
  /// has all the bits of `mask` set.
  static void watch_value(Value& value, std::uint64_t mask) {
    value.last_fetched_step_ = max_step;
    value.wake_mask_ &= mask;
  }
  bool has_wake_request() const { return has_wake_request_; }
  void clear_wake_request() { has_wake_request_ = false; }

  /// Records that a hook has asked for a value which this step lacks.
  void note_absent_lookup() { has_absent_lookup_ = true; }
  bool take_absent_lookup() { return std::exchange(has_absent_lookup_, false); }

  // Feeds.

  void feed_number(Value& value, double number) const {
    if (value.fed_step_ == step_) throw_fed_twice(value);
    value.fed_step_ = step_;
    value.fed_number_ = number;
    ++value.feed_count_;
  }
  double read_feed(Value& value, double fallback) const {
    value.was_feed_read_ = true;
    return value.fed_step_ == step_ ? value.fed_number_ : fallback;
  }
  /// 0 once any step has read the feed.
  static std::int64_t get_unread_feed_count(const Value& value) {
    return value.was_feed_read_ ? 0 : value.feed_count_;
  }

  // Restores.

  /// Returns to `completed_step` from an open step that does not count, and takes back its means.
  void cancel_step(std::int64_t completed_step);
  /// Discards everything that belongs to a step, since steps are about to be repeated.
  void reset_to_step(std::int64_t step);
  Value& restore_number(std::string_view name, std::int64_t step, double number);

 private:
  static constexpr std::int64_t max_step = std::numeric_limits<std::int64_t>::max();

  [[gnu::cold]] Value& find_or_add_value(std::string_view name);
  Value& add_value(std::string_view name);
  void extend_access_trace(std::size_t count);
  Accumulator make_accumulator() const;
  void begin_step_sum(Value& value);
  [[gnu::cold]] void throw_unless_zero(Value& value, double weight) const;
  [[noreturn]] void throw_fed_twice(const Value& value) const;

  Value** prediction_;  // Into `access_trace_`.
  std::int64_t step_ = 0;
  std::int64_t all_fetched_step_ = Value::no_step;
  bool has_wake_request_ = false;
  bool has_absent_lookup_ = false;
  std::vector<Value*> access_trace_;  // Ends in `sentinel_`, which no lookup passes.
  Value sentinel_;
  std::vector<std::unique_ptr<Value>> values_;
  NameIndex value_index_;
  std::vector<Value*> accumulated_values_;
  std::size_t window_count_ = 0;
  bool is_distributed_ = false;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail

#if !defined(RUNHOOK_SEPARATE_COMPILATION)
#include "runhook/session/detail/value_table-inl.hpp"
#endif
