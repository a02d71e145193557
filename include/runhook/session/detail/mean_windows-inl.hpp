#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runhook/checkpoint/format/metadata.hpp"
#include "runhook/core/crc32c.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/text.hpp"
#include "runhook/session/detail/mean_windows.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

RUNHOOK_INLINE void MeanWindows::add_window(const SessionRunHook* hook, std::string key) {
  if (find_window(hook) < windows_.size()) return;
  for (const Window& window : windows_) {
    if (window.key == key) key += '+';
  }
  windows_.push_back({hook, std::move(key)});
  table_->add_window();
}

RUNHOOK_INLINE double MeanWindows::get_mean(const SessionRunHook* hook, const Value& value) const {
  const std::size_t index = find_window(hook);
  if (!value.is_accumulated() || index == windows_.size()) return value.scalar();
  value.accumulator_->commit_step(table_->get_step());
  const WeightedSum& sum = value.accumulator_->windows[index];
  return sum.is_empty() ? value.scalar() : sum.get_mean();
}

RUNHOOK_INLINE void MeanWindows::reset_window(const SessionRunHook* hook) {
  const std::size_t index = find_window(hook);
  if (index == windows_.size()) return;
  for (const Value* value : table_->get_accumulated_values()) {
    value->accumulator_->commit_step(table_->get_step());
    value->accumulator_->windows[index] = {};
  }
}

RUNHOOK_INLINE std::int64_t MeanWindows::get_sum_status() const {
  std::int64_t status = has_no_sums;
  for (const Value* value : table_->get_accumulated_values()) {
    Accumulator& sums = *value->accumulator_;
    sums.commit_step(table_->get_step());
    if (!sums.unshared_sum || sums.unshared_sum->is_empty()) continue;
    if (!value->is_shared_) return has_new_names + ranks_->get_rank();
    status = has_sums;
  }
  return status;
}

RUNHOOK_INLINE void MeanWindows::share_sums(std::int64_t status) {
  for (; status >= has_new_names; status = ranks_->reduce_maximum(get_sum_status()))
    share_names(static_cast<int>(status - has_new_names));
  if (status == has_no_sums) return;

  const std::int64_t step = table_->get_step();
  buffer_.clear();
  for (const Value* value : shared_values_) {
    Accumulator& sums = *value->accumulator_;
    for (const WeightedSum& sum : {sums.step == step ? sums.step_sum : WeightedSum(),
                                   std::exchange(*sums.unshared_sum, {})}) {
      buffer_.push_back(sum.total);
      buffer_.push_back(sum.weight);
    }
  }
  ranks_->reduce_sum_after_round(buffer_);
  for (std::size_t i = 0; i < shared_values_.size(); ++i) {
    const WeightedSum step_sum{buffer_[4 * i], buffer_[4 * i + 1]};
    const WeightedSum round_sum{buffer_[4 * i + 2], buffer_[4 * i + 3]};
    if (round_sum.is_empty()) continue;
    Value& value = *shared_values_[i];
    value.accumulator_->add_to_windows(round_sum);
    value.accumulator_->step = step;
    value.accumulator_->step_sum = {};
    table_->report_number(value, (step_sum.is_empty() ? round_sum : step_sum).get_mean());
  }
}

RUNHOOK_INLINE void MeanWindows::save_windows(Metadata& metadata) const {
  for (const Value* value : table_->get_accumulated_values()) {
    Accumulator& sums = *value->accumulator_;
    sums.commit_step(table_->get_step());
    for (std::size_t i = 0; i < windows_.size(); ++i) {
      if (sums.windows[i].is_empty()) continue;
      set_text(metadata, make_key_prefix(i) += value->name(),
               format_message("{} {} {}", sums.step, format_bits(sums.windows[i].total),
                              format_bits(sums.windows[i].weight)));
    }
  }
}

RUNHOOK_INLINE void MeanWindows::restore_windows(const Metadata& metadata) {
  for (std::size_t i = 0; i < windows_.size(); ++i) {
    for_each_with_prefix(
        metadata, make_key_prefix(i), [&](std::string_view name, std::string_view text) {
          const std::optional<std::int64_t> step = parse_integer(take_field(text, ' '));
          const std::optional<double> total = parse_bits(take_field(text, ' '));
          const std::optional<double> weight = parse_bits(text);
          if (!step || !total || !weight) return;
          Accumulator& sums = table_->get_accumulator((*table_)[name]);
          sums.step = *step;
          sums.windows[i] = {*total, *weight};
        });
  }
}

RUNHOOK_INLINE std::size_t MeanWindows::find_window(const SessionRunHook* hook) const {
  std::size_t index = 0;
  while (index < windows_.size() && windows_[index].hook != hook) ++index;
  return index;
}

RUNHOOK_INLINE std::string MeanWindows::make_key_prefix(std::size_t window_index) const {
  return format_message("{}{:08x}.", mean_key_prefix, compute_crc32c(windows_[window_index].key));
}

/// Names are UTF-8, which never has the separator.
RUNHOOK_INLINE void MeanWindows::share_names(int root) {
  constexpr char separator = '\xFF';
  std::string names;
  for (const Value* value : table_->get_accumulated_values()) {
    if (!value->is_shared_) names.append(value->name()) += separator;
  }
  ranks_->broadcast_after_round(names, root);
  for (std::string_view remainder = names; !remainder.empty();) {
    Value& value = (*table_)[take_field(remainder, separator)];
    table_->get_accumulator(value);
    value.is_shared_ = true;
    shared_values_.push_back(&value);
  }
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
