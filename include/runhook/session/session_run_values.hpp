#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <utility>

#include "runhook/session/detail/value_table.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// What a step reported: every number, and the tensors and callables that some hook fetched. A
/// tracked variable is also available under its name, without a copy.
class SessionRunValues {
 public:
  /// Visits values in the order in which their names were first used.
  class Iterator {
   public:
    ///@{
    /// For `std::iterator_traits`.
    using iterator_category = std::forward_iterator_tag;
    using value_type = Value;
    using difference_type = std::ptrdiff_t;
    using pointer = const Value*;
    using reference = const Value&;
    ///@}

    Iterator() = default;
    ///@{
    /// The operations of a forward iterator.
    const Value& operator*() const { return *table_->get_values()[index_]; }
    const Value* operator->() const { return &**this; }
    Iterator& operator++() { return *this = Iterator(*table_, index_ + 1, first_step_); }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    friend bool operator==(const Iterator& a, const Iterator& b) { return a.index_ == b.index_; }
    ///@}

   private:
    friend class SessionRunValues;

    Iterator(const detail::ValueTable& table, std::size_t index, std::int64_t first_step)
        : table_(&table), first_step_(first_step) {
      const auto& values = table.get_values();
      while (index < values.size() &&
             (values[index]->step() < first_step || values[index]->step() > table.get_step() ||
              values[index]->is_alias_))
        ++index;
      if (index < values.size()) index_ = index;
    }

    const detail::ValueTable* table_ = nullptr;
    std::size_t index_ = std::string_view::npos;  // Stays valid if a hook adds names.
    std::int64_t first_step_ = 0;
  };

  /// The result of `after`.
  struct Range {
    Iterator first;  ///< What `begin` returns.
    ///@{
    /// For a range-based `for`.
    Iterator begin() const { return first; }
    static Iterator end() { return {}; }
    ///@}
  };

  /// Whether this step reported `name`, or it is a tracked variable.
  bool contains(std::string_view name) const {
    if (find_report(name) != nullptr || is_variable(name)) return true;
    table_->note_absent_lookup();
    return false;
  }
  /// Whether `name` is a tracked variable.
  virtual bool is_variable(std::string_view name) const = 0;

  /// This step's report of `name`, or a tracked variable. Throws a `ConfigError` that lists the
  /// available names if it is absent, and also if it has more than one element.
  double scalar(std::string_view name) const {
    const Value* value = find_report(name);
    return value != nullptr && value->is_number() ? value->number_ : convert_to_scalar(name);
  }
  /// Like `scalar`, for any shape. The session or the variable owns the memory, so copy what must
  /// outlast the hook's call.
  TensorView tensor(std::string_view name) const {
    const Value* value = find_report(name);
    return value != nullptr ? value->tensor() : view_variable(name);
  }

  /// The last report of `name` in this step or an earlier one, or null. Numbers survive a restart.
  const Value* latest(std::string_view name) const {
    const Value& value = (*table_)[name];
    if (value.step() != table_->get_step()) table_->note_absent_lookup();
    return value.step() >= 0 && value.step() <= table_->get_step() ? &value : nullptr;
  }

  /// For an accumulated value, its mean since the calling hook's last `reset_means`. For any other,
  /// its `scalar()`.
  double get_mean(const Value& value) const {
    return value.is_accumulated() ? get_window_mean(value) : value.scalar();
  }

  /// For a name that `WakeOn::score` watches: the number that this step has reported, unless it was
  /// restored. In `on_stop`, it can also be that of a final evaluation.
  virtual std::optional<double> find_score(std::string_view name) const = 0;

  ///@{
  /// The values of this step.
  Iterator begin() const { return {*table_, 0, table_->get_step()}; }
  static Iterator end() { return {}; }
  ///@}
  /// The last report of each name that was reported later than `step`.
  Range after(std::int64_t step) const { return {{*table_, 0, step + 1}}; }

 protected:
  /// @cond INTERNAL
  explicit SessionRunValues(detail::ValueTable& table) : table_(&table) {}
  ~SessionRunValues() = default;

  detail::ValueTable& get_table() const { return *table_; }
  /// @endcond

 private:
  const Value* find_report(std::string_view name) const {
    const Value& value = (*table_)[name];
    return value.step() == table_->get_step() ? &value : nullptr;
  }

  // The session implements the slow paths, so that a file with only hooks does not compile them.
  virtual TensorView view_variable(std::string_view name) const = 0;
  virtual double get_window_mean(const Value& value) const = 0;
  virtual double convert_to_scalar(std::string_view name) const = 0;

  detail::ValueTable* table_;
};

}  // namespace runhook::inline RUNHOOK_ABI
